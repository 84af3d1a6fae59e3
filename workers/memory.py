"""Keeps a node out of swap: near its memory limit, writes that add data are refused. Nothing is evicted."""

import asyncio
import ctypes
import time
from contextlib import suppress
from pathlib import Path

import psutil
from prometheus_client import Gauge

from leaderboard.door import DOOR
from leaderboard.engine.context import log
from leaderboard.engine.games import Games
from leaderboard.resp.connection import Connection

EVERY_SECONDS = 0.05
# The rest is for Postgres, if it is on this machine, and for the kernel.
DEFAULT_SHARE = 0.7
# What is above the first is left for requests under way, checkpoints and growing tables.
FULL_SHARE = 0.9
ROOMY_SHARE = 0.85
# For replies that clients have not taken and commands that they have not finished, all together.
CLIENTS_SHARE = 0.05
TRIM_EVERY_SECONDS = 1.0
REST_PER_SECOND_OF_TRIMMING = 500

# glibc keeps freed memory that lies below any in use, until it is asked. Other C libraries lack the call.
_malloc_trim = getattr(ctypes.CDLL(None), "malloc_trim", lambda kept_bytes: 0)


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


def _held_bytes(transport: asyncio.Transport) -> int:
    """HTTP bodies are left out, since they have a budget of their own."""
    protocol = transport.get_protocol()
    unfinished = protocol.pipeline.unfinished_bytes() if isinstance(protocol, Connection) else 0
    return transport.get_write_buffer_size() + unfinished


def close_hoarders(budget_bytes: float) -> None:
    """Those who hold the most go first. The one that crosses the budget stays, so a lone client is never closed."""
    total = 0
    for transport in sorted(filter(_held_bytes, DOOR.open_transports()), key=_held_bytes):
        if total > budget_bytes:
            log.warning("Closing a client that holds %d bytes, as clients hold too much", _held_bytes(transport))
            transport.abort()
        else:
            total += _held_bytes(transport)


def _trim() -> float:
    """Returns when to do it again. A heap full of holes is slow to trim, and so is trimmed less often."""
    started = time.monotonic()
    _malloc_trim(ctypes.c_size_t(0))
    return started + max(TRIM_EVERY_SECONDS, REST_PER_SECOND_OF_TRIMMING * (time.monotonic() - started))


async def run_memory_guard(games: Games) -> None:
    context = games.context
    limit = (context.settings.memory_megabytes or 0) * 2**20 or int(available_bytes() * DEFAULT_SHARE)
    registry = context.metrics.registry
    Gauge("leaderboard_memory_limit_bytes", "What the node keeps under.", registry=registry).set(limit)
    refusing = Gauge("leaderboard_memory_full", "Whether writes that add data are refused.", registry=registry)
    process = psutil.Process()
    trim_at = 0.0
    least_used = process.memory_info().rss  # since the clients were last looked at
    while True:
        if time.monotonic() > trim_at:
            trim_at = _trim()
        used = process.memory_info().rss
        least_used = min(least_used, used)
        if used - least_used > limit * CLIENTS_SHARE / 4:
            close_hoarders(limit * CLIENTS_SHARE)
            least_used = used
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
