"""Takes a commit's records apart, for people to read."""

from cython import longlong as i64

from .buffer import Buffer
from .entry import SCORE_AT, STAMP_AT, entry_size, player_of
from .records import KEPT, SUMMED, TOMBSTONE, head_size, record_size

# The ordinal, the kind, the board, the stamp, the key submitted, the player, and the packed entry.
Listed = tuple[int, int, int, int, int, bytes, bytes]


def list_records(records: Buffer, at: i64, most: i64, only_erasures: bool) -> tuple[list[Listed], int]:
    """Looks at up to `most` records from an offset. Returns them, and where to go on or 0."""
    found: list[Listed] = []
    while most and at < records.size:
        kind: i64 = records.u8(at)
        entry: i64 = at + head_size(kind)
        if kind == TOMBSTONE or not only_erasures:
            key: i64 = records.word(at + 4 if kind >= SUMMED else entry + SCORE_AT)
            stamp: i64 = records.word(at + 12 if kind >= KEPT else entry + STAMP_AT)
            packed: bytes = records.read(entry, entry_size(records, entry))
            found.append(
                (records.u32(at) >> 8, kind, records.u32(entry - 4), stamp, key, player_of(records, entry), packed)
            )
        at += record_size(records, at)
        most -= 1
    return found, at if at < records.size else 0
