"""What the clients take and return. A whole score is an `int` and any other a `Decimal`, so no digit is lost."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from decimal import Decimal
from typing import Any, Literal, Required, TypedDict

from msgspec import Struct

from leaderboard.model import League
from leaderboard.rules import Operator, Order

Score = int | Decimal
AnyScore = int | Decimal | float | str
Json = dict[str, Any]


class Freshness(TypedDict, total=False):
    min_version: int
    consistency: Literal["eventual", "strong"]


class Selection(Freshness, total=False):
    period: int | str | None  # an id, `current` or `previous`
    segment: str | None  # name:value
    league_of: str | None


class Range(Selection, total=False):
    min_score: AnyScore
    max_score: AnyScore
    min_rank: int
    max_rank: int


class Details(TypedDict, total=False):
    subscores: Sequence[int]
    metadata: Mapping[str, Any] | None
    operator: Operator  # for corrections
    segments: Mapping[str, str | None]
    period: int | str


class Submission(Details, total=False):
    player: Required[str]
    score: Required[AnyScore]
    board: str


class Rules(TypedDict, total=False):
    order: Order
    operator: Operator
    score_type: Literal["int", "decimal", "float"]
    decimals: int | None
    subscores: list[Json]
    tiebreak: Literal["earliest", "player"]
    ranking: Literal["ordinal", "shared", "dense"]
    min_score: Score | None
    max_score: Score | None
    metadata: Json | None
    reset: Json | None
    starts_at: datetime | None
    ends_at: datetime | None
    max_attempts: int | None
    window: Json | None
    feeds: list[str]
    segments: list[str]
    leagues: Json | None
    max_entries: int | None
    rewards: list[Json]
    settle_after: str
    keep_periods: int | None


class BoardInfo(Rules, total=False):
    id: Required[str]
    period: int | None
    total: int


class OfRanking(Struct, kw_only=True):
    stale: bool = False  # the node that was read could not vouch that it is current


class _Placed(OfRanking, kw_only=True, omit_defaults=True):
    subscores: tuple[int, ...] = ()
    metadata: Json | None = None
    attempts: int | None = None
    segments: dict[str, str] | None = None
    league: League | None = None


class Entry(_Placed):
    rank: int
    player: str
    score: Score
    achieved_at: datetime
    total: int | None = None
    top_percent: float | None = None
    group_rank: int | None = None


class Result(_Placed):
    """An entry after a write. It has no rank if its player is hidden, or outside `max_entries`."""

    player: str
    score: Score | None
    rank: int | None
    achieved_at: datetime | None
    changed: bool
    version: int
    skipped: list[str] = []


class Standing(_Placed):
    board: str
    period: int
    rank: int | None  # None while the player is hidden
    score: Score
    achieved_at: datetime
    total: int
    top_percent: float | None


class BatchResult(Struct):
    accepted: int
    version: int
    results: list[Result] = []
    skipped: list[str] = []


class Page(OfRanking):
    entries: list[Entry]
    total: int
    next_cursor: str | None = None
    previous_cursor: str | None = None


class Top(Struct):
    entries: list[Entry]
    total: int
    version: int
    period: int
    stale: bool


class Group(OfRanking):
    entries: list[Entry]
    total: int
    missing: list[str]
    online: list[str] | None = None  # if presence was asked for


class ScoreRank(OfRanking):
    score: Score
    rank: int
    total: int


class Bucket(Struct):
    min: Score
    max: Score
    count: int


class Stats(OfRanking):
    count: int
    min: Score | None
    max: Score | None
    quantiles: dict[str, Score]
    histogram: list[Bucket]


class Submitted(Struct):
    submitted_at: datetime
    period: int
    score: Score
    result: Score
    changed: bool
    version: int
    subscores: tuple[int, ...] = ()


class GameInfo(Struct):
    id: str
    version: int


class LogRecord(Struct, omit_defaults=True):
    version: int
    at: datetime
    kind: str
    board: str | None = None  # None once the board or its period has left memory
    board_id: int | None = None
    part: str | None = None
    player: str | None = None
    score: Score | None = None
    result: Score | None = None
    rules: Json | None = None
    key: str | None = None
    scopes: list[str] | None = None


class LogPage(Struct):
    records: list[LogRecord]
    next_before: int | None
