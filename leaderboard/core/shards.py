"""The write side's state: 64 shards, each with an index of its players and a buffer of records."""

from typing import Any

import cython
from cython import bint, ccall, cclass, cfunc, declare, final, inline, longlong as i64

from leaderboard.changes import encode_change

from .buffer import Buffer
from .entry import PLAYER_AT, SHARD_COUNT, entry_size, player_length, shard_of
from .index import SHARED, Index
from .records import AMENDED, append_change, begin_record
from .rows import MIXED, ROW_BYTES, ROW_HEADER_BYTES, Commit
from .state import Board, State


@final
@cython.no_gc
@cclass
class Shard:
    index = declare(Index, visibility="readonly")
    buffer: Buffer  # records that no commit has taken yet

    def __init__(self) -> None:
        self.index = Index(SHARED)
        self.buffer = Buffer()


@final
@cclass
class Shards(State):
    _shards: list[Shard]  # and one more, whose buffer is for records of no shard
    stamp = declare(i64, visibility="readonly")  # the last one given
    buffered_records = declare(i64, visibility="readonly")
    buffered_bytes = declare(i64, visibility="readonly")
    dropped_entries = declare(i64, visibility="public")  # of dropped boards, until swept

    def __init__(self) -> None:
        State.__init__(self)
        self._shards = [Shard() for _ in range(SHARD_COUNT + 1)]
        self.stamp = self.buffered_records = self.buffered_bytes = self.dropped_entries = 0

    @ccall
    def shard(self, number: i64) -> Shard:
        return self._shards[number]

    @cfunc
    @inline
    def shard_for(self, source: Buffer, at: i64) -> Shard:
        return self._shards[shard_of(source, at + PLAYER_AT, player_length(source, at))]

    @cfunc
    def index_for(self, board: Board, source: Buffer, at: i64) -> Index:
        return self.shard_for(source, at).index

    @cfunc
    def put(self, board: Board, hashed: i64, source: Buffer, at: i64) -> None:
        index: Index = self.shard_for(source, at).index
        self.store(board, index, index.find_entry(hashed, board.id, source, at), hashed, source, at)

    @cfunc
    @inline
    def store(self, board: Board, index: Index, found: i64, hashed: i64, source: Buffer, at: i64) -> i64:
        board.count += found == 0
        return index.replace(found, hashed, board.id, source, at)

    @cfunc
    def remove(self, board: Board, hashed: i64, source: Buffer, at: i64) -> None:
        index: Index = self.shard_for(source, at).index
        found: i64 = index.find_entry(hashed, board.id, source, at)
        if found:
            index.remove(found, hashed)
            board.count -= 1

    @cfunc
    def board_dropped(self, board: Board) -> None:
        self.dropped_entries += board.count

    # Logging

    @ccall
    def advance_time(self, now: i64) -> None:
        """Game time never goes back."""
        self.stamp = max(self.stamp, now)

    @cfunc
    @inline
    def logged(self, size: i64) -> None:
        self.stamp += 1
        self.buffered_records += 1
        self.buffered_bytes += size

    @ccall
    def change(self, change: Any) -> None:
        """Log and apply one of `leaderboard.changes`."""
        buffer: Buffer = self.shard(MIXED).buffer
        start: i64 = buffer.size
        append_change(buffer, self.buffered_records, self.stamp + 1, encode_change(change))
        self.logged(buffer.size - start)
        self.apply_change(change)

    def take_rows(self, commit: Commit) -> tuple[list[int], list[bytes]]:
        """Empty the buffers into the rows of a commit. Returns each row's shard, and the rows."""
        room: i64 = ROW_BYTES - ROW_HEADER_BYTES
        mixed: Buffer = self.shard(MIXED).buffer
        together: bint = self.buffered_bytes <= room
        numbers: list[int] = []
        pieces: list[bytes] = []
        number: i64
        for number in range(SHARD_COUNT + 1):
            buffer: Buffer = self.shard(number).buffer
            if together and number != MIXED:
                mixed.append_from(buffer, 0, buffer.size)
            else:
                at: i64 = 0
                while at < buffer.size:
                    numbers.append(number)
                    pieces.append(buffer.read(at, min(room, buffer.size - at)))
                    at += room
            if buffer.size:
                buffer.clear(6 * ROW_BYTES)
        self.buffered_records = self.buffered_bytes = 0
        return numbers, [commit.seal(numbers[part], part, len(pieces), piece) for part, piece in enumerate(pieces)]

    # The slow work of a shard's task

    def dump(self, number: i64, after: i64, target: Buffer, size: i64) -> int:
        """Append about `size` bytes of a shard's entries as records. Returns where to go on, or 0."""
        index: Index = self.shard(number).index
        ordinal: i64 = 0
        live_id: i64 = 0
        while target.size < size:
            after = index.arena.following(after)
            if after == 0:
                break
            board_id: i64 = index.arena.board_of(after)
            if board_id == live_id or board_id in self._boards:
                live_id = board_id
                begin_record(target, ordinal, AMENDED, board_id)
                target.append_from(index.entries, after, entry_size(index.entries, after))
                ordinal += 1
        return after

    def sweep(self, number: i64) -> None:
        """Move a shard's live entries to a new index, which gives back the memory of all others."""
        shard: Shard = self.shard(number)
        old: Index = shard.index
        shard.index = Index(SHARED)
        at: i64 = old.arena.following(0)
        while at:
            if old.arena.board_of(at) in self._boards:
                shard.index.put(old.arena.board_of(at), old.entries, at)
            at = old.arena.following(at)

    def is_wasteful(self) -> bool:
        """Whether a sweep would free enough to be worth it."""
        entries: i64 = 0
        used: i64 = 0
        freed: i64 = 0
        shard: Shard
        for shard in self._shards:
            entries += shard.index.table.count
            used += shard.index.entries.size
            freed += shard.index.arena.freed_bytes
        return 4 * self.dropped_entries > entries + 4096 or 2 * freed > used + 1048576


def pack_changes(changes: list[Any]) -> bytes:
    """Changes as a run of records, for a checkpoint."""
    target: Buffer = Buffer()
    for ordinal, change in enumerate(changes):
        append_change(target, ordinal, 0, encode_change(change))
    return target.read(0, target.size)
