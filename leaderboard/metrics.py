"""A node's Prometheus metrics. Labels are bounded: a route pattern or a shard, never a board or a player."""

import itertools
from collections.abc import Awaitable, Callable, Collection, Iterator, Sequence

from prometheus_client import CollectorRegistry, Counter, Gauge, ProcessCollector
from prometheus_client.core import CounterMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector

from .core.tally import Tally

SECONDS = (0.0001, 0.00025, 0.0005, 0.001, 0.002, 0.003, 0.005, 0.01, 0.02, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5)


class Metrics(Collector):
    def __init__(self) -> None:
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)
        self.before_scrape: list[Callable[[], Awaitable[None]]] = []  # measuring that is too slow for one step
        self.cache_hits = Tally()
        self.cache_misses = Tally()
        self._requests: dict[tuple[str, str], dict[int, Tally]] = {}
        self._histograms: list[tuple[str, str, tuple[float, ...], Tally]] = []
        self.registry.register(self)
        self.commit_seconds = self._seconds("commit_duration", "Time that Postgres took over a group commit.")
        self.view_lag_seconds = self._seconds("view_lag", "Time from a commit in Postgres until the view shows it.")
        self.loop_stall_seconds = self._seconds("loop_stall", "How late the event loop ran a timer.")
        self.gc_pause_seconds = self._seconds("gc_pause", "Pauses for Python's garbage collector.")
        self.stream_listeners = Gauge("leaderboard_stream_listeners", "Open streams.", registry=self.registry)
        self.stream_dropped = Counter("leaderboard_stream_dropped", "Slow listeners cut off.", registry=self.registry)
        self.buffer_fill = self._histogram(
            "buffer_fill_ratio",
            "How full the 4 KB rows of a commit were, on average.",
            (0.05, 0.1, 0.25, 0.5, 0.75, 0.9, 1),
        )
        self.lookup_steps = self._histogram(
            "lookup_steps",
            "Hash probes plus index levels of a sampled lookup.",
            (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 64, 128, 256),
        )

    def _seconds(self, name: str, text: str) -> Tally:
        return self._histogram(f"{name}_seconds", text, SECONDS)

    def _histogram(self, name: str, text: str, bounds: tuple[float, ...]) -> Tally:
        self._histograms.append((f"leaderboard_{name}", text, bounds, tally := Tally(bounds)))
        return tally

    def request_tally(self, method: str, route: str, status: int) -> Tally:
        return self._requests.setdefault((method, route), {}).setdefault(status, Tally(SECONDS))

    def collect(self) -> Iterator[Metric]:
        yield CounterMetricFamily("leaderboard_cache_hits", "Pages served from the cache.", self.cache_hits.count)
        yield CounterMetricFamily("leaderboard_cache_misses", "Pages that had to be rendered.", self.cache_misses.count)
        requests = CounterMetricFamily(
            "leaderboard_requests", "Requests answered.", labels=("method", "route", "status")
        )
        durations = HistogramMetricFamily(
            "leaderboard_request_duration_seconds", "Time to answer a request.", labels=("method", "route")
        )
        for labels, by_status in self._requests.items():
            for status, tally in by_status.items():
                requests.add_metric([*labels, str(status)], tally.count)
            durations.add_metric(labels, *_buckets_and_sum(SECONDS, by_status.values()))
        yield requests
        yield durations
        for name, text, bounds, tally in self._histograms:
            buckets, total = _buckets_and_sum(bounds, [tally])
            yield HistogramMetricFamily(name, text, buckets, total)


def _buckets_and_sum(
    bounds: tuple[float, ...], tallies: Collection[Tally]
) -> tuple[Sequence[tuple[str, float]], float]:
    counts = itertools.accumulate(map(sum, zip(*(tally.counts() for tally in tallies), strict=True)))
    buckets = [
        *zip((str(float(bound)) for bound in bounds), counts, strict=True),
        ("+Inf", sum(each.count for each in tallies)),
    ]
    return buckets, sum(tally.total for tally in tallies)
