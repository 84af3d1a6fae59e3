"""A loopback proxy that can cut its connections, or stall them and deliver late, as a network does."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Self

from loadtest.processes import LOOPBACK

Dial = Callable[[], Awaitable[tuple[asyncio.StreamReader, asyncio.StreamWriter]]]


class Proxy:
    def __init__(self, dial: Dial) -> None:
        self._dial = dial
        self._down = False
        self._flowing = asyncio.Event()
        self._flowing.set()
        self._links: set[asyncio.Task[None]] = set()

    async def __aenter__(self) -> Self:
        self._listener = await asyncio.start_server(self._accept, LOOPBACK, 0)
        self.address = f"{LOOPBACK}:{self._listener.sockets[0].getsockname()[1]}"
        return self

    async def __aexit__(self, *_: object) -> None:
        self._listener.close()
        self.cut()
        await asyncio.gather(*self._links, return_exceptions=True)

    def stall(self) -> None:
        self._flowing.clear()

    def cut(self) -> None:
        self._down = True
        for link in self._links:
            link.cancel()

    def mend(self) -> None:
        self._down = False
        self._flowing.set()

    def _accept(self, from_client: asyncio.StreamReader, to_client: asyncio.StreamWriter) -> None:
        link = asyncio.create_task(self._relay(from_client, to_client))
        self._links.add(link)
        link.add_done_callback(self._links.discard)
        link.add_done_callback(lambda _: to_client.close())

    async def _relay(self, from_client: asyncio.StreamReader, to_client: asyncio.StreamWriter) -> None:
        if self._down:
            return
        with suppress(OSError):
            from_server, to_server = await self._dial()
            try:
                await asyncio.gather(self._pump(from_client, to_server), self._pump(from_server, to_client))
            finally:
                to_server.close()

    async def _pump(self, source: asyncio.StreamReader, target: asyncio.StreamWriter) -> None:
        with suppress(OSError):
            while data := await source.read(1 << 20):
                await self._flowing.wait()
                if target.is_closing():
                    break
                target.write(data)
                await target.drain()
        await self._flowing.wait()
        target.close()
