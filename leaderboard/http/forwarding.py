"""Takes a write to the node that owns its game, under the caller's own key.

A request is forwarded one hop only. A node that gets one for a game that it does not own refuses it,
and the first node looks again. A write that may have reached an owner is sent again only if it has an
Idempotency-Key, and from then on can succeed or stay unknown, but can no longer be called refused.
"""

import asyncio
import ssl
import string
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import cached_property
from urllib.parse import quote

import aiohttp
import msgspec
from yarl import URL

from leaderboard.engine.batching import Batcher
from leaderboard.engine.claims import Peer
from leaderboard.engine.committer import COMMIT_SECONDS
from leaderboard.engine.context import log
from leaderboard.engine.game import Game, not_owner
from leaderboard.engine.games import Games
from leaderboard.errors import Invalid, OutcomeUnknown, Problem, Unavailable

from .messages import Request, Response

FORWARDED = b"leaderboard-forwarded"
CREATED = b"leaderboard-created"
SENT_HEADERS = (b"authorization", b"idempotency-key", b"content-type", CREATED)
HOP_HEADERS = (b"date", b"content-length", b"connection", b"transfer-encoding", b"keep-alive")
# The failures that another owner may cure. Sending again after others, such as overload, would only add load.
CURABLE = ("not_owner", "owner_unreachable", "write_refused", "database_unavailable", "outcome_unknown")

CONNECT_SECONDS = 1.0
REPLY_SECONDS = 30.0
SEARCH_SECONDS = 2.0  # how long a write looks for an owner after its first failure
RETRY_SECONDS = 0.02
TRY_SECONDS = 1.0  # for each step of a request that can do without the owner
WATCH_EVERY_SECONDS = 0.2
LOG_EVERY_SECONDS = 10.0


def _unanswered() -> OutcomeUnknown:
    return OutcomeUnknown(
        "outcome_unknown",
        "The game's owner did not answer, so the write may or may not count. "
        "Send it again with the same Idempotency-Key.",
    )


class _Refusal(msgspec.Struct):
    code: str
    detail: str
    outcome: str


