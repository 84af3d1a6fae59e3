"""What every call goes through: idempotency keys, retries, reading one's own writes, and errors.

A write keeps one key through all its attempts, so it counts once however often it is sent. Once an
attempt may have arrived, giving up is `OutcomeUnknown` and never plain `Unavailable`.
"""

import random
import secrets
import ssl
import time
from collections.abc import AsyncGenerator, Awaitable, Callable, Mapping, Sequence
from contextlib import aclosing, suppress
from functools import cache
from types import NoneType
from typing import Any, TypeVar
from urllib.parse import quote, urlencode

import msgspec

from leaderboard import codec, errors
from leaderboard.errors import OutcomeUnknown, Problem, Unavailable

from .transport import Interrupted, Reply, Transport, Unreachable
from .types import OfRanking

Value = TypeVar("Value")
Query = Mapping[str, Any]

FIRST_PAUSE_SECONDS = 0.05
LONGEST_PAUSE_SECONDS = 1.0
GATEWAY_STATUSES = (429, 502, 503, 504)
PROBLEMS = {kind.status: kind for kind in Problem.__subclasses__() if kind.status != Problem.status}


class _Refusal(msgspec.Struct):
    code: str
    detail: str
    outcome: str = "refused"


def segment(name: str | int) -> str:
    """An id as one segment of a path. A proxy would resolve `.` and `..` if they were not escaped."""
    if name == "":
        raise errors.Invalid("invalid_field", "id: It cannot be empty.")
    return quote(str(name), safe="", errors="surrogateescape").replace(".", "%2E")


def given(**fields: Any) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}


@cache
def _decoder(kind: Any) -> msgspec.json.Decoder[Any]:
    return msgspec.json.Decoder(kind)


def decode(content: bytes, kind: Any) -> Any:
    try:
        return None if kind is NoneType else content if kind is bytes else _decoder(kind).decode(content)
    except msgspec.DecodeError as error:
        raise Problem("unexpected_reply", f"The reply is not a leaderboard server's: {error}.") from None


