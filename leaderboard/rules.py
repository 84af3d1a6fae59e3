"""A board's rules, as its maker sends them."""

from datetime import datetime
from typing import Annotated, Any, Literal

from msgspec import Meta, Raw, Struct, field

from . import limits

Order = Literal["desc", "asc"]
Operator = Literal["best", "latest", "sum"]
# An integer, or a number as text. JSON's fractions are decoded to text too.
Score = Any

NULL = Raw(b"null")


Time = Annotated[datetime, Meta(tz=True)]
Text = Annotated[str, Meta(min_length=1, max_length=limits.SEGMENT_CHARACTERS)]
Count = Annotated[int, Meta(ge=1, le=2**31 - 1)]


class _Part(Struct, frozen=True, forbid_unknown_fields=True):
    pass


class Reset(_Part, frozen=True, omit_defaults=True):
    cron: Annotated[str, Meta(max_length=200)] | None = None
    timezone: Text | None = None
    every: Text | None = None
    from_: Time | None = field(default=None, name="from")


class Window(_Part, frozen=True):
    length: Text
    step: Text


class Leagues(_Part, frozen=True):
    size: Annotated[int, Meta(ge=1, le=limits.LEAGUE_PLAYERS)]
    tiers: Annotated[tuple[Text, ...], Meta(min_length=1, max_length=limits.LEAGUE_TIERS)]  # lowest first
    promote: Annotated[int, Meta(ge=0)] = 0
    demote: Annotated[int, Meta(ge=0)] = 0


class Reward(_Part, frozen=True, omit_defaults=True):
    currency: Text
    amount: Annotated[int, Meta(ge=1, le=2**53)]
    ranks: tuple[Count, Count] | None = None
    top_percent: Annotated[int, Meta(gt=0, le=100)] | Annotated[float, Meta(gt=0, le=100)] | None = None
    ties: Literal["position", "all"] = "position"


class Subscore(_Part, frozen=True):
    order: Order = "desc"
    operator: Literal["latest", "sum"] = "latest"


class Rules(_Part, frozen=True, omit_defaults=True):
    order: Order = "desc"
    operator: Operator = "best"
    score_type: Literal["int", "decimal", "float"] = "int"
    decimals: Annotated[int, Meta(ge=1, le=9)] | None = None
    subscores: Annotated[tuple[Subscore, ...], Meta(max_length=limits.SUBSCORES)] = ()
    tiebreak: Literal["earliest", "player"] = "earliest"
    ranking: Literal["ordinal", "shared", "dense"] = "ordinal"
    min_score: Score = None
    max_score: Score = None
    metadata: Raw = NULL
    reset: Reset | None = None
    starts_at: Time | None = None
    ends_at: Time | None = None
    max_attempts: Count | None = None
    window: Window | None = None
    feeds: Annotated[tuple[str, ...], Meta(max_length=limits.FED_BOARDS)] = ()
    segments: Annotated[tuple[Text, ...], Meta(max_length=limits.SEGMENTS)] = ()
    leagues: Leagues | None = None
    max_entries: Count | None = None
    rewards: Annotated[tuple[Reward, ...], Meta(max_length=limits.REWARDS)] = ()
    settle_after: Text = "PT0S"
    keep_periods: Annotated[int, Meta(ge=0, le=2**31 - 1)] | None = None
