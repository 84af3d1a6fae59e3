"""Runs the `leaderboard` command in a thread, so that a node on the test's own loop can answer it."""

import asyncio

from click.testing import CliRunner

from leaderboard.workers import cli

from .api import ADMIN_KEY


class Commands:
    def __init__(self, url):
        self._environment = {"LEADERBOARD_URL": url, "LEADERBOARD_KEY": ADMIN_KEY}

    async def _run(self, arguments, status, **details):
        details |= {"env": self._environment, "catch_exceptions": False}
        result = await asyncio.to_thread(CliRunner().invoke, cli.main, list(map(str, arguments)), **details)
        assert result.exit_code == status, result.output
        return result

    async def __call__(self, *arguments, input=None):
        return (await self._run(arguments, 0, input=input)).stdout_bytes.decode()

    async def warning(self, *arguments):
        return (await self._run(arguments, 0)).stderr

    async def failure(self, *arguments, input=None, status=1):
        """The one line that it fails with."""
        [line] = (await self._run(arguments, status, input=input)).stderr.splitlines()
        return line
