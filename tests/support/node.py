"""A node in the test's own process and loop, on a real port."""

import asyncio
import gc
import logging
import math
import socket
import time
from contextlib import AsyncExitStack

from leaderboard.engine.access import Access
from leaderboard.engine.games import DEFAULT_GAME
from leaderboard.engine.settings import Settings
from leaderboard.http.app import App
from leaderboard.http.server import Connection, HttpServer
from leaderboard.workers.node import running_node

from .api import ADMIN_KEY, Api


class Clock:
    """The real time, plus however far the test has moved it."""

    def __init__(self):
        self._offset = 0

    def __call__(self):
        return time.time_ns() + self._offset

    def advance(self, seconds=0, *, hours=0, days=0):
        self._offset += int((seconds + 3600 * hours + 86_400 * days) * 10**9)

    def move_to(self, moment):
        self._offset = int(moment.timestamp() * 10**9) - time.time_ns()


class StoppedClock:
    """It moves only when the test moves it, for tests of exact edges."""

    def __init__(self, moment):
        self.move_to(moment)

    def __call__(self):
        return self.milliseconds * 10**6

    def advance(self, seconds=0, *, hours=0, days=0):
        self.milliseconds += round((seconds + 3600 * hours + 86_400 * days) * 1000)

    def move_to(self, moment):
        self.milliseconds = round(moment.timestamp() * 1000)


class Node:
    """`api` stays the same client across restarts. Keyword arguments are fields of `Settings`."""

    def __init__(self, url, *, admin_key=ADMIN_KEY, replication_url=None, advertised=False, **settings):
        self._advertised = advertised
        self.url = url
        self.clock = settings.pop("clock", None) or Clock()
        self.settings = {"max_clock_skew_seconds": math.inf, **settings}
        self.api = Api("", admin_key)
        self.faults = []
        self._admin_key = admin_key
        self._replication_url = replication_url
        self._running = AsyncExitStack()

    async def start(self):
        loop = asyncio.get_running_loop()
        loop.set_exception_handler(lambda _, details: self._note_fault(details["message"], details.get("exception")))
        bound = self._running.enter_context(socket.create_server(("127.0.0.1", 0)))
        self.port = bound.getsockname()[1]
        self.api.url = f"http://127.0.0.1:{self.port}"
        own = {"advertise_url": self.api.url} if self._advertised else {}
        settings = Settings(clock=self.clock, **own | self.settings)
        self.games = await self._running.enter_async_context(running_node(self.url, settings, self._replication_url))
        self.games.context.on_broken_invariant = self._note_fault
        self.access = Access(self.games, self._admin_key)
        app = App(self.games, self.access)
        self._running.push_async_callback(app.forwarder.close)
        self.http = HttpServer(app)
        listener = await loop.create_server(lambda: Connection(self.http), sock=bound)
        self._running.push_async_callback(self.http.drain)
        self._running.callback(listener.close)
        return self

    async def game(self, name=DEFAULT_GAME):
        return await self.games.named(name)

    async def stop(self):
        await self._running.aclose()

    async def restart(self, **settings):
        await self.stop()
        self.settings |= settings
        await self.start()

    async def close(self):
        """Stop for good, and fail if anything went wrong in the background."""
        await self.api.aclose()
        await self.stop()
        gc.collect(1)  # an exception that nobody awaited is reported when its future is freed
        assert not self.faults

    def _note_fault(self, where, error):
        logging.getLogger(__name__).critical("%s", where, exc_info=error)
        self.faults.append((where, error))
