"""What a call costs through each Python interface and the command line, beside redis-py where it has the call."""

import asyncio
import itertools
import os
import random
import subprocess
import sys
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial
from inspect import isawaitable
from typing import Any

import redis
import redis.asyncio

from leaderboard import AsyncClient, Client
from leaderboard.workers import open_node  # type: ignore[import-not-found]  # the install maps it there

from .bench import Bench
from .corners import HALF, TURN_SECONDS
from .ours import Node
from .results import Outcome, Row, against_best
from .workloads import Population

Calls = dict[str, Callable[[], object]]

COMMAND_RUNS = 3


def _our_calls(board: Any, player: Callable[[], str]) -> Calls:
    return {
        "a score": lambda: board.submit(player(), 7),
        "a rank": lambda: board.entry(player()),
        "the top 100": lambda: board.top(100),
        "1,000 scores": lambda: board.submit_batch({player(): 7 for _ in range(1000)}),
        "1,000 friends": lambda: board.lookup([player() for _ in range(1000)]),
    }


def _peer_calls(client: Any, player: Callable[[], str]) -> Calls:
    def thousand(name: str, *arguments: object, **options: object) -> object:
        pipeline = client.pipeline(transaction=False)
        for _ in range(1000):
            getattr(pipeline, name)("arena", *arguments, player(), **options)
        return pipeline.execute()

    return {
        "a score": lambda: client.zincrby("arena", 7, player()),
        "a rank": lambda: client.zrevrank("arena", player(), withscore=True),
        "the top 100": lambda: client.zrevrange("arena", 0, 99, withscores=True),
        "1,000 scores": partial(thousand, "zincrby", 7),
        "1,000 friends": partial(thousand, "zrevrank", withscore=True),
    }


async def _rates(calls: Calls, seconds: float) -> dict[str, float]:
    """One call at a time, after one that is not counted."""

    async def make(call: Callable[[], object]) -> None:
        answer: object | Awaitable[object] = call()
        if isawaitable(answer):
            await answer

    rates = {}
    for name, call in calls.items():
        await make(call)
        started, count = time.perf_counter(), 0
        while (elapsed := time.perf_counter() - started) < seconds:
            await make(call)
            count += 1
        rates[name] = count / elapsed
    return rates


def _command_ms(node: Node, *arguments: str) -> float:
    program = [sys.executable, "-c", "from leaderboard.workers.cli import main; main()", *arguments]
    variables = {
        "LEADERBOARD_URL": str(node.address.url),
        "LEADERBOARD_GAME": node.game,
        "LEADERBOARD_KEY": node.address.admin_key or "",
    }
    started = time.perf_counter()
    for _ in range(COMMAND_RUNS):
        subprocess.run(program, env=os.environ | variables, check=True, stdout=subprocess.DEVNULL)
    return 1000 * (time.perf_counter() - started) / COMMAND_RUNS


@dataclass(frozen=True)
class ClientCosts:
    name: str

    def run(self, bench: Bench) -> Outcome:
        population = Population(bench.options.players)
        node = bench.node()
        for side in (node, *bench.peers()):
            bench.say(f"{self.name}: preparing {side.name}")
            side.hold(population, "http")
        first = population.player(0).decode()
        commands = [
            Row(f"Command line: {line[0]}", "ms", _command_ms(node, *line))
            for line in (("submit", "arena", first, "7"), ("rank", "arena", first), ("top", "arena"))
        ]
        rows = asyncio.run(self._rows(bench, population))
        bench.close()
        return Outcome(self.name, rows + commands)

    async def _rows(self, bench: Bench, population: Population) -> list[Row]:
        node, chance = bench.node(), random.Random(7)
        some = [population.player(chance.randrange(population.entries)).decode() for _ in range(100_000)]
        player = partial(next, itertools.cycle(some))
        measure = partial(_rates, seconds=bench.options.duration or 2 * TURN_SECONDS)
        blocking, awaited = {}, {}
        for peer in bench.peers():
            endpoint = peer.endpoint("resp")
            with redis.Redis(endpoint.host, endpoint.port) as plain:
                blocking[peer.name] = await measure(_peer_calls(plain, player))
            async with redis.asyncio.Redis(host=endpoint.host, port=endpoint.port) as asynchronous:
                awaited[peer.name] = await measure(_peer_calls(asynchronous, player))

        url, key, ours = str(node.address.url), node.address.admin_key, {}
        with Client(url, key, game=node.game) as client:
            ours["Client"] = await measure(_our_calls(client.board("arena"), player)), blocking
        async with AsyncClient(url, key, game=node.game) as async_client:
            ours["AsyncClient"] = await measure(_our_calls(async_client.board("arena"), player)), awaited
        node.program.stop()
        async with open_node(node.postgres.url, game=node.game) as game:
            ours["In process"] = await measure(_our_calls(game.board("arena"), player)), awaited
        return [
            against_best(f"{interface}: {call}", "/s", rate, HALF, {name: each[call] for name, each in others.items()})
            for interface, (rates, others) in ours.items()
            for call, rate in rates.items()
        ]
