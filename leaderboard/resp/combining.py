"""The commands that make one sorted set out of others."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from leaderboard.core.algebra import COUNT, HIGHEST, LOWEST, SUM, Combination, write_members
from leaderboard.core.layout import RULED, SORTED_SET_LAYOUT
from leaderboard.core.ranked import Members, Ranked
from leaderboard.core.resp_call import READS, WRITES_BY_ORDER, Call, check_length
from leaderboard.core.resp_numbers import integer, parse_double
from leaderboard.core.resp_ranges import BY_OPTION, Range
from leaderboard.core.resp_removing import check_fits_a_commit
from leaderboard.core.resp_reply import NO_SCORES, PAIRED_IN_RESP3, CommandError, Listing

from .arguments import syntax_error
from .sorted_sets import LIMIT, command

AGGREGATES = {b"sum": SUM, b"min": LOWEST, b"max": HIGHEST, b"count": COUNT}


@dataclass
class Inputs:
    sets: list[Ranked | None]
    weights: list[float]
    aggregate: bytes = b"sum"
    with_scores: bool = False
    limit: int = 0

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


def _starting_with(inputs: Inputs, ranked: Ranked | None, weight: float, room: int = 0) -> Combination:
    combination = Combination(AGGREGATES[inputs.aggregate], max(room, ranked.count if ranked else 0))
    if ranked:
        combination.add(ranked.members_in_any_order(0, ranked.count), weight)
    return combination


def _union(inputs: Inputs) -> Combination:
    sets = inputs.smallest_first()
    combination = _starting_with(inputs, *sets[0], largest.count if (largest := sets[-1][0]) else 0)
    for ranked, weight in sets[1:]:
        if ranked:
            combination.add(ranked.members_in_any_order(0, ranked.count), weight)
    return combination


def _intersection(inputs: Inputs) -> Combination:
    smallest, *others = inputs.smallest_first()
    combination = _starting_with(inputs, *smallest)
    for ranked, weight in others:
        if ranked:
            combination.keep(ranked, weight, True)
    return combination


def _difference(inputs: Inputs) -> Combination:
    combination = _starting_with(inputs, inputs.sets[0], 1.0)
    for ranked in filter(None, inputs.sets[1:]):
        combination.keep(ranked, 1.0, False)
    return combination


def _store(call: Call, key: bytes, members: Members | None) -> int:
    """The members are a copy."""
    check_length(b"key", len(key))
    if members:
        check_fits_a_commit(call, members)
        call.shards().check_room(None, b"")
    if present := call.state.board(key):
        if present.layout.kind == RULED:
            raise CommandError(b"ERR the destination is a board made over HTTP, and this would replace its rules")
        call.shards().drop(present)
    if not members:
        return 0
    write_members(call.writer, call.create(key, SORTED_SET_LAYOUT), members, False)
    return len(members)


def _answer(
    name: bytes, combine: Callable[[Inputs], Combination], allowed: set[bytes], call: Call, *rest: bytes
) -> Listing:
    inputs = _parse(call, name, rest, allowed | {b"withscores"})
    members = combine(inputs).members(True)
    members.reverse()
    return Listing(members, PAIRED_IN_RESP3 if inputs.with_scores else NO_SCORES)


def _keep(name: bytes, combine: Callable[[Inputs], Combination], allowed: set[bytes], call: Call, *rest: bytes) -> int:
    return _store(call, rest[0], combine(_parse(call, name, rest[1:], allowed)).members(False))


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
    wanted = Range(BY_OPTION, None, first, last, options, True)
    board = call.key(source, False)
    return _store(call, key, wanted.members_of(call.state.ranked(board), False).copied() if board else None)
