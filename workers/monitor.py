"""The metrics that come from watching the process and the games, not from counting requests."""

import asyncio
import gc
import time
from collections.abc import Iterator
from contextlib import suppress

from prometheus_client import Gauge
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from leaderboard.core import COMPILED
from leaderboard.core.entry import SHARD_COUNT
from leaderboard.core.index import sampled_steps
from leaderboard.engine.games import Games, in_slices
from leaderboard.storage.database import DatabaseError

TICK_SECONDS = 0.05
MEASURED_AT_ONCE = 25  # games
WAL_EVERY_SECONDS = 15.0


class GameGauges(Collector):
    def __init__(self, games: Games) -> None:
        self._games = games
        self._entries = self._bytes = [0] * SHARD_COUNT

    async def measure_shards(self) -> None:
        """Ahead of a scrape, a few games at a time."""
        entries, sizes = [0] * SHARD_COUNT, [0] * SHARD_COUNT
        async for game in in_slices(list(self._games.by_id.values()), MEASURED_AT_ONCE):
            if owner := game.owner:
                for shard in range(SHARD_COUNT):
                    index = owner.shards.shard(shard).index
                    entries[shard] += len(index)
                    sizes[shard] += index.size_in_bytes()
        self._entries, self._bytes = entries, sizes

    def collect(self) -> Iterator[Metric]:
        games = [game for game in self._games.by_id.values() if game.replica.generation]
        owners = [owner for game in games if (owner := game.owner)]
        entries = GaugeMetricFamily("leaderboard_shard_entries", "Entries held, over all games.", labels=["shard"])
        sizes = GaugeMetricFamily("leaderboard_shard_bytes", "Memory held, over all games.", labels=["shard"])
        for shard in range(SHARD_COUNT):
            entries.add_metric([str(shard)], self._entries[shard])
            sizes.add_metric([str(shard)], self._bytes[shard])
        yield entries
        yield sizes
        ages = [owner.checkpoints.age_seconds() for owner in owners if owner.checkpoints.uncovered_bytes()]
        for name, text, value in (
            (
                "checkpoint_age_seconds",
                "The oldest last checkpoint of a game written since.",
                max(ages, default=0),
            ),
            ("games_loaded", "Games in this node's view.", len(games)),
            ("games_owned", "Games whose writes this node takes.", len(owners)),
            (
                "games_stale",
                "Games whose reads are marked stale.",
                sum(not game.can_vouch() for game in games),
            ),
            ("compiled", "Whether the core runs compiled.", COMPILED),
        ):
            yield GaugeMetricFamily(f"leaderboard_{name}", text, value)


async def run_monitor(games: Games) -> None:
    metrics = games.context.metrics
    gauges = GameGauges(games)
    metrics.registry.register(gauges)
    metrics.before_scrape.append(gauges.measure_shards)
    collections: list[float] = []

    def note_collection(phase: str, info: dict[str, int]) -> None:
        collections.append(time.perf_counter())

    gc.callbacks.append(note_collection)
    try:
        while True:
            due = time.perf_counter() + TICK_SECONDS
            await asyncio.sleep(TICK_SECONDS)
            metrics.loop_stall_seconds.observe(max(time.perf_counter() - due, 0))
            while len(collections) >= 2:
                metrics.gc_pause_seconds.observe(collections.pop() - collections.pop())
            while sampled_steps:
                metrics.lookup_steps.observe(sampled_steps.pop())
    finally:
        gc.callbacks.remove(note_collection)


async def measure_wal(games: Games) -> None:
    context = games.context
    text = "WAL that Postgres keeps for the replication slot that is furthest behind."
    retained = Gauge("leaderboard_retained_wal_bytes", text, registry=context.metrics.registry)
    while True:
        with suppress(DatabaseError):
            retained.set(await context.database.value("retained_wal_bytes"))
        await asyncio.sleep(WAL_EVERY_SECONDS)
