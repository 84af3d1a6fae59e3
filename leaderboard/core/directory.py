"""A game's boards by id and by name.

With 100,000 boards, a lookup in a dict is four cache misses that nothing can overlap. Here each
step of many lookups can be asked for ahead.
"""

from typing import Final

import cython
from cython import cclass, cfunc, declare, final, inline, longlong as i64

from leaderboard import limits

from .board import Board
from .board_queue import BoardQueue
from .buffer import Buffer, prefetch_item
from .entry import STAMP_AT, TIES_BY_PLAYER, WHOLE_ORDER, append_entry, hash_player, name_of
from .index import Index

CACHED_BOARDS: Final = 500  # so few stay in the processor's cache

named_entry = declare(Buffer, Buffer())


@final
@cclass
class Directory:
    boards: dict[int, Board]
    names: Index  # each entry's player is a name, and its stamp the board's id
    named_ids: BoardQueue | None  # in order, as `names` is then too
    _recent: list[Board | None]  # by the low bits of the id
    _expected: Buffer  # hashes of names, and then ids

    def __init__(self) -> None:
        self.named_ids = None
        self.boards = {}
        self.names = Index(1)
        self._recent = [None]
        self._expected = Buffer()

    @cfunc
    def keep_order(self) -> None:
        """For listing. Call it while there are no boards."""
        self.names.sort_now()
        self.named_ids = BoardQueue()

    @cfunc
    @inline
    def _place(self, board_id: i64) -> i64:
        return board_id & (len(self._recent) - 1)

    @cfunc
    @inline
    def with_id(self, board_id: i64) -> Board | None:
        board: Board | None = self._recent[self._place(board_id)]
        if board is None or board.id != board_id:
            board = self.boards.get(board_id)
            if board is not None:
                self._recent[self._place(board_id)] = board
        return board

    @cfunc
    def add(self, board: Board) -> None:
        self.boards[board.id] = board
        if len(self.boards) > len(self._recent):
            self._recent = [None] * (2 * len(self._recent))

    @cfunc
    def remove(self, board: Board) -> None:
        del self.boards[board.id]
        self._recent[self._place(board.id)] = None

    @cfunc
    @inline
    def named_in(self, source: Buffer, at: i64, length: i64) -> Board | None:
        found: i64 = self.names.table.find(hash_player(1, source, at, length), 1, source, at, length)
        return self.with_id(self.names.entries.word(found + STAMP_AT)) if found else None

    @cfunc
    def named(self, name: bytes) -> Board | None:
        return self.named_in(name_of(name), 0, len(name))

    @cfunc
    def add_name(self, board: Board) -> None:
        named_entry.size = 0
        self.names.put(1, named_entry, append_entry(named_entry, TIES_BY_PLAYER, 0, board.id, board.name))
        if self.named_ids is not None:
            self.named_ids.add(board.id, board.id)

    @cfunc
    def remove_name(self, board: Board) -> None:
        self.names.discard(self.names.find_player(1, board.name))
        self.names.compact_if_mostly_freed()
        if self.named_ids is not None:
            self.named_ids.remove(board.id)

    @cfunc
    def boards_after(self, name: bytes | None, most: i64) -> list[Board]:
        """In the order of their names."""
        start: i64 = 0
        if name is not None:
            named_entry.size = 0
            append_entry(named_entry, TIES_BY_PLAYER, 0, 0, name[: limits.ID_BYTES + 1])
            start = self.names.count_before(1, named_entry, 0, WHOLE_ORDER, True)
        offsets: Buffer = Buffer()
        self.names.tree.copy_range(start, min(start + most, len(self.names)), offsets)
        return [
            self.boards[self.names.entries.word(offsets.word(item) + STAMP_AT)] for item in range(0, offsets.size, 8)
        ]

    # Asking ahead

    @cfunc
    @inline
    def is_large(self) -> cython.bint:
        return len(self.boards) > CACHED_BOARDS

    @cfunc
    @inline
    def expect_id(self, board_id: i64) -> None:
        prefetch_item(self._recent, self._place(board_id))

    @cfunc
    @inline
    def expect_name(self, source: Buffer, at: i64, length: i64) -> None:
        hashed: i64 = hash_player(1, source, at, length)
        self.names.table.warm(hashed)
        self._expected.append_word(hashed)

    @cfunc
    def warm_names(self) -> None:
        """Start loading the expected names' entries, then their boards, then those boards' rankings."""
        expected: Buffer = self._expected
        item: i64
        for item in range(0, expected.size, 8):
            expected.set_word(item, self.names.table.guess(expected.word(item)))
            self.names.entries.prefetch(expected.word(item))
            self.names.entries.prefetch(expected.word(item) + 32)
        for item in range(0, expected.size, 8):
            if expected.word(item):
                expected.set_word(item, self.names.entries.word(expected.word(item) + STAMP_AT))
                self.expect_id(expected.word(item))
        for item in range(0, expected.size, 8):
            board: Board | None = self.with_id(expected.word(item))
            if board is not None:
                board.warm()
        expected.size = 0
