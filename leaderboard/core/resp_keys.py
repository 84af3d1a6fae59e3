"""The Redis commands on hashes and keys that clients send beside nearly every score."""

from cython import bint, cfunc, longlong as i64

from leaderboard import limits

from .board import Board
from .layout import HASH_LAYOUT, LARGEST
from .resp_call import Call, check_length
from .resp_numbers import integer
from .resp_reply import CommandError
from .writer import CREATED, ONLY_NEW, SET_EXTRA

NO_CONDITIONS: set[bytes] = set()


def set_fields(call: Call, key: bytes, pairs: tuple[bytes, ...], mode: i64 = 0) -> int:
    """Returns how many are new."""
    board: Board | None = call.key(key, True)
    at: i64
    for at in range(0, len(pairs), 2):
        check_length(b"field", len(pairs[at]))
        if len(pairs[at + 1]) > limits.HASH_VALUE_BYTES:
            raise CommandError(b"ERR value is longer than %d bytes" % limits.HASH_VALUE_BYTES)
        call.shards().check_room(board, pairs[at])
    if board is None:
        board = call.create(key, HASH_LAYOUT)
    if mode != ONLY_NEW:
        call.shards().touch(board)  # as in Redis, even if every value stays the same
    created: i64 = 0
    for at in range(0, len(pairs), 2):
        created += call.writer.put(board, mode | SET_EXTRA, pairs[at], 0, pairs[at + 1]) == CREATED
    return created


def add_to_field(call: Call, key: bytes, field: bytes, increment: bytes) -> int:
    added: i64 = integer(increment)
    present: bytes | None = call.state.extra_for(call.key(key, True), field)
    before: i64 = 0 if present is None else integer(present, b"ERR hash value is not an integer")
    if before > LARGEST - added if added > 0 else before < ~LARGEST - added:
        raise CommandError(b"ERR increment or decrement would overflow")
    set_fields(call, key, (field, str(before + added).encode()))
    return before + added


def count_existing(call: Call, *keys: bytes) -> int:
    return sum([call.state.board(key) is not None for key in keys])


def delete_keys(call: Call, *keys: bytes) -> int:
    boards: list[Board | None] = [call.changeable(key) for key in keys]
    dropped: i64 = 0
    board: Board | None
    for board in boards:
        if board is not None and call.state.board_by_id(board.id) is board:  # a key may be named twice
            call.shards().drop(board)
            dropped += 1
    return dropped


@cfunc
def expiry_conditions(options: tuple[bytes, ...]) -> set[bytes]:
    for option in options:
        if option.lower() not in (b"nx", b"xx", b"gt", b"lt"):
            raise CommandError(b"ERR Unsupported option %b" % option[:128])
    wanted: set[bytes] = {option.lower() for option in options}
    if b"nx" in wanted and len(wanted) > 1:
        raise CommandError(b"ERR NX and XX, GT or LT options at the same time are not compatible")
    if b"gt" in wanted and b"lt" in wanted:
        raise CommandError(b"ERR GT and LT options at the same time are not compatible")
    return wanted


def set_expiry(name: bytes, unit: i64, relative: bint, call: Call, key: bytes, time: bytes, *options: bytes) -> int:
    wanted: set[bytes] = expiry_conditions(options) if options else NO_CONDITIONS
    now: i64 = call.state.milliseconds()
    since: i64 = now if relative else 0
    units: i64 = integer(time)
    if units > (LARGEST - since) // unit or (unit > 1 and units < -(LARGEST // unit)):
        raise CommandError(b"ERR invalid expire time in '%b' command" % name)
    expires_at: i64 = units * unit + since
    board: Board | None = call.changeable(key)
    if board is None or (b"nx" if board.expires_at else b"xx") in wanted:
        return 0
    if b"gt" in wanted and not 0 < board.expires_at < expires_at:
        return 0
    if b"lt" in wanted and board.expires_at and expires_at >= board.expires_at:
        return 0
    if expires_at <= now:
        call.shards().drop(board)
    elif expires_at == board.expires_at:  # as a pipeline that renews it after every score often finds
        call.shards().touch(board)
    else:
        call.shards().redefine(board, board.name, board.layout, expires_at)
    return 1


def time_to_live(unit: i64, relative: bint, call: Call, key: bytes) -> int:
    board: Board | None = call.state.board(key)
    if board is None or not board.expires_at:
        return -2 if board is None else -1
    left: i64 = max(board.expires_at - (call.state.milliseconds() if relative else 0), 0)
    return left // unit + (2 * (left % unit) >= unit and unit > 1)
