"""What a game's log builds. Shards and view each keep one, and differ only in where entries go."""

from collections.abc import Iterator
from typing import Any

import cython
from cython import ccall, cclass, cfunc, declare, final, longlong as i64

from leaderboard.changes import BoardDropped, BoardState, Change, KeyRevoked, KeyState, LastBoardId

from .buffer import Buffer
from .index import Index
from .layout import Layout, layout_for
from .ranking import Ranking


@final
@cython.no_gc
@cclass
class Board:
    id = declare(i64, visibility="readonly")
    name = declare(bytes, visibility="readonly")
    layout = declare(Layout, visibility="readonly")
    count = declare(i64, visibility="readonly")
    ranking = declare(Ranking, visibility="readonly")  # in the view only

    def __init__(self, board_id: i64) -> None:
        self.id = board_id
        self.name = b""
        self.count = 0

    def state(self) -> BoardState:
        return BoardState(self.id, self.name, self.layout.stored_rules, self.count)


@cclass
class State:
    _boards: dict[int, Board]
    _names: dict[bytes, Board]
    _keys: dict[str, KeyState]
    last_board_id = declare(i64, visibility="readonly")

    def __init__(self) -> None:
        self._boards = {}
        self._names = {}
        self._keys = {}
        self.last_board_id = 0

    @ccall
    def board(self, name: bytes) -> Board | None:
        return self._names.get(name)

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
        if type(change) is BoardState:
            board = self._boards.get(change.id)
            if board is None:
                board = self._boards[change.id] = Board(change.id)
                self.last_board_id = max(self.last_board_id, board.id)
            self._release_name(board)
            board.name = change.name
            board.layout = layout_for(change.rules)
            self._names[board.name] = board
            self.board_defined(board, change.size)
        elif type(change) is BoardDropped:
            board = self._boards.pop(change.id, None)
            if board is not None:
                self._release_name(board)
                self.board_dropped(board)
        elif type(change) is KeyState:
            self._keys[change.id] = change
        elif type(change) is KeyRevoked:
            self._keys.pop(change.id, None)
        else:
            self.last_board_id = max(self.last_board_id, change.id)

    @cfunc
    def _release_name(self, board: Board) -> None:
        # Replay over a checkpoint can meet a name that a later board already holds.
        if self._names.get(board.name) is board:
            del self._names[board.name]
            self.name_released(board.name)

    # What shards and view each do in their own way.

    @cfunc
    def board_defined(self, board: Board, size: i64) -> None:
        pass

    @cfunc
    def board_dropped(self, board: Board) -> None:
        pass

    @cfunc
    def name_released(self, name: bytes) -> None:
        pass

    @cfunc
    def index_for(self, board: Board, source: Buffer, at: i64) -> Index:
        raise TypeError("a bare State holds no entries")

    @cfunc
    def put(self, board: Board, hashed: i64, source: Buffer, at: i64) -> None:
        raise TypeError("a bare State holds no entries")

    @cfunc
    def remove(self, board: Board, hashed: i64, source: Buffer, at: i64) -> None:
        raise TypeError("a bare State holds no entries")
