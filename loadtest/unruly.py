"""Clients that the generator would not be: too many and too fast, too slow, idle, or deaf."""

import asyncio
import math
import re
import socket
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, suppress
from dataclasses import replace

import psutil

from .dialects import Volley
from .errors import Failed
from .generator import PATIENCE_SECONDS, READ_BYTES, Endpoint

DRIP_SECONDS = 0.1
# What the server may open while it is pestered. It admits three quarters of that.
DESCRIPTORS = 2_048
UNREAD_PAGES = 100_000

_LENGTH = re.compile(rb"content-length: (\d+)")
_RETRY_AFTER = re.compile(rb"retry-after: (\d+)")


class Flood:
    """Volleys that fall due at a set rate. Each goes to a free caller, until the time is up."""

    def __init__(self, endpoint: Endpoint, source: Iterator[Volley], per_second: float, seconds: float) -> None:
        self.planned = math.ceil(per_second * seconds)
        self.refused = self.points = 0
        self.latencies: list[float] = []  # of those that were taken
        self.ends_at = 0.0
        self._endpoint, self._source, self._seconds = endpoint, source, seconds

    async def run(self, callers: list[socket.socket]) -> None:
        streams = [await asyncio.open_connection(sock=caller.dup()) for caller in callers]
        started = time.perf_counter()
        self.ends_at = started + self._seconds
        due = (started + self._seconds * number / self.planned for number in range(self.planned))
        try:
            async with asyncio.timeout(self._seconds + PATIENCE_SECONDS):
                await asyncio.gather(*(self._call(*stream, due) for stream in streams))
        except (asyncio.IncompleteReadError, TimeoutError):
            raise Failed("A caller got neither an answer nor a refusal.") from None

    async def _call(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, due: Iterator[float]) -> None:
        with ExitStack() as stack:
            stack.enter_context(closing(writer))
            for moment in due:
                await asyncio.sleep(moment - time.perf_counter())
                data, lines, _, points = next(self._source)
                sent_at = time.perf_counter()
                writer.write(data)
                pause_seconds = await (_resp_answer(reader, lines) if lines else _http_answer(reader))
                if pause_seconds is None:
                    self.points += points
                    self.latencies.append(time.perf_counter() - sent_at)
                else:
                    self.refused += 1
                    writer.close()
                    await asyncio.sleep(min(pause_seconds, self.ends_at - time.perf_counter()))
                    reader, writer = await asyncio.open_connection(self._endpoint.host, self._endpoint.port)
                    stack.enter_context(closing(writer))
                if time.perf_counter() >= self.ends_at:
                    return


async def _resp_answer(reader: asyncio.StreamReader, lines: int) -> None:
    """This port slows its callers, and has no reason to refuse them."""
    while lines:
        data = await reader.read(READ_BYTES)
        if b"-" in data or not data:
            raise Failed(f"Under overload the server answered {data[data.find(b'-') :][:300]!r}.")
        lines -= data.count(b"\n")


async def _http_answer(reader: asyncio.StreamReader) -> int | None:
    """The seconds to wait, if it was refused."""
    head = await reader.readuntil(b"\r\n\r\n")
    length = _LENGTH.search(head)
    return pause_asked_for(head, await reader.readexactly(int(length[1]) if length else 0))


def pause_asked_for(head: bytes, body: bytes) -> int | None:
    if head.startswith(b"HTTP/1.1 200"):
        return None
    if head.startswith(b"HTTP/1.1 503") and b'"outcome":"refused"' in body and (pause := _RETRY_AFTER.search(head)):
        return int(pause[1])
    raise Failed(f"Under overload the server answered {head + body[:300]!r}.")


class Nuisances:
    """They stay connected, and the server short of descriptors, until the stack is closed."""

    def __init__(self, pid: int, endpoint: Endpoint, request: bytes, size: int, stack: ExitStack) -> None:
        self._endpoint, self._request, self._stack = endpoint, request, stack
        self._idle, self._slow, self._deaf = (
            [stack.enter_context(endpoint.connect()) for _ in range(math.ceil(size / share))] for share in (4, 4, 200)
        )
        self._strangers = 2 * size
        server = psutil.Process(pid)
        allowed = server.rlimit(psutil.RLIMIT_NOFILE)
        server.rlimit(psutil.RLIMIT_NOFILE, (min(DESCRIPTORS, allowed[0]), allowed[1]))
        stack.callback(server.rlimit, psutil.RLIMIT_NOFILE, allowed)

    def __str__(self) -> str:
        return (
            f"{len(self._idle):,} idle clients, {len(self._slow):,} that sent a byte every {DRIP_SECONDS} s, "
            f"{len(self._deaf):,} that asked for pages and read none, and {self._strangers:,} connections with no key, "
            f"to a server that was allowed {DESCRIPTORS:,} descriptors"
        )

    async def run(self, seconds: float) -> None:
        pages = self._request * UNREAD_PAGES
        clients = [self._crowd_in(), self._drip(), *(self._ask(connection, pages) for connection in self._deaf)]
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await asyncio.gather(*clients, asyncio.Future())

    async def _crowd_in(self) -> None:
        keyless = replace(self._endpoint, password=None)
        for _ in range(self._strangers):
            self._stack.enter_context(keyless.connect())
            await asyncio.sleep(0)

    async def _drip(self) -> None:
        for byte in self._request:
            for connection in self._slow:
                with suppress(ConnectionError):  # the server may turn a nuisance out
                    connection.send(bytes([byte]))
            await asyncio.sleep(DRIP_SECONDS)

    async def _ask(self, connection: socket.socket, pages: bytes) -> None:
        connection.setblocking(False)
        with suppress(ConnectionError):
            await asyncio.get_running_loop().sock_sendall(connection, pages)
