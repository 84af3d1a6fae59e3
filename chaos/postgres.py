"""The Postgres under a run: what every kind offers, and a single server."""

import asyncio
import os
import subprocess
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AsyncExitStack, contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import asyncpg
import psutil

from leaderboard.storage.database import DRIVER_ERRORS, Database
from leaderboard.storage.embedded_cluster import Cluster
from leaderboard.storage.embedded_runtime import NEWEST_VERSION, PORT, temporary_runtime

from .history import Unable
from .proxy import Dial
from .waiting import until

SMALL_DISK_MEGABYTES = 512


class Postgres(ABC):
    url: str
    hosts: list[Dial]

    @abstractmethod
    async def start(self, stack: AsyncExitStack) -> None: ...

    @abstractmethod
    async def kill(self) -> None:
        """Kill the primary's processes."""

    @abstractmethod
    async def revive(self) -> None:
        """Start whatever is not running, and wait until all is well."""

    async def sql(self, statement: str, *arguments: object) -> list[asyncpg.Record]:
        async with Database(self.url).session() as connection:
            return await connection.fetch(statement, *arguments)


def kill_family(pid: int) -> None:
    with suppress(psutil.NoSuchProcess):
        parent = psutil.Process(pid)
        parent.suspend()  # so that it starts no more children
        for process in (*parent.children(recursive=True), parent):
            with suppress(psutil.NoSuchProcess):
                process.kill()


class SinglePostgres(Postgres):
    """With the embedded server's settings. `binaries` may name another version's programs."""

    def __init__(self, directory: Path, binaries: Path | None) -> None:
        self._directory = directory
        self._binaries = binaries
        self._cluster = Cluster(directory)
        self._postmaster: subprocess.Popen[bytes] | None = None

    async def start(self, stack: AsyncExitStack) -> None:
        runtime = stack.enter_context(temporary_runtime(self._directory, NEWEST_VERSION))
        self._runtime = replace(runtime, binaries=self._binaries or runtime.binaries)
        self.url = runtime.url
        self.hosts = [partial(asyncio.open_unix_connection, str(runtime.socket_dir / f".s.PGSQL.{PORT}"))]
        (self._directory / "postgres.new").mkdir(mode=0o711)  # version 15's initdb walks the whole path to it
        await asyncio.to_thread(self._cluster.create, self._runtime)
        stack.push_async_callback(self.kill)
        await self.revive()

    async def kill(self) -> None:
        if self._postmaster is not None and self._postmaster.poll() is None:
            kill_family(self._postmaster.pid)
            await asyncio.to_thread(self._postmaster.wait)

    async def revive(self) -> None:
        await until(self._is_running, "Postgres to start")

    async def _is_running(self) -> bool:
        if self._postmaster is None or self._postmaster.poll() is not None:
            self._postmaster = await asyncio.to_thread(self._cluster.launch, self._runtime)
        with suppress(*DRIVER_ERRORS):
            await (await asyncpg.connect(self.url)).close()
            return True
        return False


@contextmanager
def small_disk(directory: Path) -> Iterator[None]:
    """A filesystem of its own at this directory, so that filling it harms nothing else."""
    command = ["mount", "-t", "tmpfs", "-o", f"size={SMALL_DISK_MEGABYTES}m", "tmpfs", str(directory)]
    try:
        subprocess.run(command, check=True, capture_output=True)
    except (OSError, subprocess.CalledProcessError):
        raise Unable("it needs the right to mount a tmpfs, which root has on Linux") from None
    try:
        yield
    finally:
        subprocess.run(["umount", "--lazy", str(directory)], check=True)


def fill(ballast: Path) -> None:
    """Take every free byte of the filesystem that holds this file."""
    with ballast.open("ab") as file:
        for size in (2**24, 2**18, 2**12):
            with suppress(OSError):
                while True:
                    os.posix_fallocate(file.fileno(), os.fstat(file.fileno()).st_size, size)
