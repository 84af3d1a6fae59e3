"""The end of a connection. Closing with input unread would reset it, and the client could lose its last replies."""

import asyncio
from collections.abc import Callable

PARTING_SECONDS = 5


class Parting(asyncio.Protocol):
    """Sends what is left and ignores what comes, until the client hangs up or stops reading."""

    def __init__(self, transport: asyncio.Transport, input_ended: bool, on_end: Callable[["Parting"], None]) -> None:
        self.transport = transport
        self._on_end = on_end
        self._unsent_bytes = transport.get_write_buffer_size()
        self._idle_seconds = 0
        transport.set_protocol(self)
        if input_ended:
            transport.close()
        elif transport.can_write_eof():  # TLS cannot
            transport.write_eof()

    def check_deadlines(self) -> None:
        unsent_bytes = self.transport.get_write_buffer_size()
        self._idle_seconds = 0 if unsent_bytes < self._unsent_bytes else self._idle_seconds + 1
        self._unsent_bytes = unsent_bytes
        if self._idle_seconds > PARTING_SECONDS:
            self.transport.abort()

    def connection_lost(self, error: Exception | None) -> None:
        self._on_end(self)
