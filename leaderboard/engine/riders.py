"""SQL that must be atomic with a commit's records. None of it can fail for a business reason."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from leaderboard import codec
from leaderboard.storage.columns import sql_text

EVERY_PERIOD = 2**31 - 1


@dataclass(slots=True)
class Riders:
    events: list[tuple[str, Any]] = field(default_factory=list)  # type and data
    closed_boards: list[int] = field(default_factory=list)
    doomed: list[tuple[int, int]] = field(default_factory=list)  # a series, and its last period to delete
    erased: list[tuple[int, bytes]] = field(default_factory=list)  # a closed board or 0 for all, and a player
    hidden: dict[bytes, bool] = field(default_factory=dict)
    jobs: list[tuple[str, str, Any]] = field(default_factory=list)  # kind, subject and payload
    ended_matches: list[tuple[bytes, Any]] = field(default_factory=list)  # id and report

    def arguments(self, now: datetime) -> list[Any]:
        return [
            now,
            [kind for kind, _ in self.events],
            [codec.encode(data).decode() for _, data in self.events],
            self.closed_boards,
            [series for series, _ in self.doomed],
            [number for _, number in self.doomed],
            [board_id for board_id, _ in self.erased],
            [sql_text(player) for _, player in self.erased],
            [player for _, player in self.erased],
            [sql_text(player) for player, is_hidden in self.hidden.items() if is_hidden],
            [sql_text(player) for player, is_hidden in self.hidden.items() if not is_hidden],
            [kind for kind, _, _ in self.jobs],
            [subject for _, subject, _ in self.jobs],
            [codec.encode(payload).decode() for _, _, payload in self.jobs],
            [match for match, _ in self.ended_matches],
            [codec.encode(report).decode() for _, report in self.ended_matches],
        ]
