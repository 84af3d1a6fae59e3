"""A game's row in Postgres, as one node sees it: who holds the game, taking it, and giving it away."""

from dataclasses import dataclass

from leaderboard.errors import NotFound

from .committer import COMMIT_SECONDS
from .context import Context, log


@dataclass(frozen=True, slots=True)
class Peer:
    """Another node. One that opens no port has no URL."""

    id: int
    url: str | None


def deleted() -> NotFound:
    return NotFound("game_not_found", "game: It has been deleted.")


async def claim(context: Context, game_id: int) -> int | Peer | None:
    """The epoch, if this node has now taken the game. Otherwise the node that its writes should go to, if any."""
    database, lease, settings = context.database, context.lease, context.settings
    while True:
        before = settings.clock() / 1e9
        rows = await database.fetch("game_holder", game_id, lease.node_id, seconds=COMMIT_SECONDS)
        if not rows:
            raise deleted()
        database_time, owner, held, peer_id, peer_url = rows[0]
        peer = None if peer_id is None else Peer(peer_id, peer_url)
        if held:
            return peer
        skew = max(before - database_time, database_time - settings.clock() / 1e9)
        is_skewed = lease.takes_games and skew > settings.max_clock_skew_seconds
        if is_skewed:
            log.error("Not owning game %d: this clock is %.0f s from Postgres's. Correct it.", game_id, skew)
        if is_skewed or not lease.takes_games:
            if owner == lease.node_id:
                await give(context, game_id, peer_id)
            return peer
        if owner not in (None, lease.node_id):
            await database.fetch("end_writes_of_node", owner, seconds=COMMIT_SECONDS)
        epoch: int | None = await database.value("take_game", game_id, lease.node_id, owner, seconds=COMMIT_SECONDS)
        if epoch is not None:
            return epoch


async def give(context: Context, game_id: int, heir_id: int | None) -> None:
    """With no heir named, it is the other node with the fewest games."""
    await context.database.fetch("give_game", game_id, context.lease.node_id, heir_id, seconds=COMMIT_SECONDS)
