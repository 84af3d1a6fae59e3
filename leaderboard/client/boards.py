"""One board."""

import itertools
from collections.abc import AsyncGenerator, Iterable, Mapping, Sequence
from contextlib import aclosing
from types import NoneType
from typing import Any, Literal, Unpack

import msgspec

from leaderboard import limits
from leaderboard.model import Imported, PeriodInfo, Tier, WholeEntry

from .modes import Handle, Mode, iteration, operation
from .session import Session, given, segment
from .types import (
    AnyScore,
    BatchResult,
    BoardInfo,
    Details,
    Entry,
    Freshness,
    Group,
    Page,
    Range,
    Result,
    Rules,
    ScoreRank,
    Selection,
    Stats,
    Submission,
    Submitted,
    Top,
)

Scores = Mapping[str, AnyScore] | Iterable[Submission | tuple[str, AnyScore]]

# Small enough that the largest ids and metadata still fit a request.
SCORES_PER_BATCH = 1_000


def submissions_of(scores: Scores) -> Iterable[Any]:
    for each in scores.items() if isinstance(scores, Mapping) else scores:
        yield each if isinstance(each, Mapping) else dict(zip(("player", "score"), each, strict=True))


class Board(Handle[Mode]):
    def __init__(self, session: Session, game_path: str, name: str) -> None:
        super().__init__(session, f"{game_path}/boards/{segment(name)}")
        self.name = name
        self._game_path = game_path

    def _entry_path(self, player: str) -> str:
        return f"{self._path}/entries/{segment(player)}"

    # Rules

    @operation
    async def create(self, /, **rules: Unpack[Rules]) -> BoardInfo:
        """Harmless if the board exists with the same rules, and a `Conflict` if they differ."""
        return await self._session.write("PUT", self._path, BoardInfo, rules)

    @operation
    async def update(self, /, **rules: Unpack[Rules]) -> BoardInfo:
        return await self._session.write("PATCH", self._path, BoardInfo, rules)

    @operation
    async def info(self, **freshness: Unpack[Freshness]) -> BoardInfo:
        return await self._session.read(self._path, BoardInfo, freshness)

    @operation
    async def delete(self) -> None:
        await self._session.write("DELETE", self._path, NoneType)

    # Writing

    @operation
    async def submit(
        self, player: str, score: AnyScore, *, idempotency_key: str | None = None, **details: Unpack[Details]
    ) -> Result:
        """Give `idempotency_key` to make it safe to repeat from another process too."""
        body = {"player": player, "score": score, **details}
        return await self._session.write("POST", f"{self._path}/scores", Result, body, idempotency_key)

    @operation
    async def submit_batch(
        self,
        scores: Scores,
        *,
        results: bool = False,
        period: int | str | None = None,
        idempotency_key: str | None = None,
    ) -> BatchResult:
        """Up to 10,000 scores, all or none."""
        body = given(board=self.name, scores=list(submissions_of(scores)), results=results, period=period)
        return await self._session.write("POST", f"{self._game_path}/scores", BatchResult, body, idempotency_key)

    @operation
    async def submit_many(self, scores: Scores, *, idempotency_key: str | None = None) -> int:
        """Any number of scores, in order and in batches. If one batch fails, those before it still count."""
        pending, accepted = iter(submissions_of(scores)), 0
        while batch := list(itertools.islice(pending, SCORES_PER_BATCH)):
            body, key = {"board": self.name, "scores": batch}, idempotency_key and f"{idempotency_key}:{accepted}"
            accepted += (
                await self._session.write("POST", f"{self._game_path}/scores", BatchResult, body, key)
            ).accepted
        return accepted

    @operation
    async def set_metadata(
        self, player: str, metadata: Mapping[str, Any] | None, *, period: int | str | None = None
    ) -> Result:
        return await self._session.write(
            "PATCH", self._entry_path(player), Result, {"metadata": metadata}, period=period
        )

    @operation
    async def remove(self, player: str, *, period: int | str | None = None) -> None:
        await self._session.write("DELETE", self._entry_path(player), NoneType, period=period)

    # Reading

    @operation
    async def top(self, limit: int = 10, **within: Unpack[Range]) -> list[Entry]:
        """The first entries. More than 1,000 take several reads."""
        query = {**within, "limit": min(limit, limits.PAGE_ENTRIES)}
        found: list[Entry] = []
        async with aclosing(self._session.listed(f"{self._path}/entries", "entries", Entry, query)) as entries:
            async for entry in entries:
                found.append(entry)
                if len(found) == limit:
                    break
        return found

    @operation
    async def page(
        self, limit: int = 100, *, offset: int | None = None, cursor: str | None = None, **within: Unpack[Range]
    ) -> Page:
        query = {**within, "limit": limit, "offset": offset, "cursor": cursor}
        return await self._session.read(f"{self._path}/entries", Page, query)

    @iteration
    def entries(self, **within: Unpack[Range]) -> AsyncGenerator[Entry]:
        """Every entry, by following cursors. For one consistent version, use `export`."""
        return self._session.listed(f"{self._path}/entries", "entries", Entry, within)

    @operation
    async def entry(self, player: str, **selection: Unpack[Selection]) -> Entry:
        """Raises `NotFound` with the code `entry_not_found` if the player has none."""
        return await self._session.read(self._entry_path(player), Entry, selection)

    @operation
    async def around(self, player: str, limit: int = 11, **selection: Unpack[Selection]) -> Page:
        return await self._session.read(f"{self._entry_path(player)}/around", Page, {**selection, "limit": limit})

    @operation
    async def lookup(self, players: Iterable[str], *, presence: bool = False, **selection: Unpack[Selection]) -> Group:
        """A friends board: these players in the board's order."""
        body = {"players": list(players), "presence": presence}
        return await self._session.read(f"{self._path}/lookup", Group, selection, body)

    @operation
    async def rank_of_score(
        self, score: AnyScore, subscores: Sequence[int] = (), **selection: Unpack[Selection]
    ) -> ScoreRank:
        query = {**selection, "score": score, "subscores": ",".join(map(str, subscores)) or None}
        return await self._session.read(f"{self._path}/rank", ScoreRank, query)

    @operation
    async def stats(self, buckets: int = 20, **selection: Unpack[Selection]) -> Stats:
        return await self._session.read(f"{self._path}/stats", Stats, {**selection, "buckets": buckets})

    @iteration
    def history(self, player: str, *, period: int | str | None = None) -> AsyncGenerator[Submitted]:
        """Newest first."""
        query = {"period": period, "limit": 100}
        return self._session.listed(f"{self._entry_path(player)}/history", "history", Submitted, query)

    @iteration
    def watch(self, limit: int = 10, **selection: Unpack[Selection]) -> AsyncGenerator[Top]:
        """The top of the board now, and whenever it changes. It connects again by itself."""
        return self._session.follow(f"{self._path}/stream", Top, {**selection, "limit": limit})

    # Periods and leagues

    @iteration
    def periods(self) -> AsyncGenerator[PeriodInfo]:
        """Newest first."""
        return self._session.listed(f"{self._path}/periods", "periods", PeriodInfo)

    @operation
    async def close_period(self, period: int) -> PeriodInfo:
        return await self._session.write("POST", f"{self._path}/periods/{segment(period)}/close", PeriodInfo)

    @operation
    async def tier(self, player: str) -> str:
        return (await self._session.read(f"{self._path}/tiers/{segment(player)}", Tier)).tier

    @operation
    async def set_tier(self, player: str, tier: str) -> None:
        await self._session.write("PUT", f"{self._path}/tiers/{segment(player)}", NoneType, Tier(tier))

    # In bulk

    @operation
    async def import_entries(
        self,
        entries: Sequence[WholeEntry | Mapping[str, Any]] | msgspec.Raw,
        *,
        if_absent: bool = False,
        dry_run: bool = False,
        period: int | str | None = None,
    ) -> Imported:
        """Set up to 2,000 whole entries, all or none. They look like the lines of a JSON Lines export."""
        how: dict[str, Any] = {"if_absent": if_absent, "dry_run": dry_run, "period": period}
        return await self._session.write("POST", f"{self._path}/import", Imported, {"entries": entries}, **how)

    @iteration
    def export(self, format: Literal["csv", "jsonl"] = "csv", **selection: Unpack[Selection]) -> AsyncGenerator[bytes]:
        """The pieces of a file that holds one version of the board."""
        return self._session.stream(f"{self._path}/export", {**selection, "format": format})
