"""The durable queue: each job goes to one worker, and failures are retried, shown and replayed."""

import asyncio
from collections import Counter

from leaderboard.engine.jobs import Kind, run_queue
from tests.support.api import body_of, once
from tests.support.waiting import until, until_equal


async def add_jobs(node, count):
    async with node.games.context.database.session() as connection:
        await connection.execute(
            "INSERT INTO leaderboard.jobs (game, kind, payload) SELECT $1, 'trial', to_json(generate_series(1, $2))",
            (await node.game()).id,
            count,
        )


def work(node, run, retry_seconds=(), claim_seconds=60, **options):
    kind = Kind("trial", run, retry_seconds, claim_seconds, **options)
    return node.games.context.spawn(run_queue(node.games, kind), "trial")


async def queued(api, **query):
    return (await api.read("jobs", **query))["jobs"]


async def test_workers_share_the_jobs(node):
    seen = Counter()

    async def run(batch):
        seen.update(int(job.payload) for job in batch)
        return {}

    await add_jobs(node, 200)
    for _ in range(3):
        work(node, run, batch_jobs=7, batches_at_once=2)
    await until_equal(lambda: queued(node.api), [])
    assert seen == Counter(range(1, 201))


async def test_a_failure_is_retried_then_shown_and_replayed(node, api):
    tries = []

    async def run(batch):
        tries.append(batch[0].attempts)
        return {batch[0].id: "no\0pe"} if len(tries) <= 3 else {}

    await add_jobs(node, 1)
    work(node, run, (0, 0))
    [job] = await until(lambda: queued(api, state="failed"))
    assert (job["attempts"], job["last_error"], job["payload"]) == (3, "no\\x00pe", 1)
    assert await queued(api, state="pending") == []
    assert body_of(await api.post("jobs/replay", json={"kind": "other"})) == {"replayed": 0}
    assert body_of(await api.post("jobs/replay", json={"id": job["id"]}, headers=once("k"))) == {"replayed": 1}
    await until_equal(lambda: queued(api), [])
    assert tries == [1, 2, 3, 1]


async def test_jobs_that_fail_together_come_back_apart(node, database):
    async def run(batch):
        return {job.id: "no" for job in batch}

    await add_jobs(node, 50)
    work(node, run, (1000,), batch_jobs=50)
    spread = "SELECT max(due_at) - min(due_at) FROM jobs WHERE last_error = 'no'"
    assert 100 < (await until(lambda: database.value(spread))).total_seconds() <= 400


async def test_a_dead_workers_job_comes_back(node):
    async def run(batch):
        await asyncio.sleep(3600 if batch[0].attempts == 1 else 0)
        return {}

    await add_jobs(node, 1)
    work(node, run, claim_seconds=0.05, batches_at_once=2)
    await until_equal(lambda: queued(node.api), [])


async def test_a_job_that_raises_fails_and_the_node_goes_on(node, api):
    async def run(batch):
        return {batch[0].id: str(1 / 0)}

    await add_jobs(node, 1)
    work(node, run)
    await until(lambda: node.faults or queued(api, state="failed"))
    assert not node.faults
    assert "ZeroDivisionError" in (await queued(api))[0]["last_error"]
