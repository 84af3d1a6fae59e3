"""Makes partitions ahead, drops what is past retention or deleted, and wakes games whose periods are due."""

import asyncio
import math
from contextlib import suppress
from datetime import timedelta

from leaderboard.engine.context import log
from leaderboard.engine.games import Games
from leaderboard.errors import Problem
from leaderboard.storage.database import day_of
from leaderboard.storage.partitions import drop_partitions, make_partitions

EVERY_SECONDS = 600.0
WAKE_EVERY_SECONDS = 1.0


async def run_janitor(games: Games) -> None:
    while True:
        try:
            await tidy(games)
        except Problem as problem:
            log.warning("Cannot tidy the database: %s", getattr(problem, "reason", problem.detail))
        await asyncio.sleep(EVERY_SECONDS)


async def run_waker(games: Games) -> None:
    """A period must close even if nobody asks for its game."""
    context = games.context
    while True:
        await asyncio.sleep(WAKE_EVERY_SECONDS)
        with suppress(Problem):
            now = context.settings.clock() // 10**6
            for (game_id,) in await context.database.fetch("games_due", now, context.lease.node_id):
                with suppress(Problem):  # a damaged game must not hold up the others
                    if (game := await games.with_id(game_id)) and game.owner is None:
                        await game.open()


async def tidy(games: Games) -> None:
    database, settings = games.context.database, games.context.settings
    today = day_of(settings.clock())
    await make_partitions(database, today)
    for (game_id,) in await database.fetch("games_deleted_long_ago"):
        await database.fetch("delete_game", game_id)
        await database.fetch("forget_deletion", game_id)
    last_log_day = today - timedelta(await database.value("retention_days"))
    last_key_day = today - timedelta(math.ceil(settings.idempotency_hours / 24) + 1)
    tried: set[int] = set()
    while needing := await drop_partitions(database, last_log_day, last_key_day) - tried:
        tried |= needing
        for game_id in needing:
            await _cover(games, game_id)


async def _cover(games: Games, game_id: int) -> None:
    """Write both of a game's checkpoints anew, unless another node owns it and so will."""
    try:
        if game := await games.with_id(game_id):
            await game.open()
            if owner := game.owner:
                await owner.checkpoints.write()
                await owner.checkpoints.write()
    except Problem as problem:
        log.warning("Game %d holds old partitions back: %s", game_id, problem.detail)
