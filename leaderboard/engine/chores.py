"""Background work that runs when it is due, one run at a time."""

import asyncio
from collections.abc import Awaitable, Callable

from leaderboard.errors import Problem

from .context import Context, log

RETRY_SECONDS = 1.0


class Chore:
    def __init__(self, context: Context, name: str, work: Callable[[], Awaitable[None]]) -> None:
        self._context = context
        self._name = name
        self._work = work
        self._task: asyncio.Task[None] | None = None
        self._wanted = False
        self._stopped = False

    def start(self) -> None:
        """If a run is under way, another follows it."""
        self._wanted = True
        if self._task is None and not self._stopped:
            self._task = self._context.spawn(self._run(), self._name)

    async def finish(self, seconds: float) -> bool:
        """Start, and wait at most this long for the end. True if it came."""
        self.start()
        if (task := self._task) is not None:
            await asyncio.wait([task], timeout=seconds)
        return task is not None and task.done()

    def stop(self) -> None:
        self._stopped = True
        if self._task is not None:
            self._task.cancel()

    async def _run(self) -> None:
        failures = 0
        while self._wanted:
            self._wanted = False
            try:
                await self._work()
            except Problem as problem:
                if failures % 60 == 0:
                    log.warning("%s failed, and will go on: %s", self._name, getattr(problem, "reason", problem.detail))
                failures += 1
                self._wanted = True
                await asyncio.sleep(RETRY_SECONDS)
        self._task = None
