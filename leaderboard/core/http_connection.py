"""One HTTP/1.1 connection: httptools parses, and this keeps the limits and the replies' order."""

import asyncio
from collections.abc import Callable
from http import HTTPStatus
from typing import Any, Final

import httptools
from cython import bint, cclass, cfunc, declare, final, longlong as i64

from leaderboard.door import DOOR
from leaderboard.errors import Malformed, Problem, Unavailable
from leaderboard.model import Request

from .buffer import Buffer
from .http_reader import BodyBudget, RequestReader
from .outbox import Outbox

REQUEST_SECONDS: Final = 60  # to send one request, or to take one reply
IDLE_SECONDS: Final = 900
LINGER_SECONDS: Final = 5

STATUS_LINES = declare(
    dict[int, bytes], {int(status): f"HTTP/1.1 {status} {status.phrase}\r\n".encode() for status in HTTPStatus}
)
UNREADABLE = Request(b"", b"", {}, b"", False)


@cclass
class HttpHub:
    """What a port's connections share."""

    connections = declare(set[Any], visibility="readonly")
    outbox = declare(Outbox, visibility="readonly")
    answering = declare(i64, visibility="readonly")
    closing = declare(bint, visibility="public")
    seconds = declare(i64, visibility="public")  # a coarse clock, so that no request needs a timer
    common_headers = declare(bytes, visibility="public")
    _handle: Callable[[Request], Any]
    _refuse: Callable[[Problem], Any]
    _budget: BodyBudget
    _tasks: set[asyncio.Task[Any]]
    _head: Buffer
    _awaiting: dict[Any, list[Any]]

    def __init__(
        self, handle: Callable[[Request], Any], refuse: Callable[[Problem], Any], budget: BodyBudget, outbox: Outbox
    ) -> None:
        self.connections = set()
        self.outbox = outbox
        self.answering = self.seconds = 0
        self.closing = False
        self.common_headers = b""
        self._handle = handle
        self._refuse = refuse
        self._budget = budget
        self._tasks = set()
        self._head = Buffer()
        self._awaiting = {}

    @cfunc
    def resume_after(self, future: Any, connection: Any) -> None:
        """All who wait for one commit share a callback."""
        waiting: list[Any] | None = self._awaiting.get(future)
        if waiting is None:
            self._awaiting[future] = [connection]
            future.add_done_callback(self._resume)
        else:
            waiting.append(connection)

    def _resume(self, future: Any) -> None:
        connection: HttpConnection
        for connection in self._awaiting.pop(future):
            connection._step()
            connection._answer_waiting()


