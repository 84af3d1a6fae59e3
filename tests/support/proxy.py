"""A TCP proxy in front of the tests' Postgres, which can lose a reply or cut every connection."""

import asyncio
from contextlib import suppress


class Proxy:
    def __init__(self, database):
        self.lost = 0  # how many times it has lost a request or a reply
        self._database = database
        self._down = False
        self._losing = None
        self._flowing = asyncio.Event()
        self._flowing.set()
        self._links = set()

    async def __aenter__(self):
        self._listener = await asyncio.start_server(self._link, "127.0.0.1", 0)
        port = self._listener.sockets[0].getsockname()[1]
        self.url = f"postgresql://postgres@127.0.0.1:{port}/{self._database.name}?sslmode=disable"
        return self

    async def __aexit__(self, *_):
        self._listener.close()
        await self.cut()

    def lose(self, what, marker):
        """Cut the connection that next sends these bytes: before the "request" arrives, or at its "reply"."""
        self._losing = (what, marker)

    def hold(self):
        """Keep connections open, and pass nothing on."""
        self._flowing.clear()

    async def cut(self):
        self._down = True
        for link in self._links:
            link.cancel()
        await asyncio.gather(*self._links, return_exceptions=True)

    def mend(self):
        self._down = False
        self._flowing.set()

    async def _link(self, from_client, to_client):
        self._links.add(asyncio.current_task())
        try:
            with suppress(OSError, asyncio.CancelledError):
                if not self._down:
                    await self._relay(from_client, to_client)
        finally:
            self._links.discard(asyncio.current_task())
            to_client.transport.abort()

    async def _connect(self):
        return await asyncio.open_unix_connection(self._database.socket)

    async def _relay(self, from_client, to_client):
        from_server, to_server = await self._connect()
        reply_is_lost = False

        async def requests():
            nonlocal reply_is_lost
            while data := await from_client.read(1 << 20):
                await self._flowing.wait()
                if self._losing and self._losing[1] in data:
                    what, self._losing = self._losing[0], None
                    self.lost += 1
                    if what == "request":
                        return
                    reply_is_lost = True
                to_server.write(data)

        async def replies():
            while (data := await from_server.read(1 << 20)) and not reply_is_lost:
                await self._flowing.wait()
                to_client.write(data)

        pumps = [asyncio.ensure_future(pump()) for pump in (requests, replies)]
        try:
            await asyncio.wait(pumps, return_when=asyncio.FIRST_COMPLETED)
        finally:
            to_server.transport.abort()
            for pump in pumps:
                pump.cancel()
            await asyncio.gather(*pumps, return_exceptions=True)


class NodeProxy(Proxy):
    """The same, in front of a node's HTTP port."""

    def __init__(self, node, database):
        super().__init__(database)
        self._node = node

    async def __aenter__(self):
        await super().__aenter__()
        self.url = f"http://127.0.0.1:{self._listener.sockets[0].getsockname()[1]}"
        return self

    async def _connect(self):
        return await asyncio.open_connection("127.0.0.1", self._node.port)
