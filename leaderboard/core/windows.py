"""Rolling windows. Each step keeps what every player scored in it, and the board keeps the whole.

When a step expires, each of its players is worked out again from the steps that remain.
"""

from typing import Final

from cython import bint, ccall, cfunc, declare, longlong as i64

from .board import SHADOW, STEP, Board
from .buffer import Buffer
from .entry import (
    SCORE_AT,
    STAMP_AT,
    append_bare,
    append_extra,
    compare_entries,
    extra_of,
    hash_entry,
    player_of,
    rehash,
    result_depth,
    subscores_at,
    tags_of,
)
from .index import Index
from .layout import LARGEST, Layout, double_of_value
from .shards import Shard
from .writer import ADD, QUIET, Overflow, Writer, add_results

WALKED_ENTRIES: Final = 100000
# Working a player out looks into every step. Past this many steps, a player counts as several.
STEPS_PER_PLAYER: Final = 64

window_total = declare(Buffer, Buffer())
window_player = declare(Buffer, Buffer())


@cfunc
def current_step(writer: Writer, board: Board) -> Board:
    layout: Layout = board.layout
    number: i64 = writer.shards.now // layout.step_milliseconds
    step: Board | None = writer.shards.inner_boards(STEP, board.id).get(number)
    if step is not None:
        return step
    return writer.make_inner(STEP, board.id, number, layout, (number + layout.steps) * layout.step_milliseconds)


@cfunc
def expire_early(writer: Writer, board: Board, shard: Shard, hashed: i64, source: Buffer, at: i64) -> None:
    """A write must not build on steps whose time is up, which may not have had their turn yet."""
    step: Board
    for step in writer.shards.inner_boards(STEP, board.id).values():  # oldest first
        if step.expires_at > writer.shards.now:
            break
        if shard.index.find_entry(rehash(hashed, board.id, step.id), step.id, source, at):
            work_out_again(writer, board, shard, source, at)
            break


@cfunc
def enter_window(writer: Writer, board: Board, mode: i64, shard: Shard, hashed: i64, source: Buffer, at: i64) -> None:
    """Count a submission in the present step, ahead of its counting on the board."""
    step: Board = current_step(writer, board)
    writer.submit(step, mode | QUIET, shard, rehash(hashed, board.id, step.id), source, at)
    if mode & ADD:
        check_summable(board.layout, writer.result_entries, writer.result_at)


@cfunc
def check_summable(layout: Layout, entries: Buffer, at: i64) -> None:
    """Any run of steps must add up, since an expiry cannot be refused."""
    most: i64 = LARGEST // (2 * layout.steps)
    value: i64 = entries.word(at + SCORE_AT) ^ layout.inversion
    if abs(double_of_value(value)) > 1e300 if layout.floating else not -most <= value <= most:
        raise Overflow("score")
    place: i64
    for place in range(layout.subscore_count):
        if (
            layout.summed_subscores >> place & 1
            and not -most <= entries.word(subscores_at(entries, at) + 8 * place) <= most
        ):
            raise Overflow("subscores")


@cfunc
def restart_window(writer: Writer, board: Board, entries: Buffer, at: i64) -> None:
    """After a correction, the whole entry counts as scored in the present step."""
    window_total.size = 0
    append_extra(window_total, append_bare(window_total, entries, at), extra_of(entries, at))
    if board.layout.rules.operator == "sum":
        check_summable(board.layout, window_total, 0)
    for step in writer.shards.inner_boards(STEP, board.id).values():
        writer.discard(step, player_of(window_total, 0))
    writer.restore(current_step(writer, board), window_total, 0)


@cfunc
def work_out_again(writer: Writer, board: Board, shard: Shard, source: Buffer, at: i64) -> None:
    index: Index = shard.index
    hashed: i64 = hash_entry(0, source, at)
    home: Board | None = board
    found: i64 = index.find_entry(rehash(hashed, 0, board.id), board.id, source, at)
    if found == 0:
        home = writer.shards.inner_board(SHADOW, board.id)
        found = 0 if home is None else index.find_entry(rehash(hashed, 0, home.id), home.id, source, at)
    if home is None or found == 0:
        return
    summed: bint = board.layout.rules.operator == "sum"
    best: bint = board.layout.rules.operator == "best"
    total: Buffer = window_total
    total.size = 0
    newest: i64 = 0
    until: i64 = min(writer.shards.now, board.period.ends_at or writer.shards.now)  # it stops where its period does
    step: Board
    for step in writer.shards.inner_boards(STEP, board.id).values():
        if 0 < step.expires_at <= until:
            continue
        part: i64 = index.find_entry(rehash(hashed, 0, step.id), step.id, source, at)
        if part == 0 or (
            best and newest and compare_entries(index.entries, part, total, 0, result_depth(total, 0)) >= 0
        ):
            continue
        result: i64 = append_bare(total, index.entries, part)
        if summed and newest:
            add_results(board.layout, total, result, total, 0)
        total.copy(0, total, result, total.size - result)
        total.size -= result
        newest = part
    if newest == 0:
        writer.discard(home, player_of(source, at))
        return
    same: bint = compare_entries(index.entries, found, total, 0, result_depth(total, 0)) == 0
    # The same result keeps its place, unless it is a later best that equals the expired one.
    stays: bint = same and (not best or total.word(STAMP_AT) <= index.entries.word(found + STAMP_AT))
    if stays:
        total.set_word(STAMP_AT, index.entries.word(found + STAMP_AT))
    keeps_metadata: bint = stays or not best
    append_extra(total, 0, extra_of(index.entries, found if keeps_metadata else newest), tags_of(index.entries, found))
    writer.restore(home, total, 0)


@ccall
def expire_steps(writer: Writer, number: i64, after: i64, steps: dict[int, Board], most: i64) -> i64:
    """Work out again up to `most` of a shard's players who are in these steps. Returns where to go on, or 0."""
    shard: Shard = writer.shards.shard(number)
    board_id: i64 = 0
    board: Board | None = None
    _: i64
    for _ in range(WALKED_ENTRIES):
        after = shard.index.arena.following(after)
        if after == 0:
            break
        if shard.index.arena.board_of(after) != board_id:
            board_id = shard.index.arena.board_of(after)
            step: Board | None = steps.get(board_id)
            board = None if step is None else writer.shards.board_by_id(step.parent)
        if board is not None:
            window_player.size = 0
            append_bare(window_player, shard.index.entries, after)
            work_out_again(writer, board, shard, window_player, 0)
            most -= 1 + board.layout.steps // STEPS_PER_PLAYER
            if most <= 0:
                break
    return after