class Session:
    def __init__(self, transport: Transport, urls: Sequence[str], key: str | None, retry_seconds: float) -> None:
        self.transport = transport
        self.versions: dict[str, int] = {}  # for each game's path, that of the latest write
        self._urls = urls
        self._url = urls[0]
        self._headers = {"authorization": f"Bearer {key}"} if key else {}
        self._retry_seconds = retry_seconds

    async def write(
        self, method: str, path: str, kind: type[Value], body: Any = None, key: str | None = None, **query: Any
    ) -> Value:
        if key is not None and not key.isprintable():
            raise errors.Invalid("invalid_field", "Idempotency-Key: It has a line break or a control character in it.")
        headers = {"idempotency-key": secrets.token_hex(16) if key is None else key}
        content = b"" if body is None else codec.encode(body)

        async def attempt() -> Value:
            reply = await self._send(method, path, query, headers, content)
            value: Value = decode(await _whole(reply), kind)
            if version := reply.headers.get("leaderboard-version"):
                game = _game_of(path)
                self.versions[game] = max(int(version), self.versions.get(game, 0))
            return value

        return await self._persist(attempt, is_write=True)

    async def read(self, path: str, kind: type[Value], query: Query | None = None, body: Any = None) -> Value:
        """A read of a game's view, which holds at least this session's writes."""
        content, is_stale = await self._read(path, query or {}, body)
        value: Value = _marked(decode(content, kind), is_stale)
        return value

    async def _read(self, path: str, query: Query, body: Any = None) -> tuple[bytes, bool]:
        async def attempt() -> tuple[bytes, bool]:
            reply = await self._send_read(path, query, body)
            return await _whole(reply), "leaderboard-stale" in reply.headers

        return await self._persist(attempt)

    async def ask(self, path: str, kind: type[Value], query: Query | None = None, body: Any = None) -> Value:
        """A read of something that has no version."""

        async def attempt() -> Value:
            content = await _whole(await self._send_query(path, query or {}, body))
            value: Value = decode(content, kind)
            return value

        return await self._persist(attempt)

    async def listed(
        self, path: str, name: str, kind: type[Value], query: Query | None = None, *, has_version: bool = True
    ) -> AsyncGenerator[Value]:
        """Every item of a list, a page at a time."""
        query = {"limit": 1000, **(query or {})}
        while True:
            content, stale = (
                await self._read(path, query) if has_version else (await self.ask(path, bytes, query), False)
            )
            page = decode(content, dict[str, msgspec.Raw])
            for item in decode(bytes(page[name]), list[kind]):  # type: ignore[valid-type]
                yield _marked(item, stale)
            if (cursor := decode(bytes(page["next_cursor"]), str | None)) is None:
                return
            query = {**query, "cursor": cursor}

    async def stream(self, path: str, query: Query) -> AsyncGenerator[bytes]:
        """Only the start is retried."""
        reply = await self._persist(lambda: self._send_read(path, query, None))
        try:
            async with aclosing(reply.pieces):
                async for piece in reply.pieces:
                    yield piece
        except Interrupted as error:
            raise Unavailable("interrupted", f"The reply from {self._url} was cut short: {error}.") from None

    async def follow(self, path: str, kind: type[Value], query: Query) -> AsyncGenerator[Value]:
        """Server-Sent Events. If a stream ends for good, the next connection is refused and says why."""
        while True:
            reply = await self._persist(lambda: self._send_read(path, query, None))
            unread = b""
            with suppress(Interrupted):
                async with aclosing(reply.pieces):
                    async for piece in reply.pieces:
                        *events, unread = (unread + piece).split(b"\n\n")
                        for event in events:
                            if event.startswith(b"id: "):
                                yield decode(event.partition(b"\ndata: ")[2], kind)
            await self.transport.sleep(random.uniform(FIRST_PAUSE_SECONDS, LONGEST_PAUSE_SECONDS))

    async def _send_read(self, path: str, query: Query, body: Any) -> Reply:
        game = _game_of(path)
        written = self.versions.get(game, 0)
        if written <= (query.get("min_version") or 0):
            return await self._send_query(path, query, body)
        try:
            return await self._send_query(path, {**query, "min_version": written}, body)
        except Unavailable as refusal:
            if refusal.code != "not_current":
                raise
        # A game that was deleted and made again never reaches the old version. A strong read settles it.
        reply = await self._send_query(path, {**query, "consistency": "strong"}, body)
        if self.versions.get(game) == written:
            self.versions[game] = min(written, int(reply.headers["leaderboard-version"]))
        return reply

    async def _send_query(self, path: str, query: Query, body: Any) -> Reply:
        method, content = ("GET", b"") if body is None else ("POST", codec.encode(body))
        return await self._send(method, path, query, {}, content)

    async def _send(self, method: str, path: str, query: Query, headers: dict[str, str], body: bytes) -> Reply:
        fields = {name: str(value).lower() if type(value) is bool else value for name, value in given(**query).items()}
        target = f"{path}?{urlencode(fields, quote_via=quote)}" if fields else path
        headers = self._headers | headers | ({"content-type": "application/json"} if body else {})
        reply = await self.transport.send(self._url, method, target, headers, body)
        if reply.status >= 300:
            raise self._problem(reply.status, await _whole(reply))
        return reply

    def _problem(self, status: int, content: bytes) -> Exception:
        try:
            refusal = msgspec.json.decode(content, type=_Refusal)
        except msgspec.DecodeError:
            if status in GATEWAY_STATUSES:
                return Interrupted(f"a gateway answered {status}")
            return Problem("unexpected_reply", f"{self._url} answered {status}, and not as a leaderboard server.")
        kind = OutcomeUnknown if refusal.outcome == "unknown" else PROBLEMS.get(status, Problem)
        return kind(refusal.code, refusal.detail)

    async def _persist(self, attempt: Callable[[], Awaitable[Value]], is_write: bool = False) -> Value:
        """The time for retries counts from the first failure, since a silent node can take longer than all of it."""
        until, pause = 0.0, FIRST_PAUSE_SECONDS
        maybe_done = False
        while True:
            url = self._url
            try:
                return await attempt()
            except (Unavailable, Unreachable, Interrupted) as error:
                maybe_done |= is_write and isinstance(error, OutcomeUnknown | Interrupted)
                self._url = self._urls[(self._urls.index(url) + 1) % len(self._urls)]
                until = until or time.monotonic() + self._retry_seconds
                if time.monotonic() + pause > until or isinstance(error.args[0], ssl.SSLCertVerificationError):
                    raise _given_up(url, error, maybe_done) from None
            await self.transport.sleep(random.uniform(pause / 2, pause))
            pause = min(2 * pause, LONGEST_PAUSE_SECONDS)


def _marked(value: Any, is_stale: bool) -> Any:
    if is_stale and isinstance(value, OfRanking):
        for each in (value, *getattr(value, "entries", ())):
            each.stale = True
    return value


def _given_up(url: str, error: Exception, maybe_done: bool) -> Unavailable:
    if not isinstance(error, Unavailable):
        error = Unavailable("unreachable", f"Cannot reach the server at {url}: {str(error) or 'no reply in time'}.")
    if maybe_done and not isinstance(error, OutcomeUnknown):
        return OutcomeUnknown("outcome_unknown", f"The write may or may not count. The last attempt: {error.detail}")
    return error


def _game_of(path: str) -> str:
    return "/".join(path.split("/", 4)[:4])


async def _whole(reply: Reply) -> bytes:
    return b"".join([piece async for piece in reply.pieces])
