"""The commands on keys as a whole: listing, deleting, renaming and expiry."""

from functools import partial
from typing import Any, cast

from leaderboard.core.board import Board
from leaderboard.core.layout import HASH
from leaderboard.core.resp_call import READS, WRITES, Call, check_length
from leaderboard.core.resp_keys import count_existing, delete_keys, set_expiry, time_to_live
from leaderboard.core.resp_reply import CommandError
from leaderboard.core.shards import Shards
from leaderboard.core.view import View

from .arguments import Scan, glob, literal_start, scan_cursor, scan_options, syntax_error
from .table import Group

command = Group("generic")

EVERY_ARGUMENT = (1, -1, 1)
NO_KEYS = (0, 0, 0)


def _type_of(board: Board) -> str:
    return "hash" if board.layout.kind == HASH else "zset"


@command("TYPE key", 2, READS)
def key_type(call: Call, key: bytes) -> str:
    board = call.state.board(key)
    return _type_of(board) if board else "none"


command("EXISTS key [key ...]", -2, READS, keys=EVERY_ARGUMENT)(count_existing)


@command("DBSIZE", 1, READS, keys=NO_KEYS)
def dbsize(call: Call) -> int:
    return call.state.board_count()


def _scan_names(call: Call, start: int, scan: Scan) -> tuple[int, list[bytes]]:
    prefix = literal_start(scan.pattern)
    following, names = cast(View, call.state).scan_names(
        start, scan.count, prefix, scan.type in (None, b"hash"), scan.type in (None, b"zset")
    )
    return following, names if scan.pattern == prefix + b"*" else list(filter(scan.matches, names))


@command("KEYS pattern", 2, READS, keys=NO_KEYS)
def matching_keys(call: Call, pattern: bytes) -> list[bytes]:
    return _scan_names(call, 0, Scan(call.state.board_count(), pattern, glob(pattern)))[1]


@command("SCAN cursor [MATCH pattern] [COUNT count] [TYPE type]", -2, READS, keys=NO_KEYS)
def scan_keys(call: Call, cursor: bytes, *options: bytes) -> list[Any]:
    following, names = _scan_names(call, scan_cursor(cursor), scan_options(b"scan", options))
    return [b"%d" % following, names]


for _name in ("DEL", "UNLINK"):
    command(f"{_name} key [key ...]", -2, WRITES, keys=EVERY_ARGUMENT)(delete_keys)


def _rename(only_new: bool, call: Call, key: bytes, new_key: bytes) -> str | int:
    if (board := call.changeable(key)) is None:
        raise CommandError(b"ERR no such key")
    check_length(b"key", len(new_key))
    replaced = board if key == new_key else call.changeable(new_key)
    if replaced and only_new:
        return 0
    if replaced is not board:
        if replaced:
            call.shards().drop(replaced)
        call.shards().redefine(board, new_key, board.layout, board.expires_at)
    return 1 if only_new else "OK"


command("RENAME key newkey", 3, WRITES, keys=(1, 2, 1))(partial(_rename, False))
command("RENAMENX key newkey", 3, WRITES, keys=(1, 2, 1))(partial(_rename, True))


def check_flush_options(options: tuple[bytes, ...]) -> None:
    if [option.lower() for option in options] not in ([], [b"sync"], [b"async"]):
        raise syntax_error()


def drop_everything(shards: Shards) -> None:
    for board in shards.named_boards():
        shards.drop(board)


@command("FLUSHDB [ASYNC | SYNC]", -1, WRITES, scope="admin", keys=NO_KEYS)
def flushdb(call: Call, *options: bytes) -> str:
    check_flush_options(options)
    drop_everything(call.shards())
    return "OK"


# Expiry


for _setter, _getter, _time, _unit, _relative in (
    ("EXPIRE", "TTL", "seconds", 1000, True),
    ("PEXPIRE", "PTTL", "milliseconds", 1, True),
    ("EXPIREAT", "EXPIRETIME", "unix-time-seconds", 1000, False),
    ("PEXPIREAT", "PEXPIRETIME", "unix-time-milliseconds", 1, False),
):
    command(f"{_setter} key {_time} [NX | XX | GT | LT]", -3, WRITES)(
        partial(set_expiry, _setter.lower().encode(), _unit, _relative)
    )
    command(f"{_getter} key", 2, READS)(partial(time_to_live, _unit, _relative))


@command("PERSIST key", 2, WRITES)
def persist(call: Call, key: bytes) -> int:
    if (board := call.changeable(key)) is None or not board.expires_at:
        return 0
    call.shards().redefine(board, board.name, board.layout, 0)
    return 1
