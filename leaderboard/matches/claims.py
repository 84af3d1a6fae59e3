"""Who holds a match. Expiry only lets another node claim it: what stops the old one is the new token."""

from typing import Annotated, Any

import asyncpg
from msgspec import Meta, Raw

from leaderboard import codec, limits
from leaderboard.engine.game import Game
from leaderboard.engine.idempotency import Attempt, sql_attempt
from leaderboard.engine.procedures import call_procedure, read_rows
from leaderboard.errors import NotFound
from leaderboard.model import Body, Int64
from leaderboard.money.wallets import Done, balances_in
from leaderboard.replies import MatchState

Seconds = Annotated[float, Meta(gt=0, le=limits.CLAIM_SECONDS)]


class Claim(Body, frozen=True):
    node: str
    address: Annotated[str, Meta(max_length=limits.ID_BYTES)] = ""
    ttl_seconds: Seconds = 10.0


class Fenced(Body, frozen=True):
    token: Int64


class Renewal(Fenced, frozen=True):
    ttl_seconds: Seconds | None = None  # by default, the claim's


async def claim(game: Game, match: bytes, wanted: Claim, attempt: Attempt | None) -> Done:
    holder = (codec.checked_id("node", wanted.node), wanted.address.encode(), wanted.ttl_seconds)
    replayed, token, snapshot, sequence, pot, expires_at = await call_procedure(
        game.context, "claim_match", game.id, sql_attempt(game.context, attempt), match, *holder
    )
    return replayed, {
        "token": token,
        "snapshot": snapshot and Raw(snapshot),
        "sequence": sequence,
        "pot": balances_in(pot),
        "expires_at": expires_at,
    }


async def renew(game: Game, match: bytes, wanted: Renewal, attempt: Attempt | None) -> Done:
    replayed, expires_at = await call_procedure(
        game.context,
        "renew_match",
        game.id,
        sql_attempt(game.context, attempt),
        match,
        wanted.token,
        wanted.ttl_seconds,
    )
    return replayed, {"token": wanted.token, "expires_at": expires_at}


def no_match() -> NotFound:
    return NotFound("match_not_found", "match: There is no such match. Claim it first.")


async def find(game: Game, match: bytes) -> dict[str, Any]:
    for row in await read_rows(game.context, "match_by_id", game.id, match):
        return _shown(row)
    raise no_match()


async def matches_after(game: Game, after: bytes, state: MatchState | None, limit: int) -> list[dict[str, Any]]:
    statement = "matches_after" if state in (None, "finished") else "unfinished_matches_after"
    return [_shown(row) for row in await read_rows(game.context, statement, game.id, after, limit, state)]


def _shown(row: asyncpg.Record) -> dict[str, Any]:
    shown = {name: row[name].decode() for name in ("id", "node", "address")}
    return shown | {name: row[name] for name in ("state", "sequence", "expires_at")} | {"pot": balances_in(row["pot"])}
