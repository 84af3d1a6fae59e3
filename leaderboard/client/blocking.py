"""Sockets for `Client`. Its coroutines never suspend."""

import socket
import ssl
import time

from .over_http import PIECE_BYTES, HttpTransport, Line


class _Socket:
    def __init__(self, connected: socket.socket) -> None:
        self._socket = connected

    async def send(self, data: bytes) -> None:
        self._socket.sendall(data)

    async def receive(self) -> bytes:
        return self._socket.recv(PIECE_BYTES)

    def descriptor(self) -> int:
        return self._socket.fileno()

    def close(self) -> None:
        self._socket.close()


class BlockingTransport(HttpTransport):
    blocks = True

    async def connect(self, host: str, port: int, tls: ssl.SSLContext | None) -> Line:
        connected = socket.create_connection((host, port), self._timeout_seconds)
        connected.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        return _Socket(tls.wrap_socket(connected, server_hostname=host) if tls else connected)

    async def sleep(self, seconds: float) -> None:
        time.sleep(seconds)  # noqa: ASYNC251
