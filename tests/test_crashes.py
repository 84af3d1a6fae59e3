"""kill -9 under load: no acknowledged write is missing, none counts twice, and no batch is half there."""

import asyncio
import os
import signal
from collections import Counter
from contextlib import suppress

import httpx
import psutil
import pytest

from tests.support.api import body_of, once
from tests.support.waiting import until

WRITERS = 4
BATCH_PLAYERS = 150  # enough for a row in most shards


def check_batches_count_once_and_whole(scores, acknowledged, sent):
    """Each batch adds 1 to all the players of its writer, so they must all have the number of its batches."""
    for writer in range(WRITERS):
        totals = {scores.get(f"{writer}/{number}", 0) for number in range(BATCH_PLAYERS)}
        assert len(totals) == 1, "a batch is half there"
        assert min(totals) >= acknowledged[writer], "an acknowledged write is missing"
        assert max(totals) <= sent[writer], "a write counts twice"


class Load:
    """Writers that each send one batch after another, and retry it under its key until it is acknowledged."""

    def __init__(self, api):
        self.acknowledged, self.sent = Counter(), Counter()
        self._api = api
        self._stopping = False
        self._tasks = [asyncio.ensure_future(self._write(writer)) for writer in range(WRITERS)]

    async def _write(self, writer):
        scores = [{"player": f"{writer}/{number}", "score": 1} for number in range(BATCH_PLAYERS)]

        async def attempt():
            key = once(f"{writer}/{self.sent[writer]}")
            with suppress(httpx.TransportError):
                response = await self._api.post("scores", json={"board": "arena", "scores": scores}, headers=key)
                return response.status_code != 503 and body_of(response)

        while not self._stopping:
            self.sent[writer] += 1
            await until(attempt)
            self.acknowledged[writer] += 1

    async def progress(self):
        """Wait for some more batches of every writer, and check the board while they go on."""
        goal = max(self.acknowledged.values(), default=0) + 10
        await until(lambda: all(self.acknowledged[each] >= goal for each in range(WRITERS)))
        acknowledged = self.acknowledged.copy()
        scores = await self._api.scores(consistency="strong")
        check_batches_count_once_and_whole(scores, acknowledged, self.sent)

    async def finish(self):
        self._stopping = True
        await asyncio.gather(*self._tasks)

    def cancel(self):
        for task in self._tasks:
            task.cancel()


def kill_postgres(server):
    postmaster = psutil.Process(server.postgres_pid())
    for process in (postmaster, *postmaster.children()):
        with suppress(ProcessLookupError):
            os.kill(process.pid, signal.SIGKILL)


async def test_killing_the_server_and_postgres_under_load_loses_nothing(make_server, cleanup):
    server = await make_server().start()
    await server.api.make_board(operator="sum")
    load = Load(server.api)
    cleanup.callback(load.cancel)
    await load.progress()

    await server.kill()
    await server.start()
    await load.progress()

    await server.api.checkpoint()
    kill_postgres(server)
    await load.progress()
    assert server.process.poll() is None

    checkpoint = asyncio.ensure_future(server.api.post("checkpoints"))
    await load.progress()
    server.process.kill()
    kill_postgres(server)
    await asyncio.gather(checkpoint, server.kill(), return_exceptions=True)
    await server.start()
    await load.progress()

    await load.finish()
    entries = await server.api.entries()
    check_batches_count_once_and_whole(await server.api.scores(), load.sent, load.sent)
    assert await server.stop() == 0
    await server.start()
    assert await server.api.entries() == entries


@pytest.mark.parametrize(
    ("planted", "complaint"),
    [
        ({"0/7": 4}, "half there"),
        ({f"0/{number}": 4 for number in range(BATCH_PLAYERS)}, "missing"),
        ({f"0/{number}": 6 for number in range(BATCH_PLAYERS)}, "twice"),
    ],
)
def test_the_checker_catches_planted_faults(planted, complaint):
    counts = dict.fromkeys(range(WRITERS), 5)
    sound = {f"{writer}/{number}": 5 for writer in range(WRITERS) for number in range(BATCH_PLAYERS)}
    check_batches_count_once_and_whole(sound, counts, counts)
    with pytest.raises(AssertionError, match=complaint):
        check_batches_count_once_and_whole(sound | planted, counts, counts)
