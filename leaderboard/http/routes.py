"""Each route parses its request, calls one engine operation, and renders the answer."""

from collections.abc import Callable, Sequence
from typing import Annotated, Any, TypeVar

from msgspec import Meta
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

from leaderboard import codec, limits
from leaderboard.core.ranking import Ranking
from leaderboard.core.submissions import board_named
from leaderboard.engine import access, boards, cursors, pages, reads, scores
from leaderboard.engine.games import DEFAULT_GAME
from leaderboard.engine.owner import Written
from leaderboard.errors import Problem, Unavailable
from leaderboard.model import Batch, Body, EntryPatch, KeyRequest, Lookup, Submission
from leaderboard.rules import Rules, Score

from .messages import JSON, Response, bearer_key, json_response
from .routing import Call, route

Item = TypeVar("Item")

G = "/v1/games/{game}"
B = G + "/boards/{board}"


class ListQuery(Body, frozen=True):
    limit: reads.Limit = 100
    cursor: str | None = None

    def after(self) -> bytes | None:
        return None if self.cursor is None else cursors.unseal(self.cursor)


class AroundQuery(Body, frozen=True):
    limit: reads.Limit = 11


class RankQuery(Body, frozen=True):
    score: Score
    subscores: str = ""  # with commas between


class StatsQuery(Body, frozen=True):
    buckets: Annotated[int, Meta(ge=1, le=limits.HISTOGRAM_BUCKETS)] = 20


def _written(written: Written[Any], value: Any = None, status: int = 200) -> Response:
    headers = b"leaderboard-version: %d\r\n" % written.version
    if written.replayed:
        headers += b"idempotent-replayed: true\r\n"
    value = written.value if value is None else value
    return (204, headers, b"") if value is None else json_response(value, status, headers)


def _listed(
    name: str, items: Sequence[Item], limit: int, key: Callable[[Item], bytes], show: Callable[[Item], Any]
) -> Response:
    """`items` has one more than the limit if the list goes on."""
    cursor = cursors.seal(key(items[limit - 1])).decode() if len(items) > limit else None
    return json_response({name: [show(item) for item in items[:limit]], "next_cursor": cursor})


def _ranking(call: Call) -> Ranking:
    return board_named(call.game.replica.view, call.names[1]).ranking


def _page(call: Call, page: pages.Rendered, total: int) -> Response:
    etag = page.etag(total)
    headers = b"etag: %b\r\ncache-control: private, no-cache\r\n" % etag
    known = call.request.headers.get(b"if-none-match")
    if known is not None and (etag in known or known.strip() == b"*"):
        return 304, headers, b""
    return 200, JSON + headers, page.body(total)


def _check_corrections(call: Call, submissions: Sequence[Submission]) -> None:
    if "admin" not in call.caller.scopes and any([each.operator for each in submissions]):  # noqa: C419
        call.caller.require("admin", call.names[0])


# The server


@route("GET /livez", None, "server")
def live(call: Call) -> Response:
    return json_response({"status": "live"})


@route("GET /readyz", None, "server")
async def ready(call: Call) -> Response:
    try:
        await call.games.named(DEFAULT_GAME)  # a node that is not ready is sent nothing else that would load it
    except Problem:
        raise Unavailable("not_ready", "The default game cannot be loaded. The server's log has the cause.") from None
    return json_response({"status": "ready", "resp_port": call.games.context.resp_port})


@route("GET /metrics", "metrics", "server")
def metrics(call: Call) -> Response:
    content = generate_latest(call.games.context.metrics.registry)
    return 200, b"content-type: %b\r\n" % CONTENT_TYPE_PLAIN_0_0_4.encode(), content


# Games


@route("GET /v1/games", "admin", "server", ListQuery)
async def list_games(call: Call) -> Response:
    games = await call.games.listed(codec.text_of(call.query.after() or b""), call.query.limit + 1)
    return _listed(
        "games",
        games,
        call.query.limit,
        lambda game: game[0].encode(),
        lambda game: {"id": game[0], "version": game[1]},
    )


@route(f"PUT {G}", "admin", "server")
async def put_game(call: Call) -> Response:
    codec.decode(call.request.body, Body)
    attempt = call.attempt()
    created = await call.games.create(call.names[0])
    if attempt is None:
        return json_response({"id": call.names[0]}, 201 if created else 200)
    game = await call.games.named(call.names[0])
    written = await game.write(lambda owner: None, attempt)
    return _written(written, {"id": game.name}, 201 if created else 200)


@route(f"GET {G}", "read", "read")
def get_game(call: Call) -> Response:
    return json_response({"id": call.game.name, "version": call.game.replica.version})


@route(f"DELETE {G}", "admin", "server")
async def delete_game(call: Call) -> Response:
    call.caller.require("admin", None)
    await call.games.delete(call.names[0])
    return 204, b"", b""


