"""What a read may ask of a ranking, whether it is in the view or in the archive."""

from collections.abc import Sequence
from typing import Protocol

from leaderboard.core.buffer import Buffer
from leaderboard.core.layout import Layout
from leaderboard.model import Entry


class Readable(Protocol):
    """See `core.ranking.Ranking` for each."""

    board_id: int
    count: int
    layout: Layout

    def count_before(self, probe: Buffer, at: int, depth: int, with_equals: bool) -> int: ...

    def count_better(self, value: int, with_equals: bool) -> int: ...

    def count_ranked_above(self, rank: int) -> int: ...

    def rank_for(self, probe: Buffer, at: int, depth: int) -> int: ...

    def expect(self, players: list[bytes]) -> None: ...

    def locate(self, player: bytes) -> tuple[int, Entry] | None: ...

    def entries(self, start: int, stop: int) -> Sequence[Entry]: ...

    def stored(self, start: int, stop: int) -> list[tuple[int, bytes]]: ...

    def place_at(self, position: int) -> bytes:
        """Empty where a cursor should hold the position instead."""

    def value_at(self, position: int) -> int | None: ...
