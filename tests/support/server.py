"""The real `leaderboard serve`, in a process of its own."""

import asyncio
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import trustme

from leaderboard.storage.embedded_cluster import Cluster

from .api import ADMIN_KEY, Api
from .waiting import until

PROGRAM = Path(sys.executable).with_name("leaderboard")


def make_certificates(directory):
    """The files of an authority, and of a certificate and key for loopback."""
    authority, trusted, own = trustme.CA(), directory / "ca.pem", directory / "node.pem"
    authority.cert_pem.write_to_path(trusted)
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(own)
    return trusted, own


class Server:
    """Without `--database-url` it embeds a Postgres of its own. `api` stays the same client across restarts."""

    def __init__(self, directory, *arguments, admin_key=ADMIN_KEY, environment=None):
        directory.mkdir(parents=True, exist_ok=True)
        self.data_dir = directory / "data"
        self.arguments = [str(argument) for argument in arguments]
        self.api = Api("", admin_key)
        self.process = None
        self._output = directory / "output"
        self._environment = {name: value for name, value in os.environ.items() if not name.startswith("LEADERBOARD_")}
        self._environment |= {"LEADERBOARD_ADMIN_KEY": admin_key or "", **(environment or {})}

    @property
    def output(self):
        """What the latest run has printed and logged."""
        return self._output.read_text()

    async def _launch(self):
        """Returns the URL that it serves on, or None once it has ended."""
        with self._output.open("w") as output:
            command = [PROGRAM, "serve", "--port", "0", "--data-dir", self.data_dir, *self.arguments]
            self.process = await asyncio.to_thread(
                subprocess.Popen, command, env=self._environment, stdin=subprocess.DEVNULL, stdout=output, stderr=output
            )
        await until(lambda: self.process.poll() is not None or "serving on" in self.output)
        serving = re.search(r"serving on (https?://\S+:\d+)", self.output)
        return serving and serving[1]

    async def start(self):
        url = await self._launch()
        assert url, self.output
        self.api.url = url
        self.port = int(url.rpartition(":")[2])
        return self

    async def refusal(self):
        """Start it, expecting it to give up, and return what it said."""
        assert await self._launch() is None, self.output
        assert self.process.returncode != 0
        assert "Traceback" not in self.output, self.output
        return self.output

    async def kill(self):
        await self.stop(signal.SIGKILL)

    async def stop(self, how=signal.SIGTERM):
        """Returns the exit status."""
        self.process.send_signal(how)
        await until(lambda: self.process.poll() is not None)
        assert "Traceback" not in self.output, self.output
        return self.process.returncode

    def postgres_pid(self):
        return int((self.data_dir / "postgres" / "postmaster.pid").read_text().split()[0])

    async def close(self):
        await self.api.aclose()
        if self.process is None:
            return
        try:
            await self.stop()
        finally:
            self.process.kill()
            cluster = Cluster(self.data_dir)
            if self.process.wait() < 0 and cluster.exists():  # Postgres outlives a killed server
                await asyncio.to_thread(cluster.halt)
