"""Listing and closing periods, and the events that tell of them."""

from typing import Any

import msgspec

from leaderboard.core.board import OPEN, OVER, SEALED, Board
from leaderboard.core.layout import RULED
from leaderboard.core.periods import end_period
from leaderboard.core.submissions import board_named
from leaderboard.errors import Conflict
from leaderboard.model import PeriodInfo
from leaderboard.schedule import time_at

from .committer import VIEW_SECONDS
from .game import Game
from .idempotency import Attempt
from .owner import Owner, Written
from .selection import no_period, period_number

# A small period is archived before its close is answered.
CLOSING_SECONDS = 2.0


def period_info(board: Board, now: int) -> PeriodInfo:
    period = board.period
    times = (period.number, time_at(period.starts_at), time_at(period.ends_at))
    if period.phase == OPEN:
        return PeriodInfo(*times, "scheduled" if now < period.starts_at else "open", board.count)
    return PeriodInfo(*times, "settling", board.count)


async def periods_from(game: Game, name: str, last_number: int, limit: int) -> list[PeriodInfo]:
    """Newest first."""
    view = game.replica.view
    named = board_named(view, name)
    if named.layout.kind != RULED:
        return [PeriodInfo(1, None, None, "open", named.count)]
    boards = [named, *view.inner_boards(SEALED, named.period.series).values()]
    found = {each.period.number: period_info(each, view.milliseconds()) for each in boards if each.period.phase != OVER}
    if len(boards) < named.period.number:
        for row in await game.context.database.fetch(
            "closed_periods", game.id, named.period.series, last_number, limit
        ):
            times = (time_at(row["starts_at"]), time_at(row["ends_at"]))
            found.setdefault(row["number"], PeriodInfo(row["number"], *times, "closed", row["total"]))
    return [found[number] for number in sorted(found, reverse=True) if number <= last_number][:limit]


async def close_period(game: Game, name: str, period: str, attempt: Attempt | None) -> Written[PeriodInfo]:
    def change(owner: Owner) -> int:
        board = board_named(owner.shards, name)
        if board.layout.kind != RULED:
            raise Conflict("no_periods", "board: It was made over the Redis protocol, and has no periods to close.")
        if not period.isdigit():
            raise no_period()  # a retry of `current` would close the next one too
        number = period_number(board, period)
        if number == board.period.number:
            if owner.shards.now < board.period.starts_at:
                raise Conflict(
                    "board_not_started", "period: It has not started. Change starts_at, or delete the board."
                )
            end_period(owner.shards, board, owner.shards.now)
        return number

    written = await game.write(change, attempt)
    if upkeep := game.upkeep:
        await upkeep.closing.finish(CLOSING_SECONDS)
        await game.replica.reach(game.committed_version(), VIEW_SECONDS)
    number = int(period)
    listed = await periods_from(game, name, number, 1)
    info = listed[0] if listed and listed[0].id == number else PeriodInfo(number, None, None, "closed", 0)
    return Written(max(written.version, game.replica.version), info, written.replayed)


async def events_after(game: Game, after: int, limit: int) -> list[dict[str, Any]]:
    rows = await game.context.database.fetch("events_after", game.id, after, limit)
    return [
        {"id": event_id, "type": kind, "created_at": created_at, **msgspec.json.decode(data)}
        for event_id, kind, created_at, data in rows
    ]
