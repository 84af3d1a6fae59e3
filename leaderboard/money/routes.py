"""Routes of wallets and the audit."""

from leaderboard import codec, replies
from leaderboard.http.answers import G, ListQuery, listed, serial_key
from leaderboard.http.messages import Response, json_response
from leaderboard.http.replies import list_of
from leaderboard.http.routing import Call, route

from . import wallets
from .audit import audit

W = G + "/wallets/{player}"


def answered(done: wallets.Done) -> Response:
    return json_response(done[1], 200, b"idempotent-replayed: true\r\n" if done[0] else b"")


@route(f"GET {W}", "money", "read", reply=replies.Balances)
async def get_wallet(call: Call) -> Response:
    return json_response({"balances": await wallets.balances(call.game, call.names[1])})


@route(f"POST {W}/transfers", "money", "write", body=wallets.Transfer, reply=replies.Transferred)
async def post_transfer(call: Call) -> Response:
    wanted = codec.decode(call.request.body, wallets.Transfer)
    return answered(await wallets.transfer(call.game, call.names[1], wanted, call.attempt()))


@route(f"GET {W}/transfers", "money", "read", ListQuery, reply=list_of("transfers", replies.LedgerRow))
async def list_transfers(call: Call) -> Response:
    found = await wallets.transfers_before(call.game, call.names[1], call.query.serial(2**63 - 1), call.query.limit + 1)
    return listed("transfers", found, call.query.limit, serial_key, lambda transfer: transfer)


@route(f"GET {G}/audit", "admin", "read", reply=replies.Audit)
async def get_audit(call: Call) -> Response:
    return json_response(await audit(call.game))