@route(f"POST {G}/checkpoints", "admin", "write")
async def write_checkpoint(call: Call) -> Response:
    owner = await call.game.require_owner()
    return json_response({"version": await owner.checkpoints.write()}, 201)


@route(f"POST {G}/keys", "admin", "write")
async def create_key(call: Call) -> Response:
    request = codec.decode(call.request.body, KeyRequest)
    secret = bearer_key(call.request) + call.request.headers.get(b"idempotency-key", b"").strip()
    # Another caller's replay would work out a key that opens nothing, so it counts as another request.
    return _written(await access.create_key(call.game, request, secret, call.attempt(secret)), status=201)


@route(f"GET {G}/keys", "admin", "read", ListQuery)
def list_keys(call: Call) -> Response:
    keys = access.keys_after(call.game, codec.text_of(call.query.after() or b""), call.query.limit + 1)
    return _listed("keys", keys, call.query.limit, lambda key: key.id.encode(), lambda key: key)


@route(f"DELETE {G}/keys/{{id}}", "admin", "write")
async def revoke_key(call: Call) -> Response:
    return _written(await access.revoke_key(call.game, call.names[1], call.attempt()))


# Boards


@route(f"GET {G}/boards", "read", "read", ListQuery)
def list_boards(call: Call) -> Response:
    found = boards.boards_after(call.game, call.query.after(), call.query.limit + 1)
    return _listed("boards", found, call.query.limit, lambda board: board.name, boards.describe)


@route(f"PUT {B}", "admin", "write")
async def put_board(call: Call) -> Response:
    written = await boards.put_board(call.game, call.names[1], codec.decode(call.request.body, Rules), call.attempt())
    assert written.value is not None
    created, description = written.value
    return _written(written, description, 201 if created else 200)


@route(f"PATCH {B}", "admin", "write")
async def patch_board(call: Call) -> Response:
    patch = codec.decode(call.request.body, boards.Patch)
    return _written(await boards.patch_board(call.game, call.names[1], patch, call.attempt()))


@route(f"GET {B}", "read", "read")
def get_board(call: Call) -> Response:
    return json_response(boards.describe(board_named(call.game.replica.view, call.names[1])))


@route(f"DELETE {B}", "admin", "write")
async def delete_board(call: Call) -> Response:
    return _written(await boards.delete_board(call.game, call.names[1], call.attempt()))


# Scores


@route(f"POST {B}/scores", "write", "write")
async def submit(call: Call) -> Response:
    submission = codec.decode(call.request.body, Submission)
    if submission.operator:
        _check_corrections(call, [submission])
    return _written(await scores.submit(call.game, call.names[1], submission, call.attempt()))


@route(f"POST {G}/scores", "write", "write")
async def submit_batch(call: Call) -> Response:
    batch = codec.decode(call.request.body, Batch)
    _check_corrections(call, batch.scores)
    return _written(await scores.submit_batch(call.game, batch, call.attempt()))


@route(f"PATCH {B}/entries/{{player}}", "admin", "write")
async def set_metadata(call: Call) -> Response:
    patch = codec.decode(call.request.body, EntryPatch)
    return _written(await scores.set_metadata(call.game, call.names[1], call.names[2], patch, call.attempt()))


@route(f"DELETE {B}/entries/{{player}}", "admin", "write")
async def remove_entry(call: Call) -> Response:
    return _written(await scores.remove_entry(call.game, call.names[1], call.names[2], call.attempt()))


# Reads


@route(f"GET {B}/entries", "read", "read", reads.PageQuery)
def get_page(call: Call) -> Response:
    game, ranking = call.game, _ranking(call)
    page = game.pages.page(game.id, game.replica.generation, ranking, reads.page_span(ranking, call.query))
    return _page(call, page, ranking.count)


@route(f"GET {B}/entries/{{player}}", "read", "read")
def get_entry(call: Call) -> Response:
    return 200, JSON, codec.encode(reads.entry_of(_ranking(call), call.names[2]))


@route(f"GET {B}/entries/{{player}}/around", "read", "read", AroundQuery)
def get_around(call: Call) -> Response:
    ranking = _ranking(call)
    # Each player's is different, so caching these would only push the shared pages out.
    return _page(
        call,
        pages.render(ranking, reads.span_around(ranking, call.names[2], call.query.limit)),
        ranking.count,
    )


@route(f"POST {B}/lookup", "read", "read")
def look_up(call: Call) -> Response:
    return json_response(reads.group_of(_ranking(call), codec.decode(call.request.body, Lookup).players))


@route(f"GET {B}/rank", "read", "read", RankQuery)
def get_rank(call: Call) -> Response:
    subscores = tuple(call.query.subscores.split(",")) if call.query.subscores else ()
    return json_response(reads.rank_of_score(_ranking(call), call.query.score, subscores))


@route(f"GET {B}/stats", "read", "read", StatsQuery)
def get_stats(call: Call) -> Response:
    return json_response(reads.stats_of(_ranking(call), call.query.buckets))
