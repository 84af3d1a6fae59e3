"""The write side of a game, on the node that owns it."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Generic, TypeVar

from leaderboard.core.submissions import Submissions
from leaderboard.core.writer import Writer
from leaderboard.errors import Problem
from leaderboard.storage.database import DatabaseError

from .checkpoints import Checkpoints
from .committer import Committer
from .context import Context, log
from .idempotency import Attempt, Receipts
from .recovery import Recovered
from .replica import Replica
from .shard_tasks import ShardTasks

Value = TypeVar("Value")

UPKEEP_RETRY_SECONDS = 5.0
EXPIRED_PER_COMMIT = 1000
# Keeping the shards' order slows every write, so it is dropped after this long unread.
ORDER_KEPT_SECONDS = 60.0


@dataclass(slots=True)
class Written(Generic[Value]):
    """A committed write. A replay has no value, only the note that the first attempt left."""

    version: int
    value: Value | None
    replayed: bool = False
    note: bytes = b""


class Owner:
    def __init__(
        self,
        context: Context,
        game_id: int,
        epoch: int,
        recovered: Recovered,
        replica: Replica,
        tasks: ShardTasks,
    ) -> None:
        assert recovered.shards is not None
        self.epoch = epoch
        self.shards = recovered.shards
        self.shards.advance_time(recovered.head.stamp)
        self.writer = Writer(self.shards)
        self.submissions = Submissions()
        self.committer = Committer(context, game_id, epoch, self.shards, recovered.head, replica)
        self.checkpoints = Checkpoints(context, self.shards, self.committer, tasks, recovered.backlog)
        self._receipts = Receipts(context, game_id, self.committer)
        self._context = context
        self._game_id = game_id
        self._tasks = tasks
        self._upkeep: asyncio.Task[None] | None = None
        self._expiry: asyncio.Task[None] | None = None
        self._order_read_at = 0.0

    async def write(
        self,
        change: Callable[["Owner"], Value],
        attempt: Attempt | None,
        note: Callable[[Value], bytes] | None,
    ) -> Written[Value]:
        """Run `change`, which changes all or raises, and wait until it is committed."""
        committer = self.committer
        if not committer.has_room():
            await committer.room()
        try:
            if attempt is not None and (earlier := await self._receipts.find(attempt)) is not None:
                return Written(await committer.next_commit(), None, True, earlier)
            self.shards.advance_time(self._context.settings.clock())
            value = change(self)
        except Problem as problem:
            if problem.status < 500:
                await committer.barrier()  # the refusal may rest on a write that is not committed yet
            raise
        except Exception as error:
            self._context.on_broken_invariant(f"a write to game {self._game_id}", error)
            raise
        if attempt is not None:
            self._receipts.add(attempt, note(value) if note else b"")
        return Written(await committer.next_commit(), value)

    async def order_shards(self) -> None:
        """Sort the shards one at a time, ahead of a write that depends on the order."""

        async def sort(shard: int) -> None:
            self.shards.order_reads += 1
            self.shards.shard(shard).index.sort_now()

        await self._tasks.run_on_each(sort)

    def look_after(self) -> None:
        """Start whatever slow work is due."""
        if self.shards.order_reads:
            self.shards.order_reads = 0
            self._order_read_at = time.monotonic()
        elif self._order_read_at and time.monotonic() - self._order_read_at > ORDER_KEPT_SECONDS:
            self._order_read_at = 0.0
            self.shards.forget_order()
        if self._expiry is None and self.shards.has_expired():
            self._expiry = self._context.spawn(self._expire(), f"game {self._game_id} expiry")
        if self._upkeep is None and (self.checkpoints.is_due() or self.shards.is_wasteful()):
            self._upkeep = self._context.spawn(self._keep_up(), f"game {self._game_id} upkeep")

    async def _expire(self) -> None:
        with suppress(Problem):  # the next look tries again
            while self.shards.has_expired():
                await self.write(lambda owner: owner.shards.drop_expired(EXPIRED_PER_COMMIT), None, None)
        self._expiry = None

    async def _keep_up(self) -> None:
        async def sweep(shard: int) -> None:
            self.shards.sweep(shard)

        try:
            if self.shards.is_wasteful():
                self.shards.dropped_entries = 0
                await self._tasks.run_on_each(sweep)
            if self.checkpoints.is_due():
                await self.checkpoints.write()
        except Problem as problem:
            reason = problem.reason if isinstance(problem, DatabaseError) else problem.detail
            log.warning("A checkpoint of game %d failed: %s", self._game_id, reason)
            await asyncio.sleep(UPKEEP_RETRY_SECONDS)
        self._upkeep = None

    def close(self) -> None:
        self.committer.depose()
        if self._upkeep is not None:
            self._upkeep.cancel()
