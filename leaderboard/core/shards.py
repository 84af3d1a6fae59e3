"""The write side's state: 64 shards, each with an index of its players and a buffer of records."""

from collections.abc import Callable
from typing import Any, Final

import cython
from cython import bint, ccall, cclass, cfunc, declare, final, inline, longlong as i64

from leaderboard import limits
from leaderboard.changes import BoardDropped, BoardState, encode_change
from leaderboard.errors import Conflict, MemoryFull

from .board import ERASED, SEALED, SHADOW, SHADOW_ID_BIT, STEP, Board
from .board_queue import BoardQueue
from .buffer import Buffer
from .entry import PLAYER_AT, SHARD_COUNT, extra_of, hash_entry, name_of, player_length, shard_of
from .groups import Groups
from .index import SHARED, Index
from .layout import RULED, Layout
from .lookahead import Lookahead
from .periods import begin_period, drop_board, end_period
from .ranked import Members, Ranked
from .ranking import Ranking
from .records import append_change
from .rows import MIXED, ROW_BYTES, ROW_HEADER_BYTES, Commit, cut_into_rows
from .sharded import ShardedRanking
from .state import State


@final
@cython.no_gc
@cclass
class Shard:
    index = declare(Index, visibility="readonly")
    buffer: Buffer  # records that no commit has taken yet

    def __init__(self) -> None:
        self.index = Index(SHARED)
        self.buffer = Buffer()


# Boards that wait for the clock are queued by the work that they then need.
TO_TICK: Final = 0
TO_EXPIRE_STEP: Final = 1
TO_ARCHIVE: Final = 2

