"""The commands that make one sorted set out of others."""

import math
import operator
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any

from leaderboard.core.layout import RULED, SORTED_SET_LAYOUT, value_of_double
from leaderboard.core.ranked import Ranked
from leaderboard.core.resp_call import READS, WRITES_BY_ORDER, Call, check_length, parse_double
from leaderboard.core.resp_reply import CommandError

from . import ranges
from .arguments import integer, syntax_error
from .sorted_sets import LIMIT, check_fits_a_commit, command, scores_reply

Scores = dict[bytes, float]

AGGREGATES: dict[bytes, Callable[[float, float], float]] = {
    b"sum": operator.add,
    b"min": min,
    b"max": max,
    b"count": operator.add,
}


@dataclass
class Inputs:
    sets: list[Ranked | None]
    weights: list[float]
    aggregate: bytes = b"sum"
    with_scores: bool = False
    limit: int = 0

    def weighted(self, score: float, weight: float) -> float:
        return weight if self.aggregate == b"count" else score * weight

    def smallest_first(self) -> list[tuple[Ranked | None, float]]:
        """Sums of doubles depend on their order, and this is Redis's."""
        return sorted(zip(self.sets, self.weights, strict=True), key=lambda each: each[0].count if each[0] else 0)


def _parse(call: Call, name: bytes, arguments: tuple[bytes, ...], allowed: set[bytes]) -> Inputs:
    count = integer(arguments[0])
    if count < 1:
        raise CommandError(b"ERR at least 1 input key is needed for '%b' command" % name)
    if count >= len(arguments):
        raise syntax_error()
    boards = [call.key(key, False) for key in arguments[1 : count + 1]]
    inputs = Inputs([call.state.ranked(board) if board else None for board in boards], [1.0] * count)
    at = count + 1
    while at < len(arguments):
        option = arguments[at].lower()
        taken = {b"weights": count, b"withscores": 0}.get(option, 1)
        values = arguments[at + 1 : at + 1 + taken]
        if option not in allowed or len(values) < taken:
            raise syntax_error()
        if option == b"weights":
            inputs.weights = [parse_double(weight, b"ERR weight value is not a float") for weight in values]
        elif option == b"aggregate":
            inputs.aggregate = values[0].lower()
            if inputs.aggregate not in AGGREGATES:
                raise syntax_error()
        elif option == b"limit":
            complaint = b"ERR LIMIT can't be negative"
            inputs.limit = integer(values[0], complaint)
            if inputs.limit < 0:
                raise CommandError(complaint)
        else:
            inputs.with_scores = True
        at += 1 + taken
    return inputs


def _number(score: float) -> float:
    """Infinity times zero, or minus itself, counts as zero."""
    return 0.0 if math.isnan(score) else score


def _weighted(inputs: Inputs, ranked: Ranked | None, weight: float) -> Iterable[tuple[bytes, float]]:
    if ranked is None:
        return ()
    members = ranked.members(0, ranked.count)
    scores = [_number(inputs.weighted(score, weight)) for score in members.doubles()]
    return zip(members.players(), scores, strict=True)


def _union(inputs: Inputs) -> Scores:
    combine = AGGREGATES[inputs.aggregate]
    scores: Scores = {}
    for ranked, weight in inputs.smallest_first():
        for member, score in _weighted(inputs, ranked, weight):
            scores[member] = _number(combine(scores[member], score)) if member in scores else score
    return scores


def _intersection(inputs: Inputs) -> Scores:
    combine = AGGREGATES[inputs.aggregate]
    smallest, *others = inputs.smallest_first()
    scores = dict(_weighted(inputs, *smallest))
    for ranked, weight in others:
        scores = {
            member: _number(combine(score, inputs.weighted(ranked.layout.as_double(value), weight)))
            for member, score in scores.items()
            if ranked and (value := ranked.value_of(member)) is not None
        }
    return scores


def _difference(inputs: Inputs) -> Scores:
    others = [ranked for ranked in inputs.sets[1:] if ranked]
    return {
        member: score
        for member, score in _weighted(inputs, inputs.sets[0], 1.0)
        if all(ranked.value_of(member) is None for ranked in others)
    }


def _store(call: Call, key: bytes, scores: Scores) -> int:
    check_length(b"key", len(key))
    check_fits_a_commit(call, list(scores))
    if scores:
        call.shards().check_room(None, b"")
    if present := call.state.board(key):
        if present.layout.kind == RULED:
            raise CommandError(b"ERR the destination is a board made over HTTP, and this would replace its rules")
        call.shards().drop(present)
    if scores:
        board = call.create(key, SORTED_SET_LAYOUT)
        for member, score in scores.items():
            call.writer.put(board, 0, member, value_of_double(score), b"")
    return len(scores)


def _answer(name: bytes, combine: Callable[[Inputs], Scores], allowed: set[bytes], call: Call, *rest: bytes) -> Any:
    inputs = _parse(call, name, rest, allowed | {b"withscores"})
    pairs = sorted(combine(inputs).items(), key=operator.itemgetter(1, 0))
    return scores_reply(call, pairs) if inputs.with_scores else [member for member, _ in pairs]


def _keep(name: bytes, combine: Callable[[Inputs], Scores], allowed: set[bytes], call: Call, *rest: bytes) -> int:
    return _store(call, rest[0], combine(_parse(call, name, rest[1:], allowed)))


_WEIGHING = " [WEIGHTS weight [weight ...]] [AGGREGATE SUM | MIN | MAX | COUNT]"
for _name, _combine, _options in (
    ("ZUNION", _union, _WEIGHING),
    ("ZINTER", _intersection, _WEIGHING),
    ("ZDIFF", _difference, ""),
):
    _allowed = {b"weights", b"aggregate"} if _options else set()
    command(f"{_name} numkeys key [key ...]{_options} [WITHSCORES]", -3, READS, keys=(0, 0, 0))(
        partial(_answer, _name.lower().encode(), _combine, _allowed)
    )
    command(f"{_name}STORE destination numkeys key [key ...]{_options}", -4, WRITES_BY_ORDER)(
        partial(_keep, _name.lower().encode() + b"store", _combine, _allowed)
    )


@command("ZINTERCARD numkeys key [key ...] [LIMIT limit]", -3, READS, keys=(0, 0, 0))
def zintercard(call: Call, *arguments: bytes) -> int:
    inputs = _parse(call, b"zintercard", arguments, {b"limit"})
    count = len(_intersection(inputs))
    return min(count, inputs.limit or count)


@command(f"ZRANGESTORE dst src min max [BYSCORE | BYLEX] [REV] {LIMIT}", -5, WRITES_BY_ORDER, keys=(1, 2, 1))
def zrangestore(call: Call, key: bytes, source: bytes, first: bytes, last: bytes, *options: bytes) -> int:
    wanted = ranges.parse_range(first, last, options, None, None, stores=True)
    if (board := call.key(source, False)) is None:
        return _store(call, key, {})
    members = wanted.of(call.state.ranked(board))
    return _store(call, key, dict(zip(members.players(), members.doubles(), strict=True)))
