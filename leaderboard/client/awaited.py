"""Streams for `AsyncClient`."""

import asyncio
import ssl

from .over_http import PIECE_BYTES, HttpTransport, Line


class _Streams:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, timeout_seconds: float) -> None:
        self._reader = reader
        self._writer = writer
        self._timeout_seconds = timeout_seconds

    async def send(self, data: bytes) -> None:
        self._writer.write(data)

    async def receive(self) -> bytes:
        async with asyncio.timeout(self._timeout_seconds):
            return await self._reader.read(PIECE_BYTES)

    def descriptor(self) -> int | None:
        return None if self._writer.is_closing() else self._writer.get_extra_info("socket").fileno()

    def close(self) -> None:
        self._writer.transport.abort()


class AwaitedTransport(HttpTransport):
    blocks = False

    async def connect(self, host: str, port: int, tls: ssl.SSLContext | None) -> Line:
        async with asyncio.timeout(self._timeout_seconds):
            reader, writer = await asyncio.open_connection(host, port, ssl=tls)
        return _Streams(reader, writer, self._timeout_seconds)

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    async def close(self) -> None:
        await super().close()
        await asyncio.sleep(0)  # the sockets close on the loop's next turn
