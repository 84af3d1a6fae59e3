"""What the clock brings: a period that closes under the spike, a window's step that expires, and closed periods."""

import itertools
import math
import time
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from datetime import datetime

from .bench import Bench
from .dialects import AROUND_SIZE, Volley
from .errors import Failed
from .generator import Stream, closed_loop, connected, open_loop
from .ours import BOARD, Ours
from .processes import wait_until
from .results import Outcome, Row, Target
from .sides import BATCH_SCORES
from .spike import PEAK_WRITES_PER_SECOND, RAMP_SHARE, READERS, SPIKE_SECONDS, WRITERS, WRITES_PER_READ, Plan, ramp
from .stats import percentiles_ms
from .throughput import TURN_SECONDS
from .workloads import Population

ARCHIVE_SECONDS = 20.0
CLOSED_PERIODS = 200
LOADED_PER_SECOND = 150_000  # low enough for a whole population to fall into one step of a window

PAUSE = Target("at most", 20, relative=False)
READ_P99 = Target("at most", 10, relative=False)


def longest_pause_ms(answers: Iterable[tuple[float, float]]) -> float:
    """The longest time in which some request was due and none was answered."""
    longest, oldest_due, later = 0.0, math.inf, math.inf
    for due, answered in [*sorted(answers, key=lambda answer: -answer[1]), (0.0, -math.inf)]:
        if oldest_due < math.inf:
            longest = max(longest, later - max(answered, oldest_due))
        oldest_due, later = min(oldest_due, due), answered
    return 1000 * longest


@dataclass(frozen=True)
class Rush:
    """The spike's writes, repeated for as long as is needed. They reach their peak at `peak_at`."""

    plan: Plan
    peak: int
    peak_at: float
    seconds: float

    @classmethod
    def lasting(cls, bench: Bench, seconds: float) -> "Rush":
        peak, seconds = bench.options.rate or PEAK_WRITES_PER_SECOND, bench.options.duration or seconds
        plan = Plan(Population(bench.options.players), peak, min(seconds, SPIKE_SECONDS))
        return cls(plan, peak, plan.seconds * RAMP_SHARE, seconds)

    def run(self, ours: Ours, requests: Sequence[Volley], at_peak: Volley | None = None) -> tuple[Stream, Stream]:
        rising = [due for due in ramp(self.peak / BATCH_SCORES, self.plan.seconds) if due < self.peak_at]
        steady = self._evenly(self.peak / BATCH_SCORES)
        with ExitStack() as stack:
            writers, readers, operators = (
                stack.enter_context(connected(ours.endpoint("http"), count)) for count in (WRITERS, READERS, 1)
            )
            writes = Stream(writers, itertools.cycle(self.plan.encoded(ours.api())[0]), rising + steady)
            reads = Stream(readers, itertools.cycle(requests), self._evenly(self.peak / WRITES_PER_READ))
            open_loop([writes, reads, *([Stream(operators, iter([at_peak]), [self.peak_at])] if at_peak else [])])
        ours.points += writes.points
        return writes, reads

    def _evenly(self, per_second: float) -> list[float]:
        return [self.peak_at + number / per_second for number in range(math.ceil(self.seconds * per_second))]

    def rows(self, writes: Stream, reads: Stream, seconds: float, read_target: Target | None) -> list[Row]:
        """Of the requests that were due in these first seconds of the peak."""

        def during(stream: Stream) -> list[tuple[float, float]]:
            return [answer for answer in stream.answers if self.peak_at <= answer[0] <= self.peak_at + seconds]

        def p99(stream: Stream) -> float:
            return percentiles_ms(answered - due for due, answered in during(stream))[99]

        dropped = sum(len(stream.due) - len(stream.answers) for stream in (writes, reads))
        return [
            Row("Longest pause in writes", "ms", longest_pause_ms(during(writes)), PAUSE),
            Row("Write p99", "ms", p99(writes)),
            Row("Read p99", "ms", p99(reads), read_target),
            Row("Requests dropped", "", dropped, Target("at most", 0, relative=False)),
        ]


def archiving_seconds(ours: Ours, after: int = 0) -> float:
    """Waits for the next `period.closed` event. Both times are by the server's clock."""
    events = []

    def has_come() -> bool:
        events.extend(ours.call("GET", "/events", params={"after": after}).json()["events"])
        return bool(events)

    wait_until(has_come, "a period to be archived")
    ended, archived = (datetime.fromisoformat(events[0][field]) for field in ("ends_at", "created_at"))
    return (archived - ended).total_seconds()


