"""The servers of one load test, and what has been measured on them."""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol, TypeVar

import redis

from leaderboard.errors import StartupError

from .errors import Failed, Skipped
from .ours import Address, Node, Ours
from .peers import Installed, Peer
from .processes import settle
from .results import Outcome
from .sides import Side

AnySide = TypeVar("AnySide", bound=Side)


@dataclass(frozen=True, kw_only=True)
class Options:
    players: int
    rate: int | None
    duration: float | None
    repeats: int
    connections: int


class Scenario(Protocol):
    @property
    def name(self) -> str: ...

    def run(self, bench: "Bench") -> Outcome: ...


class Bench:
    def __init__(
        self,
        options: Options,
        address: Address | None,
        installed: list[Installed],
        directory: Path,
        say: Callable[[str], None],
    ) -> None:
        self.options = options
        self.say = say
        self.outcomes: dict[str, Outcome] = {}
        self._address = address
        self._installed = installed
        self._directory = directory
        self._stack = ExitStack()
        self._ours: Ours | None = None
        self._peers: list[Peer] | None = None

    def outcome(self, scenario: Scenario) -> Outcome:
        """Runs the scenario, unless it has run already."""
        if scenario.name not in self.outcomes:
            try:
                outcome = scenario.run(self)
            except Skipped as reason:
                outcome = Outcome(scenario.name, skipped=str(reason))
            except (Failed, OSError, StartupError, redis.RedisError) as error:
                outcome = Outcome(scenario.name, failed=str(error))
                self.close()  # what the servers hold is no longer known
            self.outcomes[scenario.name] = outcome
        return self.outcomes[scenario.name]

    def baseline(self, scenario: Scenario) -> Outcome:
        outcome = self.outcome(scenario)
        if not outcome.rows:
            raise Skipped(f"It is compared with {scenario.name}, which has no figure.")
        return outcome

    def ours(self) -> Ours:
        """Shared by scenarios, like the peers, so that a population is loaded once."""
        if self._ours is None:
            if self._address:
                self._ours = Ours(self._address, self._stack)
                self._stack.callback(self._remove_game, self._ours)
            else:
                self._ours = self._stack.enter_context(self.new_node())
        return self._ours

    def node(self) -> Node:
        if not isinstance(ours := self.ours(), Node):
            raise Skipped("It watches a server's process, so it does not run with --url.")
        return ours

    def peers(self) -> list[Peer]:
        if self._peers is None:
            self._peers = [Peer(each, self._new_directory(self._stack), self._stack) for each in self._installed]
        return self._peers

    @contextmanager
    def new_node(self, beside: Node | None = None, role: str = "reader") -> Iterator[Node]:
        with ExitStack() as stack:
            yield Node(self._new_directory(stack), stack, beside, role if beside else "auto")

    def turns(self, name: str, sides: Sequence[AnySide]) -> Iterator[AnySide]:
        """Interleaved, so that a slow spell of the machine falls on all alike. Each starts with all at rest."""
        for repeat in range(self.options.repeats):
            for side in sides:
                self.settle(sides)
                self.say(f"{name}: {side.name}, turn {repeat + 1} of {self.options.repeats}")
                yield side

    def settle(self, sides: Sequence[Side]) -> None:
        settle(pid for side in sides for pid in side.pids().values())

    def close(self) -> None:
        """Stops the servers. The next scenario that asks for one gets a new one."""
        self._ours = self._peers = None
        self._stack.close()

    def _new_directory(self, stack: ExitStack) -> Path:
        # Not under /tmp, which is often in memory, where fsync costs nothing.
        return Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="server-", dir=self._directory)))

    def _remove_game(self, ours: Ours) -> None:
        try:
            ours.remove_game()
        except Failed as error:
            self.say(f"The game {ours.game} is left on the server; delete it by hand. {error}")
