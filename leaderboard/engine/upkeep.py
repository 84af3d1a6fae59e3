"""An owner's slow work, and when each piece is due: what the clock brings, checkpoints, and freeing memory."""

import asyncio
import time

from leaderboard.core.periods import follow_clock
from leaderboard.core.shard_work import compact_shard, is_wasteful, sweep_shard
from leaderboard.core.shards import TO_ARCHIVE, TO_EXPIRE_STEP, TO_TICK
from leaderboard.core.windows import expire_steps

from .chores import Chore
from .closer import Closer
from .committer import VIEW_SECONDS, refused
from .context import Context
from .lease import RENEW_EVERY_SECONDS
from .owner import Owner
from .replica import Replica
from .shard_tasks import ShardTasks

TICKED_PER_COMMIT = 200
STEPS_PER_PASS = 10_000
EXPIRED_PER_SLICE = 500
# A read waits for steps with this many entries to expire. Larger ones expire while reads go on.
AWAITED_STEP_ENTRIES = 5_000
# Keeping the shards' order slows every write, so it is dropped after this long unread.
ORDER_KEPT_SECONDS = 60.0


class Upkeep:
    def __init__(self, context: Context, owner: Owner, replica: Replica, tasks: ShardTasks) -> None:
        name = f"Game {owner.committer.fence[0]}"
        self.closing = Chore(context, f"{name}'s closing of periods", Closer(context, owner, replica).run)
        self._ticking = Chore(context, f"{name}'s clock", self._tick)
        self._expiring = Chore(context, f"{name}'s rolling windows", self._expire_steps)
        self._checkpointing = Chore(context, f"{name}'s checkpoint", self._checkpoint)
        self._sweeping = Chore(context, f"{name}'s sweep", self._sweep)
        self._context = context
        self._owner = owner
        self._shards = owner.shards
        self._tasks = tasks
        self._order_read_at = 0.0
        self._alarm: asyncio.TimerHandle | None = None
        owner.committer.on_doomed = self.closing.start
        self.closing.start()  # the last owner may have left periods half deleted
        self._follow_clock()

    def look_after(self) -> None:
        """Start whatever is due. It is called with each renewal of the lease."""
        shards = self._shards
        self._follow_clock()
        if shards.order_reads:
            shards.order_reads = 0
            self._order_read_at = time.monotonic()
        elif self._order_read_at and time.monotonic() - self._order_read_at > ORDER_KEPT_SECONDS:
            self._order_read_at = 0.0
            shards.forget_order()
        if self._owner.checkpoints.is_due():
            self._checkpointing.start()
        if is_wasteful(shards):
            self._sweeping.start()

    def _follow_clock(self) -> None:
        shards = self._shards
        shards.advance_time(self._context.settings.clock())
        for work, chore in ((TO_TICK, self._ticking), (TO_EXPIRE_STEP, self._expiring), (TO_ARCHIVE, self.closing)):
            if shards.due(work, 1):
                chore.start()
        if self._alarm is not None:
            self._alarm.cancel()
        if 0 < (seconds := (shards.next_due(shards.now) - shards.now) / 1000) <= 2 * RENEW_EVERY_SECONDS:
            self._alarm = asyncio.get_running_loop().call_later(seconds, self._follow_clock)

    async def catch_up_with_clock(self) -> None:
        """Log what the clock has brought, ahead of a read."""
        await self._owner.committer.room()  # without Postgres there is nothing to wait for
        if not await self._ticking.finish(VIEW_SECONDS):
            raise refused()
        awaits_steps = self._shards.due(TO_EXPIRE_STEP, 1) and not self.is_expiring_slowly()
        if awaits_steps and not await self._expiring.finish(VIEW_SECONDS):
            raise refused()
        await self._owner.committer.barrier()

    def is_expiring_slowly(self) -> bool:
        return sum(step.count for step in self._shards.due(TO_EXPIRE_STEP, 100)) > AWAITED_STEP_ENTRIES

    def stop(self) -> None:
        for chore in (self.closing, self._ticking, self._expiring, self._checkpointing, self._sweeping):
            chore.stop()
        if self._alarm is not None:
            self._alarm.cancel()

    def _tick_some(self) -> bool:
        """Expire keys, end periods and make their ranks final. True if that changed anything."""
        shards = self._shards
        shards.advance_time(self._context.settings.clock())
        before = shards.changes
        for board in shards.due(TO_TICK, TICKED_PER_COMMIT):
            if shards.board_by_id(board.id):  # an expiry drops a board's sealed periods too
                follow_clock(shards, board)
        return shards.changes != before

    async def _tick(self) -> None:
        self._shards.advance_time(self._context.settings.clock())
        while self._shards.due(TO_TICK, 1) and (await self._owner.write(lambda _: self._tick_some())).value:
            if self._shards.due(TO_ARCHIVE, 1):
                self.closing.start()

    async def _expire_steps(self) -> None:
        owner, shards = self._owner, self._shards
        await owner.committer.room()
        for step in shards.due(TO_EXPIRE_STEP, STEPS_PER_PASS):
            if board := shards.board_by_id(step.parent):
                follow_clock(shards, board)  # a period that has ended keeps the steps that it ended with
        steps = {step.id: step for step in shards.due(TO_EXPIRE_STEP, STEPS_PER_PASS)}

        async def expire(shard: int) -> None:
            after = None
            while after != 0:
                await owner.committer.room()
                after = expire_steps(owner.writer, shard, after or 0, steps, EXPIRED_PER_SLICE)
                if shards.buffered_bytes:
                    owner.committer.join(lambda _: None)
                await owner.committer.give_way()

        def drop(_: Owner) -> None:
            for step in steps.values():
                if shards.board_by_id(step.id):
                    shards.drop(step)

        if steps:
            await self._tasks.run_on_each(expire)
        await owner.write(drop)
        self._follow_clock()

    async def _checkpoint(self) -> None:
        if self._owner.checkpoints.is_due():
            await self._owner.checkpoints.write()

    async def _sweep(self) -> None:
        shards = self._shards
        has_dropped = shards.dropped_entries > 0

        async def sweep(shard: int) -> None:
            after = sweep_shard(shards, shard, 0) if has_dropped else 0
            while after:
                await asyncio.sleep(0)
                after = sweep_shard(shards, shard, after)
            compact_shard(shards, shard)

        if is_wasteful(shards):
            shards.dropped_entries = 0
            await self._tasks.run_on_each(sweep)
