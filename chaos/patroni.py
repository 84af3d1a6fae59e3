"""Three Postgres servers under Patroni and etcd, with a synchronous standby, all on loopback."""

import asyncio
import json
import os
import pwd
import shutil
import subprocess
from contextlib import AsyncExitStack, suppress
from functools import partial
from pathlib import Path
from typing import Any

import psutil

from leaderboard.storage.database import DatabaseError
from leaderboard.storage.embedded_runtime import is_root
from loadtest.processes import LOOPBACK, free_port

from .history import Unable
from .postgres import Postgres, kill_family
from .waiting import until

MEMBERS = 3
# Far below Patroni's defaults, to fit many failovers in a run. Newer releases raise a short ttl to 20.
CLUSTER_SETTINGS = {
    "ttl": 5,
    "loop_wait": 1,
    "retry_timeout": 2,
    "synchronous_mode": True,
    "synchronous_mode_strict": True,
    "postgresql": {
        "use_pg_rewind": True,
        "parameters": {
            "wal_level": "logical",
            "wal_retrieve_retry_interval": "250ms",
            "wal_keep_size": "512MB",
            "max_locks_per_transaction": 256,
        },
    },
}


class Patroni(Postgres):
    def __init__(self, directory: Path, binaries: Path | None) -> None:
        if binaries is None or not (shutil.which("patroni") and shutil.which("etcd")):
            raise Unable("--patroni needs patroni and etcd on PATH, and --postgres-bin with a whole installation")
        self._directory = directory
        self._binaries = binaries
        self._user = pwd.getpwnam("nobody").pw_uid if is_root() else None
        self._ports = [free_port() for _ in range(MEMBERS)]
        self._running: dict[str, subprocess.Popen[bytes]] = {}
        self.url = f"postgresql://postgres@{','.join(f'{LOOPBACK}:{port}' for port in self._ports)}/postgres"
        self.hosts = [partial(asyncio.open_connection, LOOPBACK, port) for port in self._ports]

    async def start(self, stack: AsyncExitStack) -> None:
        if self._user is not None:
            os.chown(self._directory, self._user, -1)
        stack.callback(self._kill_all)
        etcd, peers = f"{LOOPBACK}:{free_port()}", f"http://{LOOPBACK}:{free_port()}"
        await self._launch(
            "etcd",
            *("etcd", "--data-dir=etcd", "--enable-v2", f"--initial-cluster=default={peers}"),
            *(f"--listen-client-urls=http://{etcd}", f"--advertise-client-urls=http://{etcd}"),
            *(f"--listen-peer-urls={peers}", f"--initial-advertise-peer-urls={peers}"),
        )
        for port in self._ports:
            (self._directory / f"member{port}.yml").write_text(json.dumps(self._configuration(port, etcd)))
        await self.revive()

    def _configuration(self, port: int, etcd: str) -> dict[str, Any]:
        api, address = f"{LOOPBACK}:{free_port()}", f"{LOOPBACK}:{port}"
        return {
            "scope": "chaos",
            "name": f"member{port}",
            "etcd": {"host": etcd},
            "restapi": {"listen": api, "connect_address": api},
            "watchdog": {"mode": "off"},
            "bootstrap": {"dcs": CLUSTER_SETTINGS, "initdb": [{"encoding": "UTF8"}, {"locale": "C"}, "data-checksums"]},
            "postgresql": {
                "listen": address,
                "connect_address": address,
                "data_dir": str(self._directory / f"member{port}"),
                "bin_dir": str(self._binaries),
                "pgpass": str(self._directory / f"member{port}.pgpass"),
                "authentication": {"superuser": {"username": "postgres"}, "replication": {"username": "postgres"}},
                "parameters": {"unix_socket_directories": str(self._directory)},
                "pg_hba": [f"host {database} all {LOOPBACK}/32 trust" for database in ("all", "replication")],
                "basebackup": {"checkpoint": "fast"},
                "remove_data_directory_on_rewind_failure": True,
            },
        }

    async def _launch(self, name: str, *command: str) -> None:
        with (self._directory / f"{name}.log").open("ab") as log:
            self._running[name] = await asyncio.to_thread(
                lambda: subprocess.Popen(
                    command,
                    cwd=self._directory,
                    env={"PATH": os.environ["PATH"], "HOME": str(self._directory)},
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    user=self._user,
                    start_new_session=True,
                )
            )

    async def kill(self) -> None:
        self._kill(f"member{(await self.sql('SELECT inet_server_port()'))[0][0]}")

    def _kill(self, name: str) -> None:
        process = self._running.pop(name)
        kill_family(process.pid)
        process.wait()
        data = self._directory / name
        with suppress(OSError, ValueError, psutil.Error):  # Patroni detaches its Postgres
            pid = int((data / "postmaster.pid").read_text().partition("\n")[0])
            if str(data) in psutil.Process(pid).cmdline():
                kill_family(pid)

    def _kill_all(self) -> None:
        for name in list(self._running):
            self._kill(name)

    async def revive(self) -> None:
        for port in self._ports:
            if f"member{port}" not in self._running:
                await self._launch(f"member{port}", "patroni", f"member{port}.yml")
        await until(self._is_whole, "Patroni to have a primary and its standbys", every_seconds=0.25)
        await asyncio.sleep(2)  # for Patroni to note the synchronous standby in etcd

    async def _is_whole(self) -> bool:
        with suppress(DatabaseError):
            rows = await self.sql(
                "SELECT sync_state FROM pg_stat_replication WHERE application_name LIKE 'member%' "
                "AND state = 'streaming' AND current_setting('synchronous_standby_names') <> '*'"
            )
            return len(rows) == MEMBERS - 1 and any(row["sync_state"] == "sync" for row in rows)
        return False
