"""Keeps shards of a large game ready on a node that may have to take it over.

Loading them takes as long as the checkpoint and the log after it are large. These trail the log by
a few megabytes instead, and the hash chain vouches for them when they are taken up.
"""

import asyncio
import time

from leaderboard.core.shard_work import is_wasteful
from leaderboard.errors import DamagedData, Problem
from leaderboard.storage.snapshot import open_snapshot

from .context import Context, log
from .recovery import Recovered, recover, replay_log
from .shard_tasks import ShardTasks

TRAILING_SHARE = 0.25  # of the size from which a game gets an understudy


class Understudy:
    def __init__(self, context: Context, game_id: int, tasks: ShardTasks) -> None:
        self._context = context
        self._game_id = game_id
        self._tasks = tasks
        self._ready: Recovered | None = None
        self._followed_bytes = 0
        self._one_at_a_time = asyncio.Lock()

    def follow(self, applied_bytes: int) -> None:
        """Takes how much the view has loaded and applied, and catches up if that has grown enough."""
        if self._context.memory_is_full:
            if not self._one_at_a_time.locked():
                self._ready = None
            return
        least = self._context.settings.standby_megabytes * 2**20
        is_behind = not self._followed_bytes or abs(applied_bytes - self._followed_bytes) > TRAILING_SHARE * least
        if applied_bytes > least and is_behind and not self._one_at_a_time.locked():
            self._followed_bytes = applied_bytes
            self._context.spawn(self._follow(), f"game {self._game_id} understudy")

    async def _follow(self) -> None:
        async with self._one_at_a_time:
            if self._ready is not None and self._ready.shards is not None and is_wasteful(self._ready.shards):
                self._ready = None  # only an owner sweeps
            if self._followed_bytes:
                try:
                    await self._bring_up_to_date()
                except Problem:
                    self._followed_bytes = 0  # so that the next renewal tries again
                except DamagedData as damage:
                    log.error("Game %d is damaged, and this node could not take it over: %s", self._game_id, damage)

    async def step_in(self) -> Recovered:
        """Shards with all that is committed, loaded now if none were ready."""
        async with self._one_at_a_time:
            recovered = await self._bring_up_to_date()
            self._ready, self._followed_bytes = None, 0
            return recovered

    async def _bring_up_to_date(self) -> Recovered:
        if self._ready is not None:
            try:
                await self._replay(self._ready)
            except DamagedData:
                self._ready = None  # history has changed, or the log that they need has been dropped
        if self._ready is None:
            self._ready = await recover(self._context, self._game_id, self._tasks, view=False, shards=True)
            log.info("Shards of game %d are ready: %s", self._game_id, self._ready.report)
        return self._ready

    async def _replay(self, ready: Recovered) -> None:
        started = time.monotonic()
        async with open_snapshot(self._context.database, self._game_id) as snapshot:
            await replay_log(snapshot, self._game_id, ready)
            for checkpoint_id, _, age_seconds in (await snapshot.checkpoints())[:1]:
                ready.backlog.checkpoint_id, ready.backlog.checkpointed_at = checkpoint_id, started - age_seconds
        ready.report = f"shards that were kept ready caught up in {(time.monotonic() - started) * 1e3:.0f} ms"
