"""A weekly event: writes ramp up, reads go on beside them, a checkpoint starts halfway, and idle clients stay on."""

import functools
import itertools
import math
import random
import resource
import socket
import statistics
import struct
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

from . import dialects
from .bench import Bench
from .dialects import AROUND_SIZE, Dialect, Volley
from .errors import Failed
from .generator import Protocol, Stream, check_pace, check_plan_size, closed_loop, connected, open_loop
from .ours import NAME
from .results import Moment, Outcome, Row, Target, against_best
from .sides import BATCH_SCORES, Side
from .stats import percentiles_ms
from .workloads import RANKS, Mix, Operation, Population, drawn

PEAK_WRITES_PER_SECOND = 220_000
WRITES_PER_READ = 22
SPIKE_SECONDS = 5.0
RAMP_SHARE = 1 / 6
SKEW = 3  # a write goes to the place u**SKEW of the way down, so the top 1% get 22% of them
READS: Mix = (("top100", 1), ("rank", 1), ("around", 1))
WRITERS = 8
READERS = 900  # as many as select can watch, so that a slow server's reads do not also queue in the generator
MOMENTS = 30
CONNECTIONS_AT_ONCE = 250
SPARE_DESCRIPTORS = 1_024
CONNECTIONS_ON_PAPER = 1_400_000

READ_P99 = "Read p99"
WRITE_P99 = "Write p99"
VIEW_LAG = "View lag p99"
CACHE_HITS = "Top-page cache hits"
GC_PAUSE = "Longest GC pause"
LOOP_STALL = "Longest loop stall"
DROPPED = "Requests dropped"
CONNECTION_MEMORY = "Memory per idle connection"

# Each figure's unit, its target, and how the turns make one figure.
FIGURES: dict[str, tuple[str, Target | None, Callable[[list[float]], float]]] = {
    READ_P99: ("ms", Target("at most", 3, relative=False), statistics.median_high),
    WRITE_P99: ("ms", None, statistics.median_high),
    VIEW_LAG: ("ms", Target("at most", 20, relative=False), statistics.median_high),
    CACHE_HITS: ("%", Target("at least", 80, relative=False), statistics.median_low),
    GC_PAUSE: ("ms", Target("at most", 1, relative=False), max),
    LOOP_STALL: ("ms", None, max),
    DROPPED: ("", Target("at most", 0, relative=False), sum),
    CONNECTION_MEMORY: ("B", None, max),  # later turns reuse the first one's memory
}


def ramp(peak_per_second: float, seconds: float) -> list[float]:
    """When each event is due, at a rate that rises evenly from zero to the peak and then holds."""
    rising = seconds * RAMP_SHARE
    during_rise = peak_per_second * rising / 2
    count = max(round(during_rise + peak_per_second * (seconds - rising)), 1)
    return [
        rising * math.sqrt(number / during_rise)
        if number < during_rise
        else rising + (number - during_rise) / peak_per_second
        for number in range(1, count + 1)
    ]


class Plan:
    """The same operations at the same times for every server and every turn."""

    def __init__(self, population: Population, peak: int, seconds: float) -> None:
        check_plan_size(peak * seconds)
        self.population = population
        self.seconds = seconds
        self.writes_due = ramp(peak / BATCH_SCORES, seconds)
        read_count = max(round(seconds * peak / WRITES_PER_READ), 1)
        self.reads_due = [seconds * number / read_count for number in range(read_count)]

        size, chance = population.entries, random.Random(5)
        self.first_scores = population.first_scores()
        by_place = sorted(range(size), key=self.first_scores.__getitem__, reverse=True)
        count = len(self.writes_due) * BATCH_SCORES
        writers = [by_place[int(size * chance.random() ** SKEW)] for _ in range(count)]
        self.writes = list(population.operations(itertools.repeat("add"), writers, population.points(count)))
        places = chance.choices(range(size - AROUND_SIZE), k=read_count)
        readers = [by_place[place] for place in places]
        self.reads: list[Operation] = list(population.operations(drawn(READS, read_count), readers, places))
        self.encoded = functools.cache(self._encode)

    def _encode(self, dialect: Dialect) -> tuple[list[Volley], list[Volley]]:
        return list(dialects.volleys(dialect, self.writes, BATCH_SCORES)), list(
            dialects.volleys(dialect, self.reads, 1)
        )

    def scores_after(self, written: tuple[int, ...]) -> dict[bytes, int]:
        """`written` is how many of the writes each turn got through."""
        scores = dict(zip(map(self.population.player, itertools.count()), self.first_scores, strict=False))
        for count, turns in Counter(written).items():
            for _, _, player, points in self.writes[:count]:
                scores[player] += turns * points
        return scores


