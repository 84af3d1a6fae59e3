"""HTTP for both clients: kept-alive connections, whose replies httptools parses.

With http.client or aiohttp, a rank costs the caller several times what it costs the server.
"""

import os
import select
import ssl
from collections import defaultdict
from collections.abc import AsyncGenerator
from contextlib import suppress
from functools import lru_cache
from typing import Protocol
from urllib.parse import quote, urlsplit

import httptools

from .transport import Interrupted, Reply, Unreachable

PIECE_BYTES = 64 * 1024

_BREAKS = (OSError, httptools.HttpParserError, httptools.HttpParserUpgrade)


class Line(Protocol):
    """A connection's bytes. Silence for too long raises TimeoutError."""

    async def send(self, data: bytes) -> None: ...

    async def receive(self) -> bytes: ...

    def descriptor(self) -> int | None:
        """None once it is closed."""

    def close(self) -> None: ...


class _Connection:
    def __init__(self, line: Line) -> None:
        self.line = line
        self.status = 0
        self.headers: dict[str, str] = {}
        self.pieces: list[bytes] = []
        self.is_whole = self.is_kept_alive = False
        self._parser = httptools.HttpResponseParser(self)

    async def ask(self, request: bytes) -> None:
        """Returns when the reply's head has come."""
        self.status, self.is_whole = 0, False
        await self.line.send(request)
        while not self.status:
            await self.read_more()

    async def read_more(self) -> None:
        if data := await self.line.receive():
            self._parser.feed_data(data)
        elif self.status and self.headers.keys().isdisjoint(("content-length", "transfer-encoding")):
            self.is_whole = True
        else:
            raise ConnectionError("the server closed the connection")

    def is_open(self) -> bool:
        """An idle connection has something to read only if the server has closed it."""
        if (descriptor := self.line.descriptor()) is None:
            return False
        poll = select.poll()
        poll.register(descriptor, select.POLLIN)
        return not poll.poll(0)

    def on_message_begin(self) -> None:
        if self.status:
            raise ConnectionError("the server answered twice")
        self.headers = {}

    def on_header(self, name: bytes, value: bytes) -> None:
        self.headers[name.decode("latin-1").lower()] = value.decode("latin-1")

    def on_headers_complete(self) -> None:
        if (status := self._parser.get_status_code()) >= 200:  # a proxy may send interim replies first
            self.status, self.is_kept_alive = status, self._parser.should_keep_alive()

    def on_body(self, piece: bytes) -> None:
        self.pieces.append(piece)

    def on_message_complete(self) -> None:
        self.is_whole = self.status != 0


class HttpTransport:
    blocks: bool

    def __init__(self, timeout_seconds: float, tls: ssl.SSLContext | None) -> None:
        self._timeout_seconds = timeout_seconds
        self._tls = tls
        # By process too, since a forked child must not use its parent's sockets.
        self._idle: dict[tuple[int, str], list[_Connection]] = defaultdict(list)

    async def connect(self, host: str, port: int, tls: ssl.SSLContext | None) -> Line:
        raise NotImplementedError

    async def sleep(self, seconds: float) -> None:
        raise NotImplementedError

    async def send(self, url: str, method: str, target: str, headers: dict[str, str], body: bytes) -> Reply:
        idle = self._idle[os.getpid(), url]
        connection = _still_open(idle) or await self._connect_to(url)
        prefix, host = _prefix_and_host(url)
        lines = "".join([f"{name}: {value}\r\n" for name, value in headers.items()])
        length = "" if method == "GET" else f"content-length: {len(body)}\r\n"
        try:
            head = f"{method} {prefix}{target} HTTP/1.1\r\nhost: {host}\r\n{lines}{length}\r\n"
            await connection.ask(head.encode() + body)
        except BaseException as error:
            connection.line.close()
            if isinstance(error, _BREAKS):
                raise Interrupted(error) from None
            raise
        return Reply(connection.status, connection.headers, _pieces(connection, idle))

    async def _connect_to(self, url: str) -> _Connection:
        parts = urlsplit(url)
        if is_secure := parts.scheme == "https":
            self._tls = self._tls or ssl.create_default_context()
        try:
            port = parts.port or (443 if is_secure else 80)
            return _Connection(await self.connect(parts.hostname or "", port, self._tls if is_secure else None))
        except (OSError, UnicodeError) as error:  # the last is from a host's name
            raise Unreachable(error) from None

    async def close(self) -> None:
        for idle in list(self._idle.values()):
            while connection := _still_open(idle):
                connection.line.close()


@lru_cache
def _prefix_and_host(url: str) -> tuple[str, str]:
    parts = urlsplit(url)
    return quote(parts.path, safe="/%"), parts.netloc if url.isascii() else parts.netloc.encode("idna").decode()


def _still_open(idle: list[_Connection]) -> _Connection | None:
    with suppress(IndexError):  # another thread may take the last one
        while not (connection := idle.pop()).is_open():
            connection.line.close()
        return connection
    return None


async def _pieces(connection: _Connection, idle: list[_Connection]) -> AsyncGenerator[bytes]:
    try:
        while connection.pieces or not connection.is_whole:
            if connection.pieces:
                pieces, connection.pieces = connection.pieces, []
                yield b"".join(pieces)
            else:
                await connection.read_more()
    except _BREAKS as error:
        raise Interrupted(error) from None
    finally:
        if connection.is_whole and connection.is_kept_alive and not connection.pieces:
            idle.append(connection)
        else:
            connection.line.close()
