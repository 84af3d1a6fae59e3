"""Wallets, and money moved between one and the outside or a match's pot."""

from typing import Annotated, Any

import msgspec
from msgspec import Meta

from leaderboard import codec, limits
from leaderboard.engine.game import Game
from leaderboard.engine.idempotency import Attempt, sql_attempt
from leaderboard.engine.procedures import call_procedure, read_rows
from leaderboard.errors import Invalid
from leaderboard.model import Body
from leaderboard.rules import Text

# Whether it had been done before, and the answer.
Done = tuple[bool, dict[str, Any]]


class Transfer(Body, frozen=True):
    transfer_id: str
    currency: Text
    amount: Annotated[int, Meta(ge=-limits.AMOUNT, le=limits.AMOUNT)]


def balances_in(document: str) -> dict[str, int]:
    """From what `leaderboard.balances` gives."""
    return {bytes.fromhex(currency).decode(): amount for currency, amount in msgspec.json.decode(document).items()}


async def transfer(
    game: Game, player: str, wanted: Transfer, attempt: Attempt | None, match: bytes | None = None, token: int = 0
) -> Done:
    """Into the wallet, from the match's pot if there is one."""
    if not wanted.amount:
        raise Invalid("invalid_field", "amount: It cannot be zero.")
    replayed, balance, pot = await call_procedure(
        game.context,
        "transfer",
        game.id,
        sql_attempt(game.context, attempt),
        codec.checked_id("transfer_id", wanted.transfer_id),
        codec.checked_id("player", player),
        wanted.currency.encode(),
        wanted.amount,
        match,
        token,
    )
    answer = {"transfer_id": wanted.transfer_id, "player": player, "currency": wanted.currency, "balance": int(balance)}
    return replayed, answer if match is None else answer | {"pot": balances_in(pot)}


async def balances(game: Game, player: str) -> dict[str, int]:
    [(document,)] = await read_rows(game.context, "wallet_balances", game.id, codec.checked_id("player", player))
    return balances_in(document)


async def transfers_before(game: Game, player: str, before: int, limit: int) -> list[dict[str, Any]]:
    """Newest first."""
    encoded = codec.checked_id("player", player)
    found = []
    for row in await read_rows(game.context, "wallet_transfers", game.id, encoded, before, limit):
        shown = {name: row[name] for name in ("id", "kind", "amount", "created_at")}
        shown |= {name: row[name].decode() for name in ("currency", "match") if row[name]}
        if row["kind"] == "reward":
            shown |= {"board": row["board"], "period": row["period"]}
        elif row["transfer_id"]:
            shown["transfer_id"] = row["transfer_id"].decode()
        found.append(shown | {"balance": int(row["balance"])})
    return found
