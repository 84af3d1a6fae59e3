"""A node: the games, and the background work that keeps them current. It opens no port."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from leaderboard.engine.context import Context, log
from leaderboard.engine.games import Games
from leaderboard.engine.jobs import measure_queue
from leaderboard.engine.lease import RENEW_EVERY_SECONDS
from leaderboard.engine.settings import Settings
from leaderboard.errors import Problem, StartupError
from leaderboard.matches.endings import run_finisher
from leaderboard.money.payouts import run_payouts
from leaderboard.storage import schema
from leaderboard.storage.database import Database, DatabaseError, day_of
from leaderboard.storage.hosts import check_url
from leaderboard.storage.partitions import make_partitions
from leaderboard.webhooks.delivery import run_deliveries

from .consumer import Consumer
from .janitor import run_janitor, run_waker
from .memory import run_memory_guard
from .monitor import measure_wal, run_monitor
from .standings import run_standings

RECONNECT_SECONDS = 0.2
# With this much log to replay, a checkpoint on the way out makes the next start quicker.
PARTING_CHECKPOINT_BYTES = 4 * 1024 * 1024
PARTING_SECONDS = 10.0


@asynccontextmanager
async def running_node(url: str, settings: Settings, replication_url: str | None = None) -> AsyncIterator[Games]:
    check_url(url, "--database-url")
    check_url(replication_url or url, "--replication-url")
    database = Database(url)
    context = Context(database, settings)
    games = Games(context)
    try:
        await schema.prepare(database)
        try:
            await make_partitions(database, day_of(settings.clock()))
            if settings.retention_days is not None:
                await database.fetch("set_retention", settings.retention_days)
            await games.renew_lease()
        except DatabaseError as error:
            raise StartupError(f"Cannot use Postgres: {error.reason}.") from None
        # The stream comes first, so that no commit falls between it and what a game loads.
        await Consumer(games, replication_url or url).start()
        context.spawn(_keep_lease(games), "lease")
        context.spawn(run_monitor(games), "monitor")
        context.spawn(measure_wal(games), "WAL gauge")
        context.spawn(run_memory_guard(games), "memory guard")
        if settings.role != "reader":
            context.spawn(run_janitor(games), "janitor")
            context.spawn(run_waker(games), "waker")
            context.spawn(run_standings(games), "standings")
            context.spawn(run_deliveries(games), "webhooks")
            context.spawn(measure_queue(games), "queue gauges")
            context.spawn(run_payouts(games), "payouts")
            context.spawn(run_finisher(games), "finisher")
        yield games
        await _finish_writing(games)
    finally:
        for game in list(games.by_id.values()):
            games.forget(game)
        await context.cancel_tasks()
        await context.lease.end()
        database.close()


async def _keep_lease(games: Games) -> None:
    held = True
    while True:
        await asyncio.sleep(RENEW_EVERY_SECONDS if held else RECONNECT_SECONDS)
        try:
            await games.renew_lease()
        except DatabaseError as error:
            if held:
                log.warning("Postgres is out of reach; refusing writes: %s", error.reason)
            games.context.database.drop_idle()
            held = False
        else:
            if not held:
                log.info("Postgres is back")
            held = True


async def _finish_writing(games: Games) -> None:
    with suppress(Problem, TimeoutError):
        async with asyncio.timeout(PARTING_SECONDS):
            for game in list(games.by_id.values()):
                if (owner := game.owner) and owner.checkpoints.uncovered_bytes() > PARTING_CHECKPOINT_BYTES:
                    await owner.checkpoints.write()
