"""Reads of a period whose ranks are final. A player hidden or erased since then leaves a gap.

The reads themselves are plain functions of a `Readable`, written once for memory and Postgres.
Here, one that needs rows which are not at hand is stopped, and run again when they are.
"""

import bisect
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import asyncpg

from leaderboard import limits
from leaderboard.core.buffer import Buffer
from leaderboard.core.entry import order_bytes, player_of
from leaderboard.core.layout import DENSE_RANKS, ORDINAL_RANKS, Layout
from leaderboard.core.ranked import Ranked
from leaderboard.model import Entry
from leaderboard.storage.columns import sql_text
from leaderboard.storage.database import Database

from .readable import Readable

Answer = TypeVar("Answer")
Query = tuple[Any, ...]  # a statement's name, and its arguments after the game and the board

AFTER_EVERY_PLACE = b"\xff" * (2 * limits.ID_BYTES)
READ_SECONDS = 10.0


class _NotAtHand(Exception):
    pass


class Archive:
    """One closed period, for the length of one read."""

    def __init__(self, database: Database, game_id: int, board_id: int, layout: Layout, total: int) -> None:
        self.board_id = board_id
        self.layout = layout
        self.total = total
        self._database = database
        self._game_id = game_id
        self._fetched: dict[Query, list[asyncpg.Record]] = {}

    def rows(self, *query: Any) -> list[asyncpg.Record]:
        if query not in self._fetched:
            raise _NotAtHand(*query)
        return self._fetched[query]

    def group(self, group: bytes) -> Readable:
        return _ArchivedRanking(self, group)

    async def answer(self, read: Callable[[], Answer]) -> Answer:
        while True:
            try:
                return read()
            except _NotAtHand as missing:
                query = missing.args
            self._fetched[query] = await self._database.fetch(
                query[0], self._game_id, self.board_id, *query[1:], seconds=READ_SECONDS
            )


class _ArchivedRanking(Ranked):
    """Each question is an index lookup, or a binary search of them."""

    def __init__(self, archive: Archive, group: bytes) -> None:
        self._archive = archive
        self._group = group
        self._expected: dict[bytes, asyncpg.Record | None] = {}
        total = archive.total if not group else last["total"] if (last := self._last()) else 0
        super().__init__(archive.board_id, archive.layout, total)

    def _rows(self, name: str, *arguments: Any) -> list[asyncpg.Record]:
        return self._archive.rows(name, self._group, *arguments)

    def _last(self) -> asyncpg.Record | None:
        return next(iter(self._rows("archived_last")), None)

    def _from_position(self, position: int) -> asyncpg.Record | None:
        return next(iter(self._rows("archived_from_position", position, 1)), None)

    def _from_place(self, probe: Buffer, at: int, depth: int, after_equals: bool) -> asyncpg.Record | None:
        place = order_bytes(probe, at, depth) + (AFTER_EVERY_PLACE if after_equals else b"")
        return next(iter(self._rows("archived_from_place", place)), None)

    def _entry(self, row: asyncpg.Record) -> Entry:
        entry: Entry = self.layout.unpack(Buffer(row["entry"]), 0, row["rank"])
        return entry

    def count_before(self, probe: Buffer, at: int, depth: int, with_equals: bool) -> int:
        row = self._from_place(probe, at, depth, with_equals)
        return int(row["position"]) if row else self.count

    def rank_for(self, probe: Buffer, at: int, depth: int) -> int:
        if row := self._from_place(probe, at, depth, self.layout.numbering == ORDINAL_RANKS):
            return int(row["rank"])
        if self.layout.numbering == DENSE_RANKS and (last := self._last()):
            return int(last["rank"]) + 1
        return self.count + 1

    def count_ranked_above(self, rank: int) -> int:
        if self.layout.numbering == ORDINAL_RANKS:
            return min(rank - 1, self.count)

        def reaches_rank(position: int) -> bool:
            row = self._from_position(position)
            return row is None or row["rank"] >= rank

        return bisect.bisect_left(range(self.count), True, min(rank - 1, self.count), key=reaches_rank)

    def expect(self, players: list[bytes]) -> None:
        rows = self._rows("archived_players", tuple(dict.fromkeys(map(sql_text, players))))
        self._expected = dict.fromkeys(players) | {player_of(Buffer(row["entry"]), 0): row for row in rows}

    def locate(self, player: bytes) -> tuple[int, Entry] | None:
        if player not in self._expected:
            self.expect([player])
        row = self._expected[player]
        return (row["position"], self._entry(row)) if row else None

    def entries(self, start: int, stop: int) -> list[Entry]:
        return [self.layout.unpack(Buffer(packed), 0, rank) for rank, packed in self.stored(start, stop)]

    def stored(self, start: int, stop: int) -> list[tuple[int, bytes]]:
        rows = self._rows("archived_from_position", start, stop - start) if start < stop else []
        return [(row["rank"], row["entry"]) for row in rows if row["position"] < stop]

    def place_at(self, position: int) -> bytes:
        return b""

    def value_at(self, position: int) -> int | None:
        row = self._from_position(position) or self._last()
        return self.layout.value_in(Buffer(row["entry"]), 0) if row else None


class WithGaps:
    """A final ranking, less the players who are gone."""

    def __init__(self, final: Readable, is_gone: Callable[[bytes], bool]) -> None:
        self._final = final
        self._is_gone = is_gone

    def __getattr__(self, name: str) -> Any:
        return getattr(self._final, name)

    def locate(self, player: bytes) -> tuple[int, Entry] | None:
        return None if self._is_gone(player) else self._final.locate(player)

    def entries(self, start: int, stop: int) -> Sequence[Entry]:
        return [entry for entry in self._final.entries(start, stop) if not self._is_gone(entry.player.encode())]

    def stored(self, start: int, stop: int) -> list[tuple[int, bytes]]:
        return [each for each in self._final.stored(start, stop) if not self._is_gone(player_of(Buffer(each[1]), 0))]

    def place_at(self, position: int) -> bytes:
        """Positions are final, and a place would name whoever is there."""
        return b""
