"""HTTP/1.1 on the node's own loop. httptools parses; this module sets the limits and keeps replies in order."""

import asyncio
import time
from collections import deque
from collections.abc import Callable, Coroutine
from email.utils import formatdate
from http import HTTPStatus
from typing import Any, cast

import httptools

from leaderboard import limits
from leaderboard.errors import HeadersTooLarge, Malformed, Problem, TooLarge

from .messages import Request, Response, problem_response

Handler = Callable[[Request], Response | Coroutine[Any, Any, Response]]

REQUEST_SECONDS = 60  # to send one request, or to take one reply
IDLE_SECONDS = 900
LINGER_SECONDS = 5
DRAIN_SECONDS = 10
SMALL_PIECE_BYTES = 1024

_STATUS_LINES = {int(status): f"HTTP/1.1 {status} {status.phrase}\r\n".encode() for status in HTTPStatus}


class HttpServer:
    def __init__(self, handler: Handler) -> None:
        self.handler = handler
        self.connections: set[Connection] = set()
        self.answering: set[asyncio.Task[None]] = set()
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
        self._timer = asyncio.get_running_loop().call_later(1, self._tick)

    async def drain(self) -> None:
        """Finish the requests under way, then close every connection."""
        self.closing = True
        if self.answering:
            await asyncio.wait(self.answering, timeout=DRAIN_SECONDS)
        self._timer.cancel()
        for connection in list(self.connections):
            connection.transport.close()


