"""Routes of one player: their standing, history and tier, and moderation."""

from operator import itemgetter

from leaderboard import codec
from leaderboard.engine import players
from leaderboard.model import Body, Submitted, Tier
from leaderboard.money import erasure

from . import replies
from .answers import B, G, ListQuery, listed, written
from .messages import Response, json_response
from .routing import Call, route

P = G + "/players/{player}"


class HistoryQuery(ListQuery, frozen=True):
    period: str | None = None


@route(f"GET {P}", "read", "read", ListQuery, reply=replies.Standings)
async def get_standings(call: Call) -> Response:
    player = call.names[1]
    found = await players.standings(call.game, player, call.query.after(), call.query.limit + 1)
    about = {"player": player, "hidden": call.game.replica.view.is_hidden(player.encode())}
    return listed("boards", found, call.query.limit, itemgetter(0), itemgetter(1), about)


@route(f"DELETE {P}", "admin", "write", reply=None)
async def erase(call: Call) -> Response:
    return written(await erasure.erase(call.game, call.names[1], call.attempt()))


@route(f"PUT {P}/hidden", "admin", "write", reply=None)
@route(f"DELETE {P}/hidden", "admin", "write", reply=None)
async def set_hidden(call: Call) -> Response:
    codec.decode(call.request.body, Body)
    return written(await players.set_hidden(call.game, call.names[1], call.route.method == b"PUT", call.attempt()))


@route(f"GET {B}/entries/{{player}}/history", "read", "read", HistoryQuery, reply=replies.list_of("history", Submitted))
async def get_history(call: Call) -> Response:
    query = call.query
    found = await players.history(call.game, call.names[1], call.names[2], query.period, query.cursor, query.limit + 1)
    return listed("history", found, query.limit, itemgetter(0), itemgetter(1))


@route(f"GET {B}/tiers/{{player}}", "read", "read", reply=Tier)
def get_tier(call: Call) -> Response:
    return json_response(players.tier(call.game, call.names[1], call.names[2]))


@route(f"PUT {B}/tiers/{{player}}", "admin", "write", body=Tier, reply=Tier)
async def put_tier(call: Call) -> Response:
    tier = codec.decode(call.request.body, Tier)
    return written(await players.put_tier(call.game, call.names[1], call.names[2], tier, call.attempt()), tier)
