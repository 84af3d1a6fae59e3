"""A private Postgres that lives in the data directory and runs for as long as the server does.

One thread does all the work in order: lock, create, launch, watch, halt. So nothing blocks the
event loop, and a cancelled start cannot race with its own clean-up.
"""

import asyncio
import logging
import os
import signal
import subprocess
import threading
import time
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from pathlib import Path
from typing import Self

from leaderboard.errors import StartupError
from leaderboard.storage.embedded_cluster import POLL_SECONDS, Cluster, try_lock
from leaderboard.storage.embedded_runtime import Runtime, open_private, temporary_runtime

_WATCH_SECONDS = 0.1
_FIRST_BACKOFF_SECONDS = 0.1
_BACKOFF_LIMIT_SECONDS = 5.0
_SLOW_START_SECONDS = 5.0

logger = logging.getLogger(__name__)


class EmbeddedPostgres:
    """Runs the cluster in `data_dir`/postgres, and restarts it if it dies."""

    url: str
    """A superuser's URL for asyncpg and psycopg. It holds from `start` until `stop`."""

    pid: int
    """The postmaster's pid now."""

    def __init__(self, data_dir: Path) -> None:
        self._data_dir = data_dir.absolute()
        self._cluster = Cluster(self._data_dir)
        self._stopping = threading.Event()
        self._thread: threading.Thread | None = None
        self._postmaster: subprocess.Popen[bytes] | None = None
        try:
            self._data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        except OSError as error:
            raise StartupError(
                f"Cannot create the data directory: {error}. Choose a directory that this user may write to."
            ) from error

    async def __aenter__(self) -> Self:
        await self.start()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.stop()

    async def start(self) -> None:
        """Return once Postgres accepts connections, however long its crash recovery takes."""
        if self._thread and self._thread.is_alive():
            raise RuntimeError("this EmbeddedPostgres is already started")
        self._stopping.clear()
        ready: Future[None] = Future()
        ready.set_running_or_notify_cancel()  # from here on only the thread can settle it
        self._thread = threading.Thread(target=self._run, args=(ready,), name="postgres", daemon=True)
        self._thread.start()
        try:
            await asyncio.wrap_future(ready)
        except BaseException:
            await self.stop()
            raise

    async def stop(self) -> None:
        """Shut Postgres down and release the directory. Close replication connections first."""
        self._stopping.set()
        if self._thread:
            await asyncio.to_thread(self._thread.join)

    def _run(self, ready: Future[None]) -> None:
        try:
            with (
                _exclusive(self._data_dir),
                temporary_runtime(self._data_dir, self._cluster.version()) as runtime,
            ):
                if not self._cluster.exists():
                    self._cluster.create(runtime)
                try:
                    self._launch(runtime)
                    self.url = runtime.url
                    ready.set_result(None)
                    self._supervise(runtime)
                finally:
                    self._halt()
        except Exception as error:
            if ready.done():
                logger.error("The embedded Postgres did not stop in order: %r", error)
            else:
                ready.set_exception(self._explain(error) if isinstance(error, OSError) else error)

    def _explain(self, error: OSError) -> StartupError:
        explained = StartupError(
            f"Cannot start Postgres in {self._data_dir}: {error}. Check that the disk has room and that "
            f"user id {os.geteuid()} may write there. If root has run the server, take the directory "
            "back with chown -R."
        )
        explained.__cause__ = error
        return explained

    def _launch(self, runtime: Runtime) -> None:
        self._postmaster = postmaster = self._cluster.launch(runtime)
        self.pid = postmaster.pid
        slow_at: float | None = time.monotonic() + _SLOW_START_SECONDS
        while not self._cluster.accepts_connections():
            if postmaster.poll() is not None:
                raise self._cluster.failure(f"Postgres ended with status {postmaster.returncode} at start")
            if self._stopping.wait(POLL_SECONDS):
                raise StartupError("Postgres was stopped before it had started.")
            if slow_at and time.monotonic() > slow_at:
                logger.info("Waiting for Postgres to recover; its progress is in %s", self._cluster.log)
                slow_at = None

    def _supervise(self, runtime: Runtime) -> None:
        backoff = _FIRST_BACKOFF_SECONDS
        while not self._stopping.wait(_WATCH_SECONDS):
            self._cluster.trim_log()
            assert self._postmaster
            status = self._postmaster.poll()
            if status is None:
                # Forgiven gradually, so that a Postgres that dies right after each start stays slowed.
                backoff = max(_FIRST_BACKOFF_SECONDS, backoff - _WATCH_SECONDS)
                continue
            logger.warning("Postgres ended with status %d; restarting it (its log is %s)", status, self._cluster.log)
            if self._stopping.wait(backoff):
                return
            backoff = min(2 * backoff, _BACKOFF_LIMIT_SECONDS)
            try:
                self._launch(runtime)
            except (StartupError, OSError) as error:
                if not self._stopping.is_set():
                    logger.error("Postgres could not be restarted: %s", str(error).replace("\n", " | "))

    def _halt(self) -> None:
        if self._postmaster:
            postmaster, self._postmaster = self._postmaster, None
            postmaster.send_signal(signal.SIGINT)  # reaches it even if the directory has gone
            self._cluster.halt()
            postmaster.wait()


@contextmanager
def _exclusive(data_dir: Path) -> Iterator[None]:
    """Hold the directory for this server. Postgres does not inherit the lock, so kill -9 frees it."""
    with open(data_dir / "server.lock", "a+", opener=open_private) as file:
        if not try_lock(file.fileno()):
            file.seek(0)
            raise StartupError(
                f"Another server (pid {file.read().strip() or 'unknown'}) is already using {data_dir}. "
                "Stop it, or choose another data directory."
            )
        file.truncate(0)
        print(os.getpid(), file=file, flush=True)
        yield
