"""Routes of the server, its games and their keys."""

from typing import Annotated

from msgspec import Meta
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

from leaderboard import codec
from leaderboard.engine import access, cluster, periods, reads
from leaderboard.engine.games import DEFAULT_GAME
from leaderboard.errors import Problem, Unavailable
from leaderboard.model import Body, Key, KeyRequest

from . import replies
from .answers import G, ListQuery, listed, written
from .forwarding import CREATED
from .messages import Response, bearer_key, json_response
from .routing import Call, Media, route


class EventsQuery(Body, frozen=True):
    after: Annotated[int, Meta(ge=0, le=2**62)] = 0
    limit: reads.Limit = 100


# The server


@route("GET /livez", None, "server", reply=replies.Health)
def live(call: Call) -> Response:
    return json_response({"status": "live"})


@route("GET /readyz", None, "server", reply=replies.Health)
async def ready(call: Call) -> Response:
    if call.games.context.leaving:
        raise Unavailable("not_ready", "This node is stopping.")
    try:
        await call.games.named(DEFAULT_GAME)  # a node that is not ready is sent nothing else that would load it
    except Problem:
        raise Unavailable("not_ready", "The default game cannot be loaded. The server's log has the cause.") from None
    return json_response({"status": "ready", "resp_port": call.games.context.resp_port})


@route("GET /metrics", "metrics", "server", reply=Media("text/plain"))
async def metrics(call: Call) -> Response:
    for measure in call.games.context.metrics.before_scrape:
        await measure()
    content = generate_latest(call.games.context.metrics.registry)
    return 200, b"content-type: %b\r\n" % CONTENT_TYPE_PLAIN_0_0_4.encode(), content


# Games


@route("GET /v1/games", "admin", "server", ListQuery, reply=replies.list_of("games", replies.GameInfo))
async def list_games(call: Call) -> Response:
    games = await call.games.listed(codec.text_of(call.query.after() or b""), call.query.limit + 1)
    return listed(
        "games",
        games,
        call.query.limit,
        lambda game: game[0].encode(),
        lambda game: {"id": game[0], "version": game[1]},
    )


@route(f"PUT {G}", "admin", "server", reply=replies.GameInfo, statuses=(200, 201))
async def put_game(call: Call) -> Response:
    codec.decode(call.request.body, Body)
    attempt = call.attempt()
    if await call.games.create(call.names[0], anywhere=True):
        call.request.headers[CREATED] = b"true"  # it stays with the request, if that goes on to the owner
    status = 201 if CREATED in call.request.headers else 200
    if attempt is None:
        return json_response({"id": call.names[0]}, status)
    game = await call.games.named(call.names[0])
    done = await game.write(lambda owner: None, attempt)
    return written(done, {"id": game.name}, status)


@route(f"GET {G}", "read", "read", reply=replies.GameInfo)
def get_game(call: Call) -> Response:
    return json_response({"id": call.game.name, "version": call.game.replica.version})


@route(f"DELETE {G}", "admin", "server", reply=None)
async def delete_game(call: Call) -> Response:
    call.caller.require("admin", None)
    replayed = await cluster.delete_game(call.games, call.names[0], call.attempt())
    return 204, b"idempotent-replayed: true\r\n" if replayed else b"", b""


@route(f"POST {G}/checkpoints", "admin", "write", reply=replies.Checkpoint, statuses=(201,), ignores_attempt=True)
async def write_checkpoint(call: Call) -> Response:
    owner = await call.game.require_owner()
    return json_response({"version": await owner.checkpoints.write()}, 201)


@route(f"POST {G}/keys", "admin", "write", body=KeyRequest, reply=Key, statuses=(201,))
async def create_key(call: Call) -> Response:
    request = codec.decode(call.request.body, KeyRequest)
    secret = bearer_key(call.request) + call.request.headers.get(b"idempotency-key", b"").strip()
    # Another caller's replay would work out a key that opens nothing, so it counts as another request.
    return written(await access.create_key(call.game, request, secret, call.attempt(secret)), status=201)


@route(f"GET {G}/keys", "admin", "read", ListQuery, reply=replies.list_of("keys", Key))
def list_keys(call: Call) -> Response:
    keys = access.keys_after(call.game, codec.text_of(call.query.after() or b""), call.query.limit + 1)
    return listed("keys", keys, call.query.limit, lambda key: key.id.encode(), lambda key: key)


@route(f"DELETE {G}/keys/{{id}}", "admin", "write", reply=None)
async def revoke_key(call: Call) -> Response:
    return written(await access.revoke_key(call.game, call.names[1], call.attempt()))


@route(f"GET {G}/events", "admin", "read", EventsQuery, reply=replies.Events)
async def list_events(call: Call) -> Response:
    events = await periods.events_after(call.game, call.query.after, call.query.limit)
    return json_response({"events": events, "next_after": events[-1]["id"] if events else call.query.after})
