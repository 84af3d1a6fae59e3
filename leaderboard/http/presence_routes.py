"""Routes of presence. It lives on the game's owner; a node that can reach none answers from its own memory."""

from collections.abc import Callable

import msgspec

from leaderboard import codec
from leaderboard.errors import NotFound
from leaderboard.model import Players
from leaderboard.presence.table import Attendance, Heartbeat, Online

from .answers import G
from .messages import Answer, Request, Response, json_response, problem_response
from .routing import Call, route, wrong_method

STALE = b"leaderboard-stale: true\r\n"


def _on_owner(call: Call, request: Request, answer_here: Callable[[Call], Response]) -> Answer:
    return _from_memory(call, answer_here) if call.game.owner is not None else _ask_owner(call, request, answer_here)


def _from_memory(call: Call, answer_here: Callable[[Call], Response]) -> Response:
    """Without its lease, an owner cannot know that heartbeats do not go to a new one."""
    response = answer_here(call)
    if call.game.owner is not None and call.game.context.lease.is_held():
        return response
    return response[0], response[1] + STALE, response[2]


async def _ask_owner(call: Call, request: Request, answer_here: Callable[[Call], Response]) -> Response:
    if (response := await call.forwarder.try_owner(request, call.game)) is not None:
        call.game.presence.clear()  # the owner hears of what happens from now on, and this node does not
        return response
    return _from_memory(call, answer_here)


def _beat(call: Call) -> Response:
    game, heartbeat = call.game, codec.decode(call.request.body, Heartbeat)
    return json_response(game.presence.beat(call.names[1], heartbeat, not game.context.memory_is_full))


def _find(call: Call) -> Response:
    found = call.game.presence.find(call.names[1])
    return json_response(found) if found else problem_response(NotFound("not_online", "player: They are not online."))


def _remove(call: Call) -> Response:
    call.game.presence.remove(call.names[1])
    return 204, b"", b""


@route(f"PUT {G}/presence/{{player}}", "write", "write", body=Heartbeat, reply=Online, ignores_attempt=True)
def put_presence(call: Call) -> Answer:
    return _on_owner(call, call.request, _beat)


@route(f"GET {G}/presence/{{player}}", "read", "write", reply=Online, other_scope="write")
def get_presence(call: Call) -> Answer:
    return _on_owner(call, msgspec.structs.replace(call.request, method=b"GET"), _find)  # HEAD needs the length


@route(f"DELETE {G}/presence/{{player}}", "write", "write", reply=None, ignores_attempt=True)
def delete_presence(call: Call) -> Answer:
    return _on_owner(call, call.request, _remove)


@route(f"POST {G}/presence/lookup", "read", "write", body=Players, reply=Attendance, other_scope="write")
def look_up_presence(call: Call) -> Answer:
    if call.names[1] != "lookup":
        return wrong_method(call.request)
    return _look_up(call, codec.decode(call.request.body, Players).players)


def _look_up(call: Call, players: list[str]) -> Answer:
    game_path = b"/".join(call.request.target.split(b"/")[:4])
    request = Request(b"POST", game_path + b"/presence/lookup", call.request.headers, codec.encode(Players(players)))
    return _on_owner(call, request, lambda _: json_response(call.game.presence.look_up(players)))


async def online_among(call: Call, players: list[str]) -> list[str] | None:
    """None if the owner refuses to say."""
    answer = _look_up(call, players)
    status, _, body = answer if isinstance(answer, tuple) else await answer
    return [each.player for each in msgspec.json.decode(body, type=Attendance).online] if status == 200 else None
