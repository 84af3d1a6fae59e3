"""Keeps a node out of swap: near its memory limit, writes that add data are refused. Nothing is evicted."""

import asyncio
from contextlib import suppress
from pathlib import Path

import psutil
from prometheus_client import Gauge

from leaderboard.engine.context import log
from leaderboard.engine.games import Games

EVERY_SECONDS = 0.05
# The rest is for Postgres, if it is on this machine, and for the kernel.
DEFAULT_SHARE = 0.7
# What is above the first is left for requests under way, checkpoints and growing tables.
FULL_SHARE = 0.9
ROOMY_SHARE = 0.85


def available_bytes(root: Path = Path("/")) -> int:
    """The machine's memory, or the tightest limit of a control group that holds this process."""
    sizes = [psutil.virtual_memory().total]
    groups = root / "sys/fs/cgroup"
    files = [groups / "memory/memory.limit_in_bytes", groups / "memory.max"]
    with suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            if line.startswith("0::"):
                own = Path(line.removeprefix("0::/"))
                files += [groups / level / "memory.max" for level in (own, *own.parents)]
    for file in files:
        with suppress(OSError, ValueError):  # no such group, or "max"
            sizes.append(int(file.read_text()))
    return min(sizes)


async def run_memory_guard(games: Games) -> None:
    context = games.context
    limit = (context.settings.memory_megabytes or 0) * 2**20 or int(available_bytes() * DEFAULT_SHARE)
    registry = context.metrics.registry
    Gauge("leaderboard_memory_limit_bytes", "What the node keeps under.", registry=registry).set(limit)
    refusing = Gauge("leaderboard_memory_full", "Whether writes that add data are refused.", registry=registry)
    process = psutil.Process()
    while True:
        used = process.memory_info().rss
        is_full = used > limit * (ROOMY_SHARE if context.memory_is_full else FULL_SHARE)
        if is_full != context.memory_is_full:
            verdict = "refusing writes that add data" if is_full else "taking all writes again"
            log.warning("Using %d of %d MB of memory; %s", used >> 20, limit >> 20, verdict)
            refusing.set(is_full)
            context.memory_is_full = is_full
            for game in games.by_id.values():
                if owner := game.owner:
                    owner.shards.is_full = is_full
        await asyncio.sleep(EVERY_SECONDS)
