"""Stored rows: a header with a format number and a checksum, then a piece of a run of records.

A commit's hash covers its rows' checksums, and every row holds the hash of the commit before.
"""

import struct
from typing import Final

import cython
from cython import cclass, declare, final, longlong as i64
from xxhash import xxh3_64_digest, xxh3_64_intdigest

from leaderboard.errors import DamagedData

from .buffer import Buffer
from .records import record_size

FORMAT: Final = 1
CONTINUES_AT: Final = 9
ROW_BYTES: Final = 4000  # two fit a Postgres page
ROW_HEADER_BYTES: Final = 48
# The partition for what belongs to no one shard, and for commits that fit in one row.
MIXED: Final = 64

# After the checksum: format, whether it continues a record, shard, game, version, part, parts, previous hash, stamp.
ROW_HEADER = struct.Struct("<B?HIqIIqq")


@final
@cython.no_gc
@cclass
class Commit:
    """One version of a game. A checkpoint's row is read as a commit of one part."""

    game_id = declare(i64, visibility="readonly")
    version = declare(i64, visibility="readonly")
    previous_hash = declare(i64, visibility="readonly")
    stamp = declare(i64, visibility="readonly")
    records = declare(Buffer, visibility="readonly")
    _checksums: Buffer
    shard = declare(i64, visibility="readonly")  # of its last row
    _parts: i64

    def __init__(self, game_id: i64, version: i64, previous_hash: i64, stamp: i64) -> None:
        self.game_id = game_id
        self.version = version
        self.previous_hash = previous_hash
        self.stamp = stamp
        self.records = Buffer()
        self._checksums = Buffer()
        self._parts = self.shard = 0

    def hash(self) -> int:
        return xxh3_64_intdigest(self._checksums.read(0, self._checksums.size)) >> 1

    def seal(self, shard: i64, part: i64, parts: i64, content: bytes, continues: bool = False) -> bytes:
        """Make the next row."""
        body: bytes = (
            ROW_HEADER.pack(
                FORMAT, continues, shard, self.game_id, self.version, part, parts, self.previous_hash, self.stamp
            )
            + content
        )
        checksum: bytes = xxh3_64_digest(body)
        self._checksums.append(checksum)
        return checksum + body

    @cython.cfunc
    def add(self, row: bytes, part: i64) -> None:
        """Verify a stored row, which should be this part, and take its records."""
        source: Buffer = checked_row(row)
        if (
            source.u32(12) != self.game_id
            or source.word(16) != self.version
            or source.u32(24) != part
            or source.word(32) != self.previous_hash
        ):
            raise DamagedData(f"part {part} of version {self.version} is missing")
        self._parts = source.u32(28)
        self.shard = source.u16(10)
        self._checksums.append_from(source, 0, 8)
        self.records.append_from(source, ROW_HEADER_BYTES, source.size - ROW_HEADER_BYTES)

    def is_whole(self) -> bool:
        return self._checksums.size == 8 * self._parts


@cython.cfunc
def cut_into_rows(records: Buffer, shard: i64, pieces: list[tuple[int, bytes, bool]]) -> None:
    """Between records, so that a row can be read alone. A record too large for one gets rows to itself."""
    room: i64 = ROW_BYTES - ROW_HEADER_BYTES
    start: i64 = 0
    while start < records.size:
        stop: i64 = records.size if records.size - start <= room else start + record_size(records, start)
        while stop < records.size and stop + record_size(records, stop) - start <= room:
            stop += record_size(records, stop)
        at: i64 = start
        while at < stop:
            pieces.append((shard, records.read(at, min(room, stop - at)), at != start))
            at += room
        start = stop


@cython.ccall
def checked_row(row: bytes) -> Buffer:
    if len(row) < ROW_HEADER_BYTES or xxh3_64_digest(memoryview(row)[8:]) != row[:8]:
        raise DamagedData("a row fails its checksum")
    source: Buffer = Buffer(row)
    if source.u8(8) != FORMAT:
        raise DamagedData(f"a row has format {source.u8(8)}, and this release reads format {FORMAT}")
    return source


def commit_of(rows: list[bytes], first_part: i64 = 0) -> Commit:
    """Verify the rows of one commit, in order, and join them."""
    if not rows or len(rows[0]) < ROW_HEADER_BYTES:
        raise DamagedData("a row is cut short")
    _, _, _, game_id, version, _, _, previous_hash, stamp = ROW_HEADER.unpack_from(rows[0], 8)
    commit: Commit = Commit(game_id, version, previous_hash, stamp)
    commit.records.reserve_briefly(sum(map(len, rows)) - ROW_HEADER_BYTES * len(rows))
    for part, row in enumerate(rows, first_part):
        commit.add(row, part)
    if not commit.is_whole():
        raise DamagedData(f"version {version} lacks some of its rows")
    return commit


def game_of(row: bytes) -> int:
    """Which game a row says it belongs to. Nothing is verified."""
    return int.from_bytes(row[12:16], "little")
