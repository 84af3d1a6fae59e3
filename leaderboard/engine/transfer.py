"""Import and export of a board's whole entries."""

import inspect
from collections.abc import AsyncGenerator, Callable
from contextlib import closing
from typing import TypeVar

from msgspec.structs import replace

from leaderboard.core.exporting import Sheet, Walk
from leaderboard.core.importing import Imports
from leaderboard.core.ranking import Ranking
from leaderboard.core.submissions import board_named, check_period
from leaderboard.model import Imported, WholeEntry

from . import selection
from .game import Game
from .idempotency import Attempt
from .owner import Owner, Written
from .readable import Readable
from .selection import Selection

Answer = TypeVar("Answer")

SLICE_ENTRIES = 1_000
FINAL_SLICE_ENTRIES = 2_000  # each costs two queries


async def import_entries(
    game: Game,
    name: str,
    entries: list[WholeEntry],
    attempt: Attempt | None,
    *,
    period: str | None,
    if_absent: bool,
    dry_run: bool,
) -> Written[Imported]:
    def change(owner: Owner) -> int:
        board = board_named(owner.shards, name)
        check_period(board, period)
        imports = Imports(board, entries, owner.shards.now)
        return 0 if dry_run else imports.apply(owner.writer, if_absent)

    if dry_run:
        owner = await game.require_owner()
        owner.shards.advance_time(game.context.settings.clock())
        written = Written(game.replica.version, change(owner))
    else:
        written = await game.write(change, attempt, lambda changed: b"%d" % changed)
    changed = int(written.note) if written.value is None else written.value
    return Written(written.version, Imported(len(entries), changed, written.version), written.replayed)


class Export:
    """One version of a ranking, a slice at a time."""

    version: int

    def __init__(self, game: Game, name: str, wanted: Selection, is_csv: bool) -> None:
        self._game = game
        self._name = name
        self._wanted = wanted
        self._is_csv = is_csv

    async def pieces(self) -> AsyncGenerator[bytes]:
        """The first piece is the header, and fixes `version`."""
        named = board_named(self._game.replica.view, self._name)
        self._wanted = replace(self._wanted, period=str(selection.period_number(named, self._wanted.period)))
        ranking = await self._read(lambda ranking: ranking)
        self.version = self._game.replica.version
        sheet = Sheet(ranking.layout, self._is_csv)
        if isinstance(ranking, Ranking):
            with closing(Walk(ranking)) as walk:
                yield sheet.header()
                while walk.remaining:
                    yield sheet.rows(walk.take(SLICE_ENTRIES))
            return
        yield sheet.header()
        for start in range(0, ranking.count, FINAL_SLICE_ENTRIES):
            yield sheet.rows(await self._final_slice(ranking.board_id, start))

    async def _final_slice(self, board_id: int, start: int) -> list[tuple[int, bytes]]:
        """Final ranks never change, but may move from memory to the archive, or be deleted."""

        def stored(ranking: Readable) -> list[tuple[int, bytes]]:
            if ranking.board_id != board_id:
                raise selection.no_period()
            return ranking.stored(start, min(start + FINAL_SLICE_ENTRIES, ranking.count))

        return await self._read(stored)

    async def _read(self, reader: Callable[[Readable], Answer]) -> Answer:
        answer = selection.read(self._game, self._name, self._wanted, reader)
        return await answer if inspect.iscoroutine(answer) else answer  # type: ignore[return-value]
