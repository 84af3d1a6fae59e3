"""Reads of one board in the view. None of them awaits, so each sees exactly one version."""

import itertools
import math
from operator import itemgetter
from typing import Annotated

from msgspec import Meta

from leaderboard import codec, limits
from leaderboard.core.buffer import Buffer
from leaderboard.core.entry import append_entry
from leaderboard.core.layout import DENSE_RANKS, double_of_value, value_of_double
from leaderboard.errors import Invalid
from leaderboard.model import Bucket, Entry, Group, ScoreRank, Stats
from leaderboard.rules import Score

from . import cursors
from .pages import Span
from .readable import Readable
from .scores import no_entry
from .selection import Selection

Limit = Annotated[int, Meta(ge=1, le=limits.PAGE_ENTRIES)]
Rank = Annotated[int, Meta(ge=1, le=2**62)]

QUANTILES = ("1", "5", "10", "25", "50", "75", "90", "95", "99", "99.9")


class PageQuery(Selection, frozen=True):
    limit: Limit = 100
    offset: Annotated[int, Meta(ge=0, le=2**62)] = 0
    cursor: str | None = None
    min_score: Score = None
    max_score: Score = None
    min_rank: Rank | None = None
    max_rank: Rank | None = None


def page_span(ranking: Readable, query: PageQuery) -> Span:
    first, end = _filtered(ranking, query)
    if query.cursor is None:
        start = min(first + query.offset, end)
        stop = min(start + query.limit, end)
    elif query.offset:
        raise Invalid("invalid_field", "offset: Send either an offset or a cursor.")
    else:
        position, forward = cursors.follow(ranking, query.cursor)
        position = min(max(position, first), end)
        start = position if forward else max(position - query.limit, first)
        stop = min(position + query.limit, end) if forward else position
    return Span(start, stop, start > first, stop < end)


def _filtered(ranking: Readable, query: PageQuery) -> tuple[int, int]:
    first, end = 0, ranking.count
    layout = ranking.layout
    for field, bound in (("max_score", query.max_score), ("min_score", query.min_score)):
        if bound is not None and (field == "max_score") == bool(layout.inversion):
            first = ranking.count_better(layout.value_of(field, bound), False)
        elif bound is not None:
            end = ranking.count_better(layout.value_of(field, bound), True)
    if query.min_rank is not None:
        first = max(first, ranking.count_ranked_above(query.min_rank))
    if query.max_rank is not None:
        end = min(end, ranking.count_ranked_above(query.max_rank + 1))
    return first, max(first, end)


def _locate(ranking: Readable, player: str) -> tuple[int, Entry]:
    found = ranking.locate(codec.checked_id("player", player))
    if found is None:
        raise no_entry(player)
    return found


def entry_of(ranking: Readable, player: str) -> Entry:
    entry = _locate(ranking, player)[1]
    entry.total = ranking.count
    entry.top_percent = 100 * entry.rank / ranking.count
    return entry


def span_around(ranking: Readable, player: str, limit: int) -> Span:
    start = max(min(_locate(ranking, player)[0] - (limit - 1) // 2, ranking.count - limit), 0)
    stop = min(start + limit, ranking.count)
    return Span(start, stop, start > 0, stop < ranking.count)


def group_of(ranking: Readable, players: list[str]) -> Group:
    wanted = {player: codec.checked_id(f"players[{number}]", player) for number, player in enumerate(players)}
    ranking.expect(list(wanted.values()))
    located = {player: ranking.locate(encoded) for player, encoded in wanted.items()}
    entries = [entry for _, entry in sorted(filter(None, located.values()), key=itemgetter(0))]
    is_dense = ranking.layout.numbering == DENSE_RANKS
    rank = group_rank = 0
    for place, entry in enumerate(entries, 1):
        if entry.rank != rank:
            rank, group_rank = entry.rank, group_rank + 1 if is_dense else place
        entry.group_rank = group_rank
    return Group(entries, ranking.count, [player for player, found in located.items() if found is None])


def rank_of_score(ranking: Readable, score: Score, subscores: tuple[Score, ...]) -> ScoreRank:
    layout = ranking.layout
    value = layout.value_of("score", score)
    probe = Buffer()
    append_entry(probe, layout.flags, value ^ layout.inversion, 0, b"")
    if subscores:
        layout.append_subscores(probe, subscores)
    return ScoreRank(layout.score_of(value), ranking.rank_for(probe, 0, 1 + len(subscores)), ranking.count)


def stats_of(ranking: Readable, buckets: int) -> Stats:
    layout, count = ranking.layout, ranking.count
    if count == 0 or ranking.value_at(0) is None:
        return Stats(0, None, None, {}, [])

    def nth_lowest(place: int) -> int:
        return ranking.value_at(count - 1 - place if layout.inversion else place) or 0

    def count_below(value: int) -> int:
        return count - ranking.count_better(value, True) if layout.inversion else ranking.count_better(value, False)

    lowest, highest = nth_lowest(0), nth_lowest(count - 1)
    starts = _bucket_starts(lowest, highest, buckets, layout.floating)
    below = [*map(count_below, starts), count]
    # Among doubles the value before 0.0 is -0.0, which is the same score.
    ends = [start - (2 if layout.floating and start == 0 else 1) for start in starts[1:]]
    histogram = [
        Bucket(layout.score_of(start), layout.score_of(end), below[place + 1] - below[place])
        for place, (start, end) in enumerate(zip(starts, [*ends, highest], strict=True))
    ]
    quantiles = {
        f"p{name}": layout.score_of(nth_lowest(-(-count * round(float(name) * 10) // 1000) - 1)) for name in QUANTILES
    }
    return Stats(count, layout.score_of(lowest), layout.score_of(highest), quantiles, histogram)


def _bucket_starts(lowest: int, highest: int, buckets: int, floating: bool) -> list[int]:
    if not floating:
        return list(range(lowest, highest + 1, (highest - lowest) // buckets + 1))
    low, high = double_of_value(lowest), double_of_value(highest)
    edges = (low * (1 - step / buckets) + high * (step / buckets) for step in range(1, buckets))
    inner = {value_of_double(edge) for edge in edges if math.isfinite(edge) and low < edge <= high}
    return sorted(itertools.chain([lowest], inner))
