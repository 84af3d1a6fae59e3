"""The commands on one sorted set."""

import random
from collections.abc import Callable
from functools import partial
from typing import Any

from leaderboard import limits
from leaderboard.core import resp_call
from leaderboard.core.board import SHADOW, Board
from leaderboard.core.layout import RULED
from leaderboard.core.resp_call import READS, WRITES, WRITES_BY_ORDER, Call
from leaderboard.core.resp_reply import (
    ALWAYS_FLAT,
    ALWAYS_PAIRED,
    NO_SCORES,
    PAIRED_IN_RESP3,
    CommandError,
    ExactScore,
    Listing,
    NullArray,
    Reply,
)

from . import ranges
from .arguments import integer, positive, scan_cursor, scan_options, syntax_error
from .table import Group

command = Group("sorted-set")

RECORD_OVERHEAD_BYTES = 27
LIMIT = "[LIMIT offset count]"

command("ZADD key [NX | XX] [GT | LT] [CH] [INCR] score member [score member ...]", -4, WRITES)(resp_call.ZADD)
command("ZINCRBY key increment member", 4, WRITES)(resp_call.ZINCRBY)
command("ZSCORE key member", 3, READS)(resp_call.ZSCORE)
command("ZRANK key member [WITHSCORE]", -3, READS)(resp_call.ZRANK)
command("ZREVRANK key member [WITHSCORE]", -3, READS)(resp_call.ZREVRANK)


def check_fits_a_commit(call: Call, members: list[bytes]) -> None:
    size = sum(map(len, members)) + RECORD_OVERHEAD_BYTES * len(members)
    if call.shards().buffered_bytes + size > limits.COMMIT_BYTES:
        raise CommandError(b"ERR this would write more than %d bytes at once: do it in parts" % limits.COMMIT_BYTES)


def scores_reply(call: Call, pairs: list[tuple[bytes, Any]]) -> list[Any]:
    return pairs if call.reply.resp3 else [each for pair in pairs for each in pair]


@command("ZCARD key", 2, READS)
def zcard(call: Call, key: bytes) -> int:
    board = call.key(key, False)
    return board.count if board else 0


@command("ZMSCORE key member [member ...]", -3, READS)
def zmscore(call: Call, key: bytes, *members: bytes) -> list[ExactScore | None]:
    if (board := call.key(key, False)) is None:
        return [None] * len(members)
    return [
        None if value is None else ExactScore(board.layout, value) for value in map(board.ranking.value_of, members)
    ]


def _range(
    by: bytes | None, reverse: bool | None, call: Call, key: bytes, first: bytes, last: bytes, *rest: bytes
) -> Any:
    wanted = ranges.parse_range(first, last, rest, by, reverse)
    if (board := call.key(key, False)) is None:
        return []
    return Listing(wanted.of(board.ranking), PAIRED_IN_RESP3 if wanted.with_scores else NO_SCORES)


for _syntax, _by, _reverse in (
    (f"ZRANGE key start stop [BYSCORE | BYLEX] [REV] {LIMIT} [WITHSCORES]", None, None),
    ("ZREVRANGE key start stop [WITHSCORES]", b"rank", True),
    (f"ZRANGEBYSCORE key min max [WITHSCORES] {LIMIT}", b"byscore", False),
    (f"ZREVRANGEBYSCORE key max min [WITHSCORES] {LIMIT}", b"byscore", True),
    (f"ZRANGEBYLEX key min max {LIMIT}", b"bylex", False),
    (f"ZREVRANGEBYLEX key max min {LIMIT}", b"bylex", True),
):
    command(_syntax, -4, READS)(partial(_range, _by, _reverse))


def _count(by: Callable[[bytes, bytes], ranges.Span], call: Call, key: bytes, lowest: bytes, highest: bytes) -> int:
    span = by(lowest, highest)
    board = call.key(key, False)
    start, stop = span(board.ranking) if board else (0, 0)
    return max(stop - start, 0)


command("ZCOUNT key min max", 4, READS)(partial(_count, ranges.by_score))
command("ZLEXCOUNT key min max", 4, READS)(partial(_count, ranges.by_member))


@command("ZRANDMEMBER key [count [WITHSCORES]]", -2, READS)
def zrandmember(call: Call, key: bytes, *options: bytes) -> Any:
    count = integer(options[0]) if options else 1
    if count == -(2**63):
        raise CommandError(b"ERR value is out of range, value must between %d and %d" % (count + 1, -count - 1))
    if len(options) > 2 or (len(options) == 2 and options[1].lower() != b"withscores"):
        raise syntax_error()
    if count < -limits.RANDOM_MEMBERS or (len(options) == 2 and count >= 2**62):
        raise CommandError(b"ERR value is out of range")
    if (board := call.key(key, False)) is None or not board.count:
        return [] if options else None
    everyone = range(board.count)
    positions = random.choices(everyone, k=-count) if count < 0 else random.sample(everyone, min(count, board.count))
    chosen = board.ranking.members_at(positions)
    return Listing(chosen, PAIRED_IN_RESP3 if len(options) == 2 else NO_SCORES) if options else chosen.players()[0]


