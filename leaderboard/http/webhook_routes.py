"""Routes of webhooks, and of their deliveries, which are jobs of the durable queue."""

from typing import Annotated

from msgspec import Meta

from leaderboard import codec
from leaderboard.engine import jobs
from leaderboard.model import Body
from leaderboard.replies import JobState, Replayed, Webhook
from leaderboard.webhooks import endpoints

from . import replies
from .answers import G, ListQuery, listed, serial_key, written
from .job_routes import replay_chosen
from .messages import Response
from .routing import Call, route

W = G + "/webhooks/{id}"


class DeliveriesQuery(ListQuery, frozen=True):
    state: JobState | None = None


class Redelivery(Body, frozen=True):
    """By default, every failed delivery."""

    id: Annotated[int, Meta(ge=1, le=2**62)] | None = None


@route(f"POST {G}/webhooks", "admin", "write", body=endpoints.WebhookRequest, reply=Webhook, statuses=(201,))
async def add_webhook(call: Call) -> Response:
    request = codec.decode(call.request.body, endpoints.WebhookRequest)
    return written(await endpoints.add(call.game, request, call.attempt()), status=201)


@route(f"GET {G}/webhooks", "admin", "read", ListQuery, reply=replies.list_of("webhooks", Webhook))
async def list_webhooks(call: Call) -> Response:
    found = await endpoints.webhooks_after(call.game, call.query.after() or b"", call.query.limit + 1)
    return listed("webhooks", found, call.query.limit, lambda each: each.id.encode(), lambda each: each)


@route(f"DELETE {W}", "admin", "write", reply=None)
async def remove_webhook(call: Call) -> Response:
    return written(await endpoints.remove(call.game, call.names[1], call.attempt()))


@route(f"GET {W}/deliveries", "admin", "read", DeliveriesQuery, reply=replies.list_of("deliveries", replies.Delivery))
async def list_deliveries(call: Call) -> Response:
    query, webhook = call.query, await endpoints.named(call.game, call.names[1])
    found = await jobs.jobs_after(call.game, query.serial(0), endpoints.KIND, webhook.id, query.state, query.limit + 1)
    return listed("deliveries", found, query.limit, serial_key, lambda job: job)


@route(f"POST {W}/replay", "admin", "write", body=Redelivery, reply=Replayed)
async def replay_deliveries(call: Call) -> Response:
    chosen = codec.decode(call.request.body, Redelivery)
    webhook = await endpoints.named(call.game, call.names[1])
    return await replay_chosen(call, jobs.Choice(chosen.id, endpoints.KIND, webhook.id))
