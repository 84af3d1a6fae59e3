"""Applies a run of records to a state, in the order that they were written.

The stream, catch-up and recovery all come through here, for shards and view alike.
"""

import cython
from cython import bint, ccall, cclass, cfunc, declare, final, inline, longlong as i64
from msgspec import DecodeError

from leaderboard.changes import decode_change
from leaderboard.errors import DamagedData

from .board import Board
from .buffer import Buffer
from .entry import extra_of, hash_entry
from .lookahead import LOOKAHEAD_ITEMS, Lookahead
from .records import CHANGE, IGNORED, REMOVED, SMALLEST_RECORD_BYTES, SUBMITTED, TOMBSTONE, head_size, record_size
from .state import State


@final
@cython.no_gc
@cclass
class Replay:
    count = declare(i64, visibility="readonly")
    _state: State
    _records: Buffer
    _order: Buffer  # by ordinal: the entry's offset with the record's kind, and its hash once warmed
    _lookahead: Lookahead
    _applied: i64
    _warmed: i64
    _board: Board | None  # the last one looked up
    _board_id: i64

    def __init__(self, state: State) -> None:
        self.count = self._applied = self._warmed = 0
        self._state = state
        self._records = Buffer()
        self._order = Buffer()
        self._lookahead = Lookahead()
        self._board, self._board_id = None, 0

    @ccall
    def begin(self, records: Buffer) -> None:
        """Check that the records are whole and put them in order. Nothing is applied yet."""
        self._records = records
        self._board, self._board_id = None, 0
        self.count = self._applied = self._warmed = 0
        most: i64 = records.size // SMALLEST_RECORD_BYTES
        self._order.clear(1048576)
        self._order.zero(self._order.extend(16 * most), 16 * most)
        at: i64 = 0
        count: i64 = 0
        ordinals_end: i64 = 0
        try:
            while at < records.size:
                ordinal: i64 = records.u32(at) >> 8
                if ordinal >= most or self._order.word(16 * ordinal) or not SUBMITTED <= records.u8(at) <= IGNORED:
                    break
                self._order.set_word(16 * ordinal, (at + head_size(records.u8(at))) << 8 | records.u8(at))
                ordinals_end = max(ordinals_end, ordinal + 1)
                count += 1
                at += record_size(records, at)
        except IndexError:
            at = -1
        if at != records.size or ordinals_end != count:
            raise DamagedData("a run of records does not parse")
        self.count = count

    @ccall
    def advance(self, ordinal: i64) -> bint:
        """Apply the records before this ordinal. True while there are more."""
        records: Buffer = self._records
        while self._applied < min(ordinal, self.count):
            if self._applied == self._warmed:
                self._warm()
            at: i64 = self._order.word(16 * self._applied) >> 8
            hashed: i64 = self._order.word(16 * self._applied + 8)
            kind: i64 = self._order.u8(16 * self._applied)
            self._applied += 1
            if kind == CHANGE:
                self._change(at)
                continue
            # A checkpoint can already lack a board that is dropped later in the log.
            board: Board | None = self._board_of(at)
            if board is None or kind in (IGNORED, TOMBSTONE):
                continue
            if kind == REMOVED:
                self._state.remove(board, hashed, records, at)
            else:
                self._lookahead.suggest(self._applied - 1)
                self._state.put(board, hashed, records, at)
        if self._applied < self.count:
            return True
        self._records = Buffer()
        self._board, self._board_id = None, 0
        self._lookahead.let_go()
        return False

    @cfunc
    def _change(self, at: i64) -> None:
        try:
            change = decode_change(extra_of(self._records, at))
        except (DecodeError, UnicodeDecodeError) as error:
            raise DamagedData(f"a record does not parse: {error}") from None
        self._board, self._board_id = None, 0
        self._state.apply_change(change)

    @cfunc
    @inline
    def _board_of(self, at: i64) -> Board | None:
        board_id: i64 = self._records.u32(at - 4)
        if self._board_id != board_id:
            self._board = self._state.holder_of_entries(board_id)
            self._board_id = board_id
        return self._board

    @cfunc
    def _warm(self) -> None:
        records: Buffer = self._records
        self._warmed = min(self._applied + LOOKAHEAD_ITEMS, self.count)
        ordinal: i64
        board: Board | None
        if self._state.directory.is_large():
            for ordinal in range(self._applied, self._warmed):
                self._state.directory.expect_id(records.u32((self._order.word(16 * ordinal) >> 8) - 4))
            for ordinal in range(self._applied, self._warmed):
                board = self._board_of(self._order.word(16 * ordinal) >> 8)
                if board is not None:
                    board.warm()
        for ordinal in range(self._applied, self._warmed):
            if self._order.u8(16 * ordinal) == IGNORED:
                continue
            at: i64 = self._order.word(16 * ordinal) >> 8
            hashed: i64 = hash_entry(records.u32(at - 4), records, at)
            self._order.set_word(16 * ordinal + 8, hashed)
            board = self._board_of(at)
            if board is not None:
                self._state.expect(self._lookahead, ordinal, board, hashed, records, at)
        self._lookahead.warm()
