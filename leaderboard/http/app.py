"""Takes a request to its route: the key, the game, how fresh a read must be, and what went wrong."""

import asyncio
import ssl
import time
from collections.abc import Coroutine
from typing import Any
from urllib.parse import urlsplit

from msgspec import Struct, structs

from leaderboard.addresses import is_loopback
from leaderboard.core.tally import Tally
from leaderboard.engine.access import ADMIN, Access
from leaderboard.engine.context import log
from leaderboard.engine.games import Games
from leaderboard.errors import Forbidden, Problem, Unavailable
from leaderboard.matches import routes as match_routes  # noqa: F401
from leaderboard.money import routes as money_routes  # noqa: F401

from . import (  # noqa: F401  # importing them registers them
    board_routes,
    job_routes,
    node_routes,
    openapi,
    page,
    player_routes,
    presence_routes,
    server_routes,
    stream,
    transfer_routes,
    webhook_routes,
)
from .forwarding import Forwarder
from .messages import Answer, Request, Response, bearer_key, problem_response
from .routing import Call, Freshness, Route, parse_query, routes_at, wrong_method

KEPT_CALLS = 256
LONG_STEP_BODY_BYTES = 8192


class Kept(Struct, gc=False):
    """What a method, target and key came to. It holds until the next commit, which may revoke the key."""

    call: Call
    page: Response | None = None


class App:
    """A request that need not wait is answered in the call, without a task."""

    def __init__(self, games: Games, access: Access, trust: ssl.SSLContext | bool = True) -> None:
        """`trust` verifies other nodes' certificates."""
        self.forwarder = Forwarder(games, trust)
        self.context = games.context
        self._kept: dict[object, Kept] = games.context.until_next_commit
        self._kept_page_bytes = games.context.settings.cache_megabytes * 2**20 // (2 * KEPT_CALLS)
        self._games = games
        self._access = access
        self._tallies: dict[tuple[Route | None, int], Tally] = {}

    def knows_caller(self, headers: dict[bytes, bytes]) -> bool:
        return self._access.recognise_header(headers.get(b"authorization", b"")) is not None

    def __call__(self, request: Request) -> Answer:
        started = time.perf_counter()
        route = None
        try:
            if self._access.open_to_all:
                _refuse_other_sites(request)
            asked = (self, request.method, request.target, request.headers.get(b"authorization"))
            if (kept := self._kept.get(asked)) is not None:
                route = kept.call.route
                answer = self._repeat(kept, request)
            else:
                path, _, query = request.target.partition(b"?")
                routes, names = routes_at(path)
                route = routes.get(b"GET" if request.method == b"HEAD" else request.method)
                answer = self._begin(request, route, names, query, asked) if route else wrong_method(request)
        except Exception as error:
            answer = _failure(route, error)
        if isinstance(answer, tuple):
            return self._counted(route, started, answer)
        return self._finish(request, route, started, answer)

    async def _finish(
        self, request: Request, route: Route | None, started: float, answer: Coroutine[Any, Any, Response]
    ) -> Response:
        """A connection runs this outside any task until it sleeps. Drivers and timeouts need one."""
        try:
            try:
                if route is None or not route.awaits_only_futures:
                    await asyncio.sleep(0)
                    if len(request.body) > LONG_STEP_BODY_BYTES:
                        await self.context.wait_for_turn()
                return self._counted(route, started, await answer)
            except Unavailable as refusal:
                await asyncio.sleep(0)
                return self._counted(route, started, await self._send_on(request, route, refusal))
        except Exception as error:
            return self._counted(route, started, _failure(route, error))

    async def _send_on(self, request: Request, route: Route | None, refusal: Unavailable) -> Response:
        """A write is first tried here, so that a node that owns its game pays nothing for forwarding."""
        path, _, query = request.target.partition(b"?")
        names = routes_at(path)[1]
        game = self._games.loaded(names[0]) if names else None
        if route is None or route.kind == "read" or game is None:
            raise refusal

        async def run_here() -> Response:
            answer = self._begin(request, route, names, query)
            return answer if isinstance(answer, tuple) else await answer

        return await self.forwarder.forward(request, game, refusal, run_here)

    def _begin(self, request: Request, route: Route, names: list[str], query: bytes, asked: object = None) -> Answer:
        call = Call(request, route, names, None, self._games, self.forwarder)
        caller = self._access.recognise_header(request.headers.get(b"authorization", b"")) if route.scope else ADMIN
        game = self._games.loaded(names[0]) if route.kind != "server" else None
        if caller is None or (game is None and route.kind != "server"):
            return self._begin_slowly(call, query)
        call.caller = caller
        if caller is not ADMIN:
            self._authorise(call)
        if game is not None:
            call.game = game
        call.query, call.freshness = parse_query(route, query)
        if route.is_asked_again and asked:
            if len(self._kept) >= KEPT_CALLS:
                self._kept.clear()
            self._kept[asked] = Kept(structs.replace(call, request=None))
        return _run(call)

    def _repeat(self, kept: Kept, request: Request) -> Answer:
        like = kept.call
        game = like.game
        is_plain_page = (
            like.route.is_page and b"if-none-match" not in request.headers and _is_ready(like) and game.can_vouch()
        )
        if is_plain_page and kept.page is not None:
            self.context.metrics.cache_hits.count += 1
            return kept.page
        call = like.__copy__()  # type: ignore[attr-defined]
        call.request = request
        answer = _run(call)
        if is_plain_page and isinstance(answer, tuple) and answer[0] == 200 and len(answer[2]) <= self._kept_page_bytes:
            board = game.replica.view.board(like.names[1].encode())
            kept.page = answer if board and not board.expires_at else None  # an expiry needs no commit to show
        return answer

    async def _begin_slowly(self, call: Call, query: bytes) -> Response:
        await asyncio.sleep(0)
        call.caller = await self._access.identify(bearer_key(call.request))
        self._authorise(call)
        if call.route.kind != "server":
            call.game = await self._games.named(call.names[0])
        call.query, call.freshness = parse_query(call.route, query)
        answer = _run(call)
        return answer if isinstance(answer, tuple) else await answer

    def _authorise(self, call: Call) -> None:
        route = call.route
        scope = route.other_scope if route.other_scope in call.caller.scopes else route.scope
        call.caller.require(scope or "admin", call.names[0] if call.names else None)

    def _counted(self, route: Route | None, started: float, response: Response) -> Response:
        tally = self._tallies.get((route, response[0]))
        if tally is None:
            labels = (route.method.decode(), route.pattern) if route else ("other", "other")
            tally = self._tallies[route, response[0]] = self.context.metrics.request_tally(*labels, response[0])
        tally.observe(time.perf_counter() - started)
        return response


