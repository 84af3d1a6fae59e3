"""A request's scores: checked against their boards' rules and packed, then applied together."""

from typing import Any

import cython
from cython import bint, ccall, cclass, cfunc, declare, final, longlong as i64

from leaderboard import codec, limits
from leaderboard.errors import Invalid, NotFound, Problem
from leaderboard.model import OMITTED

from .buffer import Buffer
from .entry import append_entry, append_extra, entry_size, hash_entry
from .layout import HASH, Layout
from .lookahead import LOOKAHEAD_ITEMS, Lookahead
from .shards import Shard
from .state import Board, State
from .writer import ADD, KEEP_RESULT, ONLY_BETTER, ONLY_EXISTING, SET_EXTRA, UPDATED, Overflow, Writer

OPERATOR_MODES = {"best": ONLY_BETTER, "latest": 0, "sum": ADD}
MAX_ID_BYTES = declare(i64, limits.ID_BYTES)


@ccall
def board_named(state: State, name: str) -> Board:
    board: Board | None = state.board(codec.checked_id("board", name))
    if board is None or board.layout.kind == HASH:
        raise NotFound("board_not_found", f"board: There is no board {name!r:.100}. Make it with PUT first.")
    return board


def name_item(problem: Problem, item: int) -> Problem:
    return type(problem)(problem.code, f"scores[{item}].{problem.detail}")


@final
@cython.no_gc
@cclass
class Submissions:
    """Can be used again after `clear`."""

    applied = declare(i64, visibility="readonly")
    _boards: list[Board]
    _packed: Buffer
    _items: Buffer  # for each: offset in `_packed`, mode, hash
    _lookahead: Lookahead

    def __init__(self) -> None:
        self.applied = 0
        self._boards = []
        self._packed = Buffer()
        self._items = Buffer()
        self._lookahead = Lookahead()

    @ccall
    def clear(self) -> None:
        self.applied = 0
        self._boards.clear()
        self._packed.clear(1048576)
        self._items.clear(1048576)

    @cfunc
    def _add(self, board: Board, at: i64, mode: i64) -> None:
        self._boards.append(board)
        self._items.append_word(at)
        self._items.append_word(mode)
        self._items.append_word(hash_entry(board.id, self._packed, at))

    @ccall
    def add(self, board: Board, submission: Any) -> None:
        layout: Layout = board.layout
        text: str = submission.player
        player: bytes = text.encode()
        if not 0 < len(player) <= MAX_ID_BYTES:
            codec.checked_id("player", text)
        value: i64 = layout.submitted_value(submission.score)
        at: i64 = append_entry(self._packed, layout.flags, value ^ layout.inversion, 0, player)
        layout.append_subscores(self._packed, submission.subscores)
        mode: i64 = OPERATOR_MODES[submission.operator or layout.rules.operator]
        metadata = submission.metadata
        if metadata is not OMITTED:
            append_extra(self._packed, at, codec.checked_metadata(metadata))
            mode |= SET_EXTRA
        self._add(board, at, mode)

    @ccall
    def add_batch(self, state: State, default_board: str | None, items: list[Any]) -> None:
        board: Board | None = None
        name: str | None = None
        for item in items:
            try:
                wanted: str | None = item.board
                if wanted is None:
                    wanted = default_board
                if wanted is None:
                    raise Invalid("invalid_field", "board: Name a board here, or one for the whole batch.")
                if board is None or wanted != name:
                    board = board_named(state, wanted)
                    name = wanted
                self.add(board, item)
            except Problem as problem:
                if wanted is not None and item.board is None and problem.detail.startswith("board:"):
                    raise
                raise name_item(problem, len(self._boards)) from None

    @ccall
    def add_metadata(self, board: Board, player: bytes, metadata: bytes) -> None:
        at: i64 = append_entry(self._packed, 0, 0, 0, player)
        append_extra(self._packed, at, metadata)
        self._add(board, at, ONLY_EXISTING | KEEP_RESULT | SET_EXTRA)

    @ccall
    def apply(self, writer: Writer, with_results: bint) -> list[tuple[int, Layout, bytes, bool]]:
        """Apply all or none. A result is the board, the entry as it then stood, and whether it changed."""
        results: list[tuple[int, Layout, bytes, bool]] = []
        count: i64 = len(self._boards)
        item: i64
        if count > 1:
            writer.begin()
        try:
            for item in range(count):
                if count > 1 and item % LOOKAHEAD_ITEMS == 0:
                    self._warm(writer, item, min(item + LOOKAHEAD_ITEMS, count))
                board: Board = self._boards[item]
                at: i64 = self._items.word(24 * item)
                shard: Shard = writer.shards.shard_for(self._packed, at)
                mode: i64 = self._items.word(24 * item + 8)
                outcome: i64 = writer.submit(board, mode, shard, self._items.word(24 * item + 16), self._packed, at)
                if with_results and writer.result_at:
                    size: i64 = entry_size(writer.result_entries, writer.result_at)
                    entry: bytes = writer.result_entries.read(writer.result_at, size)
                    results.append((board.id, board.layout, entry, outcome >= UPDATED))
                self.applied += 1
        except Overflow as error:
            writer.undo()
            raise Invalid("score_overflow", f"{error}: The sum would not fit the board's type.") from None
        finally:
            writer.end()
        return results

    @cfunc
    def _warm(self, writer: Writer, start: i64, stop: i64) -> None:
        item: i64
        for item in range(start, stop):
            shard: Shard = writer.shards.shard_for(self._packed, self._items.word(24 * item))
            self._lookahead.expect(shard.index, self._items.word(24 * item + 16))
        self._lookahead.warm()