class Forwarder:
    def __init__(self, games: Games, trust: ssl.SSLContext | bool) -> None:
        self._context = games.context
        self._trust = trust
        self._live_ids: Batcher[None, set[int]] = Batcher(games.context, self._find_live_ids)
        self._log_again_at = 0.0

    @cached_property
    def _session(self) -> aiohttp.ClientSession:
        # Each request under way has a caller's connection behind it, which is what bounds them.
        return aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(ssl=self._trust, limit=0),
            timeout=aiohttp.ClientTimeout(total=REPLY_SECONDS, connect=CONNECT_SECONDS),
            cookie_jar=aiohttp.DummyCookieJar(),
            skip_auto_headers=("Accept-Encoding",),
            middlewares=(self._without_resending,),
        )

    async def close(self) -> None:
        if "_session" in vars(self):
            await self._session.close()

    async def forward(
        self, request: Request, game: Game, refusal: Unavailable, run_here: Callable[[], Awaitable[Response]]
    ) -> Response:
        """`refusal` is how the write fared here. It stands unless the game is owned elsewhere, or was just now."""
        may_resend = b"idempotency-key" in request.headers
        maybe_done = False
        until = None
        if game.takes_writes() and refusal.code != "not_owner":
            raise refusal
        failure = refusal
        while True:
            maybe_done |= isinstance(failure, OutcomeUnknown)
            is_late = until is not None and time.monotonic() > until
            if is_late or failure.code not in CURABLE or (maybe_done and not may_resend):
                raise _unanswered() if maybe_done and not isinstance(failure, OutcomeUnknown) else failure
            if until is not None or FORWARDED in request.headers:
                game.peer_known_until = 0.0
            try:
                peer = await self._destination(request, game)
            except Problem:
                if maybe_done:
                    raise _unanswered() from None
                raise
            try:
                response = await (run_here() if peer is None else self._ask(peer, request, game))
                if response[0] < 300 or not maybe_done:
                    return response
                raise _unanswered() from None
            except Unavailable as problem:
                failure = problem
            except Problem:
                if not maybe_done:
                    raise
                failure = _unanswered()
            until = until or time.monotonic() + SEARCH_SECONDS
            await asyncio.sleep(RETRY_SECONDS)

    async def try_owner(self, request: Request, game: Game) -> Response | None:
        """The reply of the last known owner, which needs no Postgres. None if this node must answer."""
        if FORWARDED in request.headers:
            return None
        with suppress(Unavailable, TimeoutError):
            async with asyncio.timeout(TRY_SECONDS):
                await game.require_owner()
        if game.owner is None and game.peer is not None and game.peer.url is not None:
            with suppress(Unavailable, TimeoutError):
                async with asyncio.timeout(TRY_SECONDS):
                    return (await self._exchange(game.peer, request))[0]
        return None

    async def _destination(self, request: Request, game: Game) -> Peer | None:
        """None if it is this node."""
        try:
            await game.require_owner()
        except Unavailable as refusal:
            if refusal.code != "not_owner" or FORWARDED in request.headers:
                raise
            if game.peer is None:
                raise not_owner("No node that can own the game is running") from None
            if game.peer.url is None:
                raise not_owner("The game's owner opens no port, so writes cannot be forwarded to it") from None
            return game.peer
        return None

    async def _ask(self, peer: Peer, request: Request, game: Game) -> Response:
        exchange = asyncio.ensure_future(self._exchange(peer, request))
        try:
            while not (await asyncio.wait([exchange], timeout=WATCH_EVERY_SECONDS))[0]:
                if await self._has_lost_lease(peer) and not exchange.done():
                    raise _unanswered()
            response, version = exchange.result()
        finally:
            exchange.cancel()
        if version:
            await game.show_write(version)
        return response

    async def _has_lost_lease(self, peer: Peer) -> bool:
        with suppress(Problem, TimeoutError):
            async with asyncio.timeout(WATCH_EVERY_SECONDS):
                return peer.id not in await self._live_ids.ask(None)
        return False

    async def _find_live_ids(self, _: list[None]) -> set[int]:
        return {row["id"] for row in await self._context.database.fetch("live_node_ids", seconds=COMMIT_SECONDS)}

    async def _exchange(self, peer: Peer, request: Request) -> tuple[Response, int]:
        """The owner's reply, and the version that holds the write."""
        url = URL(f"{peer.url}{quote(request.target, safe=string.punctuation.replace('#', ''))}", encoded=True)
        try:
            async with self._session.request(
                request.method.decode(), url, headers=_headers_of(request), data=request.body, allow_redirects=False
            ) as reply:
                body = await reply.read()
            if reply.status == 503:
                refusal = msgspec.json.decode(body, type=_Refusal)
                raise (Unavailable if refusal.outcome == "refused" else OutcomeUnknown)(refusal.code, refusal.detail)
        except (aiohttp.ClientError, TimeoutError, msgspec.DecodeError):
            raise _unanswered() from None
        if reply.status == 401:
            self._warn(peer.url, "it does not know a key that this node does. Give every node the same admin key")
        headers = b"".join(b"%b: %b\r\n" % each for each in reply.raw_headers if each[0].lower() not in HOP_HEADERS)
        return (reply.status, headers, body), int(reply.headers.get("leaderboard-version", 0))

    async def _without_resending(
        self, request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
    ) -> aiohttp.ClientResponse:
        """aiohttp would quietly send a PUT or DELETE again if it saw these errors."""
        try:
            return await send(request)
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
            self._warn(request.url.origin(), error)
            raise Unavailable(
                "owner_unreachable", "The game's owner is out of reach. Nothing was changed; try again."
            ) from None
        except aiohttp.ClientError:
            raise _unanswered() from None

    def _warn(self, where: object, why: object) -> None:
        if time.monotonic() >= self._log_again_at:
            self._log_again_at = time.monotonic() + LOG_EVERY_SECONDS
            log.warning("Cannot forward writes to %s: %s", where, why)


def _headers_of(request: Request) -> dict[str, str]:
    headers = {FORWARDED.decode(): "true"}
    for name in request.headers.keys() & SENT_HEADERS:
        try:
            headers[name.decode()] = request.headers[name].decode()
        except UnicodeDecodeError:
            raise Invalid(
                "invalid_field", f"{name.decode().title()}: Use UTF-8, so that it can be forwarded."
            ) from None
    return headers
