"""Waits for the cluster, and calls it broken if that takes too long."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import TypeVar

from .history import Broken

Found = TypeVar("Found")

PATIENCE_SECONDS = 60.0


async def until(probe: Callable[[], Awaitable[Found | None]], what: str, every_seconds: float = 0.02) -> Found:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (found := await probe()):
        if time.monotonic() > deadline:
            raise Broken(f"waited {PATIENCE_SECONDS:.0f} s for {what}")
        await asyncio.sleep(every_seconds)
    return found
