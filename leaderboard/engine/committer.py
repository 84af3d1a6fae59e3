"""Group commit. Whenever no commit is in flight, all the shards' buffers go in one fenced statement.

The shards run ahead of Postgres, so a commit is never given up: it is sent again until its outcome
is known, or until the fence shows that another node owns the game. Its callers stop waiting sooner.
"""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

from leaderboard.core.layout import time_of
from leaderboard.core.rows import ROW_BYTES, Commit
from leaderboard.core.shards import Shards
from leaderboard.errors import OutcomeUnknown, Unavailable
from leaderboard.storage.database import DatabaseError, day_of
from leaderboard.storage.partitions import NO_PARTITION, make_partitions

from .batching import future_among, settle
from .context import Context, log
from .joint_commits import JointCommits, SmallCommit
from .recovery import Head
from .replica import PlacedReads, Replica
from .riders import EVERY_PERIOD, Riders

COMMIT_SECONDS = 5.0
RETRY_SECONDS = (0.0, 0.05, 0.25, 0.5)
# Past this, writers wait for the next commit. It also bounds how long the view takes to apply one.
BUFFERED_BYTES = 512 * 1024
# With no commit in flight, writers wait sooner, so that Postgres works on theirs while the rest are applied.
EAGER_BYTES = 128 * 1024
UNAPPLIED_COMMITS = 2
VIEW_SECONDS = 1.0
GIVING_WAY_SECONDS = 0.005
GIVING_WAY_PAUSES = 10
GATHERING_TURNS = 4

# Called with the version that holds the caller's write, or with why there is none.
Waiter = Callable[[int | Unavailable], None]


def refused() -> Unavailable:
    return Unavailable("write_refused", "Postgres is out of reach or behind. Nothing was changed; try again.")


def outcome_unknown() -> OutcomeUnknown:
    return OutcomeUnknown(
        "outcome_unknown",
        "Postgres did not confirm the write, so it may or may not count. Send it again with the same Idempotency-Key.",
    )


@dataclass(slots=True)
class Group:
    """Those who wait for one commit, the idempotency receipts that ride in it, and reads among its writes."""

    waiters: list[Waiter] = field(default_factory=list)
    shown: list[asyncio.Future[int]] = field(default_factory=list)  # they wait for the view too
    receipts: dict[bytes, bytes] = field(default_factory=dict)
    reads: list[PlacedReads] = field(default_factory=list)
    riders: Riders | None = None

    def tell(self, outcome: int | Unavailable) -> None:
        waiters, self.waiters = self.waiters, []
        for waiter in waiters:
            waiter(outcome)


