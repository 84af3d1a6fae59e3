"""A table of entries. Callers see the named ones; the others serve a named one from within."""

from typing import Final

import cython
from cython import bint, ccall, cclass, cfunc, declare, final, inline, longlong as i64

from leaderboard.changes import BoardState, Period

from .buffer import prefetch_object
from .groups import Groups
from .layout import Layout
from .ranking import Ranking

# Roles. A series is all the periods of one named board, and has the id of the first.
NAMED: Final = 0
SEALED: Final = 1  # a period that has ended, under its series and number
SHADOW: Final = 2  # a board's entries of hidden players
HIDDEN: Final = 3  # the game's hidden players
TIERS: Final = 4  # each player's league tier, under the series
ERASED: Final = 5  # players erased from a period since its ranks became final
# Only the shards hold the entries of these.
STEP: Final = 6  # what each player scored in one step of a window, under the board and the step's number
ATTEMPTS: Final = 7
SEATS: Final = 8  # for each tier, the league seats taken

# A shadow's id is its board's with this bit, so that a player's history can be read without it.
SHADOW_ID_BIT: Final = 0x40000000

# Phases of a period.
OPEN: Final = 0
OVER: Final = 1  # no period at all: the board's last has ended
SETTLING: Final = 2
FROZEN: Final = 3  # its ranks are final, and it is being archived


@final
@cython.no_gc
@cclass
class Board:
    id = declare(i64, visibility="readonly")
    name = declare(bytes, visibility="readonly")
    layout = declare(Layout, visibility="readonly")
    count = declare(i64, visibility="readonly")
    role = declare(i64, visibility="readonly")
    parent = declare(i64, visibility="readonly")
    number = declare(i64, visibility="readonly")
    # Unix milliseconds, or 0.
    expires_at = declare(i64, visibility="readonly")
    due_at = declare(i64, visibility="readonly")  # when the clock next changes something
    # The view ranks every board. The shards do so only where a write depends on it.
    ranking = declare(Ranking, visibility="readonly")
    groups = declare(Groups, visibility="readonly")
    noted_in: i64  # the view's last round of changes that has it
    _period: Period | None

    def __init__(self, board_id: i64) -> None:
        self.id = board_id
        self.count = self.noted_in = 0

    @property
    def period(self) -> Period:
        """Only a board made with rules has one, and its sealed periods."""
        assert self._period is not None
        return self._period

    @cfunc
    def define(self, state: BoardState, layout: Layout) -> None:
        self.name = state.name
        self.layout = layout
        self.expires_at = self.due_at = state.expires_at
        self.role, self.parent, self.number = state.place
        period = self._period = state.period
        if period is None or period.phase == OVER:
            return
        if period.phase == FROZEN:
            self.due_at = 1
        elif period.phase == SETTLING:
            self.due_at = period.ends_at + layout.schedule.settle_after
        elif period.ends_at:
            self.due_at = min(period.ends_at, self.expires_at or period.ends_at)

    @cfunc
    @inline
    def warm(self) -> None:
        if cython.compiled:
            prefetch_object(cython.cast(cython.p_void, self.ranking))

    def state(self) -> BoardState:
        return self.redefined(self.name, self.layout, self.expires_at)

    @cfunc
    def redefined(self, name: bytes, layout: Layout, expires_at: i64) -> BoardState:
        place = (self.role, self.parent, self.number)
        return BoardState(self.id, name, layout.stored_rules, layout.kind, expires_at, self._period, place, self.count)

    @ccall
    def is_frozen(self) -> bint:
        return self.role == SEALED and self.period.phase == FROZEN
