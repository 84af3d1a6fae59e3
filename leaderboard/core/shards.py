"""The write side's state: 64 shards, each with an index of its players and a buffer of records."""

from collections.abc import Callable
from typing import Any

import cython
from cython import bint, ccall, cclass, cfunc, declare, final, inline, longlong as i64
from sortedcontainers import SortedList

from leaderboard import limits
from leaderboard.changes import BoardDropped, BoardState, encode_change
from leaderboard.errors import Conflict

from .buffer import Buffer
from .entry import PLAYER_AT, SHARD_COUNT, entry_size, player_length, shard_of
from .index import SHARED, Index
from .layout import Layout
from .ranked import Ranked
from .records import AMENDED, append_change, begin_record
from .rows import MIXED, ROW_BYTES, ROW_HEADER_BYTES, Commit
from .sharded import ShardedRanking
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


class Watch:
    """Notes whether any of some boards has changed."""

    def __init__(self) -> None:
        self.names: set[bytes] = set()
        self.tripped = False


@final
@cclass
class Shards(State):
    _shards: list[Shard]  # and one more, whose buffer is for records of no shard
    stamp = declare(i64, visibility="readonly")  # the last one given
    buffered_records = declare(i64, visibility="readonly")
    buffered_bytes = declare(i64, visibility="readonly")
    dropped_entries = declare(i64, visibility="public")  # of dropped boards, until swept

    ordered = declare(bint, visibility="readonly")  # whether every shard's index is
    order_reads = declare(i64, visibility="public")
    _expiring: Any
    _watches: dict[bytes, set[Watch]]

    def __init__(self, clock: Callable[[], int]) -> None:
        State.__init__(self, clock)
        self.ordered = False
        self.order_reads = 0
        self._expiring = SortedList()
        self._watches = {}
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

    @cfunc
    def board_defined(self, board: Board, size: i64) -> None:
        self.touch(board)
        if board.expires_at:
            self._expiring.add((board.expires_at, board.id))

    @cfunc
    def board_unlisted(self, board: Board) -> None:
        self.touch(board)
        if board.expires_at:
            self._expiring.remove((board.expires_at, board.id))

    @cfunc
    def board_expired(self, board: Board) -> None:
        self.drop(board)

    # Order, which the shards keep only while something reads it

    @ccall
    def ranked(self, board: Board) -> Ranked:
        self.order_reads += 1
        indexes: list[Index] = [self.shard(number).index for number in range(SHARD_COUNT)]
        if not self.ordered:
            for index in indexes:
                index.sort_now()
            self.ordered = True
        return ShardedRanking(board.id, board.layout, board.count, indexes)

    def unordered_entries(self) -> int:
        if self.ordered:
            return 0
        return sum([len(shard.index) for shard in self._shards if not shard.index.ordered])

    def forget_order(self) -> None:
        self.ordered = False
        shard: Shard
        for shard in self._shards:
            if shard.index.ordered:
                shard.index.forget_order()

    # Watching

    def watch(self, watch: Watch, name: bytes) -> None:
        self.board(name)  # one that has already expired goes now, and trips nothing later
        watch.names.add(name)
        self._watches.setdefault(name, set()).add(watch)

    def unwatch(self, watch: Watch) -> None:
        for name in watch.names:
            self._watches[name].remove(watch)
            if not self._watches[name]:
                del self._watches[name]

    @cfunc
    @inline
    def touch(self, board: Board) -> None:
        if self._watches:
            for watch in self._watches.get(board.name, ()):
                watch.tripped = True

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

    @ccall
    def create(self, name: bytes, layout: Layout) -> Board:
        if self.last_board_id >= limits.BOARD_IDS_PER_GAME:
            raise Conflict("limit_exceeded", "board: This game has used all its board ids. Move to a new game.")
        self.change(BoardState(self.last_board_id + 1, name, layout.stored_rules, layout.kind))
        return self._names[name]

    @ccall
    def redefine(self, board: Board, name: bytes, layout: Layout, expires_at: i64) -> None:
        self.change(BoardState(board.id, name, layout.stored_rules, layout.kind, expires_at))

    @ccall
    def drop(self, board: Board) -> None:
        self.change(BoardDropped(board.id))

    def has_expired(self) -> bool:
        return bool(self._expiring) and self._expiring[0][0] <= self.milliseconds()

    def drop_expired(self, most: i64) -> None:
        while most and self.has_expired():
            self.drop(self._boards[self._expiring[0][1]])
            most -= 1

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
        if old.ordered:
            shard.index.sort_now()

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
