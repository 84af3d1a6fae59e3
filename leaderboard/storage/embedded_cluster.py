"""One Postgres cluster: its files, its settings and its processes. Every call here blocks.

Two invariants make it safe to start after any kind of death:

- The cluster's directory appears by one rename, so it is either complete or absent.
- Every Postgres process inherits a flock on that directory. Whoever can take the lock knows that
  none is left, whatever postmaster.pid says after a reboot or a copy.
"""

import fcntl
import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil

from leaderboard.errors import StartupError
from leaderboard.storage.embedded_runtime import (
    INSTALLATIONS,
    NEWEST_VERSION,
    PORT,
    SERVICE_ID,
    Runtime,
    initdb_user,
    is_root,
    open_directory,
    open_private,
)

POLL_SECONDS = 0.02
SHUTDOWN_LIMIT_SECONDS = 20.0
KILL_LIMIT_SECONDS = 10.0
LOG_LIMIT_BYTES = 8 * 1024 * 1024
LOG_TAIL_BYTES = 2000

# These go on the command line, which outranks ALTER SYSTEM.
_FIXED_SETTINGS = {
    "listen_addresses": "",
    "port": str(PORT),
    "unix_socket_permissions": "0700",
    "wal_level": "logical",
    "fsync": "on",
    "synchronous_commit": "on",
    "full_page_writes": "on",
    # On macOS a plain fsync leaves the data in the drive's cache.
    "wal_sync_method": "fsync_writethrough" if sys.platform == "darwin" else "fdatasync",
}

# This becomes postgresql.conf, which ALTER SYSTEM outranks.
_DEFAULT_SETTINGS = """\
# The leaderboard server rewrites this file at every start. Change settings with ALTER SYSTEM.
max_connections = 100
max_replication_slots = 32
max_wal_senders = 32
max_locks_per_transaction = 256      # one query may touch every partition of the log
shared_buffers = 256MB
wal_buffers = 32MB
wal_init_zero = off                  # filling a new segment would stop commits for tens of milliseconds
min_wal_size = 256MB
max_wal_size = 4GB                   # at 50 MB/s, a checkpoint about every 40 seconds
max_slot_wal_keep_size = 4GB         # a stuck consumer loses its slot and cannot fill the disk
max_parallel_workers_per_gather = 0  # the server needs the cores, and a container's /dev/shm is small
jit = off
timezone = 'UTC'
log_timezone = 'UTC'
log_checkpoints = off
"""

_INITDB = [
    "initdb",
    "--username=postgres",
    "--encoding=UTF8",
    "--locale=C",
    "--auth-local=trust",  # the socket's directory decides who may connect
    "--auth-host=reject",
    "--no-instructions",
]


