"""The durable queue. A job is a row of `jobs`, inserted along with whatever calls for it, and run at least once."""

import asyncio
import random
from collections import Counter
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated, Any, NamedTuple

import msgspec
from msgspec import Meta
from prometheus_client import Gauge

from leaderboard.errors import Problem
from leaderboard.model import Body
from leaderboard.replies import JobState
from leaderboard.storage.columns import sql_text
from leaderboard.storage.database import DatabaseError

from .context import log
from .game import Game
from .games import Games
from .procedures import call_procedure

POLL_SECONDS = 0.5
MEASURE_EVERY_SECONDS = 2.0
JITTER = 0.2  # of a wait, either way, so that jobs that failed together do not come back together

Label = Annotated[str, Meta(max_length=1024, pattern=r"^[^\x00]*$")]


class Job(NamedTuple):
    id: int
    game_id: int
    subject: str
    payload: str  # JSON
    attempts: int  # this one included


@dataclass(frozen=True, slots=True)
class Kind:
    name: str
    # Does a batch, and says why for each id that failed. Raising fails them all.
    run: Callable[[list[Job]], Awaitable[Mapping[int, str]]]
    retry_seconds: Sequence[float]  # the wait after each failure; one more, and the job waits to be replayed
    claim_seconds: float  # after this, its worker is taken for dead
    batch_jobs: int = 1
    batches_at_once: int = 1
    # Once this many are running for one subject, it gets no more. So it holds fewer than twice as many.
    batches_per_subject: int | None = None


class Choice(Body, frozen=True):
    """Which failed jobs to replay. By default, all."""

    id: Annotated[int, Meta(ge=1, le=2**62)] | None = None
    kind: Label | None = None
    subject: Label | None = None


async def run_queue(games: Games, kind: Kind) -> None:
    context = games.context
    wake = context.job_wakers[kind.name]
    running: dict[asyncio.Task[None], str] = {}  # and the subject of each
    share = kind.batches_per_subject or kind.batches_at_once

    def make_room(task: asyncio.Task[None]) -> None:
        del running[task]
        wake.set()

    while True:
        wake.clear()
        if room := min(kind.batches_at_once - len(running), share) * kind.batch_jobs:
            busy = [subject for subject, count in Counter(running.values()).items() if count >= share]
            with suppress(DatabaseError):
                rows = await context.database.fetch("claim_jobs", kind.name, room, kind.claim_seconds, busy)
                if len(rows) == room:
                    wake.set()
                for start in range(0, len(rows), kind.batch_jobs):
                    batch = [Job(*row) for row in rows[start : start + kind.batch_jobs]]
                    task = context.spawn(_run_batch(games, kind, batch), f"{kind.name} jobs")
                    task.add_done_callback(make_room)
                    running[task] = batch[0].subject
        with suppress(TimeoutError):
            async with asyncio.timeout(POLL_SECONDS):
                await wake.wait()


async def _run_batch(games: Games, kind: Kind, batch: list[Job]) -> None:
    try:
        errors = await kind.run(batch)
    except Problem as problem:
        errors = {job.id: getattr(problem, "reason", problem.detail) for job in batch}
    except Exception as error:  # a job outlives its node, so stopping would only stop the next node too
        log.exception("Internal error in a %s job", kind.name)
        errors = {job.id: f"The server failed with {type(error).__name__}. Its log has the cause." for job in batch}
    failed = [job for job in batch if job.id in errors]
    waits = dict(enumerate(kind.retry_seconds, 1))
    for job in failed:
        if job.attempts not in waits:
            log.warning("Gave up %s job %d of game %d: %r", kind.name, job.id, job.game_id, errors[job.id])
    with suppress(DatabaseError):  # the claims run out, and the jobs are run again
        await games.context.database.fetch(
            "settle_jobs",
            [job.id for job in batch if job.id not in errors],
            [job.id for job in failed],
            [job.attempts for job in failed],
            [sql_text(errors[job.id]) for job in failed],
            [_jittered(waits[job.attempts]) if job.attempts in waits else None for job in failed],
        )


def _jittered(seconds: float) -> float:
    return seconds * random.uniform(1 - JITTER, 1 + JITTER)


async def measure_queue(games: Games) -> None:
    context = games.context
    registry = context.metrics.registry
    depth = Gauge("leaderboard_queue_depth", "Jobs waiting or running, on all nodes.", ["kind"], registry=registry)
    failed = Gauge("leaderboard_queue_failed", "Jobs that ran out of tries.", ["kind"], registry=registry)
    while True:
        with suppress(DatabaseError):
            counts = {kind: counted for kind, *counted in await context.database.fetch("queue_depths")}
            for kind in context.job_wakers:
                for gauge, count in zip((depth, failed), counts.get(kind, (0, 0)), strict=True):
                    gauge.labels(kind).set(count)
        await asyncio.sleep(MEASURE_EVERY_SECONDS)


async def jobs_after(
    game: Game, after: int, kind: str | None, subject: str | None, state: JobState | None, limit: int
) -> list[dict[str, Any]]:
    rows = await game.context.database.fetch("jobs_after", game.id, after, kind, subject, state, limit)
    return [{**row, "payload": msgspec.Raw(row["payload"])} for row in rows]


async def replay(game: Game, choice: Choice) -> int:
    """Give failed jobs all their tries again. Returns how many there were."""
    kinds, count = await call_procedure(game.context, "replay_jobs", game.id, choice.id, choice.kind, choice.subject)
    for kind in kinds or ():
        game.context.job_wakers[kind].set()
    return int(count)