def _run(call: Call) -> Answer:
    if call.route.kind != "read":
        answer: Answer = call.route.handler(call)
        return answer
    if _is_ready(call):
        return _read(call, call.game.can_vouch())
    return _read_when_fresh(call, call.freshness or Freshness())


def _is_ready(call: Call) -> bool:
    """Whether a read has nothing to wait for."""
    replica, wanted = call.game.replica, call.freshness
    return (
        (wanted is None or (wanted.consistency == "eventual" and wanted.min_version <= replica.version))
        and replica.version >= call.game.acknowledged_version()
        and not (replica.view.timed_boards and _awaits_clock(call))
    )


def _awaits_clock(call: Call) -> bool:
    view, upkeep = call.game.replica.view, call.game.upkeep
    board = view.board(call.names[1].encode()) if call.route.is_of_board else None
    if board is None or not view.is_behind_clock(board):
        return False
    return 0 < board.due_at <= view.milliseconds() or not (upkeep and upkeep.is_expiring_slowly())


async def _read_when_fresh(call: Call, freshness: Freshness) -> Response:
    game, strong = call.game, freshness.consistency == "strong"
    on_time = not _awaits_clock(call) or await game.catch_up_with_clock() or not _awaits_clock(call)
    if strong and not on_time:
        raise Unavailable("not_current", "consistency: The owner has yet to move the board on to this time. Try again.")
    answer = _read(call, await game.prepare_read(freshness.min_version, strong) and on_time)
    generation = game.replica.generation
    response = answer if isinstance(answer, tuple) else await answer
    if strong:
        await game.confirm_shown(generation, game.replica.version)
    return response


def _read(call: Call, current: bool) -> Answer:
    """Even a 404 is an answer of one version, which may be stale."""
    marks = b"leaderboard-version: %d\r\n" % call.game.replica.version
    if not current:
        marks += b"leaderboard-stale: true\r\n"
    try:
        answer = call.route.handler(call)
    except Problem as problem:
        return problem_response(problem, marks)
    return (answer[0], answer[1] + marks, answer[2]) if isinstance(answer, tuple) else _marked(answer, marks)


async def _marked(answer: Coroutine[Any, Any, Response], marks: bytes) -> Response:
    try:
        status, headers, body = await answer
    except Problem as problem:
        return problem_response(problem, marks)
    if b"leaderboard-version" in headers:  # the route knows better which version it came to read
        marks = marks.partition(b"\r\n")[2]
    return status, headers + marks, body


def _failure(route: Route | None, error: Exception) -> Response:
    if not isinstance(error, Problem):
        log.error("Internal error in %s", route and route.pattern, exc_info=error)
        error = Problem("internal_error", "The server failed. Its log has the cause.")
    return problem_response(error)


def _refuse_other_sites(request: Request) -> None:
    """With no keys, any web page could otherwise use its visitor's loopback, directly or by DNS rebinding."""
    host = request.headers.get(b"host", b"localhost").decode("latin-1")
    origin = request.headers.get(b"origin")
    try:
        own = is_loopback(urlsplit(f"//{host}").hostname) and (
            origin is None or urlsplit(origin.decode("latin-1")).netloc == host
        )
    except ValueError:
        own = False
    if not own or request.headers.get(b"sec-fetch-site", b"none") not in (b"none", b"same-origin"):
        raise Forbidden("cross_site", "With --no-auth, only this machine's own pages and programs may call.")
