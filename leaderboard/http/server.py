"""An HTTP port: its clock, which times connections out, and its orderly end."""

import asyncio
import time
from email.utils import formatdate

from leaderboard.core.http_connection import LINGER_SECONDS, HttpConnection, HttpHub
from leaderboard.core.http_reader import BodyBudget

from .app import App
from .messages import problem_response

DRAIN_SECONDS = 10

Connection = HttpConnection


class HttpServer(HttpHub):
    def __init__(self, app: App) -> None:
        super().__init__(app.__call__, problem_response, BodyBudget(app.knows_caller), app.context.outbox)
        self._tick()

    def _tick(self) -> None:
        self.seconds += 1
        self.common_headers = f"date: {formatdate(time.time(), usegmt=True)}\r\n".encode()
        if self.seconds % LINGER_SECONDS == 0:
            for connection in [each for each in self.connections if each.deadline < self.seconds]:
                connection.abort()
        self._timer = asyncio.get_running_loop().call_later(1, self._tick)

    async def drain(self) -> None:
        """Finish the requests under way, then close every connection."""
        self.closing = True
        until = self.seconds + DRAIN_SECONDS
        while self.answering and self.seconds < until:
            await asyncio.sleep(0.005)
        self._timer.cancel()
        self.outbox.flush()
        for connection in list(self.connections):
            connection.close()
