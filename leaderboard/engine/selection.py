"""Finds the ranking that a read is about: a board's period, and perhaps one segment or league of it."""

from collections.abc import Callable, Coroutine
from typing import Any, TypeVar, cast

from leaderboard import codec
from leaderboard.core.board import ERASED, OVER, SEALED, Board
from leaderboard.core.layout import RULED, layout_for
from leaderboard.core.submissions import board_named
from leaderboard.core.tags import league_group
from leaderboard.core.view import View
from leaderboard.errors import Invalid, NotFound
from leaderboard.model import Body

from .archive import Archive, WithGaps
from .game import Game
from .readable import Readable
from .scores import no_entry

Answer = TypeVar("Answer")


class Selection(Body, frozen=True):
    period: str | None = None  # a number, `current` or `previous`
    segment: str | None = None  # name:value
    league_of: str | None = None


def current_number(board: Board) -> int:
    return board.period.number if board.layout.kind == RULED else 1


def period_number(board: Board, period: str | None) -> int:
    """A board that has ended goes on showing its last period."""
    current = current_number(board)
    is_over = board.layout.kind == RULED and board.period.phase == OVER
    if period in (None, "current"):
        return max(current - is_over, 1)
    if period != "previous" and not (period.isascii() and period.isdigit() and len(period) < 10):
        raise Invalid("invalid_field", "period: Give an id from the board's list of periods, `current` or `previous`.")
    number = current - 1 if period == "previous" else int(period)
    if not 1 <= number <= current - is_over:
        raise no_period()
    return number


def no_period() -> NotFound:
    return NotFound("period_not_found", "period: The board has no such period, or has not kept it.")


def read(
    game: Game, name: str, selection: Selection, reader: Callable[[Readable], Answer]
) -> Answer | Coroutine[Any, Any, Answer]:
    """It needs awaiting only for a period that has left memory."""
    view = game.replica.view
    named = board_named(view, name)
    if named.layout.is_endless and selection.period is selection.segment is selection.league_of is None:
        return reader(named.ranking)
    number = period_number(named, selection.period)
    board = named if number == current_number(named) else view.inner_boards(SEALED, named.period.series).get(number)
    if board is None:
        return _read_archive(game, named, number, selection, reader)

    def group(key: bytes) -> Readable:
        return _with_gaps(view, board.id, board.groups.ranking(key) if key else board.ranking, board.is_frozen())

    return reader(_selected(group, selection))


async def _read_archive(
    game: Game, named: Board, number: int, selection: Selection, reader: Callable[[Readable], Answer]
) -> Answer:
    database = game.context.database
    rows = await database.fetch("closed_periods", game.id, named.period.series, number, 1)
    if not rows or rows[0]["number"] != number:
        raise no_period()
    archive = Archive(database, game.id, rows[0]["board"], layout_for(rows[0]["rules"], RULED), rows[0]["total"])

    def group(key: bytes) -> Readable:
        return _with_gaps(game.replica.view, archive.board_id, archive.group(key), True)

    return await archive.answer(lambda: reader(_selected(group, selection)))


def _with_gaps(view: View, board_id: int, ranking: Readable, is_final: bool) -> Readable:
    if not is_final:
        return ranking
    erased = view.inner_board(ERASED, board_id)
    return cast(
        Readable, WithGaps(ranking, lambda player: view.is_hidden(player) or view.extra_for(erased, player) is not None)
    )


def _selected(group: Callable[[bytes], Readable], selection: Selection) -> Readable:
    whole = group(b"")
    rules = whole.layout.rules
    if selection.segment is not None:
        name, _, value = selection.segment.partition(":")
        if selection.league_of is not None:
            raise Invalid("invalid_field", "segment: Ask for either a segment or a league.")
        if name not in rules.segments or not value:
            known = ", ".join(rules.segments) or "none"
            raise Invalid("invalid_field", f"segment: Give it as name:value. The board's segments are: {known}.")
        return group(selection.segment.encode())
    if selection.league_of is None:
        return whole
    if rules.leagues is None:
        raise Invalid("invalid_field", "league_of: The board has no leagues in this period.")
    found = whole.locate(codec.checked_id("league_of", selection.league_of))
    if found is None or (league := found[1].league) is None:
        raise no_entry(selection.league_of)
    return group(league_group(league.tier, league.number))
