"""A game's webhooks. They live in Postgres alone, so every node sees the same ones."""

import base64
import hashlib
import secrets
from datetime import datetime
from typing import Annotated, Any

from msgspec import Meta, Struct

from leaderboard import limits
from leaderboard.engine.committer import outcome_unknown
from leaderboard.engine.game import Game
from leaderboard.engine.idempotency import Attempt
from leaderboard.engine.owner import Written
from leaderboard.errors import Conflict, NotFound, Unavailable
from leaderboard.model import Body
from leaderboard.storage.columns import sql_text
from leaderboard.storage.database import DatabaseError, load_statements

from .targets import checked_url

KIND = "webhook"
SECRET_BYTES = 32

EventType = Annotated[str, Meta(max_length=100, pattern=r"^[a-z_]+(\.[a-z_]+)*$")]

load_statements(__package__)


class WebhookRequest(Body, frozen=True):
    url: Annotated[str, Meta(max_length=limits.WEBHOOK_URL_CHARACTERS)]
    types: Annotated[list[EventType], Meta(min_length=1, max_length=100)] | None = None  # by default, all


class Webhook(Struct, omit_defaults=True):
    id: str
    url: str
    types: list[str] | None
    created_at: datetime
    secret: str | None = None  # shown once, when made


def _no_webhook() -> NotFound:
    return NotFound("webhook_not_found", "id: This game has no such webhook.")


async def _change(game: Game, statement: str, *arguments: Any) -> bool:
    try:
        return bool(await game.context.database.fetch(statement, game.id, *arguments))
    except DatabaseError:
        raise outcome_unknown() from None


async def add(game: Game, request: WebhookRequest, attempt: Attempt | None) -> Written[Webhook]:
    url = checked_url(request.url, game.context.settings.webhook_private_targets)
    # The row is written before the key's receipt, so a retry must arrive at the same id.
    seed = attempt.digest + attempt.fingerprint if attempt else secrets.token_bytes(16)
    webhook_id = "wh_" + hashlib.sha256(b"%d:%b" % (game.id, seed)).hexdigest()[:24]
    owner = await game.require_owner()
    if not await owner.has_seen(attempt):
        secret = secrets.token_bytes(SECRET_BYTES)
        if not await _change(game, "add_webhook", webhook_id, url, request.types, secret, limits.WEBHOOKS_PER_GAME):
            raise Conflict("limit_exceeded", f"game: It has {limits.WEBHOOKS_PER_GAME} webhooks. Remove one first.")
    try:
        done = await owner.write(lambda _: None, attempt)
        webhook = await named(game, webhook_id)
    except Unavailable:
        raise outcome_unknown() from None
    return Written(done.version, webhook, done.replayed)


async def named(game: Game, webhook_id: str) -> Webhook:
    for row in await game.context.database.fetch("webhook", game.id, sql_text(webhook_id)):
        return Webhook(**{**row, "secret": "whsec_" + base64.b64encode(row["secret"]).decode()})
    raise _no_webhook()


async def webhooks_after(game: Game, after: bytes, limit: int) -> list[Webhook]:
    return [
        Webhook(*row) for row in await game.context.database.fetch("webhooks_after", game.id, sql_text(after), limit)
    ]


async def remove(game: Game, webhook_id: str, attempt: Attempt | None) -> Written[None]:
    """Its deliveries go with it."""
    owner = await game.require_owner()
    if not await owner.has_seen(attempt) and not await _change(game, "remove_webhook", sql_text(webhook_id), KIND):
        raise _no_webhook()
    return await owner.write(lambda _: None, attempt)
