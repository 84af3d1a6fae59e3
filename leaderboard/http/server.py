"""HTTP/1.1 on the node's own loop. httptools parses; this module sets the limits and keeps replies in order."""

import asyncio
import time
from collections.abc import Callable, Coroutine
from email.utils import formatdate
from http import HTTPStatus
from typing import Any, cast

import httptools

from leaderboard.core.http_parts import RequestReader
from leaderboard.errors import Malformed, Problem
from leaderboard.outbox import Outbox

from .messages import Request, Response, problem_response

Handler = Callable[[Request], Response | Coroutine[Any, Any, Response]]

REQUEST_SECONDS = 60  # to send one request, or to take one reply
IDLE_SECONDS = 900
LINGER_SECONDS = 5
DRAIN_SECONDS = 10

_STATUS_LINES = {int(status): f"HTTP/1.1 {status} {status.phrase}\r\n".encode() for status in HTTPStatus}


class HttpServer:
    def __init__(self, handler: Handler) -> None:
        self.handler = handler
        self.connections: set[Connection] = set()
        self.answering: dict[Connection, asyncio.Task[None]] = {}
        self.loop = asyncio.get_running_loop()
        self.outbox = Outbox()
        self.closing = False
        self.seconds = 0  # a coarse clock, so that no request needs a timer
        self.common_headers = b""
        self._tick()

    def _tick(self) -> None:
        self.seconds += 1
        self.common_headers = f"date: {formatdate(time.time(), usegmt=True)}\r\n".encode()
        if self.seconds % LINGER_SECONDS == 0:
            for connection in [each for each in self.connections if each.deadline < self.seconds]:
                connection.transport.abort()
        self._timer = self.loop.call_later(1, self._tick)

    async def drain(self) -> None:
        """Finish the requests under way, then close every connection."""
        self.closing = True
        if self.answering:
            await asyncio.wait(self.answering.values(), timeout=DRAIN_SECONDS)
        self._timer.cancel()
        self.outbox.flush()
        for connection in list(self.connections):
            connection.transport.close()


class Connection(asyncio.Protocol):
    __slots__ = (
        "_blocked",
        "_busy",
        "_ended",
        "_paused",
        "_reader",
        "_receiving",
        "_server",
        "_waiting",
        "deadline",
        "transport",
    )

    def __init__(self, server: HttpServer) -> None:
        self._server = server
        self._waiting: list[Request | Problem] = []
        self._reader = RequestReader(self._waiting)
        self._reader.parser = httptools.HttpRequestParser(self._reader)
        self._busy = self._blocked = self._paused = self._ended = self._receiving = False
        self.deadline = server.seconds + IDLE_SECONDS

    # From the transport

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        self._server.connections.add(self)

    def connection_lost(self, error: Exception | None) -> None:
        self._server.connections.discard(self)
        self._waiting.clear()
        self._reader.parser = None  # it refers back here, and the collector should not be needed

    def data_received(self, data: bytes) -> None:
        if self._ended:
            return
        try:
            try:
                receiving = self._reader.feed(data)
            except httptools.HttpParserUpgrade as upgrade:
                receiving = self._decline_upgrade(data[upgrade.args[0] :])
        except (httptools.HttpParserError, Problem) as error:
            problem = error if isinstance(error, Problem) else error.__context__
            if not isinstance(problem, Problem):
                problem = Malformed("malformed_request", f"The request is not HTTP/1.1: {error}.")
            self._waiting.append(problem)
            self._ended, receiving = True, False
        if receiving and (self._waiting or not self._receiving):
            self.deadline = self._server.seconds + REQUEST_SECONDS
        self._receiving = receiving
        self._answer_waiting()

    def _decline_upgrade(self, rest: bytes) -> bool:
        """Some clients offer HTTP/2 this way. The parser then skips the body, so it gets the request again."""
        reader = self._reader
        while reader.headers.pop(b"upgrade", None) is not None:
            lines = b"".join(b"%b: %b\r\n" % header for header in reader.headers.items())
            data = b"%b %b HTTP/1.1\r\n%b\r\n%b" % (cast(Any, reader.parser).get_method(), reader.target, lines, rest)
            reader.target = b""
            reader.parser = httptools.HttpRequestParser(reader)
            try:
                return reader.feed(data)
            except httptools.HttpParserUpgrade as upgrade:
                rest = data[upgrade.args[0] :]
        raise Malformed("malformed_request", "This server is not a proxy.")

    def eof_received(self) -> bool:
        """A client may stop sending and still want its replies."""
        self._ended = True
        self._server.outbox.flush()
        return self._busy or bool(self._waiting)

    def pause_writing(self) -> None:
        self._blocked = True
        self.deadline = self._server.seconds + REQUEST_SECONDS

    def resume_writing(self) -> None:
        self._blocked = False
        self.deadline = self._server.seconds + IDLE_SECONDS
        self._answer_waiting()

    # Answering

    def _answer_waiting(self) -> None:
        waiting = self._waiting
        while waiting and not (self._busy or self._blocked):
            request = waiting.pop(0)
            if isinstance(request, Problem):
                self._send(Request(b"", b"", {}, b"", False), problem_response(request))
                return
            answer = self._server.handler(request)
            if isinstance(answer, tuple):
                self._send(request, answer)
            else:
                self._busy = True
                self._server.answering[self] = self._server.loop.create_task(self._send_later(request, answer))
        if self._receiving and self._reader.expects_continue and not (self._busy or waiting):
            self._reader.expects_continue = False
            self._server.outbox.send(self.transport, b"HTTP/1.1 100 Continue\r\n\r\n")
        if (waiting or self._paused) and self._paused != bool(waiting) and not self.transport.is_closing():
            self._paused = bool(waiting)
            (self.transport.pause_reading if waiting else self.transport.resume_reading)()

    async def _send_later(self, request: Request, answer: Coroutine[Any, Any, Response]) -> None:
        try:
            self._send(request, await answer)
        finally:
            del self._server.answering[self]
        self._busy = False
        if self._waiting or self._receiving:
            self._answer_waiting()

    def _send(self, request: Request, response: Response) -> None:
        status, headers, body = response
        last = not request.keep_alive or self._server.closing or (self._ended and not self._waiting)
        size = b"\r\n" if status in (204, 304) else b"content-length: %d\r\n\r\n" % len(body)
        if last:
            headers += b"connection: close\r\n"
        elif b"connection" in request.headers:
            headers += b"connection: keep-alive\r\n"
        if request.method == b"HEAD":
            body = b""
        if not self._receiving:
            self.deadline = self._server.seconds + IDLE_SECONDS
        self._server.outbox.send(
            self.transport, b"".join((_STATUS_LINES[status], self._server.common_headers, headers, size, body))
        )
        if last:
            self._finish(linger=not request.method)

    def _finish(self, linger: bool) -> None:
        """Closing while a client still sends would reset the connection, and lose the refusal."""
        self._ended = True
        self._waiting.clear()
        self._server.outbox.flush()
        self.deadline = self._server.seconds + (LINGER_SECONDS if linger else REQUEST_SECONDS)
        if linger and self.transport.can_write_eof() and not self.transport.is_closing():
            self.transport.resume_reading()
            self.transport.write_eof()
        else:
            self.transport.close()
