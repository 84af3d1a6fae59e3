"""The read side of a game: every board, ranked across all shards."""

from collections.abc import Callable

from cython import bint, cclass, cfunc, final, inline, longlong as i64

from .board import SEALED, STEP, Board
from .board_queue import BoardQueue
from .buffer import Buffer
from .groups import Groups
from .layout import HASH, Layout
from .lookahead import Lookahead
from .ranking import Ranking
from .state import State


@final
@cclass
class View(State):
    _loading: list[Ranking] | None
    _changed: list[int] | None
    _round: i64  # of `take_changed`

    def __init__(self, clock: Callable[[], int]) -> None:
        State.__init__(self, clock)
        self.directory.keep_order()
        self._loading = []
        self._changed = None
        self._round = 0

    def finish_loading(self, items: i64) -> bool:
        """Order the boards that were loaded, a step at a time. True while there is more."""
        if self._loading:
            ranking: Ranking = self._loading[-1]
            if not ranking.sort(items):
                self._loading.pop()
            return True
        self._loading = None
        return False

    def boards_after(self, name: bytes | None, most: i64) -> tuple[list[Board], bytes | None]:
        """Of the next `most` names, the boards that have not expired, and the last name if there may be more."""
        boards: list[Board] = self.directory.boards_after(name, most)
        return [board for board in boards if self.as_of_now(board)], boards[-1].name if len(boards) == most else None

    def scan_names(self, first_id: i64, most: i64, prefix: bytes, hashes: bint, sets: bint) -> tuple[int, list[bytes]]:
        """Of the next `most` boards by id, the id to go on from or 0, and the names of those that are wanted."""
        queue: BoardQueue | None = self.directory.named_ids
        assert queue is not None
        ids: Buffer = queue.ids_between(first_id, 0x7FFFFFFF, most + 1)
        names: list[bytes] = []
        item: i64
        for item in range(0, min(ids.size, 8 * most), 8):
            board: Board | None = self.directory.with_id(ids.word(item))
            if board is not None and board.name.startswith(prefix):
                board = self.as_of_now(board)
                if board is not None and (hashes if board.layout.kind == HASH else sets):
                    names.append(board.name)
        return ids.word(8 * most) if ids.size > 8 * most else 0, names

    def is_behind_clock(self, board: Board) -> bool:
        """Whether the clock has ended the board's period or a step of its window, and the log has yet to say so."""
        if not (board.due_at or board.layout.steps):
            return False
        now: i64 = self.milliseconds()
        oldest: Board = next(iter(self.inner_boards(STEP, board.id).values()), board) if board.layout.steps else board
        return 0 < board.due_at <= now or 0 < oldest.due_at <= now

    def track_changes(self, wanted: bool) -> None:
        """Start or stop noting which boards change. At the start, all count as changed."""
        self._round += 1
        self._changed = [board.id for board in self.named_boards() if board.layout.kind != HASH] if wanted else None

    def take_changed(self) -> list[int]:
        if not self._changed:
            return []
        self._round += 1
        changed, self._changed = self._changed, []
        return changed

    @cfunc
    @inline
    def _note_change(self, board: Board) -> None:
        board.count = board.ranking.count
        if board.noted_in != self._round and self._changed is not None:
            board.noted_in = self._round
            if board.layout.kind != HASH and board.role <= SEALED:
                self._changed.append(board.id)

    @cfunc
    def board_defined(self, board: Board, size: i64) -> None:
        if board.role >= STEP:
            return
        if board.ranking is not None:
            if board.ranking.layout is not board.layout:
                board.ranking.redefine(board.layout)
                if board.groups is not None:
                    board.groups.redefine(board.layout)
        else:
            board.ranking = Ranking(board.id, board.layout, 0 if self._loading is None else size)
            if self._loading is not None and board.ranking.index is not None:
                self._loading.append(board.ranking)
        layout: Layout = board.layout
        if (
            board.groups is None
            and board.role <= SEALED
            and layout.is_tagged
            and (layout.rules.segments or layout.rules.leagues)
        ):
            board.groups = Groups(board.id, board.layout, False)
        self._note_change(board)

    @cfunc
    def board_dropped(self, board: Board) -> None:
        if board.role < STEP:
            self._note_change(board)

    @cfunc
    def holder_of_entries(self, board_id: i64) -> Board | None:
        board: Board | None = self.directory.with_id(board_id)
        return None if board is None or board.role >= STEP else board

    @cfunc
    def expect(self, lookahead: Lookahead, number: i64, board: Board, hashed: i64, source: Buffer, at: i64) -> None:
        if board.ranking.index is None:
            lookahead.expect_list(board.ranking)
        else:
            lookahead.expect_entry(number, board.ranking.index, board.id, hashed, source, at)

    @cfunc
    def put(self, board: Board, hashed: i64, source: Buffer, at: i64) -> None:
        if board.groups is not None:
            self._regroup(board, hashed, source, at, False)
        board.ranking.put(hashed, source, at)
        if self._loading is not None and board.ranking.index is not None and board.ranking.index.ordered:
            board.ranking.index.forget_order()
            self._loading.append(board.ranking)
        self._note_change(board)

    @cfunc
    def remove(self, board: Board, hashed: i64, source: Buffer, at: i64) -> None:
        if board.groups is not None:
            self._regroup(board, hashed, source, at, True)
        board.ranking.remove(hashed, source, at)
        self._note_change(board)

    @cfunc
    def _regroup(self, board: Board, hashed: i64, source: Buffer, at: i64, removed: bint) -> None:
        found: i64 = board.ranking.find_entry(hashed, source, at)
        board.groups.follow(board.ranking.memory, found, hashed, source, at, removed)
