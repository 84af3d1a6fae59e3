"""Sends events as Standard Webhooks specifies. A trigger queues a job for each event and webhook."""

import base64
import hmac
import time

import aiohttp
import msgspec

from leaderboard import codec
from leaderboard.engine.games import Games
from leaderboard.engine.jobs import Job, Kind, run_queue

from .endpoints import KIND
from .targets import public_socket

REPLY_SECONDS = 15.0
RETRY_SECONDS = (5, 60, 300, 1800, *(3600 * hours for hours in (2, 5, 10, 14, 20, 24)))
DELIVERIES_AT_ONCE = 256
DELIVERIES_PER_WEBHOOK = 4


def signed_headers(secret: bytes, message_id: str, body: bytes) -> dict[str, str]:
    timestamp = str(int(time.time()))
    signature = hmac.digest(secret, f"{message_id}.{timestamp}.".encode() + body, "sha256")
    return {
        "webhook-id": message_id,
        "webhook-timestamp": timestamp,
        "webhook-signature": f"v1,{base64.b64encode(signature).decode()}",
    }


async def run_deliveries(games: Games) -> None:
    context = games.context
    guard = None if context.settings.webhook_private_targets else public_socket
    async with aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0, force_close=True, socket_factory=guard),
        timeout=aiohttp.ClientTimeout(total=REPLY_SECONDS),
        cookie_jar=aiohttp.DummyCookieJar(),
        headers={"content-type": "application/json", "user-agent": "leaderboard-engine"},
        auto_decompress=False,
    ) as session:

        async def deliver(jobs: list[Job]) -> dict[int, str]:
            [job] = jobs
            event_id = msgspec.json.decode(job.payload)["event"]
            rows = await context.database.fetch("webhook_delivery", job.game_id, job.subject, event_id)
            if not rows:
                return {}  # the webhook has been removed
            url, secret, game, kind, created_at, data = rows[0]
            event = {"id": event_id, "game": game, "type": kind, "timestamp": created_at, "data": msgspec.Raw(data)}
            body = codec.encode(event)
            failure = await _post(session, url, signed_headers(secret, f"{job.subject}_{event_id}", body), body)
            return {job.id: failure} if failure else {}

        deliveries = Kind(
            KIND,
            deliver,
            RETRY_SECONDS,
            claim_seconds=2 * REPLY_SECONDS,
            batches_at_once=DELIVERIES_AT_ONCE,
            batches_per_subject=DELIVERIES_PER_WEBHOOK,
        )
        await run_queue(games, deliveries)


async def _post(session: aiohttp.ClientSession, url: str, headers: dict[str, str], body: bytes) -> str | None:
    """Why it failed, if it did. The reply's body is never read."""
    try:
        async with session.post(url, data=body, headers=headers, allow_redirects=False) as reply:
            return None if 200 <= reply.status < 300 else f"The receiver answered {reply.status}."
    except TimeoutError:
        return f"The receiver did not answer within {REPLY_SECONDS:g} seconds."
    except aiohttp.ClientConnectorError as error:
        return f"Cannot connect: {error.os_error!s:.200}."
    except (aiohttp.ClientError, OSError, ValueError) as error:
        return f"The exchange failed: {type(error).__name__}."  # its text could quote the receiver's bytes
