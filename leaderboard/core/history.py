"""Finds a player's submissions in a stored row of the log."""

from cython import longlong as i64

from .board import SHADOW_ID_BIT
from .buffer import Buffer
from .entry import SCORE_AT, STAMP_AT, append_bare, is_player
from .records import KEPT, SUBMITTED, SUMMED, TOMBSTONE, head_size, record_size
from .rows import CONTINUES_AT, ROW_HEADER_BYTES, checked_row

# The record's offset, the board, the key submitted, when, whether the result changed, and the resulting entry.
Submitted = tuple[int, int, int, int, bool, Buffer]


def submissions_in(row: bytes, player: bytes) -> tuple[list[Submitted], bool]:
    """Newest first, and whether the player was erased before them."""
    source: Buffer = checked_row(row)
    name: Buffer = Buffer(player)
    found: list[Submitted] = []
    erased = False
    at: i64 = source.size if source.u8(CONTINUES_AT) else ROW_HEADER_BYTES
    while at < source.size:  # a record too large for a row still has all but its extra in the first
        kind: i64 = source.u8(at)
        entry: i64 = at + head_size(kind)
        if kind == TOMBSTONE and is_player(source, entry, name, 0, name.size):
            found, erased = [], True
        elif (kind == SUBMITTED or kind >= SUMMED) and is_player(source, entry, name, 0, name.size):
            result: Buffer = Buffer()
            append_bare(result, source, entry)
            score: i64 = source.word(entry + SCORE_AT if kind == SUBMITTED else at + 4)
            stamp: i64 = source.word(at + 12 if kind >= KEPT else entry + STAMP_AT)
            found.append((at, source.u32(entry - 4) & ~SHADOW_ID_BIT, score, stamp, kind < KEPT, result))
        at += record_size(source, at)
    return found[::-1], erased
