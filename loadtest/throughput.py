"""Operations a second: the servers take turns under the same load, and each one's median turn counts."""

import functools
import itertools
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace

from . import dialects
from .bench import Bench
from .dialects import Dialect, Volley
from .errors import Skipped
from .generator import Protocol, closed_loop, connected, paced
from .ours import NAME
from .processes import cpu_seconds
from .results import Outcome, Row, Run, Target, against_best, median_run
from .sides import BATCH_SCORES, Side
from .stats import percentiles_ms
from .workloads import Mix, Variant

TURN_SECONDS = 1.2
SINGLE_OPERATIONS = 400_000  # about what three turns get through, when they are sent one by one


@dataclass(frozen=True)
class Shape:
    protocol: Protocol
    clients: int
    depth: int = 1  # operations in a pipeline or a batch
    idempotency_keys: bool = False


PIPELINED = Shape("resp", 16, 256)
BATCHES = Shape("http", 4, BATCH_SCORES)  # about as many writes under way as in the pipelines
RESP_SINGLES = Shape("resp", 64)
HTTP_SINGLES = Shape("http", 64)


@dataclass(frozen=True)
class Load:
    """What one contestant is sent. A server can be several of them."""

    side: Side
    shape: Shape
    source: Iterator[Volley]


def take_turns(bench: Bench, scenario: str, loads: dict[str, Load]) -> dict[str, list[Run]]:
    runs: dict[str, list[Run]] = {name: [] for name in loads}
    turns = bench.turns(scenario, [load.side for load in loads.values()])
    for side, (name, load) in zip(turns, itertools.cycle(loads.items())):
        runs[name].append(take_turn(bench, side, load.shape, load.source))
    return runs


def rate_row(bench: Bench, label: str, runs: dict[str, list[Run]], ours: str, at_least: float) -> Row:
    """One contestant's median turn against the best of the others'."""
    rates = {name: median_run(taken).per_second for name, taken in runs.items()}
    target = None if bench.options.rate else Target("at least", at_least)
    return against_best(label, "/s", rates.pop(ours), target, rates)


@dataclass(frozen=True)
class Throughput:
    name: str
    label: str
    mix: Mix
    shape: Shape
    at_least: float  # times the faster peer, or the baseline
    peer_shape: Shape | None = None  # if it is not ours
    baseline: "Throughput | None" = None  # compare with this server in that scenario, not with the peers
    variant: Variant = Variant()  # noqa: RUF009  # it is frozen
    view_lag: Target | None = None

    def varied(self, name: str, label: str, at_least: float, variant: Variant) -> "Throughput":
        """The same load on other players, compared with this scenario."""
        return replace(self, name=name, label=label, at_least=at_least, variant=variant, baseline=self, view_lag=None)

    def run(self, bench: Bench) -> Outcome:
        others = {self.baseline.name: bench.baseline(self.baseline).rows[0].ours} if self.baseline else {}
        outcome = Outcome(self.name)
        shapes: dict[Side, Shape] = {bench.ours(): self.shape}
        bench.ours().endpoint(self.shape.protocol)
        peer_shape = self.peer_shape or self.shape
        for peer in [] if self.baseline else bench.peers():
            try:
                peer.endpoint(peer_shape.protocol)
                shapes[peer] = peer_shape
            except Skipped as reason:
                outcome.notes = [str(reason)]
        if len(shapes) > 1 and peer_shape.protocol == "http":
            outcome.notes.append("The peers are behind Webdis.")
        elif len(shapes) > 1 and self.peer_shape:
            outcome.notes.append(f"The peers get RESP pipelines of {peer_shape.depth}.")
        outcome.runs = self._take_turns(bench, shapes)

        medians = {name: median_run(runs) for name, runs in outcome.runs.items()}
        ours = medians.pop(NAME)
        others |= {name: run.per_second for name, run in medians.items()}
        target = None if bench.options.rate else Target("at least", self.at_least)
        outcome.rows.append(against_best(self.label, "/s", ours.per_second, target, others))
        if self.view_lag and ours.view_lag_p99_ms is not None:
            outcome.rows.append(Row("View lag p99 at that load", "ms", ours.view_lag_p99_ms, self.view_lag))
        return outcome

    def _take_turns(self, bench: Bench, shapes: dict[Side, Shape]) -> dict[str, list[Run]]:
        population = self.variant.of(bench.options.players)
        sides = list(shapes)

        @functools.cache
        def pool(dialect: Dialect, depth: int) -> list[Volley]:
            most = SINGLE_OPERATIONS if depth == 1 else None
            return list(dialects.volleys(dialect, itertools.islice(population.playing(self.mix), most), depth))

        loads = {}
        for side, shape in shapes.items():
            bench.say(f"{self.name}: preparing {side.name}")
            side.hold(population, shape.protocol)
            source = itertools.cycle(pool(side.dialect(shape.protocol), shape.depth))
            loads[side.name] = Load(
                side, shape, dialects.with_idempotency_keys(source) if shape.idempotency_keys else source
            )
        runs = take_turns(bench, self.name, loads)
        if "add" in dict(self.mix):
            for side in sides:
                bench.say(f"{self.name}: adding up the scores in {side.name}")
                side.check_totals()
        return runs


def _cpu_seconds(side: Side) -> dict[str, float]:
    return {part: cpu_seconds(pid) for part, pid in side.pids().items()}


def take_turn(bench: Bench, side: Side, shape: Shape, source: Iterator[Volley]) -> Run:
    """The clock runs until the view has caught up, and CPU time counts until background work has ended."""
    seconds, rate = bench.options.duration or TURN_SECONDS, bench.options.rate
    with connected(side.endpoint(shape.protocol), shape.clients) as clients:
        metrics_before, cpu_before, generator_before = side.scrape(), _cpu_seconds(side), time.thread_time()
        tally = paced(clients, source, seconds, rate / shape.depth) if rate else closed_loop(clients, source, seconds)
        generator_seconds = time.thread_time() - generator_before
        side.catch_up()
        elapsed = time.perf_counter() - tally.started
    side.points += tally.points
    bench.settle([side])
    used = {part: seconds - cpu_before[part] for part, seconds in _cpu_seconds(side).items()}
    used["generator"] = generator_seconds
    metrics = side.scrape()
    return Run(
        per_second=tally.operations / elapsed,
        latency_ms=percentiles_ms(tally.latencies),
        cpu_microseconds={part: 1e6 * seconds / tally.operations for part, seconds in used.items()},
        view_lag_p99_ms=(metrics - metrics_before).bound_ms("view_lag", 99)
        if metrics and metrics_before and tally.points
        else None,
    )
