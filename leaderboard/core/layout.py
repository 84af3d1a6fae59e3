"""A board's rules in the form that the per-score path needs: scores to keys and back.

A score's *value* is an int64 that rises with it: the integer, the decimal without its point, or
the double's bits put in order. Its *key* is the value, inverted if higher is better.
"""

import math
import re
import reprlib
from datetime import UTC, datetime
from decimal import Decimal
from functools import lru_cache
from typing import Any, Final

import cython
from cython import bint, ccall, cclass, cfunc, declare, double, final, inline, longlong as i64
from msgspec import Raw

from leaderboard import codec, limits
from leaderboard.errors import Invalid
from leaderboard.model import Entry, League
from leaderboard.rules import NULL, Rules
from leaderboard.schedule import Schedule, duration

from .buffer import Buffer, bits_of, double_of
from .entry import (
    HAS_TAGS,
    PLAYER_AT,
    SCORE_AT,
    STAMP_AT,
    TIES_BY_PLAYER,
    TIES_REVERSED,
    extra_of,
    player_length,
    subscores_at,
)
from .tags import read_tags, tier_and_number

if cython.compiled:  # a fifth of the constructor's time
    from cython.cimports.cpython.datetime import import_datetime, timedelta_new

    import_datetime()
else:
    from datetime import timedelta as timedelta_new

ORDINAL_RANKS: Final = 0
DENSE_RANKS: Final = 2

# Kinds of board. The last two are made over the Redis protocol, and are gone when empty.
RULED: Final = 0
SORTED_SET: Final = 1
HASH: Final = 2  # its fields are players, and their values extras

# The operators, as modes of `Writer.submit`.
ADD: Final = 1
ONLY_BETTER: Final = 2
OPERATOR_MODES = {"best": ONLY_BETTER, "latest": 0, "sum": ADD}

LARGEST = declare(cython.const[i64], 0x7FFFFFFFFFFFFFFF)
UNIX_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
NUMBER_TEXT = re.compile(r"([+-]?[0-9]+)(?:\.([0-9]+))?(?:[eE]([+-]?[0-9]{1,4}))?")


@ccall
@inline
def value_of_double(number: double) -> i64:
    bits: i64 = bits_of(number + 0.0)  # adding zero turns -0.0 into 0.0
    return bits ^ LARGEST if bits < 0 else bits


@ccall
@inline
def double_of_value(value: i64) -> double:
    return double_of(value ^ LARGEST if value < 0 else value)


