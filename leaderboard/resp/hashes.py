"""Hashes, for data about members. Their fields are stored as entries, in the order that they came."""

from typing import Any

from leaderboard import limits
from leaderboard.core.layout import HASH_LAYOUT
from leaderboard.core.resp_call import READS, WRITES, Call, check_length
from leaderboard.core.resp_reply import CommandError
from leaderboard.core.writer import CREATED, ONLY_NEW, SET_EXTRA

from .arguments import integer, scan_cursor, scan_options, wrong_arity
from .sorted_sets import remove_named
from .table import Group

command = Group("hash")


def _set(call: Call, key: bytes, pairs: tuple[bytes, ...], mode: int = 0) -> int:
    board = call.key(key, True)
    check_length(b"field", max(map(len, pairs[::2])))
    if max(map(len, pairs[1::2])) > limits.HASH_VALUE_BYTES:
        raise CommandError(b"ERR value is longer than %d bytes" % limits.HASH_VALUE_BYTES)
    for field in pairs[::2] if call.shards().is_full else ():
        call.shards().check_room(board, field)
    board = board or call.create(key, HASH_LAYOUT)
    if mode != ONLY_NEW:
        call.trip_watches(board)  # as in Redis, even if every value stays the same
    fields = zip(pairs[::2], pairs[1::2], strict=True)
    return [call.writer.put(board, mode | SET_EXTRA, field, 0, value) for field, value in fields].count(CREATED)


@command("HSET key field value [field value ...]", -4, WRITES)
def hset(call: Call, key: bytes, *pairs: bytes) -> int:
    if len(pairs) % 2:
        raise wrong_arity(b"hset")
    return _set(call, key, pairs)


@command("HMSET key field value [field value ...]", -4, WRITES)
def hmset(call: Call, key: bytes, *pairs: bytes) -> str:
    if len(pairs) % 2:
        raise wrong_arity(b"hmset")
    _set(call, key, pairs)
    return "OK"


@command("HSETNX key field value", 4, WRITES)
def hsetnx(call: Call, key: bytes, field: bytes, value: bytes) -> int:
    return _set(call, key, (field, value), ONLY_NEW)


@command("HINCRBY key field increment", 4, WRITES)
def hincrby(call: Call, key: bytes, field: bytes, increment: bytes) -> int:
    total = integer(increment)
    if (present := hget(call, key, field)) is not None:
        total += integer(present, b"ERR hash value is not an integer")
    if not -(2**63) <= total < 2**63:
        raise CommandError(b"ERR increment or decrement would overflow")
    _set(call, key, (field, b"%d" % total))
    return total


@command("HDEL key field [field ...]", -3, WRITES)
def hdel(call: Call, key: bytes, *fields: bytes) -> int:
    return remove_named(call, call.key(key, True), fields)


@command("HGET key field", 3, READS)
def hget(call: Call, key: bytes, field: bytes) -> bytes | None:
    board = call.key(key, True)
    return call.state.extra_for(board, field)


@command("HMGET key field [field ...]", -3, READS)
def hmget(call: Call, key: bytes, *fields: bytes) -> list[bytes | None]:
    board = call.key(key, True)
    return [call.state.extra_for(board, field) for field in fields]


@command("HEXISTS key field", 3, READS)
def hexists(call: Call, key: bytes, field: bytes) -> bool:
    return hget(call, key, field) is not None


@command("HLEN key", 2, READS)
def hlen(call: Call, key: bytes) -> int:
    board = call.key(key, True)
    return board.count if board else 0


@command("HGETALL key", 2, READS)
def hgetall(call: Call, key: bytes) -> dict[bytes, bytes]:
    if (board := call.key(key, True)) is None:
        return {}
    fields = board.ranking.members(0, board.count)
    return dict(zip(fields.players(), fields.extras(), strict=True))


@command("HKEYS key", 2, READS)
def hkeys(call: Call, key: bytes) -> list[bytes]:
    return list(hgetall(call, key))


@command("HVALS key", 2, READS)
def hvals(call: Call, key: bytes) -> list[bytes]:
    return list(hgetall(call, key).values())


@command("HSCAN key cursor [MATCH pattern] [COUNT count] [NOVALUES]", -3, READS)
def hscan(call: Call, key: bytes, cursor: bytes, *options: bytes) -> list[Any]:
    start = scan_cursor(cursor)
    if (board := call.key(key, True)) is None:
        return [b"0", []]
    scan = scan_options(b"hscan", options)
    following, found = board.ranking.scan(start, scan.count)
    pairs = [pair for pair in zip(found.players(), found.extras(), strict=True) if scan.matches(pair[0])]
    return [b"%d" % following, [each for pair in pairs for each in pair[: 1 if scan.no_values else 2]]]
