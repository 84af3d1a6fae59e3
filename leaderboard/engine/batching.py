"""Many callers, one statement: whenever none is in flight, all who wait go in the next."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Generic, TypeVar

from leaderboard.errors import Problem

from .context import Context

Item = TypeVar("Item")
Answer = TypeVar("Answer")


def settle(future: asyncio.Future[Answer], outcome: Answer | Problem) -> None:
    """Finish a future, unless its caller has given up."""
    if future.done():
        return
    if isinstance(outcome, Problem):
        future.set_exception(outcome.with_traceback(None))
        future.exception()  # nobody may be waiting, which is no fault
    else:
        future.set_result(outcome)


def future_among(futures: list[asyncio.Future[Answer]], loop: asyncio.AbstractEventLoop) -> asyncio.Future[Answer]:
    """The caller's, of those who wait for one answer. Only a task can be cancelled, so all others share the first."""
    if not futures:
        futures.append(loop.create_future())
    if asyncio.current_task(loop) is None:
        return futures[0]
    futures.append(loop.create_future())
    return futures[-1]


class Batcher(Generic[Item, Answer]):
    """Each caller gets the answer of a run that began after it asked."""

    def __init__(self, context: Context, run: Callable[[list[Item]], Awaitable[Answer]]) -> None:
        self._context = context
        self._run = run
        self._items: list[Item] = []
        self._futures: list[asyncio.Future[Answer]] = []
        self._running = False

    def ask(self, item: Item) -> asyncio.Future[Answer]:
        self._items.append(item)
        if not self._running:
            self._running = True
            self._context.spawn(self._drain(), "batcher")
        return future_among(self._futures, asyncio.get_running_loop())

    async def _drain(self) -> None:
        while self._items:
            items, futures = self._items, self._futures
            self._items, self._futures = [], []
            outcome: Answer | Problem
            try:
                outcome = await self._run(items)
            except Problem as problem:
                outcome = problem
            for future in futures:
                settle(future, outcome)
        self._running = False
