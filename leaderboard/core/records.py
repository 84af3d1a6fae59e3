"""Log records. Commits and checkpoints are both runs of these.

    ordinal u24, kind u8 | board u32 | entry | amount added i64

The ordinal is the record's place in its commit, which restores the order across shards. The entry
is always the result, never the command, so replay knows nothing of operators.
"""

from typing import Final

from cython import cfunc, inline, longlong as i64

from .buffer import Buffer
from .entry import append_entry, append_extra, entry_size

RECORD_HEAD_BYTES: Final = 8

SUBMITTED: Final = 1  # the entry's score is the one submitted
SUMMED: Final = 2  # followed by the key of the amount added
AMENDED: Final = 3  # changed without a submission
REMOVED: Final = 4  # only the player and the stamp mean anything
CHANGE: Final = 5  # the extra is one of `leaderboard.changes`


@cfunc
@inline
def begin_record(target: Buffer, ordinal: i64, kind: i64, board_id: i64) -> i64:
    at: i64 = target.extend(RECORD_HEAD_BYTES)
    target.set_u32(at, ordinal << 8 | kind)
    target.set_u32(at + 4, board_id)
    return at


@cfunc
def append_change(target: Buffer, ordinal: i64, stamp: i64, change: bytes) -> None:
    begin_record(target, ordinal, CHANGE, 0)
    append_extra(target, append_entry(target, 0, 0, stamp, b""), change)


@cfunc
@inline
def record_size(source: Buffer, at: i64) -> i64:
    size: i64 = RECORD_HEAD_BYTES + entry_size(source, at + RECORD_HEAD_BYTES)
    return size + 8 if source.u8(at) == SUMMED else size
