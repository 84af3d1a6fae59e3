"""What a caller is told of a submission."""

from typing import Any

from cython import bint, ccall, cfunc, declare, longlong as i64

from leaderboard.model import Result
from leaderboard.rules import NULL

from .board import SHADOW, Board
from .buffer import Buffer
from .entry import STAMP_AT
from .layout import Layout, add_tags, metadata_in, player_in, time_of
from .state import State
from .writer import UPDATED

outcome_entry = declare(Buffer, Buffer())


@ccall
def result_of(view: State, outcome: tuple[Any, Any, Any, Any, Any], version: Any) -> Any:
    """The entry is this write's own, even if a later one has replaced it. The rank is as of now."""
    outcome_entry.wrap(outcome[2])
    board: Board | None = view.board_by_id(outcome[0]) if outcome[4] else None
    rank = None if board is None else board.ranking.rank_of_copy(outcome_entry, 0)
    return packed_result(outcome[1], outcome_entry, 0, rank, outcome[3] >= UPDATED, version)


def result_as_it_stands(view: State, name: str, player: str, version: int) -> Any:
    """For a replay, which changed nothing."""
    board: Board | None = view.board(name.encode())
    home: Board | None
    for home in () if board is None else (board, view.inner_board(SHADOW, board.id)):
        at: i64 = 0 if home is None else home.ranking.find(player.encode())
        if home is not None and at:
            rank = home.ranking.rank_of(at) if home is board else None
            return packed_result(home.layout, home.ranking.memory, at, rank, False, version)
    return Result(player, None, (), NULL, None, None, False, version)


@cfunc
def packed_result(layout: Layout, source: Buffer, at: i64, rank: Any, changed: bint, version: Any) -> Any:
    score = layout.score_of(layout.value_in(source, at))
    subscores = layout.subscores_in(source, at)
    time = time_of(source.word(at + STAMP_AT))
    result = Result(player_in(source, at), score, subscores, metadata_in(source, at), rank, time, changed, version)
    return add_tags(result, source, at)
