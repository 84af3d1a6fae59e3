"""One `leaderboard serve`, with a proxy on each of its ways in and out."""

import asyncio
import os
import signal
import subprocess
import sys
from contextlib import AsyncExitStack
from functools import partial
from pathlib import Path

from loadtest.processes import LOOPBACK, free_port

from .history import Broken
from .postgres import Postgres
from .proxy import Proxy
from .waiting import until

CHECKPOINT_SECONDS = 3


class Node:
    def __init__(self, name: str, role: str, directory: Path, admin_key: str, planted: str | None) -> None:
        self.name = name
        self.role = role
        self.log = directory / f"{name}.log"
        self.is_up = False
        self.downs = 0
        self._port = free_port()
        self.url = f"http://{LOOPBACK}:{self._port}"
        self._program = (
            ["-m", "chaos.planted", planted] if planted else [str(Path(sys.executable).parent / "leaderboard")]
        )
        inherited = {name: value for name, value in os.environ.items() if not name.startswith(("LEADERBOARD_", "PG"))}
        self._environment = inherited | {
            "LEADERBOARD_ADMIN_KEY": admin_key,
            "PYTHONPATH": str(Path(__file__).parents[1]),
        }
        self._process: subprocess.Popen[bytes] | None = None

    async def set_up(self, stack: AsyncExitStack, postgres: Postgres) -> None:
        self.to_postgres = [await stack.enter_async_context(Proxy(dial)) for dial in postgres.hosts]
        self.from_nodes = await stack.enter_async_context(Proxy(partial(asyncio.open_connection, LOOPBACK, self._port)))
        self.advertised = f"http://{self.from_nodes.address}"
        stack.push_async_callback(self.stop, signal.SIGKILL)
        await self.start()

    async def start(self) -> None:
        hosts = ",".join(proxy.address for proxy in self.to_postgres)
        command = [
            *(sys.executable, *self._program, "serve", f"--port={self._port}", f"--role={self.role}"),
            f"--database-url=postgresql://postgres@{hosts}/postgres?sslmode=disable",
            f"--data-dir={self.log.with_suffix('')}",  # or it would leave its address in that of `make run`
            f"--advertise-url={self.advertised}",
            f"--checkpoint-seconds={CHECKPOINT_SECONDS}",
            *(["--standby-megabytes=0"] if self.name == "second" else []),  # so that both ways to take over run
        ]
        with self.log.open("ab") as log:
            self._process = await asyncio.to_thread(
                lambda: subprocess.Popen(
                    command, env=self._environment, stdout=log, stderr=log, stdin=subprocess.DEVNULL
                )
            )
            written = log.tell()

        async def is_serving() -> bool:
            self.check_running()
            return b"serving on" in self.log.read_bytes()[written:]

        await until(is_serving, f"{self.name} to start")
        self.is_up = True

    def check_running(self) -> None:
        if self._process is not None and self._process.poll() is not None:
            raise Broken(f"{self.name} ended with status {self._process.returncode}: {self.log.read_text()[-1500:]}")

    def send(self, number: signal.Signals) -> None:
        self.is_up = number == signal.SIGCONT
        self.downs += 1
        if self._process is not None:
            self._process.send_signal(number)

    async def stop(self, how: signal.Signals) -> None:
        self.send(how)
        if (process := self._process) is not None:
            self._process = None
            await asyncio.to_thread(process.wait)
