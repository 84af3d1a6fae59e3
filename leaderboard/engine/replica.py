"""A node's view of one game, kept in step with the log.

Commits come from the stream. After a gap it catches up from the table, and if history has changed
it loads a new view. The old one answers, marked stale, until then.
"""

import asyncio
from collections import deque
from collections.abc import Callable
from typing import Protocol

from leaderboard.core.replay import Replay
from leaderboard.core.rows import Commit
from leaderboard.core.view import View
from leaderboard.errors import DamagedData, Problem
from leaderboard.storage.snapshot import open_snapshot

from .batching import settle
from .context import Context, log
from .recovery import Head, commits_since, recover
from .shard_tasks import ShardTasks

HELD_COMMIT_BYTES = 64 * 1024 * 1024
RECENT_HEADS = 1024
RETRY_SECONDS = 0.25
DAMAGED_RETRY_SECONDS = 30.0


class PlacedReads(Protocol):
    """Reads that each belong at an exact place among a commit's records."""

    def run(self, view: View, replay: Replay | None) -> None:
        """Advance the replay to each read's place, and answer it there."""

    def finish(self) -> None:
        """Called once the view is whole again. Reads that have not run never will."""


class Replica:
    def __init__(self, context: Context, game_id: int, tasks: ShardTasks) -> None:
        self.view = View(context.settings.clock)
        self.head = Head()
        self.version = 0
        self.generation = 0  # counts the views loaded
        self.in_step = False
        self.applied_bytes = 0  # of checkpoint and log
        self._context = context
        self._game_id = game_id
        self._tasks = tasks
        self._replay = Replay(self.view)
        self._recent: deque[Head] = deque(maxlen=RECENT_HEADS)
        self._held: deque[Commit] = deque()  # streamed while not in step
        self._held_bytes = 0
        # The version that they follow, whether they lie within the next commit, and the reads.
        self._placed: deque[tuple[int, bool, list[PlacedReads]]] = deque()
        self._catching_up: asyncio.Task[None] | None = None
        self._catch_up_again = False
        self._waiters: dict[int, dict[Callable[[], None], asyncio.TimerHandle]] = {}

    def install(self, view: View, head: Head) -> None:
        self.view = view
        self._replay = Replay(view)
        self.generation += 1
        self._recent.clear()
        self.abandon_reads()
        self._moved_to(head)

    def resume(self) -> None:
        """Follow the stream from here, starting with what it brought meanwhile."""
        held, self._held, self._held_bytes = self._held, deque(), 0
        self.in_step = True
        if self._catch_up_again:
            self.catch_up()
        for commit in held:
            self.receive(commit)

    def receive(self, commit: Commit) -> None:
        if self.in_step:
            if commit.version <= self.version:
                return
            try:
                self._apply(commit, self.head.then(commit))
                return
            except DamagedData:
                self.catch_up()
        self._held.append(commit)
        self._held_bytes += commit.records.size
        while self._held_bytes > HELD_COMMIT_BYTES:
            self._held_bytes -= self._held.popleft().records.size

    def _apply(self, commit: Commit, head: Head) -> None:
        self.applied_bytes += commit.records.size
        self._context.outbox.flush()
        self._replay.begin(commit.records)
        placed = self._placed.popleft()[2] if self._placed and self._placed[0][0] == self.version else ()
        for reads in placed:
            reads.run(self.view, self._replay)
        self._replay.advance(self._replay.count)
        self._moved_to(head)
        for reads in placed:
            reads.finish()

    def place_reads(self, after_version: int, within_next: bool, placed: list[PlacedReads]) -> None:
        self._placed.append((after_version, within_next, placed))
        self._run_placed_reads()

    def _run_placed_reads(self) -> None:
        while self._placed and self._placed[0][0] + self._placed[0][1] <= self.version:
            after_version, _, placed = self._placed.popleft()
            for reads in placed:
                if after_version == self.version:
                    reads.run(self.view, None)
                reads.finish()

    def abandon_reads(self) -> None:
        while self._placed:
            for reads in self._placed.popleft()[2]:
                reads.finish()

    def _moved_to(self, head: Head) -> None:
        self.head = head
        self.version = head.version
        self._recent.append(head)
        self._context.until_next_commit.clear()
        self._run_placed_reads()
        for version in [version for version in self._waiters if version <= head.version]:
            for callback, timer in self._waiters.pop(version, {}).items():
                timer.cancel()
                callback()

    def when_at(self, version: int, seconds: float, callback: Callable[[], None]) -> None:
        """Call back once: when the view has this version, or when that has taken too long."""
        if self.version >= version:
            callback()
        else:
            timer = asyncio.get_running_loop().call_later(seconds, self._give_up, version, callback)
            self._waiters.setdefault(version, {})[callback] = timer

    def _give_up(self, version: int, callback: Callable[[], None]) -> None:
        del self._waiters[version][callback]
        if not self._waiters[version]:
            del self._waiters[version]
        callback()

    def hash_at(self, version: int) -> int | None:
        """None unless the view has passed through this version lately."""
        back = self.version - version
        return self._recent[-1 - back].hash if 0 <= back < len(self._recent) else None

    async def reach(self, version: int, seconds: float) -> bool:
        """Wait until the view has this version. False if that takes too long."""
        if self.version < version:
            woken: asyncio.Future[None] = asyncio.get_running_loop().create_future()
            self.when_at(version, seconds, lambda: settle(woken, None))
            await woken
        return self.version >= version

    def start_over(self) -> None:
        """Trust nothing that was streamed, which may belong to a history that is lost."""
        self._held.clear()
        self._held_bytes = 0
        self.catch_up()

    def catch_up(self) -> None:
        self.in_step = False
        self._catch_up_again = True
        if self._catching_up is None and self.generation:
            self._catching_up = self._context.spawn(self._catch_up(), f"game {self._game_id} catch-up")

    async def _catch_up(self) -> None:
        while self._catch_up_again:
            self._catch_up_again = False
            try:
                await self._read_table()
            except DamagedData as damage:
                log.error("Game %d cannot be rebuilt, and its reads stay stale: %s", self._game_id, damage)
                self._catch_up_again = True
                await asyncio.sleep(DAMAGED_RETRY_SECONDS)
            except Problem:
                self._catch_up_again = True
                await asyncio.sleep(RETRY_SECONDS)
        self._catching_up = None
        self.resume()

    async def _apply_table(self) -> None:
        async with open_snapshot(self._context.database, self._game_id) as snapshot:
            async for commit, head in commits_since(snapshot, self._game_id, self.head):
                self._apply(commit, head)

    async def _read_table(self) -> None:
        try:
            try:
                await self._apply_table()
            except DamagedData:
                # The view may only be ahead, by a commit that was streamed and still waits for a standby.
                await self._context.database.fetch("await_commit", self._game_id)
                await self._apply_table()
        except DamagedData as damage:
            log.warning("Rebuilding the view of game %d: %s", self._game_id, damage)
            recovered = await recover(self._context, self._game_id, self._tasks, view=True, shards=False)
            assert recovered.view is not None
            self.start_over()
            self.install(recovered.view, recovered.head)

    def close(self) -> None:
        self._context.until_next_commit.clear()
        self.in_step = False
        if self._catching_up is not None:
            self._catching_up.cancel()
