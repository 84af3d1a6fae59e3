"""Hashes, for data about members. Their fields are stored as entries, in the order that they came."""

from collections import Counter
from functools import partial
from typing import Any

from leaderboard import limits
from leaderboard.core.resp_call import READS, WRITES, Call
from leaderboard.core.resp_keys import add_to_field, set_fields
from leaderboard.core.resp_removing import remove_named
from leaderboard.core.resp_reply import EXTRAS_AS_MAP, NO_SCORES, Listing
from leaderboard.core.writer import ONLY_NEW

from .arguments import scan_cursor, scan_options, wrong_arity
from .sorted_sets import check_repeats_fit
from .table import Group

command = Group("hash")


@command("HSET key field value [field value ...]", -4, WRITES)
def hset(call: Call, key: bytes, *pairs: bytes) -> int:
    if len(pairs) % 2:
        raise wrong_arity(b"hset")
    return set_fields(call, key, pairs)


@command("HMSET key field value [field value ...]", -4, WRITES)
def hmset(call: Call, key: bytes, *pairs: bytes) -> str:
    if len(pairs) % 2:
        raise wrong_arity(b"hmset")
    set_fields(call, key, pairs)
    return "OK"


@command("HSETNX key field value", 4, WRITES)
def hsetnx(call: Call, key: bytes, field: bytes, value: bytes) -> int:
    return set_fields(call, key, (field, value), ONLY_NEW)


command("HINCRBY key field increment", 4, WRITES)(add_to_field)


command("HDEL key field [field ...]", -3, WRITES)(partial(remove_named, True))


@command("HGET key field", 3, READS)
def hget(call: Call, key: bytes, field: bytes) -> bytes | None:
    board = call.key(key, True)
    return call.state.extra_for(board, field)


@command("HMGET key field [field ...]", -3, READS)
def hmget(call: Call, key: bytes, *fields: bytes) -> list[bytes | None]:
    board = call.key(key, True)
    if len(fields) * limits.HASH_VALUE_BYTES > limits.GATHERED_REPLY_BYTES:
        repeats = Counter(fields).items()
        check_repeats_fit(
            sum(len(call.state.extra_for(board, field) or b"") * times for field, times in repeats if times > 1)
        )
    return call.state.extras_for(board, fields)


@command("HEXISTS key field", 3, READS)
def hexists(call: Call, key: bytes, field: bytes) -> bool:
    return hget(call, key, field) is not None


@command("HLEN key", 2, READS)
def hlen(call: Call, key: bytes) -> int:
    board = call.key(key, True)
    return board.count if board else 0


@command("HGETALL key", 2, READS)
def hgetall(call: Call, key: bytes) -> Any:
    board = call.key(key, True)
    return Listing(board.ranking.members(0, board.count), EXTRAS_AS_MAP) if board else {}


@command("HKEYS key", 2, READS)
def hkeys(call: Call, key: bytes) -> Any:
    board = call.key(key, True)
    return Listing(board.ranking.members(0, board.count), NO_SCORES) if board else []


@command("HVALS key", 2, READS)
def hvals(call: Call, key: bytes) -> list[bytes]:
    board = call.key(key, True)
    return board.ranking.members(0, board.count).extras() if board else []


@command("HSCAN key cursor [MATCH pattern] [COUNT count] [NOVALUES]", -3, READS)
def hscan(call: Call, key: bytes, cursor: bytes, *options: bytes) -> list[Any]:
    start = scan_cursor(cursor)
    if (board := call.key(key, True)) is None:
        return [b"0", []]
    scan = scan_options(b"hscan", options)
    following, found = board.ranking.scan(start, scan.count)
    pairs = [pair for pair in zip(found.players(), found.extras(), strict=True) if scan.matches(pair[0])]
    return [b"%d" % following, [each for pair in pairs for each in pair[: 1 if scan.no_values else 2]]]