class Committer:
    def __init__(
        self, context: Context, game_id: int, epoch: int, shards: Shards, head: Head, replica: Replica
    ) -> None:
        self.head = head  # the last commit that Postgres confirmed
        self.answered = head.version  # the last one that any caller has been told of
        self.open = Group()
        self.in_flight = Group()
        self.accepting = True
        self.retiring = False
        self.deposed = False
        self.logged_bytes = 0
        self.room_bytes = EAGER_BYTES
        self.on_receipts: Callable[[dict[bytes, bytes]], None] = lambda receipts: None
        self.on_doomed: Callable[[], None] = lambda: None
        self.fence = (game_id, context.lease.node_id, epoch)
        self._context = context
        self._shards = shards
        self._replica = replica
        self._joint = context.part(JointCommits)
        self._loop = asyncio.get_running_loop()
        self._room_waiters: list[asyncio.Future[None]] = []
        self._in_flight_bytes = 0
        self._wanted = False
        self._wake: asyncio.Future[None] | None = None
        self._task = context.spawn(self._run(), f"game {game_id} committer")

    def _is_connected(self) -> bool:
        return self.accepting and self._context.lease.is_held()

    def has_room(self) -> bool:
        return self._shards.buffered_bytes < self.room_bytes and self._is_connected()

    async def room(self) -> None:
        """Wait until a write may be applied. Apply it before the next await."""
        while not self.has_room():
            if not self._is_connected():
                raise refused()
            self._room_waiters.append(self._loop.create_future())
            await self._room_waiters[-1]

    async def give_way(self) -> None:
        """Let others have a turn. Slow work calls this between slices, and so pauses while writes pile up."""
        await asyncio.sleep(0)
        for _ in range(GIVING_WAY_PAUSES):
            if self._in_flight_bytes + self._shards.buffered_bytes < EAGER_BYTES:
                return
            await asyncio.sleep(GIVING_WAY_SECONDS)

    def join(self, waiter: Waiter) -> None:
        """Hear of the next commit to begin, which holds all that the shards have applied."""
        self.open.waiters.append(waiter)
        if not self._wanted:
            self._wanted = True
            if self._wake is not None:
                settle(self._wake, None)

    def riders(self) -> Riders:
        """Those of the next commit. Add to them only along with a record, or they could go in twice."""
        if self.open.riders is None:
            self.open.riders = Riders()
        return self.open.riders

    def next_shown(self) -> asyncio.Future[int]:
        """The next commit's version, once the view has had a moment to show it."""
        if not self.open.shown:
            self.join(partial(self._show, self.open))
        return future_among(self.open.shown, self._loop)

    def _show(self, group: Group, outcome: int | Unavailable) -> None:
        futures, group.shown = group.shown, []

        def wake() -> None:
            if isinstance(outcome, int):
                self.answered = max(self.answered, outcome)
            for future in futures:
                settle(future, outcome)

        self._replica.when_at(outcome if isinstance(outcome, int) else 0, VIEW_SECONDS, wake)

    async def barrier(self) -> int:
        """Prove that what the shards hold is committed, and that this node still owns them."""
        if not self._is_connected():
            raise refused()
        committed: asyncio.Future[int] = self._loop.create_future()
        self.join(partial(settle, committed))
        try:
            return await committed
        except OutcomeUnknown:
            raise refused() from None

    async def _run(self) -> None:
        while not self.deposed:
            if not self._wanted:
                self._wake = self._loop.create_future()
                await self._wake
                self._wake = None
            await self._gather()
            timer = self._loop.call_later(COMMIT_SECONDS, self._stop_waiting)
            try:
                await self._let_view_keep_up()
                await self._commit()
            finally:
                timer.cancel()

    async def _gather(self) -> None:
        """While commands keep arriving, a few more turns of the loop cost less than another commit.

        Those who wait for the view too are idle for longer, and do better in two groups that overlap.
        """
        for _ in range(GATHERING_TURNS):
            waiting = len(self.open.waiters)
            if self.open.shown or self._shards.buffered_bytes >= EAGER_BYTES:
                return
            await asyncio.sleep(0)
            if len(self.open.waiters) == waiting:
                return

    async def _let_view_keep_up(self) -> None:
        while self._replica.version <= self.head.version - UNAPPLIED_COMMITS:
            if not await self._replica.reach(self.head.version - UNAPPLIED_COMMITS + 1, VIEW_SECONDS):
                self._replica.catch_up()

    async def _commit(self) -> None:
        while self._shards.dropped_series:
            self.riders().doomed.append((self._shards.dropped_series.pop(), EVERY_PERIOD))
        group = self.in_flight = self.open
        self.open = Group()
        self._wanted = False
        head = self.head
        numbers: list[int] = []
        rows: list[bytes] = []
        if size := self._shards.buffered_bytes:
            self._context.outbox.flush()
            commit = Commit(self.fence[0], head.version + 1, head.hash, self._shards.stamp)
            numbers, rows = self._shards.take_rows(commit)
            head = head.then(commit)
            self.logged_bytes += size
            self._in_flight_bytes = size
            self._context.metrics.buffer_fill.observe(sum(map(len, rows)) / (len(rows) * ROW_BYTES))
        if group.reads:
            self._replica.place_reads(self.head.version, bool(rows), group.reads)
        self.room_bytes = BUFFERED_BYTES
        self._make_room()
        started = time.perf_counter()
        self._joint.under_way += 1
        try:
            is_stored = await self._store(head, numbers, rows, group)
        finally:
            self._joint.under_way -= 1
        if not is_stored:
            log.warning("Game %d has a new owner; dropping its shards", self.fence[0])
            self.depose()
            return
        self._context.metrics.commit_seconds.observe(time.perf_counter() - started)
        self.head = head
        self.accepting = not self.retiring
        self.room_bytes = EAGER_BYTES
        if group.receipts:
            self.on_receipts(group.receipts)
        if group.riders and group.riders.doomed:
            self.on_doomed()
        self.in_flight = Group()
        self._in_flight_bytes = 0
        if rows and not self._context.streaming:
            self._replica.catch_up()
        if len(group.waiters) > bool(group.shown):  # some do not wait for the view
            self.answered = head.version
        group.tell(head.version)

    async def _store(self, head: Head, numbers: list[int], rows: list[bytes], group: Group) -> bool:
        """Whether the commit went in under this node's fence."""
        database = self._context.database
        day = day_of(self._shards.stamp)
        after = (head.version, head.hash)
        due_at = self._shards.next_due()
        fenced = (*self.fence, self.head.version, self.head.hash, *after, day, due_at)
        small = None
        if len(rows) <= 1 and group.riders is None and self._joint.is_worthwhile():
            small = SmallCommit(*fenced, numbers[0] if rows else None, rows[0] if rows else None, group.receipts)
        arguments: list[object] = [*fenced]
        if len(rows) == 1 and not group.receipts and group.riders is None:
            statement = "commit_one_row"  # arrays would cost both the driver and Postgres more
            arguments += (numbers[0], rows[0])
        else:
            statement = "commit" if group.riders is None else "commit_with_riders"
            arguments += (numbers, rows, [*group.receipts], [*group.receipts.values()])
            arguments += group.riders.arguments(time_of(self._shards.stamp)) if group.riders else ()
        failures = 0
        missing_partition = False
        while True:
            try:
                if small and not failures and await self._joint.store(small):
                    return True
                if missing_partition:
                    await make_partitions(database, day)
                seconds = COMMIT_SECONDS * (1 + failures)
                if await database.value(statement, *arguments, seconds=seconds):
                    return True
                # An earlier try may have gone in. Committing nothing on top of it shows that, durably.
                confirmed = failures and await database.value(
                    "commit", *self.fence, *after, *after, day, due_at, [], [], [], [], seconds=seconds
                )
                return bool(confirmed)
            except DatabaseError as error:
                missing_partition = error.sqlstate == NO_PARTITION
                if failures == 1:
                    log.warning("Game %d cannot commit, and refuses writes: %s", self.fence[0], error.reason)
                    self._refuse_writes()
                await asyncio.sleep(RETRY_SECONDS[min(failures, len(RETRY_SECONDS) - 1)])
                failures = min(failures + 1, 10)

    def _make_room(self) -> None:
        waiters, self._room_waiters = self._room_waiters, []
        for waiter in waiters:
            settle(waiter, None)

    def _refuse_writes(self) -> None:
        self.accepting = False
        self._make_room()

    def _stop_waiting(self) -> None:
        self._refuse_writes()
        self.in_flight.tell(outcome_unknown())
        self.open.tell(outcome_unknown())

    async def retire(self) -> int:
        """Take no more writes, and commit those taken."""
        self.retiring = True
        self._refuse_writes()
        return await self.next_shown()

    def depose(self) -> None:
        self.deposed = True
        self._stop_waiting()
        self._replica.abandon_reads()
        self._task.cancel()
