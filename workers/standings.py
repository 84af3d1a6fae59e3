"""Keeps the SQL relation `leaderboard.standings`: the top of each board of the games that this node owns.

Only rows from a board's first changed position on are written. The work takes a bounded share of
the time, so with very many busy boards the relation lags; scores never wait for it.
"""

import asyncio
import time
from collections import deque
from typing import Any
from weakref import WeakKeyDictionary

from leaderboard.core.board import NAMED
from leaderboard.engine.context import log
from leaderboard.engine.game import Game
from leaderboard.engine.games import Games, in_slices
from leaderboard.engine.owner import Owner
from leaderboard.engine.selection import current_number
from leaderboard.model import Entry
from leaderboard.storage.columns import entry_columns, sql_text
from leaderboard.storage.database import DatabaseError

EVERY_SECONDS = 1.0
SLICE_ROWS = 250
STATEMENT_ROWS = 1000
REST_PER_SECOND_OF_WORK = 20


class Standings:
    """Of one game, for as long as it has the same owner and view."""

    def __init__(self, game: Game, owner: Owner, stored_boards: list[int]) -> None:
        self.generation = game.replica.generation
        self._fence = owner.committer.fence
        self._view = game.replica.view
        self._view.track_changes(True)
        self._waiting = deque(stored_boards)
        self._ticks: dict[int, int] = {}

    def begin_round(self) -> None:
        if not self._waiting:
            self._waiting.extend(self._view.take_changed())

    async def write_some(self, game: Game) -> bool:
        """True while the round has more."""
        boards: list[tuple[int, str | None, int, int]] = []
        found: list[tuple[int, int, Entry]] = []
        while self._waiting and len(found) + len(boards) < STATEMENT_ROWS:
            self._collect(self._waiting.popleft(), game.context.settings.standings_top, boards, found)
        version = game.replica.version
        rows: list[tuple[Any, ...]] = []
        for start in range(0, len(found), SLICE_ROWS):
            await asyncio.sleep(0)
            rows += [
                (board_id, position, entry.rank, *entry_columns(entry))
                for board_id, position, entry in found[start : start + SLICE_ROWS]
            ]
        if boards:
            columns = [*zip(*boards, strict=True), *(zip(*rows, strict=True) if rows else [()] * 8)]
            await game.context.database.fetch("write_standings", *self._fence, version, *columns)
        return bool(self._waiting)

    def _collect(
        self,
        board_id: int,
        top: int,
        boards: list[tuple[int, str | None, int, int]],
        found: list[tuple[int, int, Entry]],
    ) -> None:
        board = self._view.board_by_id(board_id)
        tick = self._ticks.pop(board_id, None)
        if board is None or board.role != NAMED or top == 0:
            boards.append((board_id, None, 0, 0))
            return
        kept = min(board.count, top)
        start = 0 if tick is None else board.ranking.first_change_since(tick)
        self._ticks[board_id] = board.ranking.tick()
        if start >= top:
            return
        boards.append((board_id, sql_text(board.name), current_number(board), kept))
        entries = board.ranking.entries(min(start, kept), kept)
        found += [(board_id, position, entry) for position, entry in enumerate(entries, start + 1)]


async def run_standings(games: Games) -> None:
    kept: WeakKeyDictionary[Owner, Standings] = WeakKeyDictionary()
    while True:
        await asyncio.sleep(EVERY_SECONDS)
        async for game in in_slices(list(games.by_id.values())):
            if (owner := game.owner) is None:
                game.replica.view.track_changes(False)
            elif game.context.lease.is_held():
                try:
                    await _refresh(game, owner, kept)
                except DatabaseError as error:
                    log.warning("Cannot refresh the standings of game %r: %s", game.name, error.reason)
                    kept.pop(owner, None)


async def _refresh(game: Game, owner: Owner, kept: WeakKeyDictionary[Owner, Standings]) -> None:
    if owner not in kept or kept[owner].generation != game.replica.generation:
        stored = await game.context.database.fetch("standing_boards", game.id)
        kept[owner] = Standings(game, owner, [row["board"] for row in stored])
    standings = kept[owner]
    standings.begin_round()
    # One game gets at most an interval at a time, so that the others have their turn.
    until = time.monotonic() + EVERY_SECONDS
    more = True
    while more and time.monotonic() < until and kept[owner].generation == game.replica.generation:
        started = time.monotonic()
        more = await standings.write_some(game)
        if (spent := time.monotonic() - started) > 0.001:
            await asyncio.sleep(min(spent * REST_PER_SECOND_OF_WORK, EVERY_SECONDS))
