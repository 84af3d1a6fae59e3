"""Redis and Valkey with `appendfsync always` and otherwise their defaults, and Webdis in front of each."""

import json
import re
import shutil
import signal
import subprocess
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

import redis

from . import dialects
from .dialects import Dialect, Volley, command
from .errors import Skipped
from .generator import Endpoint, Protocol
from .processes import LOOPBACK, START_SECONDS, Program, free_port, wait_until
from .sides import Side
from .workloads import Population

HOW_TO_GET = {
    "Redis": "`redis-server` from conda-forge or `apt install redis-server`",
    "Valkey": "`valkey-server` from conda-forge or `apt install valkey-server`",
    "Webdis": "`apt install webdis`",
}
WEBDIS_THREADS = 2  # as Debian sets it


@dataclass(frozen=True)
class Installed:
    name: str
    path: str
    version: str


def installed_peers() -> list[Installed]:
    """Each is named by what it says it is, because Valkey also installs itself as redis-server."""
    found = {}
    for path in filter(None, map(shutil.which, ("redis-server", "valkey-server"))):
        said = subprocess.run([path, "--version"], capture_output=True, text=True, check=False).stdout
        if match := re.match(r"(Redis|Valkey) server v=(\S+)", said):
            found[match[1]] = Installed(match[1], path, match[2])
    return list(found.values())


def missing_peers(installed: list[Installed]) -> list[str]:
    present = {each.name for each in installed} | ({"Webdis"} if shutil.which("webdis") else set())
    return [f"{name} is not on PATH. Get it with {how}." for name, how in HOW_TO_GET.items() if name not in present]


class Peer(Side):
    program: Program

    def __init__(self, installed: Installed, directory: Path, stack: ExitStack) -> None:
        self.name = installed.name
        self._directory = directory
        self._stack = stack
        self._port = free_port()
        self._webdis: tuple[Program, int] | None = None
        settings = ["--bind", LOOPBACK, "--port", str(self._port), "--appendonly", "yes", "--appendfsync", "always"]
        self.program = Program([installed.path, *settings], directory / f"{self.name}.log", self._port)
        stack.callback(self.program.stop)
        self.program.start()
        self._control = stack.enter_context(redis.Redis(LOOPBACK, self._port, socket_timeout=START_SECONDS))

    def endpoint(self, protocol: Protocol) -> Endpoint:
        return Endpoint(protocol, LOOPBACK, self._port if protocol == "resp" else self._webdis_port())

    def dialect(self, protocol: Protocol) -> Dialect:
        return dialects.resp if protocol == "resp" else dialects.webdis

    def pids(self) -> dict[str, int]:
        return {"server": self.program.pid} | ({"Webdis": self._webdis[0].pid} if self._webdis else {})

    def hold(self, population: Population, protocol: Protocol) -> None:
        super().hold(population, "resp")  # Webdis serves the same keys

    def clear(self, protocol: Protocol) -> None:
        self._control.flushdb()

    def checkpoint(self) -> None:
        wait_until(self._is_not_rewriting, f"{self.name} to finish an earlier rewrite")
        self._control.bgrewriteaof()
        wait_until(self._is_not_rewriting, f"{self.name} to rewrite its log")

    def checkpoint_volley(self) -> Volley:
        # The reply is skipped, because it is an error if a rewrite happens to be running already.
        return command(b"CLIENT", b"REPLY", b"SKIP") + command(b"BGREWRITEAOF") + command(b"PING"), 1, 0, 0

    def allow_clients(self, count: int) -> None:
        if count > self.info("clients")["maxclients"]:
            self._control.config_set("maxclients", count)

    def catch_up(self) -> None:
        self._control.ping()

    def info(self, section: str) -> dict[str, Any]:
        return cast(dict[str, Any], self._control.info(section))

    def restart(self) -> float:
        """The milliseconds that loading took, by its own log."""
        self.program.stop(signal.SIGTERM)
        self.program.start()
        loaded = re.compile(r"DB loaded from append only file: ([\d.]+) seconds")
        wait_until(lambda: loaded.search(self.program.output()), f"{self.name} to load")
        return 1000 * float(loaded.findall(self.program.output())[0])

    def _is_not_rewriting(self) -> bool:
        state = self.info("persistence")
        return not (state["aof_rewrite_in_progress"] or state["aof_rewrite_scheduled"])

    def _webdis_port(self) -> int:
        if self._webdis is None:
            if not (path := shutil.which("webdis")):
                raise Skipped("Webdis is not on PATH.")
            port = free_port()
            settings = self._directory / "webdis.json"
            addresses = {"redis_host": LOOPBACK, "redis_port": self._port, "http_host": LOOPBACK, "http_port": port}
            settings.write_text(json.dumps(addresses | {"threads": WEBDIS_THREADS, "verbosity": 0}))
            program = Program([path, str(settings)], self._directory / "Webdis.log", port)
            self._stack.callback(program.stop)
            program.start()
            self._webdis = program, port
        return self._webdis[1]
