"""Lets one async test drive the blocking client too, in a thread, while the node runs on the test's loop."""

import asyncio
import inspect

from leaderboard.client.modes import Handle, iteration, operation

_END = object()


class InThread:
    def __init__(self, handle):
        self._handle = handle

    def __getattr__(self, name):
        kind, method = inspect.getattr_static(self._handle, name), getattr(self._handle, name)

        async def items(*arguments, **named):
            found = method(*arguments, **named)
            try:
                while (item := await asyncio.to_thread(next, found, _END)) is not _END:
                    yield item
            finally:
                found.close()

        def plain(*arguments):
            value = method(*arguments)
            return InThread(value) if isinstance(value, Handle) else value

        if isinstance(kind, operation):
            return lambda *arguments, **named: asyncio.to_thread(method, *arguments, **named)
        return items if isinstance(kind, iteration) else plain if callable(method) else InThread(method)


async def all_of(items):
    return [item async for item in items]
