"""The commands on keys as a whole: listing, deleting, renaming and expiry."""

import itertools
from functools import partial
from typing import Any, cast

from leaderboard.core.board import Board
from leaderboard.core.layout import HASH
from leaderboard.core.resp_call import READS, WRITES, Call, check_length
from leaderboard.core.resp_reply import CommandError
from leaderboard.core.shards import Shards
from leaderboard.core.view import View

from .arguments import glob, integer, scan_cursor, scan_options, syntax_error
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


@command("EXISTS key [key ...]", -2, READS, keys=EVERY_ARGUMENT)
def exists(call: Call, *keys: bytes) -> int:
    return sum(call.state.board(key) is not None for key in keys)


@command("DBSIZE", 1, READS, keys=NO_KEYS)
def dbsize(call: Call) -> int:
    return call.state.board_count()


@command("KEYS pattern", 2, READS, keys=NO_KEYS)
def matching_keys(call: Call, pattern: bytes) -> list[bytes]:
    view = cast(View, call.state)
    return [name for name in filter(glob(pattern), view.names_after(None)) if view.board(name)]


@command("SCAN cursor [MATCH pattern] [COUNT count] [TYPE type]", -2, READS, keys=NO_KEYS)
def scan_keys(call: Call, cursor: bytes, *options: bytes) -> list[Any]:
    view = cast(View, call.state)
    start = scan_cursor(cursor)
    scan = scan_options(b"scan", options)
    ids = list(itertools.islice(view.ids_from(start), scan.count + 1))
    names = [
        board.name
        for board in map(view.board_by_id, ids[: scan.count])
        if board and view.board(board.name) and scan.matches(board.name)
        if scan.type in (None, _type_of(board).encode())
    ]
    return [b"%d" % (ids[-1] if len(ids) > scan.count else 0), names]


def _changeable(call: Call, key: bytes) -> Board | None:
    board = call.state.board(key)
    call.check_correction(board)
    return board


@command("UNLINK key [key ...]", -2, WRITES, keys=EVERY_ARGUMENT)
@command("DEL key [key ...]", -2, WRITES, keys=EVERY_ARGUMENT)
def delete(call: Call, *keys: bytes) -> int:
    boards = [board for key in dict.fromkeys(keys) if (board := _changeable(call, key))]
    for board in boards:
        call.shards().drop(board)
    return len(boards)


def _rename(only_new: bool, call: Call, key: bytes, new_key: bytes) -> str | int:
    if (board := _changeable(call, key)) is None:
        raise CommandError(b"ERR no such key")
    check_length(b"key", len(new_key))
    replaced = board if key == new_key else _changeable(call, new_key)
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


def _expire(name: bytes, unit: int, relative: bool, call: Call, key: bytes, time: bytes, *options: bytes) -> int:
    for option in options:
        if option.lower() not in (b"nx", b"xx", b"gt", b"lt"):
            raise CommandError(b"ERR Unsupported option %b" % option[:128])
    wanted = {option.lower() for option in options}
    if b"nx" in wanted and len(wanted) > 1:
        raise CommandError(b"ERR NX and XX, GT or LT options at the same time are not compatible")
    if {b"gt", b"lt"} <= wanted:
        raise CommandError(b"ERR GT and LT options at the same time are not compatible")
    now = call.state.milliseconds()
    milliseconds = integer(time) * unit
    expires_at = milliseconds + (now if relative else 0)
    if milliseconds < -(2**63) or expires_at >= 2**63:
        raise CommandError(b"ERR invalid expire time in '%b' command" % name)
    if (board := _changeable(call, key)) is None:
        return 0
    present = board.expires_at or 2**63
    holds = {
        b"nx": not board.expires_at,
        b"xx": board.expires_at,
        b"gt": expires_at > present,
        b"lt": expires_at < present,
    }
    if not all(holds[option] for option in wanted):
        return 0
    if expires_at <= now:
        call.shards().drop(board)
    else:
        call.shards().redefine(board, board.name, board.layout, expires_at)
    return 1


def _time_to_live(unit: int, relative: bool, call: Call, key: bytes) -> int:
    if (board := call.state.board(key)) is None or not board.expires_at:
        return -1 if board else -2
    return (max(board.expires_at - (call.state.milliseconds() if relative else 0), 0) + unit // 2) // unit


for _setter, _getter, _time, _unit, _relative in (
    ("EXPIRE", "TTL", "seconds", 1000, True),
    ("PEXPIRE", "PTTL", "milliseconds", 1, True),
    ("EXPIREAT", "EXPIRETIME", "unix-time-seconds", 1000, False),
    ("PEXPIREAT", "PEXPIRETIME", "unix-time-milliseconds", 1, False),
):
    command(f"{_setter} key {_time} [NX | XX | GT | LT]", -3, WRITES)(
        partial(_expire, _setter.lower().encode(), _unit, _relative)
    )
    command(f"{_getter} key", 2, READS)(partial(_time_to_live, _unit, _relative))


@command("PERSIST key", 2, WRITES)
def persist(call: Call, key: bytes) -> int:
    if (board := _changeable(call, key)) is None or not board.expires_at:
        return 0
    call.shards().redefine(board, board.name, board.layout, 0)
    return 1
