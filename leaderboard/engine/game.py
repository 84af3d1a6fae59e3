"""One game on one node: always its view, and its shards too while the node owns it."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import TypeVar

import asyncpg

from leaderboard import limits
from leaderboard.errors import DamagedData, OutcomeUnknown, Problem, Unavailable
from leaderboard.presence.table import Presence
from leaderboard.storage.database import DatabaseError

from .batching import Batcher
from .claims import Peer, claim, deleted, give
from .committer import COMMIT_SECONDS, VIEW_SECONDS, refused
from .context import Context, log
from .idempotency import Attempt
from .owner import Owner, Written
from .pages import PageCache
from .recovery import recover
from .replica import Replica
from .shard_tasks import ShardTasks
from .understudy import Understudy
from .upkeep import Upkeep

Value = TypeVar("Value")

DAMAGED_RETRY_SECONDS = 30.0
CLOCK_WAIT_SECONDS = 0.05
# How long another node is believed to own a game before Postgres is asked again.
PEER_KNOWN_SECONDS = 0.1


def not_owner(why: str = "This node does not own the game") -> Unavailable:
    return Unavailable("not_owner", f"{why}. Nothing was changed; try again.")


def not_current(why: str) -> Unavailable:
    return Unavailable("not_current", f"consistency: {why}. Try again.")


class Game:
    def __init__(self, context: Context, pages: PageCache, game_id: int, name: str) -> None:
        self.id = game_id
        self.name = name
        self.context = context
        self.pages = pages
        self.presence = Presence(context.settings.clock)
        self._tasks = ShardTasks(context, game_id)
        self.replica = Replica(context, game_id, self._tasks)
        self._understudy = Understudy(context, game_id, self._tasks)
        self._owner: Owner | None = None
        self.upkeep: Upkeep | None = None
        self._opener: Batcher[None, None] = Batcher(context, self._open)
        self._confirmer: Batcher[None, tuple[int, int]] = Batcher(context, self._confirmed_head)
        self._changing_hands = asyncio.Lock()
        self.peer: Peer | None = None  # where writes go while this node is not the owner
        self.peer_known_until = 0.0
        self._confirmed = (0, 0)  # a generation of the view, and how much of it Postgres has confirmed
        self._was_orphaned = False
        self.closed = False
        self._damage: tuple[float, Unavailable] | None = None
        self._seen_version = 0

    @property
    def owner(self) -> Owner | None:
        if self._owner is not None and self._owner.committer.deposed:
            self._drop_shards()
        return self._owner

    def _drop_shards(self) -> None:
        if self._owner is not None:
            self._owner.committer.depose()
        if self.upkeep is not None:
            self.upkeep.stop()
        self._owner = self.upkeep = None

    # Opening

    async def open(self) -> None:
        """Load the view if there is none, and take the game over if nobody holds it."""
        await self._opener.ask(None)

    async def _open(self, _: list[None]) -> None:
        async with self._changing_hands:
            if self.owner is None:
                await self._load()

    async def _load(self) -> None:
        if self._damage is not None and time.monotonic() < self._damage[0]:
            raise self._damage[1]
        try:
            epoch = await self._take()
            if not self.replica.generation:
                recovered = await recover(self.context, self.id, self._tasks, view=True, shards=epoch is not None)
            elif epoch is not None:
                recovered = await self._understudy.step_in()
            else:
                return
        except DamagedData as damage:
            log.error("Game %r is damaged and will not be served: %s. Restore a backup.", self.name, damage)
            detail = f"game: Its stored data is damaged ({damage}). The operator must restore a backup."
            self._damage = (time.monotonic() + DAMAGED_RETRY_SECONDS, Unavailable("game_damaged", detail))
            raise self._damage[1] from None
        if self.closed:
            raise deleted()
        log.info("Loaded game %r at version %d: %s", self.name, recovered.head.version, recovered.report)
        if recovered.view is not None:
            self.replica.install(recovered.view, recovered.head)
            self.replica.applied_bytes = recovered.backlog.checkpoint_bytes + recovered.backlog.log_bytes
            self.replica.resume()
        elif self.replica.head != recovered.head:
            self.replica.catch_up()
        if epoch is not None:
            self._owner = Owner(self.context, self.id, epoch, recovered, self.replica, self._tasks)
            self.upkeep = Upkeep(self.context, self._owner, self.replica, self._tasks)
            log.info("Owning game %r, epoch %d", self.name, epoch)

    async def _take(self) -> int | None:
        if not self.context.lease.is_held():
            return None
        claimed = await claim(self.context, self.id)
        if isinstance(claimed, int):
            self.peer, self.peer_known_until = None, 0.0
            return claimed
        self.peer, self.peer_known_until = claimed, time.monotonic() + PEER_KNOWN_SECONDS if claimed else 0.0
        return None

    async def hand_over(self, heir_id: int | None) -> None:
        """Finish the writes under way and give the game away. Later ones wait, and then find the new owner."""
        async with self._changing_hands:
            if (owner := self.owner) is None:
                if heir_id is not None:
                    raise not_owner()
                return
            try:
                await self.show_write(await owner.committer.retire())
            finally:
                self._drop_shards()
            try:
                await give(self.context, self.id, heir_id)
            except DatabaseError:
                raise OutcomeUnknown("outcome_unknown", "Postgres did not confirm the move. Send it again.") from None
            self.presence.clear()
            log.info("Handed game %r over", self.name)

    def reconcile(self, row: asyncpg.Record, owner: Owner | None, acknowledged: int, lapsed: bool) -> None:
        """Compare with the game's row, read with each renewal of the lease. The arguments date from before it."""
        replica, node_id = self.replica, self.context.lease.node_id
        if not replica.generation:
            return
        if owner is not None and owner is self.owner:
            if (row["owner"], row["epoch"]) != (node_id, owner.epoch) or row["version"] < acknowledged:
                self._drop_shards()
            elif self.upkeep is not None:
                self.upkeep.look_after()
        # The stream has had a whole interval to bring what the last renewal saw. After a lapse it has had no time.
        expected = row["version"] if lapsed else min(self._seen_version, row["version"])
        if replica.in_step and replica.version < expected:
            replica.catch_up()
        self._seen_version = row["version"]
        # Waiting for a second renewal lets an owner that only lost its connection come back.
        unattended = row["owner"] == node_id or (row["orphaned"] and self._was_orphaned)
        self._was_orphaned = row["orphaned"]
        if self.owner is None and self.context.lease.takes_games and not self._changing_hands.locked():
            if unattended:
                self.context.spawn(self._adopt(), f"game {self.id} takeover")
            else:
                self._understudy.follow(replica.applied_bytes)

    async def _adopt(self) -> None:
        with suppress(Problem):  # the next renewal tries again
            await self.open()

    def close(self) -> None:
        self.closed = True
        self.presence.clear()
        self._drop_shards()
        self.replica.close()

    # Writing

    def takes_writes(self) -> bool:
        return (owner := self.owner) is not None and not owner.committer.retiring

    async def require_owner(self) -> Owner:
        """After `not_owner`, `peer` says where to go."""
        lease = self.context.lease
        if not self.takes_writes() and lease.is_held() and time.monotonic() >= self.peer_known_until:
            await self.open()
        if self.owner is not None:
            return self.owner
        raise not_owner() if lease.is_held() else refused()

    def write(
        self,
        change: Callable[[Owner], Value],
        attempt: Attempt | None = None,
        note: Callable[[Value], bytes] | None = None,
    ) -> Awaitable[Written[Value]]:
        if (owner := self._owner) is not None and not owner.committer.deposed:
            return owner.write(change, attempt, note)

        async def write_once_owned() -> Written[Value]:
            return await (await self.require_owner()).write(change, attempt, note)

        return write_once_owned()

    async def show_write(self, version: int) -> None:
        """Reads from now on see this acknowledged version or are marked stale, though this node is not its owner."""
        if not self.context.streaming:
            self.replica.catch_up()
        if not await self.replica.reach(version, VIEW_SECONDS):
            self.replica.catch_up()

    # Reading

    def acknowledged_version(self) -> int:
        """A read that does not say it is stale shows at least this."""
        return 0 if self._owner is None else self._owner.committer.answered

    def committed_version(self) -> int:
        return 0 if self._owner is None else self._owner.committer.head.version

    def can_vouch(self) -> bool:
        return self.replica.in_step and self.context.streaming and self.context.lease.is_held()

    async def prepare_read(self, min_version: int, strong: bool) -> bool:
        """Wait as the read asks. Returns whether the view holds every write acknowledged before it.

        A strong read must go on to `confirm_shown` before it is answered.
        """
        acknowledged = self.acknowledged_version()
        if not await self.replica.reach(min_version, limits.VERSION_WAIT_SECONDS):
            raise Unavailable(
                "not_current",
                f"min_version: This node is at version {self.replica.version}, not yet {min_version}.",
            )
        if strong:
            await self.confirm()
            return True
        return self.can_vouch() and await self.replica.reach(acknowledged, VIEW_SECONDS)

    async def confirm(self) -> None:
        """Wait until the view has all that was committed before this call, and on the same history."""
        replica = self.replica
        try:
            version, digest = await self._durable_head()
        except Problem:
            raise not_current("Postgres cannot confirm the view") from None
        if replica.version < version and not self.context.streaming:
            replica.catch_up()
        await replica.reach(version, limits.VERSION_WAIT_SECONDS)
        if replica.hash_at(version) != digest:
            replica.catch_up()
            raise not_current("The view is being checked against the log")
        self._confirmed = max(self._confirmed, (replica.generation, version))

    async def confirm_shown(self, generation: int, version: int) -> None:
        """The stream brings a commit before a standby has it, so a view can show what a failover would lose."""
        until = time.monotonic() + limits.VERSION_WAIT_SECONDS
        while self._confirmed < (generation, version) and time.monotonic() < until:
            await self.confirm()
        if self._confirmed[0] != generation or self._confirmed[1] < version:
            raise not_current("Postgres has not confirmed all that the view shows")

    async def _durable_head(self) -> tuple[int, int]:
        if (owner := self.owner) is not None:
            try:
                await owner.committer.barrier()
                return owner.committer.head.version, owner.committer.head.hash
            except Unavailable:
                if self.takes_writes():
                    raise
        if not self.context.lease.is_held():
            raise refused()
        return await self._confirmer.ask(None)

    async def _confirmed_head(self, _: list[None]) -> tuple[int, int]:
        for version, digest in await self.context.database.fetch("confirmed_head", self.id, seconds=COMMIT_SECONDS):
            return version, digest
        raise deleted()

    async def catch_up_with_clock(self) -> bool:
        """Give the log a moment to say what the clock has brought. False if this node can only wait for it."""
        with suppress(Problem):
            if self.owner is None and self.context.lease.is_held():
                await self.open()
            if self.owner is not None and self.upkeep is not None:
                await self.upkeep.catch_up_with_clock()
                return await self.replica.reach(self.committed_version(), VIEW_SECONDS)
        if self.can_vouch():
            await self.replica.reach(self.replica.version + 1, CLOCK_WAIT_SECONDS)
        return False
