"""Starts, watches and stops the programs under test."""

import os
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import psutil

from .errors import Failed

LOOPBACK = "127.0.0.1"
START_SECONDS = 120.0
STOP_SECONDS = 20.0
POLL_SECONDS = 0.01


def free_port() -> int:
    with socket.create_server((LOOPBACK, 0)) as listener:
        port: int = listener.getsockname()[1]
        return port


def wait_until(condition: Callable[[], object], what: str) -> None:
    deadline = time.monotonic() + START_SECONDS
    while not condition():
        if time.monotonic() > deadline:
            raise Failed(f"Waited {START_SECONDS:.0f} seconds for {what}.")
        time.sleep(POLL_SECONDS)


def cpu_seconds(pid: int) -> float:
    """Of a process and all its children, living or not."""
    total = 0.0
    with suppress(psutil.NoSuchProcess):
        parent = psutil.Process(pid)
        for process in (parent, *parent.children(recursive=True)):
            with suppress(psutil.NoSuchProcess):
                times = process.cpu_times()
                total += times.user + times.system + times.children_user + times.children_system
    return total


def settle(pids: Iterable[int], window_seconds: float = 0.1, idle_share: float = 0.25, windows: int = 200) -> None:
    """Waits for background work to end, so that one server's checkpoint does not slow the next one's turn."""
    watched = list(pids)
    used = sum(map(cpu_seconds, watched))
    for _ in range(windows if watched else 0):
        time.sleep(window_seconds)
        before, used = used, sum(map(cpu_seconds, watched))
        if used - before < idle_share * window_seconds:
            return


class Program:
    """Runs in a session of its own, so that Ctrl-C reaches only the load test, which then stops it."""

    def __init__(self, arguments: Sequence[str], log: Path, port: int, variables: Mapping[str, str] = {}) -> None:
        self._arguments = arguments
        self._log = log
        self._port = port
        # Settings in the caller's environment are meant for some other server.
        inherited = {name: value for name, value in os.environ.items() if not name.startswith(("LEADERBOARD_", "PG"))}
        self._environment = {**inherited, **variables}
        self._process: subprocess.Popen[bytes] | None = None

    @property
    def pid(self) -> int:
        assert self._process is not None
        return self._process.pid

    def start(self) -> None:
        with self._log.open("wb") as log:
            self._process = subprocess.Popen(
                self._arguments,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd=self._log.parent,
                env=self._environment,
                start_new_session=True,
            )
        wait_until(self._listens, f"{self._log.stem} to listen")

    def stop(self, how: signal.Signals = signal.SIGKILL) -> None:
        if self._process is None or self._process.poll() is not None:
            return
        os.killpg(self.pid, how)
        try:
            self._process.wait(STOP_SECONDS)
        except subprocess.TimeoutExpired:
            self.stop()

    def output(self) -> str:
        return self._log.read_text(errors="replace")

    def resident_bytes(self) -> int:
        return psutil.Process(self.pid).memory_info().rss

    def _listens(self) -> bool:
        assert self._process is not None
        if self._process.poll() is not None:
            raise Failed(f"{self._log.stem} did not start: {self.output()[-1000:]}")
        with socket.socket() as probe:
            return probe.connect_ex((LOOPBACK, self._port)) == 0
