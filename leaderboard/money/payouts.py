"""The queue's jobs that pay: an ended match's pot, and a slice of a period's winners.

Each is one transaction that also removes what it paid, so running a job again pays nothing.
"""

import asyncio
from functools import partial

import msgspec

from leaderboard.engine.games import Games
from leaderboard.engine.jobs import Job, Kind, run_queue
from leaderboard.engine.prizes import REWARD_JOB
from leaderboard.storage.database import DatabaseError

PAYOUT_JOB = "payout"
RETRY_SECONDS = (0.2, 1, 2, 5, 15, 60, *[300] * 12)
CLAIM_SECONDS = 5.0
MATCHES_PER_BATCH = 100


async def run_payouts(games: Games) -> None:
    await asyncio.gather(
        run_queue(
            games, Kind(PAYOUT_JOB, partial(_pay_matches, games), RETRY_SECONDS, CLAIM_SECONDS, MATCHES_PER_BATCH)
        ),
        run_queue(games, Kind(REWARD_JOB, partial(_pay_rewards, games), RETRY_SECONDS, CLAIM_SECONDS)),
    )


async def _pay_matches(games: Games, jobs: list[Job]) -> dict[int, str]:
    errors = {}
    for job in jobs:
        try:
            await games.context.database.fetch(
                "pay_match", job.game_id, msgspec.json.decode(job.payload, type=str).encode()
            )
        except DatabaseError as error:
            errors[job.id] = error.reason
    return errors


async def _pay_rewards(games: Games, jobs: list[Job]) -> dict[int, str]:
    for job in jobs:
        await games.context.database.fetch("pay_rewards", job.id)
        if (game := games.by_id.get(job.game_id)) and game.upkeep:
            game.upkeep.closing.start()  # a period that is not kept waits for its rewards
    return {}
