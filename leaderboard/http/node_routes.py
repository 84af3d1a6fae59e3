"""Routes of the nodes, and of which one owns each game."""

from leaderboard import codec
from leaderboard.engine import cluster
from leaderboard.engine.games import checked_name
from leaderboard.model import Body

from . import replies
from .answers import G, ListQuery, listed
from .messages import Response, json_response
from .routing import Call, route


class Move(Body, frozen=True):
    node: str


@route("GET /v1/nodes", "admin", "server", reply=replies.Nodes)
async def list_nodes(call: Call) -> Response:
    context = call.games.context
    return json_response({"nodes": await cluster.nodes(context), "answered_by": str(context.lease.node_id)})


@route("GET /v1/owners", "admin", "server", ListQuery, reply=replies.list_of("owners", replies.Ownership))
async def list_owners(call: Call) -> Response:
    after = codec.text_of(call.query.after() or b"")
    owners = await cluster.owners_after(call.games.context, after and checked_name(after), call.query.limit + 1)
    return listed("owners", owners, call.query.limit, lambda owner: owner["game"].encode(), lambda owner: owner)


@route(f"PUT {G}/owner", "admin", "write", body=Move, reply=replies.Placement, ignores_attempt=True)
async def move_game(call: Call) -> Response:
    call.caller.require("admin", None)
    return json_response(await cluster.move(call.game, codec.decode(call.request.body, Move).node))
