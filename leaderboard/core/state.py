"""What a game's log builds. Shards and view each keep one, and differ only in where entries go."""

from collections.abc import Callable, Iterator
from typing import Any

import cython
from cython import ccall, cclass, cfunc, declare, final, longlong as i64

from leaderboard.changes import BoardDropped, BoardState, Change, KeyRevoked, KeyState, LastBoardId

from .buffer import Buffer
from .index import Index
from .layout import Layout, layout_for
from .ranked import Ranked
from .ranking import Ranking


@final
@cython.no_gc
@cclass
class Board:
    id = declare(i64, visibility="readonly")
    name = declare(bytes, visibility="readonly")
    layout = declare(Layout, visibility="readonly")
    count = declare(i64, visibility="readonly")
    expires_at = declare(i64, visibility="readonly")  # Unix milliseconds, or 0
    ranking = declare(Ranking, visibility="readonly")  # in the view only

    def __init__(self, board_id: i64) -> None:
        self.id = board_id
        self.name = b""
        self.count = self.expires_at = 0

    def state(self) -> BoardState:
        return BoardState(self.id, self.name, self.layout.stored_rules, self.layout.kind, self.expires_at, self.count)


@cclass
class State:
    _boards: dict[int, Board]
    _names: dict[bytes, Board]
    _keys: dict[str, KeyState]
    _clock: Callable[[], int]
    last_board_id = declare(i64, visibility="readonly")
    changes = declare(i64, visibility="readonly")  # how many have been applied

    def __init__(self, clock: Callable[[], int]) -> None:
        self._clock = clock
        self._boards = {}
        self._names = {}
        self._keys = {}
        self.last_board_id = self.changes = 0

    @ccall
    def board(self, name: bytes) -> Board | None:
        board: Board | None = self._names.get(name)
        if board is not None and board.expires_at and board.expires_at <= self.milliseconds():
            self.board_expired(board)
            return None
        return board

    @ccall
    def milliseconds(self) -> i64:
        return self._clock() // 1000000

    def board_count(self) -> int:
        return len(self._names)

    @ccall
    def board_by_id(self, board_id: i64) -> Board | None:
        return self._boards.get(board_id)

    def board_ids(self) -> list[int]:
        return list(self._boards)

    def keys(self) -> dict[str, KeyState]:
        return self._keys

    def catalog(self) -> Iterator[Change]:
        """Changes that rebuild all but the entries. The state may move on between two of them."""
        yield LastBoardId(self.last_board_id)
        yield from list(self._keys.values())
        for board_id in self.board_ids():
            board = self._boards.get(board_id)
            if board is not None:
                yield board.state()

    @cfunc
    def apply_change(self, change: Any) -> None:
        board: Board | None
        self.changes += 1
        if type(change) is BoardState:
            board = self._boards.get(change.id)
            if board is None:
                board = self._boards[change.id] = Board(change.id)
                self.last_board_id = max(self.last_board_id, board.id)
            else:
                self._unlist(board)
            board.name = change.name
            board.layout = layout_for(change.rules, change.kind)
            board.expires_at = change.expires_at
            # Replay over a checkpoint can meet a name that a later board already holds.
            if board.name in self._names:
                self._unlist(self._names[board.name])
            self._names[board.name] = board
            self.board_defined(board, change.size)
        elif type(change) is BoardDropped:
            board = self._boards.pop(change.id, None)
            if board is not None:
                self._unlist(board)
                self.board_dropped(board)
        elif type(change) is KeyState:
            self._keys[change.id] = change
        elif type(change) is KeyRevoked:
            self._keys.pop(change.id, None)
        else:
            self.last_board_id = max(self.last_board_id, change.id)

    @cfunc
    def _unlist(self, board: Board) -> None:
        if self._names.get(board.name) is board:
            del self._names[board.name]
            self.board_unlisted(board)

    # What shards and view each do in their own way.

    @cfunc
    def board_defined(self, board: Board, size: i64) -> None:
        pass

    @cfunc
    def board_dropped(self, board: Board) -> None:
        pass

    @cfunc
    def board_unlisted(self, board: Board) -> None:
        """It is about to be defined anew, or dropped."""

    @cfunc
    def board_expired(self, board: Board) -> None:
        pass

    @ccall
    def ranked(self, board: Board) -> Ranked:
        return board.ranking

    @cfunc
    def index_for(self, board: Board, source: Buffer, at: i64) -> Index:
        raise TypeError("a bare State holds no entries")

    @cfunc
    def put(self, board: Board, hashed: i64, source: Buffer, at: i64) -> None:
        raise TypeError("a bare State holds no entries")

    @cfunc
    def remove(self, board: Board, hashed: i64, source: Buffer, at: i64) -> None:
        raise TypeError("a bare State holds no entries")
