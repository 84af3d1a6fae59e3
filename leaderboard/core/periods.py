"""A board's life: made, one period after another, dropped. Each step is logged by the shards."""

from typing import Any

from msgspec.structs import replace

from leaderboard.changes import BoardDropped, BoardState, Period

from .board import ATTEMPTS, ERASED, FROZEN, NAMED, OPEN, OVER, SEALED, SEATS, SETTLING, SHADOW, STEP, TIERS, Board
from .layout import RULED, Layout, layout_for

# The shards, which call these when the clock has passed a board's time.
Decider = Any


def begin_period(shards: Decider, name: bytes, layout: Layout, before: Period | None, expires_at: int = 0) -> Board:
    """Periods in which the board could not be reached are skipped, not made empty."""
    board_id = shards.next_board_id()
    series, number, not_before = (before.series, before.number + 1, before.ends_at) if before else (board_id, 1, 0)
    times = layout.schedule.period_at(shards.milliseconds(), not_before)
    period = Period(series, number, *(times or (not_before, 0)), OPEN if times else OVER)
    shards.change(BoardState(board_id, name, layout.stored_rules, RULED, expires_at, period))
    board: Board = shards.board_by_id(board_id)
    return board


def end_period(shards: Decider, board: Board, ends_at: int) -> Board:
    """Seal the board's period, and return its successor."""
    state = board.state()
    period = replace(board.period, ends_at=ends_at, phase=SETTLING, next_rules=b"")
    next_layout = layout_for(board.period.next_rules or state.rules, RULED)
    shards.change(replace(state, expires_at=0, period=period, place=(SEALED, period.series, period.number)))
    for step in list(shards.inner_boards(STEP, board.id).values()):
        if step.expires_at > ends_at:
            shards.change(replace(step.state(), expires_at=0))  # the window stops where the period does
    successor = begin_period(shards, state.name, next_layout, period, state.expires_at)
    settle(shards, period.series)
    return successor


def settle(shards: Decider, series: int) -> None:
    """Make the ranks final in those of a series' periods whose time has come, oldest first."""
    for _, board in sorted(shards.inner_boards(SEALED, series).items()):
        if board.period.phase == FROZEN:
            continue
        steps = shards.inner_boards(STEP, board.id).values()
        if board.due_at > shards.milliseconds() or any(step.expires_at for step in steps):
            return
        shards.change(replace(board.state(), period=replace(board.period, phase=FROZEN, frozen_stamp=shards.stamp + 1)))


def follow_clock(shards: Decider, board: Board) -> None:
    """Log what the clock has brought to a board or a sealed period, which may be its expiry."""
    if board.role == NAMED:
        shards.board(board.name)
    elif board.role == SEALED:
        settle(shards, board.parent)


def retime(shards: Decider, board: Board, layout: Layout, next_rules: bytes) -> None:
    """Give a board new rules, under which its period may start or end at another time."""
    period, now = replace(board.period, next_rules=next_rules), shards.milliseconds()
    running = period.phase == OPEN and period.starts_at <= now
    old, new = board.layout.schedule, layout.schedule
    if not running or (old.starts_at, old.ends_at) != (new.starts_at, new.ends_at):
        times = new.period_at(now, period.starts_at if running else now if period.number > 1 else 0)
        if times:
            period = replace(period, starts_at=times[0], ends_at=times[1], phase=OPEN)
        else:
            period = replace(period, ends_at=now) if running else replace(period, ends_at=0, phase=OVER)
    shards.change(replace(board.state(), rules=layout.stored_rules, period=period))
    if shadow := shards.inner_board(SHADOW, board.id):
        shards.change(replace(shadow.state(), rules=layout.stored_rules))


def drop_board(shards: Decider, board: Board) -> None:
    """With all that serves it."""
    places = [(role, board.id) for role in (SHADOW, ERASED, STEP, ATTEMPTS, SEATS)]
    if board.role == NAMED and board.layout.kind == RULED:
        places += [(SEALED, board.period.series), (TIERS, board.period.series)]
        if board.period.number > 1:
            shards.dropped_series.append(board.period.series)
    for role, parent in places if shards.has_inner_boards() else ():
        for inner in list(shards.inner_boards(role, parent).values()):
            drop_board(shards, inner)
    shards.change(BoardDropped(board.id))
