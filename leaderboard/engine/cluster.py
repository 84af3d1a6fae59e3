"""What an operator does with several nodes: see them, move or delete a game, and take one out."""

import asyncio
from contextlib import suppress
from typing import Any

from leaderboard.errors import NotFound, Problem

from .claims import give
from .committer import COMMIT_SECONDS
from .context import Context, log
from .game import Game
from .games import Games, checked_name
from .idempotency import Attempt, sql_attempt
from .procedures import call_procedure


async def nodes(context: Context) -> list[dict[str, Any]]:
    return [dict(row) for row in await context.database.fetch("node_states", seconds=COMMIT_SECONDS)]


async def owners_after(context: Context, name: str, limit: int) -> list[dict[str, Any]]:
    return [dict(row) for row in await context.database.fetch("owners_after", name, limit, seconds=COMMIT_SECONDS)]


async def move(game: Game, node: str) -> dict[str, Any]:
    """`node` is an id or a URL, with or without its scheme."""
    context = game.context
    await game.require_owner()
    for heir_id, url in await context.database.fetch("heirs", seconds=COMMIT_SECONDS):
        if node.rstrip("/") in (str(heir_id), url, url.partition("://")[2]):
            if heir_id != context.lease.node_id:
                await game.hand_over(heir_id)
            return {"game": game.name, "node": str(heir_id), "url": url}
    raise NotFound("node_not_found", f"node: No node {node!r:.200} is running and takes games. See GET /v1/nodes.")


async def delete_game(games: Games, name: str, attempt: Attempt | None) -> bool:
    """True for a replay, which leaves a newer game of that name alone."""
    context = games.context
    if attempt and (await call_procedure(context, "was_deleted", sql_attempt(context, attempt), checked_name(name)))[0]:
        await games.renew_lease()  # another node may have done it, a moment ago
        await context.lease.wait_for_other_nodes()
        return True
    await games.delete(name)
    return False


async def leave(games: Games) -> bool:
    """Take no more games, and hand those owned to the other nodes. False if there is none to take them."""
    context = games.context
    lease = context.lease
    if not lease.is_held():
        return False
    with suppress(Problem, TimeoutError):
        async with asyncio.timeout(2 * COMMIT_SECONDS):
            if all(heir["id"] == lease.node_id for heir in await context.database.fetch("heirs")):
                return False
            lease.takes_games = False
            context.leaving = True
            await games.renew_lease()
            await _hand_all_over(games)
            return True
    log.warning("Could not hand every game over; the other nodes will take them once this one has stopped")
    return False


async def make_way(games: Games) -> None:
    """For a node with no port, which no write can be forwarded to: own games only while no other node can."""
    context = games.context
    with suppress(Problem):
        context.lease.takes_games = not await context.database.fetch("heirs", seconds=COMMIT_SECONDS)
        if not context.lease.takes_games:
            await _hand_all_over(games)


async def _hand_all_over(games: Games) -> None:
    context = games.context
    for game in list(games.by_id.values()):
        await game.hand_over(None)
    for (game_id,) in await context.database.fetch("games_of_node", context.lease.node_id):  # not taken up yet
        await give(context, game_id, None)
