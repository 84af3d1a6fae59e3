"""The commands on one sorted set."""

import random
from functools import partial
from typing import Any

from leaderboard import limits
from leaderboard.core import resp_call
from leaderboard.core.algebra import write_members
from leaderboard.core.board import SHADOW, Board
from leaderboard.core.layout import RULED
from leaderboard.core.ranked import Members
from leaderboard.core.resp_call import READS, WRITES, WRITES_BY_ORDER, Call
from leaderboard.core.resp_numbers import integer
from leaderboard.core.resp_ranges import (
    BY_MEMBER,
    BY_OPTION,
    BY_RANK,
    BY_SCORE,
    Range,
    count_range,
    list_range,
    members_from_lowest,
)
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

from .arguments import positive, scan_cursor, scan_options, syntax_error
from .table import Group

command = Group("sorted-set")

RECORD_OVERHEAD_BYTES = 27
LIMIT = "[LIMIT offset count]"

command("ZADD key [NX | XX] [GT | LT] [CH] [INCR] score member [score member ...]", -4, WRITES)(resp_call.ZADD)
command("ZINCRBY key increment member", 4, WRITES)(resp_call.ZINCRBY)
command("ZSCORE key member", 3, READS)(resp_call.ZSCORE)
command("ZRANK key member [WITHSCORE]", -3, READS)(resp_call.ZRANK)
command("ZREVRANK key member [WITHSCORE]", -3, READS)(resp_call.ZREVRANK)


def check_fits_a_commit(call: Call, members: Members) -> None:
    if call.shards().buffered_bytes + members.name_bytes() + RECORD_OVERHEAD_BYTES * len(members) > limits.COMMIT_BYTES:
        raise CommandError(b"ERR this would write more than %d bytes at once: do it in parts" % limits.COMMIT_BYTES)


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


for _syntax, _by, _reverse in (
    (f"ZRANGE key start stop [BYSCORE | BYLEX] [REV] {LIMIT} [WITHSCORES]", BY_OPTION, None),
    ("ZREVRANGE key start stop [WITHSCORES]", BY_RANK, True),
    (f"ZRANGEBYSCORE key min max [WITHSCORES] {LIMIT}", BY_SCORE, False),
    (f"ZREVRANGEBYSCORE key max min [WITHSCORES] {LIMIT}", BY_SCORE, True),
    (f"ZRANGEBYLEX key min max {LIMIT}", BY_MEMBER, False),
    (f"ZREVRANGEBYLEX key max min {LIMIT}", BY_MEMBER, True),
):
    command(_syntax, -4, READS)(partial(list_range, _by, _reverse))


command("ZCOUNT key min max", 4, READS)(partial(count_range, BY_SCORE))
command("ZLEXCOUNT key min max", 4, READS)(partial(count_range, BY_MEMBER))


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


def _remove(call: Call, board: Board, members: Members) -> None:
    """The members are a copy."""
    if len(members) == board.count and board.layout.kind != RULED and not call.state.inner_board(SHADOW, board.id):
        call.shards().drop(board)
    else:
        check_fits_a_commit(call, members)
        write_members(call.writer, board, members, True)


@command("ZREM key member [member ...]", -3, WRITES)
def zrem(call: Call, key: bytes, *members: bytes) -> int:
    return remove_named(call, _correctable(call, key), members)


def remove_named(call: Call, board: Board | None, names: tuple[bytes, ...]) -> int:
    return sum(call.writer.remove(board, name) for name in names if board.count) if board else 0


def _remove_range(by: int, call: Call, key: bytes, first: bytes, last: bytes) -> int:
    wanted = Range(by, False, first, last)
    if (board := _correctable(call, key)) is None:
        return 0
    if members := wanted.members_of(call.state.ranked(board), False):
        _remove(call, board, members.copied())
    return len(members)


command("ZREMRANGEBYRANK key start stop", 4, WRITES_BY_ORDER)(partial(_remove_range, BY_RANK))
command("ZREMRANGEBYSCORE key min max", 4, WRITES_BY_ORDER)(partial(_remove_range, BY_SCORE))
command("ZREMRANGEBYLEX key min max", 4, WRITES_BY_ORDER)(partial(_remove_range, BY_MEMBER))


def _pop(call: Call, board: Board, count: int, highest: bool, style: int) -> Listing:
    count = min(count, board.count)
    start = board.count - count if highest else 0
    popped = members_from_lowest(call.state.ranked(board), start, start + count, highest).copied()
    _remove(call, board, popped)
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