@dataclass(frozen=True)
class Closing:
    name: str

    def run(self, bench: Bench) -> Outcome:
        bench.say(f"{self.name}: preparing")
        ours, rush = bench.ours(), Rush.lasting(bench, ARCHIVE_SECONDS)
        ours.start_with({"arena": {}})
        ours.fill(rush.plan.population, "http")
        api = ours.api()
        # The new period starts empty, so players look themselves up in the one that ended.
        paths = {"rank": b"/%b?period=1", "around": b"/%%b/around?period=1&limit=%d" % AROUND_SIZE}
        requests = [
            api.get(b"boards/arena/entries" + (paths[kind] % player if kind in paths else b"?limit=100"))
            for kind, _, player, _ in rush.plan.reads
        ]
        rush.plan.encoded(api)
        bench.settle([ours])
        bench.say(f"{self.name}: closing")
        writes, reads = rush.run(
            ours, requests, (ours.api(admin=True).post(b"boards/arena/periods/1/close", b""), 0, 0, 0)
        )
        seconds = archiving_seconds(ours)

        bench.say(f"{self.name}: adding up both periods")
        points = sum(score for period in (1, 2) for _, score in ours.entries("arena", period=period))
        if points != ours.points:
            raise Failed(f"The two periods hold {points:,.0f} points, but {ours.points:,} were acknowledged.")
        rows = rush.rows(writes, reads, seconds, READ_P99)
        rows.append(Row("Archived after", "s", seconds, Target("at most", ARCHIVE_SECONDS, relative=False)))
        note = (
            f"One turn of {rush.peak:,} writes/s and {rush.peak // WRITES_PER_READ:,} reads/s for {rush.seconds:g} s, "
            "timed from the close until its event. Reads are the new top 100, and ranks and neighbours in the old "
            "period. The two periods then held every acknowledged point."
        )
        return Outcome(self.name, rows, notes=[note])


@dataclass(frozen=True)
class Expiry:
    """An hour is too long to wait for, so the window is two short steps, and everyone scores in the first."""

    name: str

    def run(self, bench: Bench) -> Outcome:
        bench.say(f"{self.name}: preparing")
        ours, rush = bench.ours(), Rush.lasting(bench, SPIKE_SECONDS)
        population = rush.plan.population
        step = math.ceil(max(population.entries / LOADED_PER_SECOND, rush.seconds + rush.peak_at))
        ours.start_with({"arena": {"window": {"length": f"PT{2 * step}S", "step": f"PT{step}S"}}})
        rush.plan.encoded(ours.api())
        time.sleep(step - time.time() % step)
        expires_at = (time.time() // step + 2) * step
        ours.fill(population, "http")
        if time.time() > expires_at - step:
            raise Failed(f"Loading took longer than the window's step of {step} s.")
        time.sleep(max(expires_at - rush.peak_at - time.time(), 0))
        bench.say(f"{self.name}: expiring")
        writes, reads = rush.run(ours, [ours.api().get(b"boards/arena/entries?limit=100")])

        def has_expired() -> bool:
            total: int = ours.call("GET", f"{BOARD}/entries", params={"limit": 1}).json()["total"]
            return total <= writers

        writers = len({player for _, _, player, _ in rush.plan.writes[: writes.operations]})
        wait_until(has_expired, "the step to expire")
        note = (
            f"One turn. A step that holds all {population.entries:,} players expires under {rush.peak:,} writes/s and "
            f"reads of the top 100, timed for {rush.seconds:g} s. It was gone within {time.time() - expires_at:.1f} s."
        )
        return Outcome(self.name, rush.rows(writes, reads, math.inf, None), notes=[note])


@dataclass(frozen=True)
class ClosedPeriods:
    name: str

    def run(self, bench: Bench) -> Outcome:
        bench.close()  # in a used process, the periods would fit into memory that others have freed
        node, population = bench.node(), Population(bench.options.players)
        count = min(CLOSED_PERIODS, population.entries // CLOSED_PERIODS)
        season = Population(population.entries // count, name=b"seasons")

        def resident_megabytes() -> float:
            node.checkpoint()
            bench.settle([node])
            return node.program.resident_bytes() / 2**20

        bench.say(f"{self.name}: closing {count} periods")
        node.start_with({"arena": {}, "seasons": {}})
        node.fill(population, "http")
        before = resident_megabytes()
        for number in range(1, count + 1):
            node.fill(season, "http")
            node.call("POST", f"/boards/seasons/periods/{number}/close")
            archiving_seconds(node, number - 1)
        after = resident_megabytes()

        bench.say(f"{self.name}: closing the large one")
        node.call("POST", f"{BOARD}/periods/1/close")
        seconds = archiving_seconds(node, count)
        api = node.api()
        ranks = [api.get(b"boards/arena/entries/%b?period=1" % population.player(each)) for each in population.turns()]
        bench.settle([node])
        with connected(node.endpoint("http"), 1) as clients:
            tally = closed_loop(clients, itertools.cycle(ranks), bench.options.duration or TURN_SECONDS)
        latency = percentiles_ms(tally.latencies)
        rows = [
            Row("Rank in a closed period, p99", "ms", latency[99], Target("at most", 2, relative=False)),
            Row("Rank in a closed period, median", "ms", latency[50]),
            Row(f"Memory with {count} closed periods", "MB", after, Target("at most", 1.1), before, "with none"),
            Row("Archived after, with no load", "s", seconds),
        ]
        note = (
            f"Ranks are read by one client, from a period of {population.entries:,} players. Memory is the whole "
            f"process, with that period still open, before and after {count} periods of {season.entries:,} players."
        )
        return Outcome(self.name, rows, notes=[note])
