"""What all the games on one node share."""

import asyncio
import logging
import os
from collections import defaultdict
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

from leaderboard.core.outbox import Outbox
from leaderboard.metrics import Metrics
from leaderboard.storage.database import Database

from .lease import Lease
from .settings import Settings

Result = TypeVar("Result")

log = logging.getLogger("leaderboard")


class Context:
    def __init__(self, database: Database, settings: Settings) -> None:
        self.database = database
        self.settings = settings
        self.metrics = Metrics()
        self.lease = Lease(database, settings)
        self.leaving = False  # whether it is handing its games over, in order to stop
        self.memory_is_full = False
        self.streaming = False  # whether every new commit reaches this node
        self.resp_port: int | None = None  # where this node speaks the Redis protocol
        self.job_wakers: defaultdict[str, asyncio.Event] = defaultdict(asyncio.Event)  # by kind; saves a poll
        self.outbox = Outbox(asyncio.get_running_loop().call_soon)
        self.until_next_commit: dict[object, Any] = {}  # emptied whenever a view moves or a game is closed
        self._long_steps = asyncio.Lock()
        self._parts: dict[object, Any] = {}
        self._tasks: set[asyncio.Task[Any]] = set()

    def part(self, make: Callable[["Context"], Result]) -> Result:
        """This node's own one of something that the engine does not know of, made on first use."""
        if make not in self._parts:
            self._parts[make] = make(self)
        found: Result = self._parts[make]
        return found

    async def wait_for_turn(self) -> None:
        """Before a step of a millisecond or so. Between two of those, the loop answers all that has come in."""
        async with self._long_steps:
            await asyncio.sleep(0)
        self.outbox.flush()

    def spawn(self, work: Coroutine[Any, Any, Result], name: str) -> asyncio.Task[Result]:
        """Run background work, which handles every error that it expects."""
        task = asyncio.create_task(work, name=name)
        self._tasks.add(task)
        task.add_done_callback(self._finished)
        return task

    def _finished(self, task: asyncio.Task[Any]) -> None:
        self._tasks.discard(task)
        if not task.cancelled() and (error := task.exception()):
            self.on_broken_invariant(task.get_name(), error)

    def on_broken_invariant(self, where: str, error: BaseException) -> None:
        """Memory can no longer be trusted, and the log has everything: stop, to be restarted."""
        log.critical("Stopping after an internal error in %s", where, exc_info=error)
        os._exit(70)

    async def cancel_tasks(self) -> None:
        while self._tasks:
            for task in self._tasks:
                task.cancel()
            await asyncio.wait(self._tasks)