@final
@cclass
class HttpConnection:
    """An asyncio protocol."""

    transport: Any
    deadline = declare(i64, visibility="readonly")
    _hub: HttpHub
    _reader: RequestReader
    _waiting: list[Any]  # requests, and perhaps last the problem that ended them
    _request: Any  # the one being answered
    _answer: Any  # its coroutine
    _blocked: bint
    _paused: bint
    _ended: bint
    _receiving: bint
    _is_stranger: bint

    def __init__(self, hub: HttpHub) -> None:
        self._hub = hub
        self._waiting = []
        self._reader = RequestReader(self._waiting, hub._budget)
        self._reader.parser = httptools.HttpRequestParser(self._reader)
        self._request = self._answer = None
        self._blocked = self._paused = self._ended = self._receiving = False
        self._is_stranger = True
        self.deadline = hub.seconds + REQUEST_SECONDS

    def abort(self) -> None:
        self.transport.abort()

    def close(self) -> None:
        self.transport.close()

    # From the transport

    def connection_made(self, transport: Any) -> None:
        self.transport = transport
        self._hub.connections.add(self)
        if not DOOR.enter(transport):
            self._end_with(Unavailable("overloaded", "The server has too many connections. Nothing was changed."))
            self._answer_waiting()

    def connection_lost(self, error: Exception | None) -> None:
        DOOR.leave(self.transport)
        self._hub.connections.discard(self)
        self._waiting.clear()
        self._reader.drop_body()
        self._reader.parser = None  # it refers back here, and the collector should not be needed
        if self._request is None:
            self._reader.release()

    def data_received(self, data: bytes) -> None:
        if self._ended:
            return
        receiving: bint = False
        try:
            try:
                receiving = self._reader.feed(data)
            except httptools.HttpParserUpgrade as upgrade:
                receiving = self._decline_upgrade(data[upgrade.args[0] :])
        except (httptools.HttpParserError, Problem) as error:
            problem = error if isinstance(error, Problem) else error.__context__
            if not isinstance(problem, Problem):
                problem = Malformed("malformed_request", f"The request is not HTTP/1.1: {error}.")
            self._end_with(problem)
        if receiving and (self._waiting or not self._receiving):
            self.deadline = self._hub.seconds + REQUEST_SECONDS
        self._receiving = receiving
        self._answer_waiting()

    @cfunc
    def _end_with(self, problem: Any) -> None:
        self._waiting.append(problem)
        self._reader.drop_body()
        self._ended = True

    @cfunc
    def _decline_upgrade(self, rest: bytes) -> bint:
        """Some clients offer HTTP/2 this way. The parser then skips the body, so it gets the request again."""
        reader: RequestReader = self._reader
        while reader.headers.pop(b"upgrade", None) is not None:
            lines = b"".join([b"%b: %b\r\n" % header for header in reader.headers.items()])
            data = b"%b %b HTTP/1.1\r\n%b\r\n%b" % (reader.parser.get_method(), reader.target, lines, rest)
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
        self._hub.outbox.flush()
        return self._request is not None or len(self._waiting) > 0

    def pause_writing(self) -> None:
        self._blocked = True
        self.deadline = self._hub.seconds + REQUEST_SECONDS

    def resume_writing(self) -> None:
        self._blocked = False
        self.deadline = self._hub.seconds + IDLE_SECONDS
        self._answer_waiting()

    # Answering

    @cfunc
    def _answer_waiting(self) -> None:
        while self._waiting and self._request is None and not self._blocked:
            request = self._waiting.pop(0)
            if type(request) is not Request:
                self._send(UNREADABLE, self._hub._refuse(request))
                return
            answer = self._hub._handle(request)
            if type(answer) is tuple:
                self._send(request, answer)
            else:
                self._request, self._answer = request, answer
                self._hub.answering += 1
                self._step()
        is_busy: bint = len(self._waiting) > 0
        if self._receiving and self._reader.expects_continue and self._request is None and not is_busy:
            self._reader.expects_continue = False
            self._hub.outbox.send(self.transport, b"HTTP/1.1 100 Continue\r\n\r\n")
        if self._paused != is_busy and not self.transport.is_closing():
            self._paused = is_busy
            (self.transport.pause_reading if is_busy else self.transport.resume_reading)()

    @cfunc
    def _step(self) -> None:
        """A task costs a tenth of a write, so an answer gets one only once it asks, with `sleep(0)`."""
        try:
            awaited = self._answer.send(None)
        except StopIteration as stop:
            self._answered(stop.value)
            return
        except asyncio.CancelledError:
            self._answered(None)
            return
        if awaited is None:
            task = asyncio.get_running_loop().create_task(self._answer)
            self._hub._tasks.add(task)
            task.add_done_callback(self._task_done)
        else:
            awaited._asyncio_future_blocking = False
            self._hub.resume_after(awaited, self)

    def _task_done(self, task: asyncio.Task[Any]) -> None:
        self._hub._tasks.discard(task)
        self._answered(None if task.cancelled() else task.result())
        self._answer_waiting()

    @cfunc
    def _answered(self, response: Any) -> None:
        request = self._request
        self._request = self._answer = None
        self._hub.answering -= 1
        if response is None:
            self.transport.abort()
        else:
            self._send(request, response)
        if self._reader.parser is None:
            self._reader.release()

    @cfunc
    def _send(self, request: Any, response: tuple[Any, Any, Any]) -> None:
        hub: HttpHub = self._hub
        status: i64 = response[0]
        body = response[2]
        is_stream: bint = type(body) is not bytes
        last: bint = is_stream or not request.keep_alive or hub.closing or (self._ended and not self._waiting)
        head: Buffer = hub._head
        head.clear(65536)
        head.append(STATUS_LINES[response[0]])
        head.append(hub.common_headers)
        head.append(response[1])
        if last:
            head.append(b"connection: close\r\n")
        elif b"connection" in request.headers:
            head.append(b"connection: keep-alive\r\n")
        if not (is_stream or status == 204 or status == 304):
            head.append(b"content-length: ")
            head.append_digits(len(body))
            head.append(b"\r\n")
        head.append(b"\r\n")
        has_body: bint = request.method != b"HEAD"
        hub.outbox.send(self.transport, head.read(0, head.size) + (body if has_body and not is_stream else b""))

        if self._is_stranger and request is not UNREADABLE and hub._budget._knows_caller(request.headers):
            self._is_stranger = False
            DOOR.recognise(self.transport)
        if not self._receiving:
            self.deadline = hub.seconds + IDLE_SECONDS
        if not self._waiting:
            self._reader.release()
        if last:
            self._finish(request is UNREADABLE, body if is_stream and has_body else None)

    @cfunc
    def _finish(self, linger: bint, subscriber: Any) -> None:
        """Closing while a client still sends would reset the connection, and lose the refusal."""
        self._ended = True
        self._waiting.clear()
        self._hub.outbox.flush()
        self.deadline = self._hub.seconds + (LINGER_SECONDS if linger else REQUEST_SECONDS)
        if self.transport.is_closing():
            return
        if subscriber is not None:
            self.deadline = 0x7FFFFFFF
            subscriber(self.transport)
        elif linger and self.transport.can_write_eof():
            self.transport.write_eof()
        else:
            self.transport.close()
        if self._paused and not self.transport.is_closing():
            self._paused = False
            self.transport.resume_reading()
