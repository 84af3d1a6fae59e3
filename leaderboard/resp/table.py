"""The table of commands. Dispatch, `COMMAND` and the documentation are all drawn from it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from leaderboard.core.resp_call import READS, WRITES, WRITES_BY_ORDER, Command
from leaderboard.model import Scope

Handler = TypeVar("Handler", bound=Callable[..., Any] | int)

ANY_KEY = 1
SCOPE_BITS: dict[Scope, int] = {"read": 2, "write": 4, "admin": 8}


@dataclass(frozen=True)
class Listed:
    command: Command
    group: str
    syntax: str
    scope: Scope | None
    keys: tuple[int, int, int]  # the first, the last and the step, as `COMMAND` gives them


COMMANDS: dict[bytes, Command] = {}  # under both the lower-case and the upper-case name
LISTED: dict[bytes, Listed] = {}


def help_for(name: bytes) -> list[str]:
    return [LISTED[name].syntax]


def scope_bits(scopes: tuple[Scope, ...]) -> int:
    return -1 if "admin" in scopes else ANY_KEY | sum(SCOPE_BITS.get(scope, 0) for scope in scopes)


class Group:
    def __init__(self, name: str, keys: tuple[int, int, int] = (1, 1, 1)) -> None:
        self._name = name
        self._keys = keys

    def __call__(
        self,
        syntax: str,
        arity: int,
        needs: int,
        *,
        scope: Scope | None = None,
        keys: tuple[int, int, int] | None = None,
        before_auth: bool = False,
    ) -> Callable[[Handler], Handler]:
        """Register a handler, which takes a `Call` and the arguments, and returns a value for `Reply`."""
        name = syntax.split()[0].lower().encode()
        if scope is None and needs in (READS, WRITES, WRITES_BY_ORDER):
            scope = "read" if needs == READS else "write"
        bits = 0 if before_auth else SCOPE_BITS[scope] if scope else ANY_KEY

        words = syntax.split()
        member = 2 if words[2:3] in (["member"], ["field"]) else -1 if "member" in words else 0

        def register(handler: Handler) -> Handler:
            COMMANDS[name] = COMMANDS[name.upper()] = Command(name, arity, needs, bits, handler, member)
            LISTED[name] = Listed(COMMANDS[name], self._name, syntax, scope, keys or self._keys)
            return handler

        return register
