"""One game on one node: always its view, and its shards too while the node owns it."""

import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import TypeVar

import asyncpg

from leaderboard import limits
from leaderboard.errors import DamagedData, NotFound, Problem, Unavailable

from .batching import Batcher
from .committer import COMMIT_SECONDS, VIEW_SECONDS, refused
from .context import Context, log
from .idempotency import Attempt
from .owner import Owner, Written
from .pages import PageCache
from .recovery import recover
from .replica import Replica
from .shard_tasks import ShardTasks
from .upkeep import Upkeep

Value = TypeVar("Value")

DAMAGED_RETRY_SECONDS = 30.0
CLOCK_WAIT_SECONDS = 0.05


class Game:
    def __init__(self, context: Context, pages: PageCache, game_id: int, name: str) -> None:
        self.id = game_id
        self.name = name
        self.context = context
        self.pages = pages
        self._tasks = ShardTasks(context, game_id)
        self.replica = Replica(context, game_id, self._tasks)
        self._owner: Owner | None = None
        self.upkeep: Upkeep | None = None
        self._opener: Batcher[None, None] = Batcher(context, self._open)
        self._confirmer: Batcher[None, int] = Batcher(context, self._confirm_version)
        self._opening = False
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
        if self._damage is not None and time.monotonic() < self._damage[0]:
            raise self._damage[1]
        self._opening = True
        try:
            epoch = await self._take()
            if epoch is None and self.replica.generation:
                return
            recovered = await recover(
                self.context, self.id, self._tasks, view=not self.replica.generation, shards=epoch is not None
            )
        except DamagedData as damage:
            log.error("Game %r is damaged and will not be served: %s. Restore a backup.", self.name, damage)
            detail = f"game: Its stored data is damaged ({damage}). The operator must restore a backup."
            self._damage = (time.monotonic() + DAMAGED_RETRY_SECONDS, Unavailable("game_damaged", detail))
            raise self._damage[1] from None
        finally:
            self._opening = False
        if self.closed:
            raise NotFound("game_not_found", "game: It has been deleted.")
        log.info("Loaded game %r at version %d: %s", self.name, recovered.head.version, recovered.report)
        if recovered.view is not None:
            self.replica.install(recovered.view, recovered.head)
            self.replica.resume()
        elif self.replica.head != recovered.head:
            self.replica.catch_up()
        if epoch is not None:
            self._owner = Owner(self.context, self.id, epoch, recovered, self.replica, self._tasks)
            self.upkeep = Upkeep(self.context, self._owner, self.replica, self._tasks)
            log.info("Owning game %r, epoch %d", self.name, epoch)

    async def _take(self) -> int | None:
        context = self.context
        if context.settings.role == "reader" or self.owner is not None or not context.lease.is_held():
            return None
        before = context.settings.clock() / 1e9
        database_time = await context.database.value("database_time", seconds=COMMIT_SECONDS)
        skew = max(before - database_time, database_time - context.settings.clock() / 1e9)
        if skew > context.settings.max_clock_skew_seconds:
            log.error("Not owning game %r: this clock is %.0f s from Postgres's. Correct it.", self.name, skew)
            return None
        epoch: int | None = await context.database.value(
            "take_game", self.id, context.lease.node_id, seconds=COMMIT_SECONDS
        )
        return epoch

    def reconcile(self, row: asyncpg.Record) -> None:
        """Compare with the game's row, which is read with each renewal of the lease."""
        if not self.replica.generation or self._opening:
            return
        if (owner := self.owner) is not None:
            if row["epoch"] > owner.epoch:
                self._drop_shards()
            elif self.upkeep is not None:
                self.upkeep.look_after()
        # The stream has had a whole interval to bring what the last renewal saw.
        if self.replica.in_step and self.replica.version < min(self._seen_version, row["version"]):
            self.replica.catch_up()
        self._seen_version = row["version"]

    def close(self) -> None:
        self.closed = True
        self._drop_shards()
        self.replica.close()

    # Writing

    async def require_owner(self) -> Owner:
        if self.owner is None and self.context.lease.is_held():
            await self.open()
        if self.owner is not None:
            return self.owner
        if not self.context.lease.is_held():
            raise refused()
        raise Unavailable("not_owner", "This node does not own the game. Nothing was changed; send it to the owner.")

    def write(
        self,
        change: Callable[[Owner], Value],
        attempt: Attempt | None = None,
        note: Callable[[Value], bytes] | None = None,
    ) -> Awaitable[Written[Value]]:
        if (owner := self.owner) is not None:
            return owner.write(change, attempt, note)

        async def write_once_owned() -> Written[Value]:
            return await (await self.require_owner()).write(change, attempt, note)

        return write_once_owned()

    # Reading

    def acknowledged_version(self) -> int:
        """A read that does not say it is stale shows at least this."""
        return 0 if self._owner is None else self._owner.committer.head.version

    def can_vouch(self) -> bool:
        return self.replica.in_step and self.context.streaming and self.context.lease.is_held()

    async def prepare_read(self, min_version: int, strong: bool) -> bool:
        """Wait as the read asks. Returns whether the view holds every write acknowledged before it."""
        acknowledged = self.acknowledged_version()
        if strong:
            try:
                owner = self.owner
                confirmed = await (owner.committer.barrier() if owner else self._confirmer.ask(None))
            except Problem:
                raise Unavailable("not_current", "consistency: Postgres cannot confirm the view. Try again.") from None
            min_version = max(min_version, confirmed)
        if not await self.replica.reach(min_version, limits.VERSION_WAIT_SECONDS):
            raise Unavailable(
                "not_current",
                f"min_version: This node is at version {self.replica.version}, not yet {min_version}.",
            )
        if strong and not self.replica.in_step and self.replica.version > min_version:
            raise Unavailable("not_current", "consistency: The view is being checked against the log. Try again.")
        return strong or (self.can_vouch() and await self.replica.reach(acknowledged, VIEW_SECONDS))

    async def catch_up_with_clock(self) -> bool:
        """Give the log a moment to say what the clock has brought. False if this node can only wait for it."""
        with suppress(Problem):
            if self.owner is None and self.context.lease.is_held():
                await self.open()
            if self.owner is not None and self.upkeep is not None:
                await self.upkeep.catch_up_with_clock()
                return await self.replica.reach(self.acknowledged_version(), VIEW_SECONDS)
        if self.can_vouch():
            await self.replica.reach(self.replica.version + 1, CLOCK_WAIT_SECONDS)
        return False

    async def _confirm_version(self, _: list[None]) -> int:
        version: int | None = await self.context.database.value("confirmed_version", self.id, seconds=COMMIT_SECONDS)
        if version is None:
            raise NotFound("game_not_found", "game: It has been deleted.")
        return version
