"""Routes of boards: their rules, scores, rankings and periods."""

import struct
from collections.abc import Callable, Sequence
from functools import partial, wraps
from typing import Annotated, Any

from msgspec import Meta

from leaderboard import codec, limits
from leaderboard.core.submissions import board_named
from leaderboard.engine import boards, cursors, pages, periods, reads, scores, selection
from leaderboard.engine.readable import Readable
from leaderboard.engine.selection import Selection
from leaderboard.model import (
    Batch,
    BatchResult,
    Body,
    Entry,
    EntryPatch,
    Group,
    Lookup,
    PeriodInfo,
    Result,
    ScoreRank,
    Stats,
    Submission,
)
from leaderboard.rules import Rules, Score

from . import replies
from .answers import B, G, ListQuery, listed, written
from .messages import JSON, Answer, Response, json_response
from .presence_routes import online_among
from .routing import Call, needs_no_task, route

_PERIOD_CURSOR = struct.Struct("<i")


class AroundQuery(Selection, frozen=True):
    limit: reads.Limit = 11


class RankQuery(Selection, frozen=True, kw_only=True):
    score: Score
    subscores: str = ""  # with commas between


class StatsQuery(Selection, frozen=True):
    buckets: Annotated[int, Meta(ge=1, le=limits.HISTOGRAM_BUCKETS)] = 20


class PeriodQuery(Body, frozen=True):
    period: str | None = None


def _page(call: Call, page: pages.Rendered, total: int) -> Response:
    etag = page.etag(total)
    headers = b"etag: %b\r\ncache-control: private, no-cache\r\n" % etag
    known = call.request.headers.get(b"if-none-match")
    if known is not None and (etag in known or known.strip() == b"*"):
        return 304, headers, b""
    return 200, JSON + headers, page.body(total)


def check_corrections(call: Call, submissions: Sequence[Submission]) -> None:
    if "admin" not in call.caller.scopes and any([each.operator for each in submissions]):  # noqa: C419
        call.caller.require("admin", call.names[0])


# Boards


@route(f"GET {G}/boards", "read", "read", ListQuery, reply=replies.list_of("boards", replies.Board))
def list_boards(call: Call) -> Response:
    found = boards.boards_after(call.game, call.query.after(), call.query.limit + 1)
    return listed("boards", found, call.query.limit, lambda board: board.name, boards.describe)


@route(f"PUT {B}", "admin", "write", body=Rules, reply=replies.Board, statuses=(200, 201))
async def put_board(call: Call) -> Response:
    done = await boards.put_board(call.game, call.names[1], codec.decode(call.request.body, Rules), call.attempt())
    assert done.value is not None
    created, description = done.value
    return written(done, description, 201 if created else 200)


@route(f"PATCH {B}", "admin", "write", body=Rules, reply=replies.Board)
async def patch_board(call: Call) -> Response:
    patch = codec.decode(call.request.body, boards.Patch)
    return written(await boards.patch_board(call.game, call.names[1], patch, call.attempt()))


@route(f"GET {B}", "read", "read", reply=replies.Board)
def get_board(call: Call) -> Response:
    return json_response(boards.describe(board_named(call.game.replica.view, call.names[1])))


@route(f"DELETE {B}", "admin", "write", reply=None)
async def delete_board(call: Call) -> Response:
    return written(await boards.delete_board(call.game, call.names[1], call.attempt()))


# Scores


@route(f"POST {B}/scores", "write", "write", body=Submission, reply=Result)
async def submit(call: Call) -> Response:
    submission = codec.decode(call.request.body, Submission)
    if submission.operator:
        check_corrections(call, [submission])
    return written(await scores.submit(call.game, call.names[1], submission, call.attempt()))


needs_no_task(f"POST {B}/scores")


@route(f"POST {G}/scores", "write", "write", body=Batch, reply=BatchResult)
async def submit_batch(call: Call) -> Response:
    if (owner := call.game.owner) is not None:
        await owner.committer.room()  # decoded, a batch that waits would take six times the memory
    batch = codec.decode(call.request.body, Batch)
    check_corrections(call, batch.scores)
    return written(await scores.submit_batch(call.game, batch, call.attempt()))


