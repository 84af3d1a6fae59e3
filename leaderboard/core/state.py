"""What a game's log builds. Shards and view each keep one, and differ only in where entries go."""

from collections.abc import Callable, Iterator
from typing import Any

from cython import bint, ccall, cclass, cfunc, declare, inline, longlong as i64

from leaderboard.changes import BoardDropped, BoardState, Change, KeyRevoked, KeyState, Totals

from .board import HIDDEN, NAMED, SHADOW_ID_BIT, Board
from .buffer import Buffer
from .directory import Directory
from .entry import extra_of
from .layout import SORTED_SET_LAYOUT, Layout, layout_for
from .lookahead import Lookahead
from .ranked import Ranked

NO_BOARDS: dict[int, Board] = {}


@cclass
class State:
    directory: Directory
    _inner: dict[int, dict[int, Board]]  # by parent and role, then by number
    _keys: dict[str, KeyState]
    _last_layout: Layout
    _clock: Callable[[], int]
    hidden: Board | None
    last_board_id = declare(i64, visibility="readonly")
    changes = declare(i64, visibility="readonly")  # how many have been applied
    revocations = declare(i64, visibility="readonly")
    timed_boards = declare(i64, visibility="readonly")  # that wait for the clock

    def __init__(self, clock: Callable[[], int]) -> None:
        self._clock = clock
        self._last_layout = SORTED_SET_LAYOUT
        self.directory = Directory()
        self._inner = {}
        self._keys = {}
        self.hidden = None
        self.last_board_id = self.changes = self.revocations = self.timed_boards = 0

    @ccall
    def board(self, name: bytes) -> Board | None:
        return self.as_of_now(self.directory.named(name))

    @cfunc
    @inline
    def as_of_now(self, board: Board | None) -> Board | None:
        """What has this named board's name, once the clock is heeded."""
        if board is not None and board.due_at and board.due_at <= self.milliseconds():
            return self.board_due(board)
        return board

    @ccall
    def board_by_id(self, board_id: i64) -> Board | None:
        return self.directory.with_id(board_id)

    @ccall
    def inner_boards(self, role: i64, parent: i64) -> dict[int, Board]:
        return self._inner.get(parent << 4 | role, NO_BOARDS)

    @ccall
    def inner_board(self, role: i64, parent: i64) -> Board | None:
        return self.inner_boards(role, parent).get(0) if self._inner else None

    @ccall
    def milliseconds(self) -> i64:
        nanoseconds: i64 = self._clock()
        return nanoseconds // 1000000

    def board_count(self) -> int:
        return len(self.directory.names)

    def board_ids(self) -> list[int]:
        return list(self.directory.boards)

    def named_boards(self) -> list[Board]:
        return [
            board for board in self.directory.boards.values() if board.role == NAMED and self._holder(board) is board
        ]

    def keys(self) -> dict[str, KeyState]:
        return self._keys

    @ccall
    def extra_for(self, board: Board | None, player: bytes) -> bytes | None:
        """None if the player has no entry there."""
        if board is None or board.count == 0:
            return None
        at: i64 = board.ranking.find(player)
        return extra_of(board.ranking.memory, at) if at else None

    def extras_for(self, board: Board | None, players: tuple[bytes, ...]) -> list[bytes | None]:
        return [self.extra_for(board, player) for player in players]

    @ccall
    def is_hidden(self, player: bytes) -> bint:
        return self.extra_for(self.hidden, player) is not None

    def catalog(self) -> Iterator[Change]:
        """Changes that rebuild all but the entries. The state may move on between two of them."""
        yield Totals(self.last_board_id, self.entry_count())
        yield from list(self._keys.values())
        for board_id in self.board_ids():
            board = self.directory.with_id(board_id)
            if board is not None:
                yield board.state()

    @cfunc
    def apply_change(self, change: Any) -> None:
        board: Board | None
        self.changes += 1
        if type(change) is BoardState:
            self._define(change)
        elif type(change) is BoardDropped:
            board = self.directory.with_id(change.id)
            if board is not None:
                self._unlist(board)
                self.directory.remove(board)
                self.board_dropped(board)
        elif type(change) is KeyState:
            self._keys[change.id] = change
        elif type(change) is KeyRevoked:
            self._keys.pop(change.id, None)
            self.revocations += 1
        else:
            self.last_board_id = max(self.last_board_id, change.last_board_id)
            self.expect_entries(change.entries)

    @cfunc
    def _define(self, state: Any) -> None:
        board: Board | None = self.directory.with_id(state.id)
        keeps_name: bint = False
        if board is None:
            board = Board(state.id)
            self.directory.add(board)
            self.last_board_id = max(self.last_board_id, board.id & ~SHADOW_ID_BIT)
        elif state.place[0] == NAMED and self.directory.named(state.name) is board:
            keeps_name = True
            self._forget_definition(board)
        else:
            self._unlist(board)
        if self._last_layout.stored_rules != state.rules or self._last_layout.kind != state.kind:
            self._last_layout = layout_for(state.rules, state.kind)
        board.define(state, self._last_layout)
        if not keeps_name:
            self._list(board)
        self.timed_boards += board.due_at != 0
        self.board_defined(board, state.size)

    @cfunc
    def _forget_definition(self, board: Board) -> None:
        self.timed_boards -= board.due_at != 0
        self.board_undefined(board)

    @cfunc
    @inline
    def _holder(self, board: Board) -> Board | None:
        if board.role == NAMED:
            return self.directory.named(board.name)
        return self.inner_boards(board.role, board.parent).get(board.number)

    @cfunc
    def _list(self, board: Board) -> None:
        # Replay over a checkpoint can meet a place that a later board already holds.
        holder: Board | None = self._holder(board)
        if holder is not None:
            self._unlist(holder)
        if board.role == NAMED:
            self.directory.add_name(board)
        else:
            self._inner.setdefault(board.parent << 4 | board.role, {})[board.number] = board
            self.hidden = self.inner_board(HIDDEN, 0)

    @cfunc
    def _unlist(self, board: Board) -> None:
        if self._holder(board) is not board:
            return
        if board.role == NAMED:
            self.directory.remove_name(board)
        elif len(self.inner_boards(board.role, board.parent)) > 1:
            del self.inner_boards(board.role, board.parent)[board.number]
        else:
            del self._inner[board.parent << 4 | board.role]
            self.hidden = self.inner_board(HIDDEN, 0)
        self._forget_definition(board)

    # What shards and view each do in their own way.

    @cfunc
    def board_defined(self, board: Board, size: i64) -> None:
        pass

    def entry_count(self) -> int:
        return 0

    @cfunc
    def expect_entries(self, count: i64) -> None:
        pass

    @cfunc
    def board_dropped(self, board: Board) -> None:
        pass

    @cfunc
    def board_undefined(self, board: Board) -> None:
        """It is about to be defined anew, or dropped."""

    @cfunc
    def board_due(self, board: Board) -> Board | None:
        """The clock has passed a named board's time. Returns what then has its name."""
        return None if 0 < board.expires_at <= self.milliseconds() else board

    @cfunc
    def holder_of_entries(self, board_id: i64) -> Board | None:
        return self.directory.with_id(board_id)

    @ccall
    def ranked(self, board: Board) -> Ranked:
        return board.ranking

    @cfunc
    def expect(self, lookahead: Lookahead, number: i64, board: Board, hashed: i64, source: Buffer, at: i64) -> None:
        """This entry is about to be put or removed."""

    @cfunc
    def put(self, board: Board, hashed: i64, source: Buffer, at: i64) -> None:
        raise TypeError("a bare State holds no entries")

    @cfunc
    def remove(self, board: Board, hashed: i64, source: Buffer, at: i64) -> None:
        raise TypeError("a bare State holds no entries")
