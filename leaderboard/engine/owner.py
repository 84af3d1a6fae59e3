"""The write side of a game, on the node that owns it."""

from collections.abc import Callable
from typing import Generic, TypeVar

from msgspec import Struct

from leaderboard.core.submissions import Submissions
from leaderboard.core.writer import Writer
from leaderboard.errors import Problem

from .checkpoints import Checkpoints
from .committer import Committer
from .context import Context
from .idempotency import Attempt, Receipts
from .recovery import Recovered
from .replica import Replica
from .shard_tasks import ShardTasks

Value = TypeVar("Value")


class Written(Struct, Generic[Value], gc=False):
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
        self.shards.is_full = context.memory_is_full
        self.writer = Writer(self.shards)
        self.submissions = Submissions(self.writer)
        self.committer = Committer(context, game_id, epoch, self.shards, recovered.head, replica)
        self.checkpoints = Checkpoints(context, self.shards, self.committer, tasks, recovered.backlog)
        self._receipts = Receipts(context, game_id, self.committer)
        self._context = context
        self._game_id = game_id
        self._tasks = tasks

    async def write(
        self,
        change: Callable[["Owner"], Value],
        attempt: Attempt | None = None,
        note: Callable[[Value], bytes] | None = None,
    ) -> Written[Value]:
        """Run `change`, which changes all or raises, and wait until it is committed and in the view."""
        committer = self.committer
        if not committer.has_room():
            await committer.room()
        try:
            if attempt is not None and (earlier := await self._receipts.find(attempt)) is not None:
                return Written(await committer.next_shown(), None, True, earlier)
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
        return Written(await committer.next_shown(), value)

    async def has_seen(self, attempt: Attempt | None) -> bool:
        """Whether a write with this attempt would be a replay."""
        return attempt is not None and await self._receipts.find(attempt) is not None

    async def order_shards(self) -> None:
        """Sort the shards one at a time, ahead of a write that depends on the order."""

        async def sort(shard: int) -> None:
            self.shards.order_reads += 1
            self.shards.shard(shard).index.sort_now()

        await self._tasks.run_on_each(sort)
