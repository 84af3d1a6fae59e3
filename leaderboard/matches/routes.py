"""Routes of matches."""

from typing import Annotated

from msgspec import Meta

from leaderboard import codec, limits, replies
from leaderboard.http.answers import G, ListQuery, listed, written
from leaderboard.http.board_routes import check_corrections
from leaderboard.http.messages import Response, json_response
from leaderboard.http.replies import list_of
from leaderboard.http.routing import Call, needs_no_task, route
from leaderboard.money import wallets
from leaderboard.money.routes import answered
from leaderboard.rules import Text

from . import claims, endings, snapshots

M = G + "/matches/{id}"


class MatchesQuery(ListQuery, frozen=True):
    state: replies.MatchState | None = None


class Stake(claims.Fenced, frozen=True):
    transfer_id: str
    player: str
    currency: Text
    amount: Annotated[int, Meta(ge=1, le=limits.AMOUNT)]


def _match(call: Call) -> bytes:
    return codec.checked_id("match", call.names[1])


@route(f"GET {G}/matches", "money", "read", MatchesQuery, reply=list_of("matches", replies.MatchInfo))
async def list_matches(call: Call) -> Response:
    query = call.query
    found = await claims.matches_after(call.game, query.after() or b"", query.state, query.limit + 1)
    return listed("matches", found, query.limit, lambda match: match["id"].encode(), lambda match: match)


@route(f"GET {M}", "money", "read", reply=replies.MatchInfo)
async def get_match(call: Call) -> Response:
    return json_response(await claims.find(call.game, _match(call)))


@route(f"POST {M}/claim", "money", "write", body=claims.Claim, reply=replies.Claimed)
async def claim_match(call: Call) -> Response:
    wanted = codec.decode(call.request.body, claims.Claim)
    return answered(await claims.claim(call.game, _match(call), wanted, call.attempt()))


@route(f"POST {M}/renew", "money", "write", body=claims.Renewal, reply=replies.Held)
async def renew_match(call: Call) -> Response:
    wanted = codec.decode(call.request.body, claims.Renewal)
    return answered(await claims.renew(call.game, _match(call), wanted, call.attempt()))


@route(f"PUT {M}/snapshot", "money", "write", body=snapshots.Snapshot, reply=replies.Saved)
async def put_snapshot(call: Call) -> Response:
    wanted = codec.decode(call.request.body, snapshots.Snapshot)
    replayed = await snapshots.save(call.game, _match(call), wanted, call.attempt())
    return answered((replayed, {"sequence": wanted.sequence}))


needs_no_task(f"PUT {M}/snapshot")


async def _move_stake(call: Call, sign: int) -> Response:
    stake = codec.decode(call.request.body, Stake)
    wanted = wallets.Transfer(stake.transfer_id, stake.currency, sign * stake.amount)
    return answered(await wallets.transfer(call.game, stake.player, wanted, call.attempt(), _match(call), stake.token))


@route(f"POST {M}/buy-ins", "money", "write", body=Stake, reply=replies.Staked)
async def buy_in(call: Call) -> Response:
    return await _move_stake(call, -1)


@route(f"POST {M}/cash-outs", "money", "write", body=Stake, reply=replies.Staked)
async def cash_out(call: Call) -> Response:
    return await _move_stake(call, 1)


@route(f"POST {M}/finish", "money", "write", body=endings.Finish, reply=replies.Ended)
async def finish_match(call: Call) -> Response:
    wanted = codec.decode(call.request.body, endings.Finish)
    check_corrections(call, wanted.scores)
    return written(await endings.end(call.game, _match(call), "finished", wanted, call.request.body, call.attempt()))


@route(f"POST {M}/void", "money", "write", body=claims.Fenced, reply=replies.Ended)
async def void_match(call: Call) -> Response:
    wanted = endings.Finish(codec.decode(call.request.body, claims.Fenced).token)
    return written(await endings.end(call.game, _match(call), "voided", wanted, call.request.body, call.attempt()))
