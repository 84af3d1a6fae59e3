"""Other programs, run beside a node on the test's own loop."""

import asyncio
import subprocess

from leaderboard.storage.embedded_runtime import NEWEST_VERSION, _find_installation

TOOLS = _find_installation(NEWEST_VERSION) / "bin"


async def succeed(*command, **environment):
    """The output of a command that has only these variables."""
    done = await asyncio.to_thread(subprocess.run, command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout
