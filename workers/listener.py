"""Takes connections from a port.

The loop's own server takes one in each turn, so a busy node would leave newcomers waiting for seconds.
It also keeps TLS handshakes out of the door's sight, where silent ones could use up every descriptor.
"""

import asyncio
import socket
import ssl
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from leaderboard.door import DOOR, Handshake

ACCEPTS_PER_TURN = 32


class Listener:
    def __init__(self, bound: socket.socket, tls: ssl.SSLContext | None, protocol: Callable[[], Any]) -> None:
        self._bound = bound
        self._tls = tls
        self._protocol = protocol
        self._loop = asyncio.get_running_loop()
        self._joining: set[asyncio.Task[None]] = set()
        bound.setblocking(False)
        self._loop.add_reader(bound.fileno(), self._accept)

    def close(self) -> None:
        if self._bound.fileno() >= 0:
            self._loop.remove_reader(self._bound.fileno())
            self._bound.close()

    def _accept(self) -> None:
        with suppress(OSError):  # nobody else is waiting, or this one has gone already
            for _ in range(ACCEPTS_PER_TURN):
                task = self._loop.create_task(self._join(self._bound.accept()[0]))
                self._joining.add(task)
                task.add_done_callback(self._joining.discard)

    async def _join(self, connection: socket.socket) -> None:
        handshake = Handshake(connection)
        try:
            if self._tls and not DOOR.enter(handshake):
                connection.close()
                return
            with suppress(OSError):  # a failed handshake is the client's to report
                await self._loop.connect_accepted_socket(self._protocol, connection, ssl=self._tls)
        finally:
            DOOR.leave(handshake)
