"""Ranges of a sorted set. Redis counts from the lowest score, and a board from the best."""

from decimal import Decimal
from typing import Any, Final

import cython
from cython import bint, ccall, cclass, cfunc, declare, double, final, longlong as i64

from .board import Board
from .buffer import Buffer
from .entry import WHOLE_ORDER, append_entry
from .layout import RULED, value_of_double
from .ranked import Members, Ranked
from .resp_call import LONGEST_ID, SYNTAX_ERROR, Call
from .resp_numbers import integer, parse_double
from .resp_reply import NO_SCORES, PAIRED_IN_RESP3, CommandError, Listing

# What a range's ends are.
BY_OPTION: Final = 0  # by rank, unless an option says otherwise
BY_RANK: Final = 1
BY_SCORE: Final = 2
BY_MEMBER: Final = 3


@ccall
def members_from_lowest(ranked: Ranked, start: i64, stop: i64, highest_first: bint, in_order: bint = True) -> Members:
    descending: bint = ranked.layout.inversion != 0
    stop = max(start, stop)
    if descending:
        start, stop = ranked.count - stop, ranked.count - start
    found: Members = ranked.members(start, stop) if in_order else ranked.members_in_any_order(start, stop)
    if descending != highest_first:
        found.reverse()
    return found


@cfunc
def count_below_value(ranked: Ranked, value: i64, with_equals: bint) -> i64:
    if ranked.layout.inversion:
        return ranked.count - ranked.count_better(value, not with_equals)
    return ranked.count_better(value, with_equals)


@cfunc
def score_text(bound: bytes) -> bytes:
    text: bytes = bound[1:] if bound.startswith(b"(") else bound
    return (text.lstrip() if text[0] <= ord(" ") else text) if text else b"0"


@cfunc
def count_below_score(ranked: Ranked, bound: bytes, number: double, with_equals: bint) -> i64:
    if ranked.layout.floating:
        return count_below_value(ranked, value_of_double(number), with_equals)
    if abs(number) > 1e20:
        return ranked.count if number > 0 else 0
    # The board's scores have more digits than a double.
    exact = (
        Decimal(score_text(bound).decode()) if abs(number) > 1e-20 and b"x" not in bound.lower() else Decimal(number)
    )
    numerator, denominator = exact.as_integer_ratio()
    ten: Any = 10
    value, rest = divmod(numerator * ten ** (ranked.layout.rules.decimals or 0), denominator)
    if (value if value >= 0 else ~value).bit_length() > 63:
        return ranked.count if value > 0 else 0
    return count_below_value(ranked, value, with_equals or rest != 0)


@cfunc
def has_one_score(ranked: Ranked) -> bint:
    return ranked.members(0, 1).score_key(0) == ranked.members(ranked.count - 1, ranked.count).score_key(0)


@cfunc
def is_below_bound(member: bytes, bound: bytes, with_equals: bint) -> bint:
    if bound in (b"-", b"+"):
        return bound == b"+"
    name: bytes = bound[1 : LONGEST_ID + 2]
    return member < name or (with_equals and member == name)


@cfunc
def count_below_member(ranked: Ranked, bound: bytes, with_equals: bint) -> i64:
    if ranked.layout.kind == RULED:
        raise CommandError(b"ERR a board made over HTTP has no order by member")
    if bound in (b"-", b"+") or ranked.count == 0:
        return 0 if bound == b"-" else ranked.count
    if has_one_score(ranked):
        probe: Buffer = Buffer()
        append_entry(probe, ranked.layout.flags, ranked.members(0, 1).score_key(0), 0, bound[1 : LONGEST_ID + 2])
        return ranked.count - ranked.count_before(probe, 0, WHOLE_ORDER, not with_equals)
    # As in Redis, this is right wherever the members are in order, even if their scores differ.
    low: i64 = 0
    high: i64 = ranked.count
    while low < high:
        middle: i64 = (low + high) // 2
        if is_below_bound(members_from_lowest(ranked, middle, middle + 1, False).players()[0], bound, with_equals):
            low = middle + 1
        else:
            high = middle
    return low


