"""Sends replies in short bursts.

A write that wakes a sleeping client costs several times one that does not, and running request
after request without entering the kernel keeps the interpreter's code in the cache.
"""

from collections.abc import Callable
from typing import Any, Final

from cython import bint, ccall, cclass, final, longlong as i64

BURST_REPLIES: Final = 16
BURST_BYTES: Final = 262144


@final
@cclass
class Outbox:
    _call_soon: Callable[[Callable[[], None]], object]
    _transports: list[Any]
    _contents: list[bytes]
    _bytes: i64
    _scheduled: bint

    def __init__(self, call_soon: Callable[[Callable[[], None]], object]) -> None:
        self._call_soon = call_soon
        self._transports = []
        self._contents = []
        self._bytes = 0
        self._scheduled = False

    @ccall
    def send(self, transport: Any, content: bytes) -> None:
        """By the next turn of the loop. Flush before writing to a transport directly, or closing it."""
        self._transports.append(transport)
        self._contents.append(content)
        self._bytes += len(content)
        if len(self._contents) >= BURST_REPLIES or self._bytes >= BURST_BYTES:
            self.flush()
        elif not self._scheduled:
            self._scheduled = True
            self._call_soon(self._end_turn)

    def _end_turn(self) -> None:
        self._scheduled = False
        self.flush()

    @ccall
    def flush(self) -> None:
        transports, contents = self._transports, self._contents
        self._transports, self._contents, self._bytes = [], [], 0
        place: i64
        for place in range(len(contents)):
            if not transports[place].is_closing():
                transports[place].write(contents[place])
