"""What callers send and get, whichever way they come in."""

from datetime import datetime
from decimal import Decimal
from typing import Annotated, Literal

from msgspec import Meta, Raw, Struct

from . import limits
from .rules import NULL, Operator, Score, Text

Number = int | Decimal | float | str  # text only for infinities, which JSON lacks
Scope = Literal["read", "write", "money", "metrics", "admin"]
Int64 = Annotated[int, Meta(ge=-(2**63), le=2**63 - 1)]

OMITTED = Raw()


class Request(Struct, gc=False):
    """One that came over HTTP."""

    method: bytes
    target: bytes
    headers: dict[bytes, bytes]  # names in lower case
    body: bytes
    keep_alive: bool = True


class Body(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True, gc=False):
    pass


class Submission(Body, frozen=True):
    player: str
    score: Score
    subscores: tuple[Score, ...] = ()
    metadata: Raw = OMITTED
    operator: Operator | None = None
    segments: Annotated[dict[str, Text | None], Meta(max_length=limits.SEGMENTS)] | None = None
    period: int | str | None = None


class BatchItem(Submission, frozen=True):
    board: str | None = None


class Batch(Body, frozen=True):
    scores: Annotated[list[BatchItem], Meta(min_length=1, max_length=limits.BATCH_SCORES)]
    board: str | None = None
    results: bool = False
    period: int | str | None = None


class WholeEntry(Body, frozen=True):
    """What an export writes and an import sets."""

    player: str
    score: Score
    achieved_at: str | None = None  # text, since a datetime would lose the nanoseconds that order ties
    metadata: Raw = OMITTED
    subscores: tuple[Score, ...] = ()
    segments: Annotated[dict[str, Text | None], Meta(max_length=limits.SEGMENTS)] | None = None
    league: str | None = None  # tier:number
    player_hex: str | None = None
    rank: int | None = None  # ignored


class Import(Body, frozen=True):
    entries: Annotated[list[WholeEntry], Meta(max_length=limits.IMPORT_ENTRIES)]


class Imported(Struct):
    accepted: int
    changed: int
    version: int


class EntryPatch(Body, frozen=True):
    metadata: Raw


class Players(Body, frozen=True):
    players: Annotated[list[str], Meta(max_length=limits.LOOKUP_PLAYERS)]


class Lookup(Players, frozen=True):
    presence: bool = False


class KeyRequest(Body, frozen=True):
    scopes: Annotated[list[Scope], Meta(min_length=1, max_length=100)]
    name: Annotated[str, Meta(max_length=200)] = ""


class Tier(Body, frozen=True):
    tier: str


class League(Struct, gc=False):
    tier: str
    number: int


class Entry(Struct, omit_defaults=True, gc=False):
    rank: int
    player: str
    score: Number
    achieved_at: datetime
    subscores: tuple[int, ...] = ()
    metadata: Raw = NULL
    attempts: int | None = None
    segments: dict[str, str] | None = None
    league: League | None = None
    group_rank: int | None = None
    total: int | None = None
    top_percent: float | None = None


class Result(Struct, omit_defaults=True, gc=False):
    """An entry after a write. Only a replay finds none, if the entry has since been removed."""

    player: str
    score: Number | None
    subscores: tuple[int, ...]
    metadata: Raw
    rank: int | None
    achieved_at: datetime | None
    changed: bool
    version: int
    attempts: int | None = None
    segments: dict[str, str] | None = None
    league: League | None = None
    skipped: list[str] | None = None


class BatchResult(Struct, omit_defaults=True):
    accepted: int
    version: int
    results: list[Result] | None = None
    skipped: list[str] | None = None


class PeriodInfo(Struct):
    id: int
    starts_at: datetime | None
    ends_at: datetime | None
    state: Literal["scheduled", "open", "settling", "closed"]
    total: int


class Submitted(Struct, omit_defaults=True):
    submitted_at: datetime
    period: int
    score: Number
    result: Number
    changed: bool
    version: int
    subscores: tuple[int, ...] = ()  # of the result


class Group(Struct, omit_defaults=True):
    entries: list[Entry]
    total: int
    missing: list[str]
    online: list[str] | None = None


class ScoreRank(Struct):
    score: Number
    rank: int
    total: int


class Bucket(Struct):
    min: Number
    max: Number
    count: int


class Stats(Struct):
    count: int
    min: Number | None
    max: Number | None
    quantiles: dict[str, Number]
    histogram: list[Bucket]


class Key(Struct, omit_defaults=True):
    id: str
    scopes: list[Scope]
    name: str
    key: str | None = None  # shown once, when made
