"""On each port: five times the writes that the server can take, and then clients that misbehave.

A bystander, who reads at an easy pace on connections of its own, must be served throughout.
"""

import asyncio
import itertools
import math
import time
from collections.abc import Coroutine, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import uvloop

from . import dialects
from .bench import Bench
from .dialects import Volley
from .generator import Client, closed_loop, connected, paced
from .ours import Node
from .processes import POLL_SECONDS
from .results import Outcome, Row, Target
from .stats import percentiles_ms
from .throughput import BATCHES, PIPELINED, TURN_SECONDS, Shape
from .unruly import Flood, Nuisances
from .workloads import RANKS, WRITES, Population

TIMES_CAPACITY = 5
OVERLOAD_SECONDS = 3.0
CALLERS = 2_000
PLAYERS_PER_CALLER = 100  # so that a small run is small throughout
BYSTANDER_CONNECTIONS = 16
BYSTANDER_READS_PER_SECOND = 200

SERVED = Target("at most", 100, relative=False)
MEGABYTE = 2**20


@dataclass(frozen=True)
class Watched:
    read_p99_ms: float
    peak_bytes: int


class Port:
    def __init__(self, bench: Bench, node: Node, shape: Shape) -> None:
        self._node, self._shape = node, shape
        self._label = shape.protocol.upper()
        self._seconds = bench.options.duration or OVERLOAD_SECONDS
        self._turn_seconds = min(self._seconds, TURN_SECONDS)
        self._callers = min(CALLERS, bench.options.players // PLAYERS_PER_CALLER)
        population = Population(bench.options.players)
        node.hold(population, shape.protocol)
        self._endpoint, dialect = node.endpoint(shape.protocol), node.dialect(shape.protocol)
        self._writes = itertools.cycle(list(dialects.volleys(dialect, population.playing(WRITES), shape.depth)))
        self._reads = itertools.cycle(dialects.volleys(dialect, itertools.islice(population.playing(RANKS), 1000), 1))
        self._page: Volley = dialect([("top100", population.name, b"", 0)])

    def _capacity(self) -> float:
        with connected(self._endpoint, self._shape.clients) as clients:
            tally = closed_loop(clients, self._writes, self._turn_seconds)
        self._node.points += tally.points
        self._node.catch_up()
        return tally.operations / (time.perf_counter() - tally.started)

    def _watch(self, bystanders: list[Client], trouble: Coroutine[Any, Any, None]) -> Watched:
        """The bystander has a thread, so that it does not queue behind the trouble inside the generator."""

        async def peak_bytes() -> int:
            running, peak = asyncio.ensure_future(trouble), 0
            while not running.done():
                await asyncio.wait([running], timeout=POLL_SECONDS)
                peak = max(peak, self._node.program.resident_bytes())
            await running
            return peak

        with ThreadPoolExecutor() as pool:
            reading = pool.submit(paced, bystanders, self._reads, self._seconds, BYSTANDER_READS_PER_SECOND)
            peak = uvloop.run(peak_bytes())
            return Watched(percentiles_ms(reading.result().latencies)[99], peak)

    def flood(self, notes: list[str]) -> Iterator[Row]:
        node, label = self._node, self._label
        capacity = self._capacity()
        resident = node.program.resident_bytes()
        flood = Flood(self._endpoint, self._writes, TIMES_CAPACITY * capacity / self._shape.depth, self._seconds)
        with ExitStack() as stack:
            bystanders = stack.enter_context(connected(self._endpoint, BYSTANDER_CONNECTIONS))
            callers = [stack.enter_context(self._endpoint.connect()) for _ in range(self._callers)]
            watched = self._watch(bystanders, flood.run(callers))
        node.points += flood.points
        node.catch_up()
        recovery_seconds = time.perf_counter() - flood.ends_at
        afterwards = self._capacity()

        taken, waits = len(flood.latencies), percentiles_ms(flood.latencies)
        notes.append(
            f"{label}: {self._callers:,} callers were to send {flood.planned:,} volleys of {self._shape.depth:,} "
            f"writes in {self._seconds:g} s. The server took {taken:,} and refused {flood.refused:,} with 503 and "
            f"Retry-After; {flood.planned - taken - flood.refused:,} stayed with the callers, who had to wait."
        )
        yield Row(f"{label}: writes offered", "/s", TIMES_CAPACITY * capacity, None, capacity, "capacity")
        yield Row(f"{label}: write p99", "ms", waits[99])
        yield Row(f"{label}: bystander's read p99", "ms", watched.read_p99_ms, SERVED)
        peak = watched.peak_bytes / MEGABYTE
        yield Row(f"{label}: peak memory", "MB", peak, Target("at most", 1.5), resident / MEGABYTE, "before")
        yield Row(f"{label}: backlog gone after", "s", max(recovery_seconds, 0), Target("at most", 3, relative=False))
        yield Row(f"{label}: capacity right then", "/s", afterwards, Target("at least", 0.7), capacity, "before")

    def pester(self, notes: list[str]) -> Iterator[Row]:
        node, label = self._node, self._label
        resident = node.program.resident_bytes()
        with ExitStack() as stack:
            bystanders = stack.enter_context(connected(self._endpoint, BYSTANDER_CONNECTIONS))
            closed_loop(bystanders, itertools.islice(self._reads, len(bystanders)), math.inf)  # they show their key
            nuisances = Nuisances(node.program.pid, self._endpoint, self._page[0], self._callers, stack)
            watched = self._watch(bystanders, nuisances.run(self._seconds))
            started = time.perf_counter()
            with connected(self._endpoint, 1) as newcomer:
                node.points += closed_loop(newcomer, self._writes, 0).points
            newcomer_ms = 1000 * (time.perf_counter() - started)
        notes.append(f"{label}: the nuisances were {nuisances}.")
        yield Row(f"{label}, nuisances: bystander's read p99", "ms", watched.read_p99_ms, SERVED)
        yield Row(f"{label}, nuisances: a newcomer's write", "ms", newcomer_ms, SERVED)
        yield Row(
            f"{label}, nuisances: peak memory", "MB", watched.peak_bytes / MEGABYTE, None, resident / MEGABYTE, "before"
        )


@dataclass(frozen=True)
class Overload:
    name: str

    def run(self, bench: Bench) -> Outcome:
        outcome = Outcome(self.name)
        for shape in (BATCHES, PIPELINED):
            bench.close()  # in a used process, a backlog would fit into memory that others have freed
            bench.say(f"{self.name}: {shape.protocol.upper()}")
            port = Port(bench, bench.node(), shape)
            outcome.rows += [*port.flood(outcome.notes), *port.pester(outcome.notes)]
            bench.node().check_totals()
        outcome.notes.append("Afterwards the scores added up to the acknowledged writes, and to no refused one.")
        return outcome
