"""Which places of a settled period win which reward. The queue pays them later, from the archived rows."""

import asyncio
import math
from collections.abc import Iterator
from decimal import Decimal
from typing import NamedTuple

from leaderboard.core.board import Board
from leaderboard.core.buffer import Buffer
from leaderboard.core.ranking import Ranking
from leaderboard.rules import Reward, Rules

REWARD_JOB = "reward"
WINNERS_PER_JOB = 2_500
RULES_PER_SLICE = 500


class Span(NamedTuple):
    league: bytes  # empty for the whole board
    start: int  # positions, from 0
    stop: int
    currency: bytes
    amount: int


async def reward_jobs(board: Board) -> list[list[Span]]:
    rules = board.layout.rules
    if not rules.rewards:
        return []
    rankings = {b"": board.ranking}
    if rules.leagues:
        groups = board.groups.rankings if board.groups else {}
        rankings = {group: ranking for group, ranking in groups.items() if group.startswith(b":")}
    jobs: list[list[Span]] = []
    room = 0
    for number, (league, ranking) in enumerate(rankings.items(), 1):
        for start, stop, reward in _won(rules, ranking):
            while start < stop:
                if not room:
                    jobs.append([])
                    room = WINNERS_PER_JOB
                taken = min(stop - start, room)
                jobs[-1].append(Span(league, start, start + taken, reward.currency.encode(), reward.amount))
                start, room = start + taken, room - taken
        if number * len(rules.rewards) % RULES_PER_SLICE < len(rules.rewards):
            await asyncio.sleep(0)
    return jobs


def _won(rules: Rules, ranking: Ranking) -> Iterator[tuple[int, int, Reward]]:
    """Each position goes to the first rule that reaches it."""
    free = [(0, ranking.count)]
    for reward in rules.rewards:
        start, stop = _reach(reward, ranking, 1 + len(rules.subscores))
        if start < stop:
            yield from ((max(low, start), min(high, stop), reward) for low, high in free)
            rest = [part for low, high in free for part in ((low, min(high, start)), (max(low, stop), high))]
            free = [(low, high) for low, high in rest if low < high]


def _reach(reward: Reward, ranking: Ranking, tie_depth: int) -> tuple[int, int]:
    first, last = reward.ranks or (1, math.ceil(Decimal(str(reward.top_percent)) * ranking.count / 100))
    start, stop = first - 1, min(last, ranking.count)
    if reward.ties == "position" or start >= stop:
        return start, stop
    return (
        ranking.count_before(Buffer(ranking.place_at(start)), 0, tie_depth, False),
        ranking.count_before(Buffer(ranking.place_at(stop - 1)), 0, tie_depth, True),
    )
