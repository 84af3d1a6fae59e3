"""A task for each shard, which does its slow work one job at a time: loading, checkpoints, sweeps.

Scores do not pass through here. The shards share one loop, so a write is a direct call.
"""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress

from leaderboard.core.entry import SHARD_COUNT
from leaderboard.errors import DamagedData, Problem

from .context import Context

Job = Callable[[], Awaitable[None]]

# After this long without work a task ends, so that an unused game costs next to nothing.
IDLE_SECONDS = 60.0


class ShardTasks:
    def __init__(self, context: Context, game_id: int) -> None:
        self._context = context
        self._game_id = game_id
        self._inboxes: dict[int, asyncio.Queue[tuple[Job, asyncio.Future[None]]]] = {}

    async def run(self, shard: int, job: Job) -> None:
        """Callers wait for their job, which is what bounds an inbox."""
        if shard not in self._inboxes:
            self._inboxes[shard] = asyncio.Queue()
            self._context.spawn(self._work(shard), f"game {self._game_id} shard {shard}")
        done: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._inboxes[shard].put_nowait((job, done))
        await done

    async def run_on_each(self, job: Callable[[int], Awaitable[None]]) -> None:
        for shard in range(SHARD_COUNT):
            await self.run(shard, lambda: job(shard))  # noqa: B023

    async def _work(self, shard: int) -> None:
        inbox = self._inboxes[shard]
        while True:
            if inbox.empty():
                with suppress(TimeoutError):
                    async with asyncio.timeout(IDLE_SECONDS):
                        inbox.put_nowait(await inbox.get())
                if inbox.empty():
                    del self._inboxes[shard]
                    return
            await _do(*inbox.get_nowait())


async def _do(job: Job, done: asyncio.Future[None]) -> None:
    try:
        if not done.done():
            await job()
    except (Problem, DamagedData) as error:
        if not done.done():
            done.set_exception(error)
    if not done.done():
        done.set_result(None)