@ccall
def time_of(stamp: i64) -> Any:
    seconds: i64 = stamp // 1000000000
    return UNIX_EPOCH + timedelta_new(seconds // 86400, seconds % 86400, stamp % 1000000000 // 1000)


@cfunc
def number_parts(field: str, score: Any) -> Any:
    parts = NUMBER_TEXT.fullmatch(score) if type(score) is str and len(score) <= limits.SCORE_TEXT_BYTES else None
    if parts is None:
        raise Invalid("invalid_score", f"{field}: Send a number, or a number as a string, not {reprlib.repr(score)}.")
    return parts.groups("")


@ccall
def fixed_point(field: str, score: Any, decimals: i64) -> i64:
    """The score times 10**decimals, which must be an exact int64."""
    value: Any = score
    shift: Any = decimals
    if type(score) is not int:
        whole, fraction, exponent = number_parts(field, score)
        value = int(whole + fraction)
        shift += int(exponent or 0) - len(fraction)
    if shift:
        value, rest = (value * 10**shift, 0) if shift > 0 else divmod(value, 10**-shift)
        if rest:
            fit = f"at most {decimals} decimal places" if decimals else "a whole number"
            raise Invalid("invalid_score", f"{field}: {score!s:.60} would be rounded. Send {fit}.")
    try:
        exact: i64 = value
        if not cython.compiled:
            exact.to_bytes(8, signed=True)
    except OverflowError:
        limit = Decimal(LARGEST).scaleb(-decimals)
        raise Invalid("invalid_score", f"{field}: {score!s:.60} is out of range. The limit is ±{limit}.") from None
    return exact


@cfunc
def nearest_double(field: str, score: Any) -> double:
    """A fraction takes the nearest double, as everywhere. An integer must be one exactly."""
    if type(score) is int and -9007199254740992 <= score <= 9007199254740992:
        return float(score)
    text = str(score) if type(score) is int else score
    whole, fraction, exponent = number_parts(field, text)
    number: Any = float(text)
    if math.isinf(number) or (number == 0 and int(whole + fraction)):
        raise Invalid("invalid_score", f"{field}: {text:.60} is out of the range of a double.")
    if not fraction and not exponent and int(whole) != int(number):
        raise Invalid("invalid_score", f"{field}: {text:.60} would be rounded. Use an `int` board for it.")
    return float(number)


@final
@cython.no_gc
@cclass
class Layout:
    _rules: Rules
    kind = declare(i64, visibility="readonly")
    stored_rules = declare(bytes, visibility="readonly")
    flags = declare(i64, visibility="readonly")
    floating = declare(bint, visibility="readonly")
    numbering = declare(i64, visibility="readonly")
    inversion = declare(i64, visibility="readonly")  # all ones if higher is better
    steps = declare(i64, visibility="readonly")  # of its window, or 0
    is_plain = declare(bint, visibility="readonly")  # whether a submission touches only its own entry
    is_endless = declare(bint, visibility="readonly")
    schedule: Schedule
    feeds: tuple[bytes, ...]
    operator_mode: i64
    step_milliseconds: i64
    max_attempts: i64
    max_entries: i64
    is_tagged: bint
    is_timed: bint
    lowest: i64
    highest: i64
    subscore_count: i64
    descending_subscores: i64  # a bit for each
    summed_subscores: i64
    _decimals: i64

    def __init__(self, stored_rules: bytes, kind: i64 = RULED) -> None:
        rules = codec.decode(stored_rules, Rules)
        self._rules = rules
        self.kind = kind
        self.stored_rules = stored_rules
        self.subscore_count = len(rules.subscores)
        self.flags = self.subscore_count | (TIES_BY_PLAYER if rules.tiebreak == "player" else 0)
        if kind == SORTED_SET:
            self.flags |= TIES_REVERSED  # highest first is then exactly Redis's order, backward
        self.floating = rules.score_type == "float"
        self.numbering = ("ordinal", "shared", "dense").index(rules.ranking)
        self.inversion = -1 if rules.order == "desc" else 0
        self._decimals = rules.decimals or 0
        self.lowest = ~LARGEST if rules.min_score is None else self.value_of("min_score", rules.min_score)
        self.highest = LARGEST if rules.max_score is None else self.value_of("max_score", rules.max_score)
        self.schedule = Schedule(rules)
        self.feeds = tuple([name.encode() for name in rules.feeds])
        self.operator_mode = OPERATOR_MODES[rules.operator]
        self.steps = self.step_milliseconds = 0
        if rules.window is not None:
            self.step_milliseconds = duration("window.step", rules.window.step)
            self.steps = duration("window.length", rules.window.length) // self.step_milliseconds
        self.max_attempts = rules.max_attempts or 0
        self.max_entries = rules.max_entries or 0
        self.is_tagged = bool(rules.max_attempts or rules.segments or rules.leagues)
        self.is_timed = bool(rules.starts_at or rules.ends_at)
        self.is_endless = rules.ends_at is None
        self.is_plain = not (self.is_tagged or rules.window or rules.max_entries)
        self.descending_subscores = self.summed_subscores = 0
        for place, subscore in enumerate(rules.subscores):
            self.descending_subscores |= (subscore.order == "desc") << place
            self.summed_subscores |= (subscore.operator == "sum") << place

    @property
    def rules(self) -> Rules:
        return self._rules

    @ccall
    def value_of(self, field: str, score: Any) -> i64:
        if self.floating:
            return value_of_double(nearest_double(field, score))
        return fixed_point(field, score, self._decimals)

    @ccall
    def submitted_value(self, score: Any) -> i64:
        value: i64 = self.value_of("score", score)
        if not self.lowest <= value <= self.highest:
            side, limit = ("min_score", self.lowest) if value < self.lowest else ("max_score", self.highest)
            raise Invalid(
                "score_out_of_range",
                f"score: {self.score_of(value)} is outside the board's {side} of {self.score_of(limit)}.",
            )
        return value

    @ccall
    def as_double(self, value: i64) -> double:
        return double_of_value(value) if self.floating else float(self.score_of(value))

    @ccall
    def score_of(self, value: i64) -> Any:
        if self.floating:
            number: double = double_of_value(value)
            return number if number - number == 0 else repr(number)
        return Decimal(f"{value}e-{self._decimals}") if self._decimals else value

    @ccall
    def value_in(self, source: Buffer, at: i64) -> i64:
        return source.word(at + SCORE_AT) ^ self.inversion

    @cfunc
    @inline
    def subscore_inversion(self, place: i64) -> i64:
        return -(self.descending_subscores >> place & 1)

    @ccall
    def append_subscores(self, target: Buffer, subscores: tuple[Any, ...]) -> None:
        if len(subscores) != self.subscore_count:
            raise Invalid(
                "invalid_field",
                f"subscores: This board takes {self.subscore_count}, and got {len(subscores)}.",
            )
        place: i64
        for place in range(self.subscore_count):
            target.append_word(fixed_point("subscores", subscores[place], 0) ^ self.subscore_inversion(place))

    @cfunc
    def subscores_in(self, source: Buffer, at: i64) -> tuple[int, ...]:
        if self.subscore_count == 0:
            return ()
        first: i64 = subscores_at(source, at)
        return tuple(
            [source.word(first + 8 * place) ^ self.subscore_inversion(place) for place in range(self.subscore_count)]
        )

    @ccall
    def unpack(self, source: Buffer, at: i64, rank: i64) -> Any:
        """The packed entry as an `Entry`."""
        score = self.score_of(self.value_in(source, at))
        time = time_of(source.word(at + STAMP_AT))
        entry = Entry(rank, player_in(source, at), score, time, self.subscores_in(source, at), metadata_in(source, at))
        return add_tags(entry, source, at)


@cfunc
@inline
def player_in(source: Buffer, at: i64) -> str:
    return source.text(at + PLAYER_AT, player_length(source, at))


@cfunc
@inline
def metadata_in(source: Buffer, at: i64) -> Any:
    extra: bytes = extra_of(source, at)
    return Raw(extra) if extra else NULL


@cfunc
def add_tags(shown: Any, source: Buffer, at: i64) -> Any:
    """Fill in the attempts, segments and league of an `Entry` or a `Result`."""
    if source.u8(at) & HAS_TAGS:
        attempts, groups = read_tags(source, at)
        shown.attempts = attempts or None
        for group in groups:
            if group.startswith(b":"):
                shown.league = League(*tier_and_number(group))
            else:
                name, _, value = group.decode().partition(":")
                shown.segments = (shown.segments or {}) | {name: value}
    return shown


# Boards with the same rules share one layout.
layout_for = lru_cache(1024)(Layout)

SORTED_SET_LAYOUT = layout_for(b'{"operator":"latest","score_type":"float","tiebreak":"player"}', SORTED_SET)
COUNTER_LAYOUT = layout_for(b'{"operator":"latest"}', RULED)
HASH_LAYOUT = layout_for(b'{"operator":"latest"}', HASH)
