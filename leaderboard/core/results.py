"""What a caller is told of a submission."""

from typing import Any

from cython import bint, ccall, longlong as i64

from leaderboard.model import Result

from .board import Board
from .buffer import Buffer
from .layout import Layout
from .state import State
from .writer import UPDATED


@ccall
def result_of(view: State, outcome: tuple[Any, Any, Any, Any, Any], version: i64) -> Any:
    """The entry is this write's own, even if a later one has replaced it. The rank is as of now."""
    layout: Layout = outcome[1]
    source: Buffer = Buffer(outcome[2])
    board: Board | None = view.board_by_id(outcome[0]) if outcome[4] else None
    rank = None if board is None else board.ranking.rank_of_copy(source, 0)
    return result_from(layout.unpack(source, 0, 0), rank, outcome[3] >= UPDATED, version)


@ccall
def result_from(entry: Any, rank: Any, changed: bint, version: i64) -> Any:
    return Result(
        entry.player,
        entry.score,
        entry.subscores,
        entry.metadata,
        rank,
        entry.achieved_at,
        changed,
        version,
        entry.attempts,
        entry.segments,
        entry.league,
    )
