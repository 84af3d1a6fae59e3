"""A board's rules, as its maker sends them."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Raw, Struct

from . import limits

Order = Literal["desc", "asc"]
Operator = Literal["best", "latest", "sum"]
# An integer, or a number as text. JSON's fractions are decoded to text too.
Score = Any

NULL = Raw(b"null")


class Subscore(Struct, frozen=True, forbid_unknown_fields=True):
    order: Order = "desc"
    operator: Literal["latest", "sum"] = "latest"


class Rules(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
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
