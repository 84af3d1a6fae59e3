"""Erasing a player, once they hold no money. Their ledger rows stay, under a pseudonym."""

from leaderboard import codec
from leaderboard.engine import players
from leaderboard.engine.committer import outcome_unknown
from leaderboard.engine.game import Game
from leaderboard.engine.idempotency import Attempt
from leaderboard.engine.owner import Written
from leaderboard.engine.procedures import call_procedure
from leaderboard.errors import Unavailable
from leaderboard.storage.columns import sql_text


async def erase(game: Game, player: str, attempt: Attempt | None) -> Written[None]:
    encoded = codec.checked_id("player", player)
    had_wallets = False
    if not await (await game.require_owner()).has_seen(attempt):
        (had_wallets,) = await call_procedure(game.context, "forget_wallets", game.id, encoded, sql_text(encoded))
    try:
        return await players.erase(game, player, attempt)
    except Unavailable:
        if had_wallets:
            raise outcome_unknown() from None
        raise
