"""Routes: what each needs, and how a request finds one."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Annotated, Any, Literal, TypeVar, cast
from urllib.parse import parse_qsl

import msgspec
from msgspec import Meta

from leaderboard import codec
from leaderboard.core.http_reader import split_path
from leaderboard.engine.access import Caller
from leaderboard.engine.game import Game
from leaderboard.engine.games import Games
from leaderboard.engine.idempotency import Attempt, attempt_of
from leaderboard.errors import Invalid, Malformed, MethodNotAllowed, NotFound
from leaderboard.model import Body, Scope

from .forwarding import Forwarder
from .messages import Request, Response, problem_response

Function = TypeVar("Function", bound=Callable[..., Any])


class NoQuery(Body, frozen=True):
    pass


class Freshness(Body, frozen=True):
    """What every read of a game's view may ask for."""

    min_version: Annotated[int, Meta(ge=0)] = 0
    consistency: Literal["eventual", "strong"] = "eventual"


class Media:
    """A reply that is not JSON."""

    def __init__(self, *types: str) -> None:
        self.types = types


UNDECLARED = object()


@dataclass(eq=False)
class Route:
    method: bytes
    pattern: str
    scope: Scope | None  # None needs no key
    handler: Callable[["Call"], Any]
    # A read starts from a game's view. An operation on the server needs no game loaded.
    kind: Literal["read", "write", "server"]
    query: type[Body] = NoQuery
    # For the OpenAPI document: the type that the handler decodes, and what it answers. No reply is a 204.
    body: type[msgspec.Struct] | None = None
    reply: Any = UNDECLARED
    statuses: tuple[int, ...] = (200,)
    other_scope: Scope | None = None  # one that opens it too
    ignores_attempt: bool = False  # a write that is harmless to repeat, and so reads no Idempotency-Key
    awaits_only_futures: bool = False  # and so needs no task
    is_page: bool = False  # a read that gives all who ask at one version the same answer

    def __post_init__(self) -> None:
        self.is_of_board = "{board}" in self.pattern
        self.is_asked_again = self.kind != "server" and self.pattern.count("{") == 1 + self.is_of_board


class Call(msgspec.Struct, gc=False):
    """A request that has found its route."""

    request: Request
    route: Route
    names: list[str]  # the path's variables, the game first
    query: Any
    games: Games
    forwarder: Forwarder
    # Set before the handler runs. An operation on the server has no game.
    caller: Caller = cast(Caller, None)
    game: Game = cast(Game, None)
    freshness: Freshness | None = None

    def attempt(self, caller: bytes = b"") -> Attempt | None:
        """With `caller`, only the same caller can repeat it."""
        key = self.request.headers.get(b"idempotency-key")
        if key is None:
            return None
        path = codec.encode([self.route.method.decode(), self.route.pattern, self.names])
        return attempt_of(key.strip(), caller + path + self.request.body)


# By the path's shape, and then by method.
ROUTES: dict[bytes, dict[bytes, Route]] = {}


def route(
    line: str, scope: Scope | None, kind: Literal["read", "write", "server"], query: type[Body] = NoQuery, **shapes: Any
) -> Callable[[Function], Function]:
    def register(handler: Function) -> Function:
        method, pattern = line.split()
        shape, _ = split_path(pattern.encode())
        ROUTES.setdefault(shape, {})[method.encode()] = Route(
            method.encode(), pattern, scope, handler, kind, query, **shapes
        )
        return handler

    return register


def needs_no_task(line: str) -> None:
    """Mark a route that never waits for a driver or a timeout, only for plain futures."""
    method, pattern = line.split()
    routes_at(pattern.encode())[0][method.encode()].awaits_only_futures = True


def routes_at(path: bytes) -> tuple[dict[bytes, Route], list[str]]:
    try:
        shape, names = split_path(path)
        return ROUTES[shape], names
    except KeyError:
        raise NotFound("route_not_found", "There is no such path. A `/` in an id must be sent as %2F.") from None
    except UnicodeDecodeError:
        raise Malformed("malformed_request", "The path must be UTF-8, percent-encoded.") from None


def wrong_method(request: Request) -> Response:
    """A route may end in a fixed word where others of its shape have a variable."""
    path = request.target.partition(b"?")[0]
    endings = ("}", "/" + path.rpartition(b"/")[2].decode("latin-1"))
    allowed = b", ".join(method for method, each in routes_at(path)[0].items() if each.pattern.endswith(endings))
    problem = MethodNotAllowed("method_not_allowed", f"This path takes {allowed.decode()}.")
    return problem_response(problem, b"allow: %b\r\n" % allowed)


@lru_cache(512)
def parse_query(route: Route, query: bytes) -> tuple[Any, Freshness | None]:
    try:
        pairs = parse_qsl(query.decode(), keep_blank_values=True, errors="strict", max_num_fields=100)
    except ValueError:
        raise Malformed("malformed_request", "The query must be UTF-8, percent-encoded, with few fields.") from None
    fields: dict[str, str] = {}
    for name, value in pairs:
        if name in fields:
            raise Invalid("invalid_field", f"{name:.100}: Send it once.")
        fields[name] = value
    wanted = {name: fields.pop(name) for name in Freshness.__struct_fields__ if route.kind == "read" and name in fields}
    try:
        freshness = msgspec.convert(wanted, Freshness, strict=False) if wanted else None
        return msgspec.convert(fields, route.query, strict=False), freshness
    except msgspec.ValidationError as error:
        raise codec.invalid_field(error) from None
