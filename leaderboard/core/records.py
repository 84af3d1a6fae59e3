"""Log records. Commits and checkpoints are both runs of these.

    ordinal u24, kind u8 | [score submitted i64 | [stamp i64]] | board u32 | entry

The ordinal is the record's place in its commit, which restores the order across shards. The entry
is always the result, never the command, so replay knows nothing of operators. What was submitted,
and when, is there for a player's history wherever the entry does not show it.
"""

from typing import Final

from cython import cfunc, inline, longlong as i64

from .buffer import Buffer
from .entry import append_entry, append_extra, entry_size

SUBMITTED: Final = 1
AMENDED: Final = 2  # changed without a submission
REMOVED: Final = 3  # only the player and the stamp mean anything
CHANGE: Final = 4  # the extra is one of `leaderboard.changes`
TOMBSTONE: Final = 5  # the player's history ends here
SUMMED: Final = 6  # with the score submitted
KEPT: Final = 7  # with the score submitted and its stamp: the result stayed, but not the extra
IGNORED: Final = 8  # the same, but nothing changed

SMALLEST_RECORD_BYTES: Final = 27


@cfunc
@inline
def head_size(kind: i64) -> i64:
    return 8 if kind < SUMMED else 16 if kind == SUMMED else 24


@cfunc
@inline
def begin_record(target: Buffer, ordinal: i64, kind: i64, board_id: i64) -> i64:
    at: i64 = target.extend(head_size(kind))
    target.set_u32(at, ordinal << 8 | kind)
    target.set_u32(target.size - 4, board_id)
    return at


@cfunc
def append_change(target: Buffer, ordinal: i64, stamp: i64, change: bytes) -> None:
    begin_record(target, ordinal, CHANGE, 0)
    append_extra(target, append_entry(target, 0, 0, stamp, b""), change)


@cfunc
@inline
def record_size(source: Buffer, at: i64) -> i64:
    size: i64 = head_size(source.u8(at))
    return size + entry_size(source, at + size)