@final
@cython.no_gc
@cclass
class Range:
    with_scores: bint
    # After `find`, counted from the lowest score.
    start = declare(i64, visibility="readonly")
    stop = declare(i64, visibility="readonly")
    _by: i64
    _highest_first: bint
    _offset: i64
    _limit: i64
    _low: bytes
    _high: bytes
    _low_rank: i64
    _high_rank: i64
    _low_score: double
    _high_score: double

    def __init__(
        self,
        by: i64,
        reverse: bool | None,
        first: bytes,
        last: bytes,
        options: tuple[bytes, ...] = (),
        stores: bint = False,
    ) -> None:
        """`reverse` is None where the command leaves it to an option."""
        self.with_scores = False
        self._offset, self._limit = 0, -1
        at: i64 = 0
        while at < len(options):
            option: bytes = options[at].lower()
            if option == b"withscores" and not stores:
                self.with_scores = True
            elif option == b"limit" and at + 2 < len(options):
                self._offset, self._limit = integer(options[at + 1]), integer(options[at + 2])
                at += 2
            elif option == b"rev" and reverse is None:
                reverse = True
            elif option in (b"byscore", b"bylex") and by == BY_OPTION:
                by = BY_SCORE if option == b"byscore" else BY_MEMBER
            else:
                raise CommandError(SYNTAX_ERROR)
            at += 1
        self._by = max(by, BY_RANK)
        self._highest_first = bool(reverse)
        self._low, self._high = (last, first) if reverse and by > BY_RANK else (first, last)
        self._read_ends()

    @cfunc
    def _read_ends(self) -> None:
        if self._by == BY_RANK:
            if self._limit != -1:
                raise CommandError(
                    b"ERR syntax error, LIMIT is only supported in combination with either BYSCORE or BYLEX"
                )
            self._offset = 0
            self._low_rank, self._high_rank = integer(self._low), integer(self._high)
        elif self._by == BY_SCORE:
            self._low_score = parse_double(score_text(self._low), b"ERR min or max is not a float", True)
            self._high_score = parse_double(score_text(self._high), b"ERR min or max is not a float", True)
        elif self.with_scores:
            raise CommandError(b"ERR syntax error, WITHSCORES not supported in combination with BYLEX")
        else:
            bound: bytes
            for bound in (self._low, self._high):
                if not (bound in (b"-", b"+") or bound.startswith((b"(", b"["))):
                    raise CommandError(b"ERR min or max not valid string range item")

    @ccall
    def find(self, ranked: Ranked) -> i64:
        """Returns how many members it has."""
        count: i64 = ranked.count
        start: i64
        stop: i64
        if self._by == BY_RANK:
            start = min(max(self._low_rank + count if self._low_rank < 0 else self._low_rank, 0), count)
            stop = max(min(self._high_rank + count if self._high_rank < 0 else self._high_rank, count - 1) + 1, start)
            if self._highest_first:
                start, stop = count - stop, count - start
        elif self._by == BY_SCORE:
            start = count_below_score(ranked, self._low, self._low_score, self._low.startswith(b"("))
            stop = count_below_score(ranked, self._high, self._high_score, not self._high.startswith(b"("))
        else:
            start = count_below_member(ranked, self._low, self._low.startswith(b"("))
            stop = count_below_member(ranked, self._high, self._high.startswith(b"["))
        skipped: i64 = min(self._offset, count) if self._offset >= 0 else count
        size: i64 = max(min(stop - start - skipped, self._limit if self._limit >= 0 else count), 0)
        self.start = 0 if size == 0 else stop - skipped - size if self._highest_first else start + skipped
        self.stop = self.start + size
        return size

    @ccall
    def members_of(self, ranked: Ranked, in_order: bint) -> Members:
        self.find(ranked)
        return members_from_lowest(ranked, self.start, self.stop, self._highest_first, in_order)

    @ccall
    def members_to_remove(self, ranked: Ranked) -> Members:
        """Where members do not rise with their scores, a range by member also spans some that lie outside it."""
        members: Members = self.members_of(ranked, False)
        if self._by != BY_MEMBER or len(members) == 0 or has_one_score(ranked):
            return members
        inside: list[int] = [
            place
            for place, member in enumerate(members.players())
            if is_below_bound(member, self._high, self._high.startswith(b"["))
            and not is_below_bound(member, self._low, self._low.startswith(b"("))
        ]
        return members.pick(inside)


def list_range(
    by: i64, reverse: bool | None, call: Call, key: bytes, first: bytes, last: bytes, *options: bytes
) -> Any:
    wanted: Range = Range(by, reverse, first, last, options)
    board: Board | None = call.key(key, False)
    if board is None:
        return []
    return Listing(wanted.members_of(board.ranking, True), PAIRED_IN_RESP3 if wanted.with_scores else NO_SCORES)


def count_range(by: i64, call: Call, key: bytes, lowest: bytes, highest: bytes) -> int:
    wanted: Range = Range(by, False, lowest, highest)
    board: Board | None = call.key(key, False)
    return 0 if board is None else wanted.find(board.ranking)
