"""The steps of an HTTP request that every one takes: gathering it from the parser, and splitting its path."""

from collections.abc import Callable
from typing import Any, Final
from urllib.parse import unquote_to_bytes

from cython import bint, cclass, cfunc, declare, final, inline, longlong as i64

from leaderboard import limits
from leaderboard.errors import HeadersTooLarge, Problem, TooLarge, Unavailable
from leaderboard.model import Request

MOST_HEADER_BYTES = declare(i64, limits.HEADER_BYTES)
MOST_BODY_BYTES = declare(i64, limits.BODY_BYTES)
MOST_HEADERS = declare(i64, limits.HEADERS)
MOST_PIPELINED = declare(i64, limits.PIPELINED_REQUESTS)
SMALL_PIECE_BYTES: Final = 1024
SMALL_BODY_BYTES: Final = 16384


@final
@cclass
class BodyBudget:
    """The memory for large bodies, from their first byte until they are answered.

    Callers without a known key have a small share of their own, so they cannot use up the others'.
    """

    _knows_caller: Callable[[dict[bytes, bytes]], bool]
    _left: list[int]  # for strangers, and for the known

    def __init__(self, knows_caller: Callable[[dict[bytes, bytes]], bool]) -> None:
        self._knows_caller = knows_caller
        self._left = [2 * limits.BODY_BYTES, limits.WAITING_BODY_BYTES]


@final
@cclass
class RequestReader:
    """Takes httptools's callbacks, and keeps a request within the limits."""

    parser: Any
    target = declare(bytes, visibility="public")
    headers = declare(dict[bytes, bytes], visibility="readonly")
    expects_continue = declare(bint, visibility="public")
    _requests: Any
    _body: list[bytes]
    _body_bytes: i64
    _head_bytes: i64  # that the parser has handed over
    _held_bytes: i64  # received since it last handed anything over, which it may be holding
    _in_body: bint
    _budget: BodyBudget
    _share: i64  # of the budget
    _reserved_bytes: i64
    _promised_bytes: i64  # of those, for the body that is arriving

    def __init__(self, requests: Any, budget: BodyBudget) -> None:
        """Each whole request is appended to `requests`."""
        self._requests = requests
        self.target = b""
        self.headers = {}
        self.expects_continue = self._in_body = False
        self._body = []
        self._budget = budget
        self._share = self._reserved_bytes = self._promised_bytes = 0
        self._body_bytes = self._head_bytes = self._held_bytes = 0

    @cfunc
    def feed(self, data: bytes) -> bint:
        """Whether it ends within a request."""
        self._held_bytes += len(data)
        self.parser.feed_data(data)
        if self._held_bytes > MOST_HEADER_BYTES:
            raise head_too_large()
        return self._held_bytes > 0 or len(self.target) > 0

    def on_url(self, piece: bytes) -> None:
        self.target = self.target + piece if self.target else piece
        self._head_bytes += len(piece)
        if self._head_bytes > MOST_HEADER_BYTES:
            raise head_too_large()

    def on_header(self, name: bytes, value: bytes) -> None:
        self._head_bytes += len(name) + len(value) + 4
        if self._head_bytes > MOST_HEADER_BYTES:
            raise head_too_large()
        if not self._in_body:  # trailers are ignored
            self.headers[name.lower()] = value
            if len(self.headers) > MOST_HEADERS:
                raise HeadersTooLarge("limit_exceeded", f"A request may have {limits.HEADERS} headers at most.")

    def on_headers_complete(self) -> None:
        self._in_body = True
        self._held_bytes = 0
        length = self.headers.get(b"content-length")
        if length is not None and len(length) > 4:
            self._expect_body(min(int(length.strip().lstrip(b"0") or 0), MOST_BODY_BYTES + 1))
        self.expects_continue = b"expect" in self.headers

    @cfunc
    def _expect_body(self, size: i64) -> None:
        if size > MOST_BODY_BYTES:
            raise TooLarge(
                "limit_exceeded", f"The body may have {limits.BODY_BYTES} bytes at most. Send smaller batches."
            )
        if size <= max(self._promised_bytes, SMALL_BODY_BYTES):
            return
        if self._reserved_bytes == 0:
            self._share = self._budget._knows_caller(self.headers)
        if size - self._promised_bytes > self._budget._left[self._share]:
            raise Unavailable("overloaded", "Too many large requests are waiting. Nothing was changed; try again.")
        self._budget._left[self._share] -= size - self._promised_bytes
        self._reserved_bytes += size - self._promised_bytes
        self._promised_bytes = size

    @cfunc
    def drop_body(self) -> None:
        self._body.clear()
        self._promised_bytes = 0

    @cfunc
    @inline
    def release(self) -> None:
        """Every whole request has been answered."""
        if self._reserved_bytes > self._promised_bytes:
            self._budget._left[self._share] += self._reserved_bytes - self._promised_bytes
            self._reserved_bytes = self._promised_bytes

    def on_body(self, piece: bytes) -> None:
        self._body_bytes += len(piece)
        self._held_bytes = 0
        self._expect_body(self._body_bytes)
        if self._body and len(self._body[-1]) < SMALL_PIECE_BYTES:  # each would cost far more than its size
            self._body[-1] += piece
        else:
            self._body.append(piece)

    def on_message_complete(self) -> None:
        parser: Any = self.parser
        self._head_bytes = self._held_bytes = self._body_bytes = 0
        self._in_body = False
        if b"upgrade" in self.headers and parser.should_upgrade():
            return
        if len(self._requests) >= MOST_PIPELINED:
            raise Unavailable(
                "overloaded", f"Send at most {MOST_PIPELINED} requests ahead of their replies. This one did not run."
            )
        body: bytes = b"".join(self._body)
        self._requests.append(Request(parser.get_method(), self.target, self.headers, body, parser.should_keep_alive()))
        self.drop_body()
        self.target = b""
        self.headers = {}
        self.expects_continue = False


def head_too_large() -> Problem:
    return HeadersTooLarge("limit_exceeded", f"The path and headers may have {limits.HEADER_BYTES} bytes at most.")


def split_path(path: bytes) -> tuple[bytes, list[str]]:
    """After `/v1`, fixed segments and variables take turns. Returns the path less its variables, and those.

    An empty variable leaves a shape that no route has.
    """
    segments: list[bytes] = path.split(b"/")
    variables: list[str] = []
    place: i64
    for place in range(3, len(segments), 2):
        segment: bytes = segments[place]
        variables.append((unquote_to_bytes(segment) if 37 in segment else segment).decode())  # %
        segments[place] = b"*" if segment else b""
    return b"/".join(segments), variables
