"""Proves that a game's books balance, by working every balance out again from the ledger."""

from typing import Any

from leaderboard.engine.game import Game
from leaderboard.storage.database import fetch_on

AUDIT_SECONDS = 55.0
FAULTS_PER_CURRENCY = 100
TOTALS = ("credited", "rewarded", "wallets", "pots", "rake", "transfers")


async def audit(game: Game) -> dict[str, Any]:
    database = game.context.database
    async with database.long_turns, database.session() as connection:
        rows = await fetch_on(connection, "audit", game.id, FAULTS_PER_CURRENCY, seconds=AUDIT_SECONDS)
    faults = [fault for row in rows for fault in row["faults"] or ()]
    currencies = {
        row["currency"].decode(): {name: int(row[name]) for name in TOTALS} for row in rows if row["currency"]
    }
    for currency, totals in currencies.items():
        issued, held = totals["credited"] + totals["rewarded"], totals["wallets"] + totals["pots"] + totals["rake"]
        if issued != held:
            faults.append(f"Of {currency!r}, {issued} was issued, but {held} is held.")
    return {"balanced": not faults, "currencies": currencies, "faults": faults}
