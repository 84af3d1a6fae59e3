"""Writes a game's state to Postgres while writes go on.

A checkpoint starts from a committed version and sees some of the changes after it. That is sound
because records hold results: replaying the log from that version brings every entry up to date.
It is published only once all that it saw is committed. The one before it is kept, to fall back on.
"""

import asyncio
import itertools
import time

from leaderboard.core.buffer import Buffer
from leaderboard.core.rows import MIXED, Commit
from leaderboard.core.shard_work import dump_shard, pack_changes
from leaderboard.core.shards import Shards

from .committer import Committer, refused
from .context import Context
from .recovery import Backlog
from .shard_tasks import ShardTasks

ROW_RECORD_BYTES = 256 * 1024
REST_PER_SECOND_OF_WORK = 3
LONGEST_REST_SECONDS = 0.015
ROW_CHANGES = 1024
# A checkpoint is due early once the log after it is this large, and several times its own size.
EARLY_LOG_BYTES = 64 * 1024 * 1024
EARLY_LOG_MULTIPLE = 4
EARLY_AFTER_SECONDS = 10.0


class Checkpoints:
    def __init__(
        self, context: Context, shards: Shards, committer: Committer, tasks: ShardTasks, backlog: Backlog
    ) -> None:
        self.backlog = backlog
        self._context = context
        self._shards = shards
        self._committer = committer
        self._tasks = tasks
        self._counted_bytes = 0
        self._one_at_a_time = asyncio.Lock()

    def uncovered_bytes(self) -> int:
        return self.backlog.log_bytes + self._committer.logged_bytes - self._counted_bytes

    def age_seconds(self) -> float:
        return time.monotonic() - self.backlog.checkpointed_at

    def is_due(self) -> bool:
        early = self.uncovered_bytes() > max(EARLY_LOG_BYTES, EARLY_LOG_MULTIPLE * self.backlog.checkpoint_bytes)
        interval = EARLY_AFTER_SECONDS if early else self._context.settings.checkpoint_seconds
        return self.uncovered_bytes() > 0 and self.age_seconds() >= interval

    async def write(self) -> int:
        """Returns the version that the checkpoint starts from."""
        async with self._one_at_a_time:
            database, committer = self._context.database, self._committer
            game_id = committer.fence[0]
            await committer.barrier()
            head, logged_bytes = committer.head, committer.logged_bytes
            checkpoint_id = await database.value("begin_checkpoint", game_id, head.version)
            written = Backlog(checkpoint_id)
            parts = 0

            async def store(shard: int, records: bytes) -> None:
                nonlocal parts
                row = Commit(game_id, head.version, head.hash, head.stamp).seal(shard, parts, 1, records)
                version, started = committer.head.version, time.monotonic()
                await database.fetch("add_checkpoint_row", checkpoint_id, parts, shard, row)
                if committer.head.version != version or committer.in_flight.waiters:
                    # Commits wait for the same disk, and the stream must read past these rows.
                    await asyncio.sleep(
                        min(REST_PER_SECOND_OF_WORK * (time.monotonic() - started), LONGEST_REST_SECONDS)
                    )
                parts += 1
                written.checkpoint_bytes += len(row)

            async def store_shard(shard: int) -> None:
                records = Buffer()
                after = None
                while after != 0:
                    records.clear(2 * ROW_RECORD_BYTES)
                    after = dump_shard(self._shards, shard, after or 0, records, ROW_RECORD_BYTES)
                    if records.size:
                        await store(shard, records.read(0, records.size))

            catalog = self._shards.catalog()
            while changes := list(itertools.islice(catalog, ROW_CHANGES)):
                await store(MIXED, pack_changes(changes))
            await self._tasks.run_on_each(store_shard)

            await committer.barrier()
            if not await database.value("publish_checkpoint", *committer.fence, checkpoint_id, parts):
                raise refused()
            fallback_id, self.backlog, self._counted_bytes = self.backlog.checkpoint_id, written, logged_bytes
            await database.fetch("drop_checkpoints", game_id, checkpoint_id, fallback_id, seconds=600)
            return head.version
