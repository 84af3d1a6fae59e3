"""The commands on one sorted set."""

import random
from functools import partial
from typing import Any

from leaderboard import limits
from leaderboard.core import resp_call
from leaderboard.core.resp_call import READS, WRITES, WRITES_BY_ORDER, Call
from leaderboard.core.resp_numbers import integer
from leaderboard.core.resp_ranges import (
    BY_MEMBER,
    BY_OPTION,
    BY_RANK,
    BY_SCORE,
    count_range,
    list_range,
)
from leaderboard.core.resp_removing import correctable_set, pop_from_set, pop_members, remove_named, remove_range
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

LIMIT = "[LIMIT offset count]"

command("ZADD key [NX | XX] [GT | LT] [CH] [INCR] score member [score member ...]", -4, WRITES)(resp_call.ZADD)
command("ZINCRBY key increment member", 4, WRITES)(resp_call.ZINCRBY)
command("ZSCORE key member", 3, READS)(resp_call.ZSCORE)
command("ZRANK key member [WITHSCORE]", -3, READS)(resp_call.ZRANK)
command("ZREVRANK key member [WITHSCORE]", -3, READS)(resp_call.ZREVRANK)


def check_repeats_fit(reply_bytes: int) -> None:
    """A reply that repeats data is not bounded by what is stored."""
    if reply_bytes > limits.GATHERED_REPLY_BYTES:
        raise CommandError(b"ERR the reply would have more than %d bytes: ask for less" % limits.GATHERED_REPLY_BYTES)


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
    if count == 1:  # the usual case, in which `sample` costs more than all the rest
        positions = [int(random.random() * board.count)]
    else:
        positions = (
            random.choices(everyone, k=-count) if count < 0 else random.sample(everyone, min(count, board.count))
        )
    chosen = board.ranking.members_at(positions)
    if count < 0:
        check_repeats_fit(chosen.name_bytes())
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


command("ZREM key member [member ...]", -3, WRITES)(partial(remove_named, False))
command("ZREMRANGEBYRANK key start stop", 4, WRITES_BY_ORDER)(partial(remove_range, BY_RANK))
command("ZREMRANGEBYSCORE key min max", 4, WRITES_BY_ORDER)(partial(remove_range, BY_SCORE))
command("ZREMRANGEBYLEX key min max", 4, WRITES_BY_ORDER)(partial(remove_range, BY_MEMBER))


command("ZPOPMIN key [count]", -2, WRITES_BY_ORDER)(partial(pop_from_set, False))
command("ZPOPMAX key [count]", -2, WRITES_BY_ORDER)(partial(pop_from_set, True))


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
        if (board := correctable_set(call, key)) and board.count:
            return [key, pop_members(call, board, count, options[0] == b"max", ALWAYS_PAIRED)]
    return NullArray