class Cluster:
    """The caller holds the lock of `data_dir` for as long as it uses this."""

    def __init__(self, data_dir: Path) -> None:
        self.directory = data_dir / "postgres"
        self.log = data_dir / "postgres.log"
        self._staging = data_dir / "postgres.new"
        self._pid_file = self.directory / "postmaster.pid"

    def exists(self) -> bool:
        return self.directory.exists() and any(self.directory.iterdir())

    def version(self) -> str:
        """The major version of Postgres that this cluster needs."""
        if not self.exists():
            return NEWEST_VERSION
        try:
            version = (self.directory / "PG_VERSION").read_text(errors="replace").strip()
        except FileNotFoundError:
            raise StartupError(
                f"{self.directory} has files in it but no PG_VERSION, so it is not a whole Postgres "
                "database. Restore it from a backup, or move it away to start with an empty one."
            ) from None
        if version not in INSTALLATIONS:
            raise StartupError(
                f"{self.directory} was made by Postgres {version!r}, and only versions "
                f"{' and '.join(INSTALLATIONS)} are installed. Use the release that made it, "
                "or convert it with pg_upgrade."
            )
        return version

    def create(self, runtime: Runtime) -> None:
        user = initdb_user()
        self._staging.mkdir(mode=0o700, exist_ok=True)
        with open_directory(self._staging) as lock:
            # The initdb of a killed server may still be at work. It ends by itself.
            deadline = time.monotonic() + SHUTDOWN_LIMIT_SECONDS
            while not try_lock(lock):
                if time.monotonic() > deadline:
                    raise StartupError(f"An earlier initdb still runs in {self._staging}. End it and retry.")
                time.sleep(POLL_SECONDS)
            fresh = self._staging / "cluster"
            if fresh.exists():
                shutil.rmtree(fresh)
            fresh.mkdir(mode=0o700)
            _make_private(fresh, user)
            if runtime.spawn(_INITDB, fresh, log=self.log, lock=lock, user=user).wait() != 0:
                raise self.failure(f"initdb could not create a database in {self._staging}")
        _make_private(fresh, SERVICE_ID)
        fresh.rename(self.directory)
        self._staging.rmdir()
        with open_directory(self.directory.parent) as parent:
            os.fsync(parent)

    def launch(self, runtime: Runtime) -> subprocess.Popen[bytes]:
        """Start a postmaster, after ending whatever is left of the one before."""
        self.halt()
        self._refuse_foreign_postmaster()
        # Postgres would believe these files if another process now had the pid in them.
        self._pid_file.unlink(missing_ok=True)
        (runtime.socket_dir / f".s.PGSQL.{PORT}.lock").unlink(missing_ok=True)
        with open(self.directory / "postgresql.conf", "w", opener=open_private) as file:
            file.write(_DEFAULT_SETTINGS)
        _make_private(self.directory, SERVICE_ID)

        settings = _FIXED_SETTINGS | {
            "unix_socket_directories": str(runtime.socket_dir),
            "cluster_name": self._name(),
        }
        command = ["postgres", *(f"--{name}={value}" for name, value in settings.items())]
        with open_directory(self.directory) as lock:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return runtime.spawn(command, self.directory, log=self.log, lock=lock)

    def accepts_connections(self) -> bool:
        status = self._pid_file_lines()[7:8]
        return status == [b"ready"]

    def halt(self) -> None:
        """End every process of this cluster: by fast shutdown if that works, otherwise by force.

        Force loses no commit. It costs a replay of the write-ahead log at the next start.
        """
        force_at = time.monotonic() + SHUTDOWN_LIMIT_SECONDS
        while self._is_running():
            now = time.monotonic()
            if now > force_at + KILL_LIMIT_SECONDS:
                raise StartupError(
                    f"An earlier Postgres still uses {self.directory} and could not be ended. "
                    f"End the processes that have {self._name()} in their title and retry."
                )
            postmasters, children = self._processes()
            orderly = bool(postmasters) and now < force_at
            for process in postmasters if orderly else postmasters + children:
                with suppress(psutil.Error):
                    process.send_signal(signal.SIGINT if orderly else signal.SIGKILL)
            time.sleep(POLL_SECONDS)

    def trim_log(self) -> None:
        """Move a full log to postgres.log.1. Postgres keeps the file open, so it is emptied in place."""
        # A full disk or a deleted log is no reason to stop watching Postgres.
        with suppress(OSError):
            if self.log.stat().st_size > LOG_LIMIT_BYTES:
                newest = self._log_end(LOG_LIMIT_BYTES)
                os.truncate(self.log, 0)
                with open(f"{self.log}.1", "wb", opener=open_private) as previous:
                    previous.write(newest)

    def failure(self, what: str) -> StartupError:
        tail = self._log_end(LOG_TAIL_BYTES).decode(errors="replace").strip()
        return StartupError(f"{what}. Mend what the end of {self.log} reports and retry:\n{tail}")

    def _log_end(self, limit_bytes: int) -> bytes:
        with open(self.log, "rb", opener=open_private) as file:
            start = max(0, file.seek(0, os.SEEK_END) - limit_bytes)
            file.seek(start)
            if start:
                file.readline()
            return file.read(limit_bytes)

    def _is_running(self) -> bool:
        with open_directory(self.directory) as lock:
            if not try_lock(lock):
                return True
            # Closing is not enough: a child that another thread has just forked shares the lock.
            fcntl.flock(lock, fcntl.LOCK_UN)
            return False

    def _name(self) -> str:
        """A name that follows the directory when it is moved, but not when it is copied."""
        identity = self.directory.stat()
        return f"leaderboard-{identity.st_dev:x}-{identity.st_ino:x}"

    def _processes(self) -> tuple[list[psutil.Process], list[psutil.Process]]:
        # Found by title, because root in a container may not see the open files of another user.
        name = self._name()
        postmasters, children = [], []
        for pid in psutil.pids():
            with suppress(psutil.Error):
                process = psutil.Process(pid)
                words = process.cmdline() if process.name() == "postgres" else []
                if f"--cluster_name={name}" in words:
                    postmasters.append(process)
                elif " ".join(words).startswith(f"postgres: {name}:"):
                    children.append(process)
        return postmasters, children

    def _pid_file_lines(self) -> list[bytes]:
        try:
            return [line.strip() for line in self._pid_file.read_bytes().splitlines()]
        except FileNotFoundError:
            return []

    def _refuse_foreign_postmaster(self) -> None:
        """A Postgres that was started by hand does not hold the lock, and is not ours to end."""
        with suppress(IndexError, ValueError, OSError, psutil.Error):
            process = psutil.Process(abs(int(self._pid_file_lines()[0])))  # negative in single-user mode
            if process.name() == "postgres" and self.directory.samefile(process.cwd()):
                raise StartupError(
                    f"A Postgres that this server did not start (pid {process.pid}) uses "
                    f"{self.directory}. Stop it and retry."
                )


def try_lock(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _make_private(cluster: Path, user: int) -> None:
    """Close a cluster to others and, under root, give it to `user`. Copies arrive with any owner."""
    cluster.chmod(0o700)
    if not is_root():
        return
    for _, directories, files, parent in os.fwalk(cluster.resolve()):
        for name in (".", *directories, *files):
            if os.stat(name, dir_fd=parent, follow_symlinks=False).st_uid != user:
                os.chown(name, user, SERVICE_ID, dir_fd=parent, follow_symlinks=False)
