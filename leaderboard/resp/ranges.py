"""Ranges of a sorted set. Redis counts from the lowest score, and a board from the best."""

import bisect
import math
from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal

from leaderboard.core.layout import RULED, value_of_double
from leaderboard.core.ranked import Members, Ranked
from leaderboard.core.resp_call import parse_double
from leaderboard.core.resp_reply import CommandError

from .arguments import integer, syntax_error

# Gives a range's start and stop, counted from the lowest score.
Span = Callable[[Ranked], tuple[int, int]]


def members(ranked: Ranked, start: int, stop: int, highest_first: bool) -> Members:
    descending = bool(ranked.layout.inversion)
    stop = max(start, stop)
    found = ranked.members(ranked.count - stop, ranked.count - start) if descending else ranked.members(start, stop)
    if descending != highest_first:
        found.reverse()
    return found


def _count_below(ranked: Ranked, value: int, with_equals: bool) -> int:
    if ranked.layout.inversion:
        return ranked.count - ranked.count_better(value, not with_equals)
    return ranked.count_better(value, with_equals)


def by_rank(first: bytes, last: bytes, from_highest: bool = False) -> Span:
    low, high = integer(first), integer(last)

    def span(ranked: Ranked) -> tuple[int, int]:
        count = ranked.count
        start = min(max(low + count if low < 0 else low, 0), count)
        stop = max(min(high + count if high < 0 else high, count - 1) + 1, start)
        return (count - stop, count - start) if from_highest else (start, stop)

    return span


def by_score(lowest: bytes, highest: bytes) -> Span:
    low, high = _score_bound(lowest), _score_bound(highest)
    return lambda ranked: (
        _count_below_score(ranked, *low, lowest.startswith(b"(")),
        _count_below_score(ranked, *high, not highest.startswith(b"(")),
    )


def _score_bound(bound: bytes) -> tuple[bytes, float]:
    text = bound.removeprefix(b"(")
    text = text.lstrip() if text else b"0"
    return text, parse_double(text, b"ERR min or max is not a float", True)


def _count_below_score(ranked: Ranked, text: bytes, number: float, with_equals: bool) -> int:
    if ranked.layout.floating:
        return _count_below(ranked, value_of_double(number), with_equals)
    if abs(number) > 1e20:
        return ranked.count if number > 0 else 0
    # The board's scores have more digits than a double.
    exact = Decimal(text.decode()) if abs(number) > 1e-20 and b"x" not in text.lower() else Decimal(number)
    numerator, denominator = exact.as_integer_ratio()
    value, rest = divmod(numerator * 10 ** (ranked.layout.rules.decimals or 0), denominator)
    if not -(2**63) <= value < 2**63:
        return ranked.count if value > 0 else 0
    return _count_below(ranked, value, with_equals or bool(rest))


def by_member(lowest: bytes, highest: bytes) -> Span:
    if not all(bound in (b"-", b"+") or bound.startswith((b"(", b"[")) for bound in (lowest, highest)):
        raise CommandError(b"ERR min or max not valid string range item")

    def count_below(ranked: Ranked, bound: bytes, with_equals: bool) -> int:
        if ranked.layout.kind == RULED:
            raise CommandError(b"ERR a board made over HTTP has no order by member")
        if bound in (b"-", b"+"):
            return 0 if bound == b"-" else ranked.count
        # As in Redis, this is right wherever the members are in order, even if their scores differ.
        search = bisect.bisect_right if with_equals else bisect.bisect_left
        return search(range(ranked.count), bound[1:], key=lambda at: members(ranked, at, at + 1, False).players()[0])

    return lambda ranked: (
        count_below(ranked, lowest, lowest.startswith(b"(")),
        count_below(ranked, highest, highest.startswith(b"[")),
    )


@dataclass(slots=True)
class Range:
    span: Span
    highest_first: bool
    with_scores: bool
    offset: int
    limit: float

    def of(self, ranked: Ranked) -> Members:
        start, stop = self.span(ranked)
        skipped = self.offset if self.offset >= 0 else ranked.count
        size = int(max(min(stop - start - skipped, self.limit), 0))
        start = 0 if size == 0 else stop - skipped - size if self.highest_first else start + skipped
        return members(ranked, start, start + size, self.highest_first)


def parse_range(
    first: bytes, last: bytes, options: tuple[bytes, ...], by: bytes | None, reverse: bool | None, stores: bool = False
) -> Range:
    """`by` and `reverse` are None where the command leaves them to its options."""
    with_scores = False
    offset, limit = 0, -1
    at = 0
    while at < len(options):
        option = options[at].lower()
        if option == b"withscores" and not stores:
            with_scores = True
        elif option == b"limit" and at + 2 < len(options):
            offset, limit = integer(options[at + 1]), integer(options[at + 2])
            at += 2
        elif option == b"rev" and reverse is None:
            reverse = True
        elif option in (b"byscore", b"bylex") and by is None:
            by = option
        else:
            raise syntax_error()
        at += 1
    if by in (None, b"rank"):
        if limit != -1:
            raise CommandError(b"ERR syntax error, LIMIT is only supported in combination with either BYSCORE or BYLEX")
        return Range(by_rank(first, last, bool(reverse)), bool(reverse), with_scores, 0, math.inf)
    if with_scores and by == b"bylex":
        raise CommandError(b"ERR syntax error, WITHSCORES not supported in combination with BYLEX")
    span = (by_score if by == b"byscore" else by_member)(*((last, first) if reverse else (first, last)))
    return Range(span, bool(reverse), with_scores, offset, limit if limit >= 0 else math.inf)
