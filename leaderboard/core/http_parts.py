"""The steps of an HTTP request that every one takes: gathering it from the parser, and splitting its path."""

from typing import Any
from urllib.parse import unquote_to_bytes

from cython import bint, cclass, declare, final, longlong as i64

from leaderboard import limits
from leaderboard.errors import HeadersTooLarge, Problem, TooLarge
from leaderboard.model import Request

MOST_HEADER_BYTES = declare(i64, limits.HEADER_BYTES)
MOST_BODY_BYTES = declare(i64, limits.BODY_BYTES)
SMALL_PIECE_BYTES = declare(i64, 1024)


@final
@cclass
class RequestReader:
    """Takes httptools's callbacks, and keeps a request within the limits."""

    parser = declare(object, visibility="public")
    target = declare(bytes, visibility="public")
    headers = declare(dict[bytes, bytes], visibility="readonly")
    expects_continue = declare(bint, visibility="public")
    _requests: Any
    _body: list[bytes]
    _body_bytes: i64
    _head_bytes: i64  # that the parser has handed over
    _held_bytes: i64  # received since it last handed anything over, which it may be holding
    _in_body: bint

    def __init__(self, requests: Any) -> None:
        """Each whole request is appended to `requests`."""
        self._requests = requests
        self.target = b""
        self.headers = {}
        self.expects_continue = self._in_body = False
        self._body = []
        self._body_bytes = self._head_bytes = self._held_bytes = 0

    def feed(self, data: bytes) -> bool:
        """Whether it ends within a request."""
        self._held_bytes += len(data)
        self.parser.feed_data(data)  # type: ignore[attr-defined]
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

    def on_headers_complete(self) -> None:
        self._in_body = True
        self._held_bytes = 0
        length = self.headers.get(b"content-length")
        if length is not None and len(length) > 6 and int(length.strip().lstrip(b"0") or 0) > MOST_BODY_BYTES:
            raise body_too_large()
        self.expects_continue = b"expect" in self.headers

    def on_body(self, piece: bytes) -> None:
        self._body_bytes += len(piece)
        self._held_bytes = 0
        if self._body_bytes > MOST_BODY_BYTES:
            raise body_too_large()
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
        body: bytes = b"".join(self._body)
        self._requests.append(Request(parser.get_method(), self.target, self.headers, body, parser.should_keep_alive()))
        self._body.clear()
        self.target = b""
        self.headers = {}
        self.expects_continue = False


def head_too_large() -> Problem:
    return HeadersTooLarge("limit_exceeded", f"The path and headers may have {limits.HEADER_BYTES} bytes at most.")


def body_too_large() -> Problem:
    return TooLarge("limit_exceeded", f"The body may have {limits.BODY_BYTES} bytes at most. Send smaller batches.")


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