@dataclass(frozen=True)
class Turn:
    figures: dict[str, float]
    timeline: list[Moment]
    written: int


@dataclass(frozen=True)
class Spike:
    name: str

    def run(self, bench: Bench) -> Outcome:
        options, outcome = bench.options, Outcome(self.name)
        peak, seconds = options.rate or PEAK_WRITES_PER_SECOND, options.duration or SPIKE_SECONDS
        check_pace(peak / BATCH_SCORES, seconds)
        bench.say(f"{self.name}: preparing")
        plan = Plan(Population(options.players), peak, seconds)
        allowed = max(resource.getrlimit(resource.RLIMIT_NOFILE)[0] - SPARE_DESCRIPTORS, 0)
        idle = min(options.connections, allowed)
        if idle < options.connections:
            outcome.notes.append(f"The limit on open files allows only {idle:,} idle connections. See `ulimit -Hn`.")

        bench.close()  # in a used process, new connections would fit into memory that others have freed
        # The peers get RESP, which costs them less than Webdis would.
        protocols: dict[Side, Protocol] = {bench.ours(): "http"}
        for peer in bench.peers():
            peer.allow_clients(idle + WRITERS + READERS + CONNECTIONS_AT_ONCE)
            protocols[peer] = "resp"
        for side, protocol in protocols.items():
            side.hold(plan.population, protocol)
        turns: dict[str, list[Turn]] = {side.name: [] for side in protocols}
        for side in bench.turns(self.name, list(protocols)):
            turns[side.name].append(_turn(bench, side, protocols[side], plan, idle))

        expected = functools.cache(plan.scores_after)
        for side, protocol in protocols.items():
            bench.say(f"{self.name}: checking every score in {side.name}")
            scores = expected(tuple(turn.written for turn in turns[side.name]))
            check_scores(side.name, dict(side.read_back(plan.population, protocol)), scores)
        for name, taken in turns.items():
            outcome.timelines[name] = sorted(taken, key=lambda turn: turn.figures[READ_P99])[len(taken) // 2].timeline
        outcome.rows = list(_rows(turns))
        outcome.notes.append(
            f"A peak of {peak:,} writes/s and {peak // WRITES_PER_READ:,} reads/s, with {idle:,} idle connections. "
            "Afterwards every player's score was the sum of their acknowledged writes, on each server."
        )
        outcome.notes += [
            f"At that cost {CONNECTIONS_ON_PAPER:,} idle connections would need "
            f"{row.ours * CONNECTIONS_ON_PAPER / 1e9:.1f} GB, besides the kernel's memory for their sockets."
            for row in outcome.rows
            if row.label == CONNECTION_MEMORY
        ]
        return outcome


def check_scores(name: str, found: dict[bytes, float], expected: dict[bytes, int]) -> None:
    if found != expected:
        wrong = sorted({player for player, _ in found.items() ^ expected.items()})
        raise Failed(
            f"{name} has wrong scores for {len(wrong):,} players: "
            f"{wrong[0].decode()} has {found.get(wrong[0])}, not {expected.get(wrong[0])}."
        )


def _rows(turns: dict[str, list[Turn]]) -> Iterator[Row]:
    for label, (unit, target, combine) in FIGURES.items():
        figures = {
            name: combine([turn.figures[label] for turn in taken])
            for name, taken in turns.items()
            if all(label in turn.figures for turn in taken)
        }
        if NAME in figures:
            yield against_best(label, unit, figures.pop(NAME), target, figures)


@contextmanager
def _idle_connections(side: Side, protocol: Protocol, population: Population, count: int) -> Iterator[None]:
    """Each asks for one rank, so the server has really taken it on, and must still be open at the end."""
    request = side.dialect(protocol)([next(population.operations(drawn(RANKS, 1), [0], [0]))])
    with ExitStack() as stack:
        held = []
        for opened in range(0, count, CONNECTIONS_AT_ONCE):
            clients = stack.enter_context(connected(side.endpoint(protocol), min(CONNECTIONS_AT_ONCE, count - opened)))
            closed_loop(clients, itertools.repeat(request, len(clients)), math.inf)
            held += [client.socket for client in clients]
        for connection in held:  # closing with a reset frees the port at once, for the next turn
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        yield
        for connection in held:
            try:
                connection.recv(1)
            except BlockingIOError:
                continue
            raise Failed(f"{side.name} closed an idle connection.")


def _turn(bench: Bench, side: Side, protocol: Protocol, plan: Plan, idle: int) -> Turn:
    figures: dict[str, float] = {}
    batches, requests = plan.encoded(side.dialect(protocol))
    with ExitStack() as stack:
        # These come before the idle ones, because select takes only low descriptors.
        writers, readers, operators = (
            stack.enter_context(connected(side.endpoint(protocol), count)) for count in (WRITERS, READERS, 1)
        )
        bench.settle([side])
        resident = side.program.resident_bytes() if side.program else 0
        stack.enter_context(_idle_connections(side, protocol, plan.population, idle))
        bench.settle([side])
        if side.program and idle:
            figures[CONNECTION_MEMORY] = (side.program.resident_bytes() - resident) / idle
        writes = Stream(writers, iter(batches), plan.writes_due)
        reads = Stream(readers, iter(requests), plan.reads_due)
        before = side.scrape()
        open_loop([writes, reads, Stream(operators, iter([side.checkpoint_volley()]), [plan.seconds / 2])])
        side.points += writes.points
        side.catch_up()
        after = side.scrape()

    figures[READ_P99] = percentiles_ms(reads.latencies())[99]
    figures[WRITE_P99] = percentiles_ms(writes.latencies())[99]
    figures[DROPPED] = sum(len(stream.due) - len(stream.answers) for stream in (writes, reads))
    if before and after:
        metrics = after - before
        figures[VIEW_LAG] = metrics.bound_ms("view_lag", 99)
        figures[GC_PAUSE] = metrics.bound_ms("gc_pause", 100)
        figures[LOOP_STALL] = metrics.bound_ms("loop_stall", 100)
        if pages := metrics.count("cache_hits") + metrics.count("cache_misses"):
            figures[CACHE_HITS] = 100 * metrics.count("cache_hits") / pages
    return Turn(figures, _timeline(writes, reads, plan.seconds / MOMENTS), writes.operations)


def _timeline(writes: Stream, reads: Stream, step: float) -> list[Moment]:
    """Writes count when they were acknowledged, and latencies when their request was due."""

    def p99_by_moment(stream: Stream) -> dict[int, float]:
        latencies = defaultdict(list)
        for due, answered in stream.answers:
            latencies[int(due / step)].append(answered - due)
        return {moment: percentiles_ms(each)[99] for moment, each in latencies.items()}

    acknowledged = Counter(int(answered / step) for _, answered in writes.answers)
    read_p99, write_p99 = p99_by_moment(reads), p99_by_moment(writes)
    return [
        Moment((at + 0.5) * step, acknowledged[at] * BATCH_SCORES / step, read_p99.get(at), write_p99.get(at))
        for at in range(max(MOMENTS, *acknowledged))
    ]
