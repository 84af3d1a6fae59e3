"""What the clients were told, and when. All times are from one monotonic clock."""

from dataclasses import dataclass, field
from typing import Any, Literal

Outcome = Literal["done", "refused", "unknown"]


class Broken(Exception):
    """The cluster cannot go on, which is itself a broken promise."""


class Unable(Exception):
    """This machine cannot set up what was asked for."""


@dataclass(frozen=True, slots=True)
class Call:
    """One HTTP request. `status` is 0 if no reply came."""

    kind: Literal["write", "read", "strong read"]
    node: str
    started: float
    ended: float
    outcome: Outcome
    status: int = 0
    body: Any = None
    stale: bool = False
    node_was_up: bool = True  # neither killed, stopping nor frozen while the call lasted


@dataclass(slots=True)
class Write:
    """One change that a client wanted, and each time that it was sent."""

    calls: list[Call] = field(default_factory=list)

    @property
    def outcome(self) -> Outcome:
        outcomes = {call.outcome for call in self.calls}
        return "done" if "done" in outcomes else "unknown" if "unknown" in outcomes else "refused"

    @property
    def acknowledgement(self) -> Call | None:
        return next((call for call in self.calls if call.outcome == "done"), None)


@dataclass(frozen=True, slots=True)
class Injury:
    """A fault, from when it struck until every node was well again."""

    kind: str
    started: float
    ended: float
    graceful: bool
