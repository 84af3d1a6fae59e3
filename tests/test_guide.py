"""The guide's commands, run as written. A comment under a command is part of what it prints."""

import asyncio
import os
import re
from pathlib import Path

from tests.support.api import ADMIN_KEY

GUIDE = Path(__file__).parent.parent / "docs" / "guide.md"


async def test_the_guide_does_what_it_says(node):
    _exports, function, *blocks = re.findall(r"```sh\n(.*?)```", GUIDE.read_text(), re.S)
    commands = [command for block in blocks for command in re.split(r"(?m)^(?=api )", block) if command]
    assert len(commands) > 10
    for command in commands:
        shell = await asyncio.create_subprocess_exec(
            *("bash", "-ec", function + command),
            env={"PATH": os.environ["PATH"], "URL": node.api.url, "KEY": ADMIN_KEY},
            stdout=asyncio.subprocess.PIPE,
        )
        printed = (await shell.communicate())[0].decode()
        assert shell.returncode == 0, printed
        for expected in re.findall(r"(?m)^# (.*)", command):
            assert expected in printed
