"""Sends replies in short bursts.

A write that wakes a sleeping client costs several times one that does not, and running request
after request without entering the kernel keeps the interpreter's code in the cache.
"""

import asyncio

BURST_REPLIES = 16
BURST_BYTES = 256 * 1024


class Outbox:
    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._replies: list[tuple[asyncio.Transport, bytes]] = []
        self._bytes = 0
        self._scheduled = False

    def send(self, transport: asyncio.Transport, content: bytes) -> None:
        """By the end of this turn of the loop. Flush before writing to a transport directly, or closing it."""
        self._replies.append((transport, content))
        self._bytes += len(content)
        if len(self._replies) >= BURST_REPLIES or self._bytes >= BURST_BYTES:
            self.flush()
        elif not self._scheduled:
            self._scheduled = True
            self._loop.call_soon(self._end_turn)

    def _end_turn(self) -> None:
        self._scheduled = False
        self.flush()

    def flush(self) -> None:
        replies, self._replies, self._bytes = self._replies, [], 0
        for transport, content in replies:
            if not transport.is_closing():
                transport.write(content)
