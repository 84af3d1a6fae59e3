"""Tests wait for conditions, never for fixed times."""

import asyncio
import inspect

PATIENCE_SECONDS = 30


async def until(condition):
    """Poll a function, plain or async, until it returns something true, and return that."""
    async with asyncio.timeout(PATIENCE_SECONDS):
        while True:
            outcome = condition()
            if inspect.isawaitable(outcome):
                outcome = await outcome
            if outcome:
                return outcome
            await asyncio.sleep(0.01)
