"""Tests wait for conditions, never for fixed times."""

import asyncio
import inspect
from contextlib import suppress

PATIENCE_SECONDS = 30


async def until(condition):
    """Poll a function, plain or async, until it returns something true, and return that."""
    async with asyncio.timeout(PATIENCE_SECONDS):
        while not (outcome := await _outcome_of(condition)):
            await asyncio.sleep(0.01)
    return outcome


async def until_equal(read, expected):
    """Poll until a function returns this. Running out of patience shows the difference."""
    last = None

    async def matches():
        nonlocal last
        last = await _outcome_of(read)
        return last == expected

    with suppress(TimeoutError):
        await until(matches)
    assert last == expected


async def _outcome_of(function):
    outcome = function()
    return await outcome if inspect.isawaitable(outcome) else outcome