# Asking the 64 shards for a range costs as much as copying this many entries into a ranking.
ENTRIES_PER_SPREAD_READ: Final = 100
MOST_BORROWED_ENTRIES: Final = 10000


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
    is_full = declare(bint, visibility="public")  # whether the node is near its memory limit
    order_reads = declare(i64, visibility="public")
    now = declare(i64, visibility="readonly")  # Unix milliseconds, the same throughout a request
    # Deleted boards that have had more than one period, until a commit dooms those.
    dropped_series = declare(list[int], visibility="readonly")
    _due: list[BoardQueue]
    _spread: dict[int, ShardedRanking]  # of the boards whose order has been read
    _borrowed: set[int]  # those of them that have a ranking for only that reason
    _watches: dict[bytes, set[Watch]]

    def __init__(self, clock: Callable[[], int]) -> None:
        State.__init__(self, clock)
        self.ordered = self.is_full = False
        self.order_reads = 0
        self.now = 0
        self.dropped_series = []
        self._due = [BoardQueue(), BoardQueue(), BoardQueue()]
        self._spread = {}
        self._borrowed = set()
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
    def expect(self, lookahead: Lookahead, number: i64, board: Board, hashed: i64, source: Buffer, at: i64) -> None:
        lookahead.expect_entry(number, self.shard_for(source, at).index, board.id, hashed, source, at)

    @ccall
    def index_of(self, player: bytes) -> Index:
        return self.shard(shard_of(name_of(player), 0, len(player))).index

    @ccall
    def extra_for(self, board: Board | None, player: bytes) -> bytes | None:
        if board is None or board.count == 0:
            return None
        index: Index = self.index_of(player)
        at: i64 = index.find_player(board.id, player)
        return extra_of(index.entries, at) if at else None

    @cfunc
    def put(self, board: Board, hashed: i64, source: Buffer, at: i64) -> None:
        index: Index = self.shard_for(source, at).index
        self.store(board, index, index.find_entry(hashed, board.id, source, at), hashed, source, at)

    @cfunc
    @inline
    def store(self, board: Board, index: Index, found: i64, hashed: i64, source: Buffer, at: i64) -> i64:
        board.count += found == 0
        if board.ranking is not None:
            if board.count <= 2 * MOST_BORROWED_ENTRIES or board.layout.max_entries or board.role == ERASED:
                board.ranking.put(hashed, source, at)
            else:  # it was borrowed, and its order may never be read again
                board.ranking = None  # type: ignore[assignment]
        if board.groups is not None:
            board.groups.follow(index.entries, found, hashed, source, at, False)
        return index.replace(found, hashed, board.id, source, at)

    @cfunc
    def remove(self, board: Board, hashed: i64, source: Buffer, at: i64) -> None:
        index: Index = self.shard_for(source, at).index
        found: i64 = index.find_entry(hashed, board.id, source, at)
        if found:
            if board.ranking is not None:
                board.ranking.remove(hashed, source, at)
            if board.groups is not None:
                board.groups.follow(index.entries, found, hashed, source, at, True)
            index.remove(found, hashed)
            board.count -= 1

    def entry_count(self) -> int:
        return sum([len(shard.index) for shard in self._shards]) - self.dropped_entries

    @cfunc
    def expect_entries(self, count: i64) -> None:
        shard: Shard
        for shard in self._shards[:SHARD_COUNT]:
            if shard.index.table.count == 0:
                shard.index = Index(SHARED, False, count // SHARD_COUNT)

    @cfunc
    def board_dropped(self, board: Board) -> None:
        self.dropped_entries += board.count
        if self.ordered:
            self._spread.pop(board.id, None)
            self._borrowed.discard(board.id)

    @cfunc
    def board_defined(self, board: Board, size: i64) -> None:
        self.touch(board)
        if board.due_at:
            self._queue_for(board).add(board.due_at, board.id)
        if board.role == ERASED and board.ranking is None:
            self._rank_here(board)
        if board.role > SEALED:
            return
        if board.layout.is_tagged and board.layout.rules.leagues and board.groups is None:
            board.groups = Groups(board.id, board.layout, True)
        if board.layout.max_entries and board.ranking is None:
            self._rank_here(board)
        elif board.layout.max_entries == 0 and board.ranking is not None and board.ranking.layout is not board.layout:
            board.ranking = None  # type: ignore[assignment]

    @cfunc
    def _rank_here(self, board: Board) -> None:
        """For a board that is listed or trimmed too often to ask the 64 shards."""
        board.ranking = Ranking(board.id, board.layout)
        shard: Shard
        for shard in self._shards if board.count else ():
            at: i64 = shard.index.arena.following(0)
            while at:
                if shard.index.arena.board_of(at) == board.id:
                    board.ranking.put(hash_entry(board.id, shard.index.entries, at), shard.index.entries, at)
                at = shard.index.arena.following(at)

    @cfunc
    def board_undefined(self, board: Board) -> None:
        self.touch(board)
        if board.due_at:
            self._queue_for(board).remove(board.id)

    # The clock

    @cfunc
    def _queue_for(self, board: Board) -> BoardQueue:
        return self._due[TO_EXPIRE_STEP if board.role == STEP else TO_ARCHIVE if board.is_frozen() else TO_TICK]

    @cfunc
    def board_due(self, board: Board) -> Board | None:
        if 0 < board.expires_at <= self.now:
            self.drop(board)
            return None
        return end_period(self, board, board.period.ends_at)

    def due(self, work: i64, most: i64) -> list[Board]:
        queue: BoardQueue = self._due[work]
        ids: Buffer = queue.ids_between(0, self.now, most)
        return [self.directory.boards[ids.word(item)] for item in range(0, ids.size, 8)]

    def next_due(self, after: i64 = 0) -> int:
        """The next time that the game needs an owner even if nobody calls, or 0."""
        if self.timed_boards == 0:
            return 0
        soonest: i64 = 0
        queue: BoardQueue
        for queue in self._due:
            time: i64 = queue.first_number_from(after + 1)
            soonest = min(soonest or time, time or soonest)
        return soonest

    # Order, which the shards keep only while something reads it

    @ccall
    def ranked(self, board: Board) -> Ranked:
        """A board whose order is read often gets a ranking here, once that would have paid for itself."""
        self.order_reads += 1
        if board.ranking is not None:
            return board.ranking
        spread: ShardedRanking | None = self._spread.get(board.id)
        if spread is None:
            indexes = [self.shard(number).index for number in range(SHARD_COUNT)]
            spread = self._spread[board.id] = ShardedRanking(board.id, board.layout, indexes)
        if not self.ordered:
            for index in spread._indexes:
                index.sort_now()
            self.ordered = True
        spread.layout, spread.count = board.layout, board.count
        spread.reads += 1
        if board.count > min(ENTRIES_PER_SPREAD_READ * spread.reads, MOST_BORROWED_ENTRIES):
            return spread
        del self._spread[board.id]
        self._borrowed.add(board.id)
        board.ranking = Ranking(board.id, board.layout, board.count)
        members: Members = spread.members_in_any_order(0, board.count)
        item: i64
        for item in range(0, members.offsets.size, 8):
            at: i64 = members.offsets.word(item)
            board.ranking.put(hash_entry(board.id, members.entries, at), members.entries, at)
        while board.ranking.sort(MOST_BORROWED_ENTRIES):
            pass
        return board.ranking

    @ccall
    def unordered_entries(self) -> i64:
        if self.ordered:
            return 0
        return sum([len(shard.index) for shard in self._shards if not shard.index.ordered])

    def forget_order(self) -> None:
        self.ordered = False
        board: Board
        for board in [self.directory.boards[board_id] for board_id in self._borrowed]:
            if board.layout.max_entries == 0:
                board.ranking = None  # type: ignore[assignment]
        self._spread.clear()
        self._borrowed.clear()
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
        self.now = self.stamp // 1000000

    @ccall
    def milliseconds(self) -> i64:
        return self.now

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
    def check_room(self, board: Board | None, player: bytes) -> None:
        """Call it before changing anything, for each entry that a caller asks to set."""
        if self.is_full and self.extra_for(board, player) is None:
            raise MemoryFull(
                "memory_full",
                "The server is near its memory limit, and takes no new entries or boards. Nothing was changed.",
            )

    @ccall
    def next_board_id(self) -> i64:
        if self.last_board_id >= limits.BOARD_IDS_PER_GAME:
            raise Conflict("limit_exceeded", "board: This game has used all its board ids. Move to a new game.")
        return self.last_board_id + 1

    @ccall
    def create(self, name: bytes, layout: Layout) -> Board:
        if layout.kind == RULED:
            return begin_period(self, name, layout, None)
        self.change(BoardState(self.next_board_id(), name, layout.stored_rules, layout.kind))
        return self.directory.boards[self.last_board_id]

    @cfunc
    def create_inner(self, role: i64, parent: i64, number: i64, layout: Layout, expires_at: i64) -> Board:
        board_id: i64 = parent | SHADOW_ID_BIT if role == SHADOW else self.next_board_id()
        self.change(
            BoardState(board_id, b"", layout.stored_rules, layout.kind, expires_at, None, (role, parent, number))
        )
        return self.directory.boards[board_id]

    @ccall
    def redefine(self, board: Board, name: bytes, layout: Layout, expires_at: i64) -> None:
        self.change(board.redefined(name, layout, expires_at))

    def has_inner_boards(self) -> bool:
        return bool(self._inner)

    @ccall
    def drop(self, board: Board) -> None:
        if board.layout.kind == RULED or self._inner:
            drop_board(self, board)
        else:
            self.change(BoardDropped(board.id))

    def take_rows(self, commit: Commit) -> tuple[list[int], list[bytes]]:
        """Empty the buffers into the rows of a commit. Returns each row's shard, and the rows."""
        mixed: Buffer = self.shard(MIXED).buffer
        together: bint = self.buffered_bytes <= ROW_BYTES - ROW_HEADER_BYTES
        pieces: list[tuple[int, bytes, bool]] = []
        number: i64
        for number in range(SHARD_COUNT + 1):
            buffer: Buffer = self.shard(number).buffer
            if buffer.size:
                if together and number != MIXED:
                    mixed.append_from(buffer, 0, buffer.size)
                else:
                    cut_into_rows(buffer, number, pieces)
                buffer.clear(6 * ROW_BYTES)
        self.buffered_records = self.buffered_bytes = 0
        rows = [commit.seal(piece[0], part, len(pieces), piece[1], piece[2]) for part, piece in enumerate(pieces)]
        return [piece[0] for piece in pieces], rows
