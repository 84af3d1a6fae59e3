"""The Redis commands that remove members, which games send after each score to keep a set small."""

from typing import Any

from cython import bint, ccall, cfunc, longlong as i64

from leaderboard import limits

from .algebra import write_members
from .board import SHADOW, Board
from .entry import player_of
from .layout import RULED
from .ranked import Members
from .records import SMALLEST_RECORD_BYTES
from .resp_call import SYNTAX_ERROR, Call
from .resp_numbers import integer
from .resp_ranges import Range, members_from_lowest
from .resp_reply import ALWAYS_FLAT, PAIRED_IN_RESP3, CommandError, Listing


@ccall
def check_fits_a_commit(call: Call, members: Members) -> None:
    size: i64 = members.name_bytes() + SMALLEST_RECORD_BYTES * len(members)
    if call.shards().buffered_bytes + size > limits.COMMIT_BYTES:
        raise CommandError(b"ERR this would write more than %d bytes at once: do it in parts" % limits.COMMIT_BYTES)


@ccall
def correctable_set(call: Call, key: bytes) -> Board | None:
    board: Board | None = call.key(key, False)
    call.check_correction(board)
    return board


@cfunc
def remove_members(call: Call, board: Board, members: Members) -> None:
    if len(members) == board.count and board.layout.kind != RULED and not call.state.inner_board(SHADOW, board.id):
        call.shards().drop(board)
        return
    check_fits_a_commit(call, members)
    if len(members) == 1:  # the usual case, in which there are no cache misses to overlap
        call.writer.remove(board, player_of(members.entries, members.offsets.word(0)))
    else:
        write_members(call.writer, board, members.copied(), True)


def remove_named(hashed: bint, call: Call, key: bytes, *names: bytes) -> int:
    board: Board | None = call.key(key, True) if hashed else correctable_set(call, key)
    removed: i64 = 0
    if board is not None:
        for name in names:
            removed += call.writer.remove(board, name)
    return removed


def remove_range(by: i64, call: Call, key: bytes, first: bytes, last: bytes) -> int:
    wanted: Range = Range(by, False, first, last)
    board: Board | None = correctable_set(call, key)
    if board is None:
        return 0
    members: Members = wanted.members_to_remove(call.state.ranked(board))
    if len(members):
        remove_members(call, board, members)
    return len(members)


@ccall
def pop_members(call: Call, board: Board, count: i64, highest: bint, style: i64) -> Listing:
    count = min(count, board.count)
    start: i64 = board.count - count if highest else 0
    popped: Members = members_from_lowest(call.state.ranked(board), start, start + count, highest).copied()
    remove_members(call, board, popped)
    return Listing(popped, style)


def pop_from_set(highest: bint, call: Call, key: bytes, *options: bytes) -> Any:
    if len(options) > 1:
        raise CommandError(SYNTAX_ERROR)
    complaint: bytes = b"ERR value is out of range, must be positive"
    count: i64 = integer(options[0], complaint) if options else 1
    if count < 0:
        raise CommandError(complaint)
    board: Board | None = correctable_set(call, key)
    return (
        [] if board is None else pop_members(call, board, count, highest, PAIRED_IN_RESP3 if options else ALWAYS_FLAT)
    )
