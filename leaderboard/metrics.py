"""A node's Prometheus metrics. Labels are bounded: a route pattern or a shard, never a board or a player."""

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector

SECONDS = (0.0001, 0.00025, 0.0005, 0.001, 0.002, 0.003, 0.005, 0.01, 0.02, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5)


class Metrics:
    def __init__(self) -> None:
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)
        self.requests = self._counter("requests", "Requests answered.", ("method", "route", "status"))
        self.request_seconds = self._seconds("request_duration", "Time to answer a request.", ("method", "route"))
        self.commit_seconds = self._seconds("commit_duration", "Time that Postgres took over a group commit.")
        self.view_lag_seconds = self._seconds("view_lag", "Time from a commit in Postgres until the view shows it.")
        self.loop_stall_seconds = self._seconds("loop_stall", "How late the event loop ran a timer.")
        self.gc_pause_seconds = self._seconds("gc_pause", "Pauses for Python's garbage collector.")
        self.cache_hits = self._counter("cache_hits", "Pages served from the cache.")
        self.cache_misses = self._counter("cache_misses", "Pages that had to be rendered.")
        self.buffer_fill = Histogram(
            "leaderboard_buffer_fill_ratio",
            "How full the 4 KB rows of a commit were, on average.",
            buckets=(0.05, 0.1, 0.25, 0.5, 0.75, 0.9, 1),
            registry=self.registry,
        )
        self.lookup_steps = Histogram(
            "leaderboard_lookup_steps",
            "Hash probes plus index levels of a sampled lookup.",
            buckets=(1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 64, 128, 256),
            registry=self.registry,
        )

    def _counter(self, name: str, text: str, labels: tuple[str, ...] = ()) -> Counter:
        return Counter(f"leaderboard_{name}", text, labels, registry=self.registry)

    def _seconds(self, name: str, text: str, labels: tuple[str, ...] = ()) -> Histogram:
        return Histogram(f"leaderboard_{name}_seconds", text, labels, buckets=SECONDS, registry=self.registry)