@route(f"PATCH {B}/entries/{{player}}", "admin", "write", PeriodQuery, body=EntryPatch, reply=Result)
async def set_metadata(call: Call) -> Response:
    patch = codec.decode(call.request.body, EntryPatch)
    return written(
        await scores.set_metadata(call.game, call.names[1], call.names[2], patch, call.query.period, call.attempt())
    )


@route(f"DELETE {B}/entries/{{player}}", "admin", "write", PeriodQuery, reply=None)
async def remove_entry(call: Call) -> Response:
    return written(
        await scores.remove_entry(call.game, call.names[1], call.names[2], call.query.period, call.attempt())
    )


# Reads


def ranking_route(
    line: str, query: type[Selection], **shapes: Any
) -> Callable[[Callable[[Call, Readable], Response]], Any]:
    """A read of whichever period, segment or league the query selects."""
    return lambda reader: route(line, "read", "read", query, **shapes)(
        wraps(reader)(lambda call: selection.read(call.game, call.names[1], call.query, partial(reader, call)))
    )


@ranking_route(f"GET {B}/entries", reads.PageQuery, reply=replies.Page, is_page=True)
def get_page(call: Call, ranking: Readable) -> Response:
    return _page(call, call.game.pages.page(ranking, reads.page_span(ranking, call.query)), ranking.count)


@ranking_route(f"GET {B}/entries/{{player}}", Selection, reply=Entry)
def get_entry(call: Call, ranking: Readable) -> Response:
    return 200, JSON, codec.encode(reads.entry_of(ranking, call.names[2]))


@ranking_route(f"GET {B}/entries/{{player}}/around", AroundQuery, reply=replies.Page)
def get_around(call: Call, ranking: Readable) -> Response:
    # Each player's is different, so caching these would only push the shared pages out.
    return _page(
        call, pages.render(ranking, reads.span_around(ranking, call.names[2], call.query.limit)), ranking.count
    )


@route(f"POST {B}/lookup", "read", "read", Selection, body=Lookup, reply=Group)
def look_up(call: Call) -> Answer:
    lookup = codec.decode(call.request.body, Lookup)
    found = selection.read(call.game, call.names[1], call.query, partial(reads.group_of, players=lookup.players))

    async def complete() -> Response:
        group = found if isinstance(found, Group) else await found
        group.online = await online_among(call, lookup.players) if lookup.presence else None
        return json_response(group)

    return json_response(found) if isinstance(found, Group) and not lookup.presence else complete()


@ranking_route(f"GET {B}/rank", RankQuery, reply=ScoreRank)
def get_rank(call: Call, ranking: Readable) -> Response:
    subscores = tuple(call.query.subscores.split(",")) if call.query.subscores else ()
    return json_response(reads.rank_of_score(ranking, call.query.score, subscores))


@ranking_route(f"GET {B}/stats", StatsQuery, reply=Stats)
def get_stats(call: Call, ranking: Readable) -> Response:
    return json_response(reads.stats_of(ranking, call.query.buckets))


# Periods


@route(f"GET {B}/periods", "read", "read", ListQuery, reply=replies.list_of("periods", PeriodInfo))
async def list_periods(call: Call) -> Response:
    last = cursors.unpack(call.query.cursor, _PERIOD_CURSOR)[0] if call.query.cursor else 2**31 - 1
    found = await periods.periods_from(call.game, call.names[1], last, call.query.limit + 1)
    return listed("periods", found, call.query.limit, lambda each: _PERIOD_CURSOR.pack(each.id - 1), lambda each: each)


@route(f"POST {B}/periods/{{id}}/close", "admin", "write", reply=PeriodInfo)
async def close_period(call: Call) -> Response:
    codec.decode(call.request.body, Body)
    return written(await periods.close_period(call.game, call.names[1], call.names[2], call.attempt()))