class Connection(asyncio.Protocol):
    __slots__ = (
        "_blocked",
        "_body",
        "_body_bytes",
        "_busy",
        "_ended",
        "_head_bytes",
        "_headers",
        "_parser",
        "_paused",
        "_receiving",
        "_server",
        "_target",
        "_unused_bytes",
        "_waiting",
        "deadline",
        "transport",
    )

    def __init__(self, server: HttpServer) -> None:
        self._server = server
        self._parser = httptools.HttpRequestParser(self)
        self._waiting: deque[Request | Problem] = deque()
        self._busy = self._blocked = self._paused = self._ended = self._receiving = False
        self._target = b""
        self._headers: dict[bytes, bytes] = {}
        self._body: list[bytes] = []
        self._body_bytes = 0
        self._head_bytes = 0  # of a head that is not complete yet, or -1 within a body
        self._unused_bytes = 0  # received within a body since its last piece: trailers, which the parser holds
        self.deadline = server.seconds + IDLE_SECONDS

    # From the transport

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        self._server.connections.add(self)

    def connection_lost(self, error: Exception | None) -> None:
        self._server.connections.discard(self)
        self._waiting.clear()
        del self._parser  # it refers back here, and the collector should not be needed

    def data_received(self, data: bytes) -> None:
        if self._ended:
            return
        if self._head_bytes >= 0:
            self._head_bytes += len(data)
        else:
            self._unused_bytes += len(data)
        try:
            self._parse(data)
            if self._head_bytes > limits.HEADER_BYTES or self._unused_bytes > limits.HEADER_BYTES:
                raise _head_too_large()
        except (httptools.HttpParserError, Problem) as error:
            problem = error if isinstance(error, Problem) else error.__context__
            if not isinstance(problem, Problem):
                problem = Malformed("malformed_request", f"The request is not HTTP/1.1: {error}.")
            self._waiting.append(problem)
            self._ended = True
        if self._head_bytes or self._target:
            if not self._receiving:
                self.deadline = self._server.seconds + REQUEST_SECONDS
            self._receiving = True
        self._answer_waiting()

    def _parse(self, data: bytes) -> None:
        while True:
            try:
                self._parser.feed_data(data)
                return
            except httptools.HttpParserUpgrade as upgrade:
                # Some clients offer HTTP/2 this way. The parser then skips the body, so it gets the request again.
                if self._headers.pop(b"upgrade", None) is None:
                    raise Malformed("malformed_request", "This server is not a proxy.") from None
                self._headers.pop(b"expect", None)
                lines = b"".join(b"%b: %b\r\n" % header for header in self._headers.items())
                head = b"%b %b HTTP/1.1\r\n%b\r\n" % (self._parser.get_method(), self._target, lines)
                data = head + data[upgrade.args[0] :]
                self._target = b""
                self._parser = httptools.HttpRequestParser(self)

    def eof_received(self) -> bool:
        """A client may stop sending and still want its replies."""
        self._ended = True
        return self._busy or bool(self._waiting)

    def pause_writing(self) -> None:
        self._blocked = True
        self.deadline = self._server.seconds + REQUEST_SECONDS

    def resume_writing(self) -> None:
        self._blocked = False
        self.deadline = self._server.seconds + IDLE_SECONDS
        self._answer_waiting()

    # From the parser

    def on_url(self, piece: bytes) -> None:
        self._target += piece

    def on_header(self, name: bytes, value: bytes) -> None:
        if self._head_bytes >= 0:  # trailers are ignored
            self._headers[name.lower()] = value

    def on_headers_complete(self) -> None:
        headers = self._headers
        if self._head_bytes > limits.HEADER_BYTES and (
            len(self._target) + sum(map(len, headers)) + sum(map(len, headers.values())) > limits.HEADER_BYTES
        ):
            raise _head_too_large()
        self._head_bytes = -1
        if b"content-length" in headers and int(headers[b"content-length"]) > limits.BODY_BYTES:
            raise _body_too_large()
        if b"expect" in headers and not (self._busy or self._waiting):
            self.transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")

    def on_body(self, piece: bytes) -> None:
        self._body_bytes += len(piece)
        if self._body_bytes > limits.BODY_BYTES:
            raise _body_too_large()
        self._unused_bytes = 0
        if self._body and len(self._body[-1]) < SMALL_PIECE_BYTES:  # each would cost far more than its size
            self._body[-1] += piece
        else:
            self._body.append(piece)

    def on_message_complete(self) -> None:
        parser = self._parser
        self._head_bytes = self._unused_bytes = 0
        if parser.should_upgrade():
            return
        request = Request(parser.get_method(), self._target, self._headers, b"", parser.should_keep_alive())
        if self._body:
            request.body = b"".join(self._body)
            self._body = []
            self._body_bytes = 0
        self._waiting.append(request)
        self._target = b""
        self._headers = {}
        self._receiving = False

    # Answering

    def _answer_waiting(self) -> None:
        waiting = self._waiting
        while waiting and not (self._busy or self._blocked):
            request = waiting.popleft()
            if isinstance(request, Problem):
                self._send(Request(b"", b"", {}, b"", False), problem_response(request))
                return
            answer = self._server.handler(request)
            if isinstance(answer, tuple):
                self._send(request, answer)
            else:
                self._busy = True
                self._server.answering.add(asyncio.create_task(self._send_later(request, answer)))
        if self._paused != bool(waiting) and not self.transport.is_closing():
            self._paused = bool(waiting)
            (self.transport.pause_reading if waiting else self.transport.resume_reading)()

    async def _send_later(self, request: Request, answer: Coroutine[Any, Any, Response]) -> None:
        try:
            self._send(request, await answer)
        finally:
            self._server.answering.discard(cast(asyncio.Task[None], asyncio.current_task()))
        self._busy = False
        self._answer_waiting()

    def _send(self, request: Request, response: Response) -> None:
        status, headers, body = response
        if self.transport.is_closing():
            return
        last = not request.keep_alive or self._server.closing or (self._ended and not self._waiting)
        if status not in (204, 304):
            headers += b"content-length: %d\r\n" % len(body)
        if last:
            headers += b"connection: close\r\n"
        elif b"connection" in request.headers:
            headers += b"connection: keep-alive\r\n"
        if request.method == b"HEAD":
            body = b""
        if not self._receiving:
            self.deadline = self._server.seconds + IDLE_SECONDS
        self.transport.write(b"".join((_STATUS_LINES[status], self._server.common_headers, headers, b"\r\n", body)))
        if last:
            self._finish(linger=not request.method)

    def _finish(self, linger: bool) -> None:
        """Closing while a client still sends would reset the connection, and lose the refusal."""
        self._ended = True
        self._waiting.clear()
        self.deadline = self._server.seconds + (LINGER_SECONDS if linger else REQUEST_SECONDS)
        if linger and self.transport.can_write_eof():
            self.transport.resume_reading()
            self.transport.write_eof()
        else:
            self.transport.close()


def _head_too_large() -> Problem:
    return HeadersTooLarge("limit_exceeded", f"The path and headers may have {limits.HEADER_BYTES} bytes at most.")


def _body_too_large() -> Problem:
    return TooLarge("limit_exceeded", f"The body may have {limits.BODY_BYTES} bytes at most. Send smaller batches.")
