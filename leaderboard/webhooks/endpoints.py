"""A game's webhooks. They live in Postgres alone, so every node sees the same ones."""

import base64
import hashlib
import secrets
from typing import Annotated, Literal

from msgspec import Meta

from leaderboard import limits
from leaderboard.engine.committer import outcome_unknown
from leaderboard.engine.game import Game
from leaderboard.engine.idempotency import Attempt
from leaderboard.engine.owner import Written
from leaderboard.engine.procedures import call_procedure, with_receipt
from leaderboard.errors import Conflict, NotFound, Unavailable
from leaderboard.model import Body
from leaderboard.replies import Webhook
from leaderboard.storage.columns import sql_text
from leaderboard.storage.database import load_statements

from .targets import checked_url

KIND = "webhook"
SECRET_BYTES = 32

EventType = Literal["period.closed", "match.finished", "match.voided"]

load_statements(__package__)


class WebhookRequest(Body, frozen=True):
    url: Annotated[str, Meta(max_length=limits.WEBHOOK_URL_CHARACTERS)]
    types: Annotated[list[EventType], Meta(min_length=1, max_length=100)] | None = None  # by default, all


def _no_webhook() -> NotFound:
    return NotFound("webhook_not_found", "id: This game has no such webhook.")


async def add(game: Game, request: WebhookRequest, attempt: Attempt | None) -> Written[Webhook]:
    url = checked_url(request.url, game.context.settings.webhook_private_targets)
    # The row is written before the key's receipt, so a retry must arrive at the same id.
    seed = attempt.digest + attempt.fingerprint if attempt else secrets.token_bytes(16)
    webhook_id = "wh_" + hashlib.sha256(b"%d:%b" % (game.id, seed)).hexdigest()[:24]

    async def insert() -> None:
        row = (game.id, webhook_id, url, request.types, secrets.token_bytes(SECRET_BYTES))
        if not (await call_procedure(game.context, "add_webhook", *row, limits.WEBHOOKS_PER_GAME))[0]:
            raise Conflict("limit_exceeded", f"game: It has {limits.WEBHOOKS_PER_GAME} webhooks. Remove one first.")

    done = await with_receipt(game, attempt, insert)
    try:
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

    async def delete() -> None:
        if not (await call_procedure(game.context, "remove_webhook", game.id, sql_text(webhook_id), KIND))[0]:
            raise _no_webhook()

    return await with_receipt(game, attempt, delete)