@command("ZSCAN key cursor [MATCH pattern] [COUNT count]", -3, READS)
def zscan(call: Call, key: bytes, cursor: bytes, *options: bytes) -> list[Any]:
    start = scan_cursor(cursor)
    if (board := call.key(key, False)) is None:
        return [b"0", []]
    scan = scan_options(b"zscan", options)
    following, found = board.ranking.scan(start, scan.count)
    if board.layout.inversion:
        found.reverse()
    places = [place for place, member in enumerate(found.players()) if scan.matches(member)]
    as_text = Reply()  # also in RESP3
    as_text.value(Listing(found.pick(places), ALWAYS_FLAT))
    return [b"%d" % following, as_text]


# Removing


def _correctable(call: Call, key: bytes) -> Board | None:
    board = call.key(key, False)
    call.check_correction(board)
    return board


def _remove(call: Call, board: Board, members: list[bytes]) -> int:
    """The members are distinct, and all there."""
    if len(members) == board.count and board.layout.kind != RULED and not call.state.inner_board(SHADOW, board.id):
        call.shards().drop(board)
    else:
        check_fits_a_commit(call, members)
        for member in members:
            call.writer.remove(board, member)
    return len(members)


@command("ZREM key member [member ...]", -3, WRITES)
def zrem(call: Call, key: bytes, *members: bytes) -> int:
    return remove_named(call, _correctable(call, key), members)


def remove_named(call: Call, board: Board | None, names: tuple[bytes, ...]) -> int:
    return sum(call.writer.remove(board, name) for name in names if board.count) if board else 0


def _remove_range(by: Callable[[bytes, bytes], ranges.Span], call: Call, key: bytes, first: bytes, last: bytes) -> int:
    span = by(first, last)
    if (board := _correctable(call, key)) is None:
        return 0
    ranked = call.state.ranked(board)
    start, stop = span(ranked)
    return _remove(call, board, ranges.members(ranked, start, stop, False).players()) if start < stop else 0


command("ZREMRANGEBYRANK key start stop", 4, WRITES_BY_ORDER)(partial(_remove_range, ranges.by_rank))
command("ZREMRANGEBYSCORE key min max", 4, WRITES_BY_ORDER)(partial(_remove_range, ranges.by_score))
command("ZREMRANGEBYLEX key min max", 4, WRITES_BY_ORDER)(partial(_remove_range, ranges.by_member))


def _pop(call: Call, board: Board, count: int, highest: bool, style: int) -> Listing:
    count = min(count, board.count)
    start = board.count - count if highest else 0
    popped = ranges.members(call.state.ranked(board), start, start + count, highest)
    _remove(call, board, popped.players())
    return Listing(popped, style)


def _pop_one_set(highest: bool, call: Call, key: bytes, *options: bytes) -> Any:
    if len(options) > 1:
        raise syntax_error()
    complaint = b"ERR value is out of range, must be positive"
    if (count := integer(options[0], complaint) if options else 1) < 0:
        raise CommandError(complaint)
    board = _correctable(call, key)
    return _pop(call, board, count, highest, PAIRED_IN_RESP3 if options else ALWAYS_FLAT) if board else []


command("ZPOPMIN key [count]", -2, WRITES_BY_ORDER)(partial(_pop_one_set, False))
command("ZPOPMAX key [count]", -2, WRITES_BY_ORDER)(partial(_pop_one_set, True))


@command("ZMPOP numkeys key [key ...] MIN | MAX [COUNT count]", -4, WRITES_BY_ORDER, keys=(0, 0, 0))
def zmpop(call: Call, key_count: bytes, *rest: bytes) -> Any:
    split = positive(key_count, b"ERR numkeys should be greater than 0")
    options = [option.lower() for option in rest[split:]]
    if not options or options[0] not in (b"min", b"max"):
        raise syntax_error()
    count = 1
    if options[1:2] == [b"count"] and len(options) > 2:
        count = positive(options[2], b"ERR count should be greater than 0")
        del options[1:3]
    if len(options) > 1:
        raise syntax_error()
    for key in rest[:split]:
        if (board := _correctable(call, key)) and board.count:
            return [key, _pop(call, board, count, options[0] == b"max", ALWAYS_PAIRED)]
    return NullArray
