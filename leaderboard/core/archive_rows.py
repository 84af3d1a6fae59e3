"""A closed period's entries in the binary form of Postgres's COPY, which has big-endian numbers."""

from collections.abc import Callable
from typing import Any

from cython import cfunc, declare, inline, longlong as i64

from .buffer import Buffer
from .entry import STAMP_AT, WHOLE_ORDER, entry_size, order_bytes
from .ranking import Ranking

COPY_OPENING = b"PGCOPY\n\xff\r\n\0" + bytes(8)
COPY_CLOSING = b"\xff\xff"
ARCHIVE_COLUMNS = (
    *("game", "board", "position", "rank", "total", "achieved_at", "grouping", "place", "entry"),
    *("player", "score", "subscores", "metadata"),
)
POSTGRES_EPOCH_SECONDS = declare(i64, 946684800)


@cfunc
@inline
def append_big_endian(target: Buffer, number: i64, size: i64) -> None:
    at: i64 = target.extend(size)
    place: i64
    for place in range(size):
        target.set_u8(at + place, number >> 8 * (size - 1 - place) & 255)


@cfunc
def append_integer_field(target: Buffer, number: i64, size: i64) -> None:
    append_big_endian(target, size, 4)
    append_big_endian(target, number, size)


@cfunc
def append_bytes_field(target: Buffer, content: bytes) -> None:
    append_big_endian(target, len(content), 4)
    target.append(content)


def archive_rows(
    game_id: i64, group: bytes, ranking: Ranking, start: i64, stop: i64, columns_of: Callable[[Any], Any]
) -> bytes:
    """`columns_of` gives an entry's player, score, subscores, time and metadata for analysts."""
    rows: Buffer = Buffer()
    entries: Buffer = ranking.memory
    offsets: Buffer = ranking.offsets(start, stop)
    position: i64 = start
    for entry in ranking.entries(start, stop):
        at: i64 = offsets.word(8 * (position - start))
        append_big_endian(rows, 13, 2)
        append_integer_field(rows, game_id, 4)
        append_integer_field(rows, ranking.board_id, 4)
        append_integer_field(rows, position, 4)
        append_integer_field(rows, entry.rank, 4)
        append_integer_field(rows, ranking.count, 4)
        append_integer_field(rows, entries.word(at + STAMP_AT) // 1000 - POSTGRES_EPOCH_SECONDS * 1000000, 8)
        append_bytes_field(rows, group)
        append_bytes_field(rows, order_bytes(entries, at, WHOLE_ORDER))
        append_bytes_field(rows, entries.read(at, entry_size(entries, at)))
        player, score, subscores, _, metadata = columns_of(entry)
        for text in (player, score, subscores, metadata):
            if text is None:
                append_big_endian(rows, -1, 4)
            else:
                append_bytes_field(rows, text.encode())
        position += 1
    return rows.read(0, rows.size)
