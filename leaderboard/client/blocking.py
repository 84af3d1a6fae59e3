"""HTTP for `Client`: kept-alive connections that threads share. Its coroutines never suspend."""

import http.client
import os
import select
import ssl
import time
from collections import defaultdict
from collections.abc import AsyncGenerator
from contextlib import suppress
from urllib.parse import urlsplit

from .transport import PIECE_BYTES, Interrupted, Reply, Unreachable

Connection = http.client.HTTPConnection


class BlockingTransport:
    blocks = True

    def __init__(self, timeout_seconds: float, tls: ssl.SSLContext | None) -> None:
        self._timeout_seconds = timeout_seconds
        self._tls = tls
        # By process too, since a forked child must not use its parent's sockets.
        self._idle: dict[tuple[int, str], list[Connection]] = defaultdict(list)

    async def send(self, url: str, method: str, target: str, headers: dict[str, str], body: bytes) -> Reply:
        idle = self._idle[os.getpid(), url]
        connection = _still_open(idle) or self._connect(url)
        try:
            encoded = {name: value.encode() for name, value in headers.items()}
            connection.request(method, urlsplit(url).path + target, body or None, encoded)
            response = connection.getresponse()
        except (OSError, http.client.HTTPException) as error:
            connection.close()
            raise Interrupted(error) from None
        found = {name.lower(): value for name, value in response.getheaders()}
        return Reply(response.status, found, _pieces(response, connection, idle))

    def _connect(self, url: str) -> Connection:
        parts = urlsplit(url)
        try:
            if parts.scheme == "https":
                self._tls = self._tls or ssl.create_default_context()
                connection: Connection = http.client.HTTPSConnection(
                    parts.netloc, timeout=self._timeout_seconds, context=self._tls
                )
            else:
                connection = Connection(parts.netloc, timeout=self._timeout_seconds)
            connection.connect()
        except (OSError, http.client.InvalidURL, UnicodeError) as error:  # the last two are from a host's name
            raise Unreachable(error) from None
        return connection

    async def sleep(self, seconds: float) -> None:
        time.sleep(seconds)  # noqa: ASYNC251

    async def close(self) -> None:
        for idle in list(self._idle.values()):
            while connection := _still_open(idle):
                connection.close()


def _still_open(idle: list[Connection]) -> Connection | None:
    """An idle connection has something to read only if the server has closed it."""
    with suppress(IndexError):
        while connection := idle.pop():
            poll = select.poll()
            poll.register(connection.sock, select.POLLIN)
            if not poll.poll(0):
                return connection
            connection.close()
    return None


async def _pieces(
    response: http.client.HTTPResponse, connection: Connection, idle: list[Connection]
) -> AsyncGenerator[bytes]:
    is_reusable = False
    try:
        if response.length is not None:
            yield response.read()
        while piece := response.read1(PIECE_BYTES):
            yield piece
        is_reusable = not response.will_close
    except (OSError, http.client.HTTPException) as error:
        raise Interrupted(error) from None
    finally:
        response.close()
        if is_reusable:
            idle.append(connection)
        else:
            connection.close()
