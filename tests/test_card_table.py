"""The example: two game nodes in processes of their own, and the one that deals is killed mid-hand."""

import asyncio
import os
import sys
from pathlib import Path

from tests.support.api import ADMIN_KEY
from tests.support.money import settled_books, wallets

EXAMPLE = Path(__file__).parents[1] / "examples" / "card_table.py"


async def test_the_other_node_resumes_finishes_and_pays(api, cleanup):
    async def start(name, turn_seconds):
        options = ["--url", api.url, "--ttl-seconds", "1", "--turn-seconds", turn_seconds]
        environment = os.environ | {"LEADERBOARD_KEY": ADMIN_KEY, "no_proxy": "*"}
        process = await asyncio.create_subprocess_exec(
            sys.executable, EXAMPLE, name, *options, env=environment, stdout=asyncio.subprocess.PIPE
        )
        cleanup.push_async_callback(process.wait)
        cleanup.callback(lambda: process.returncode is None and process.kill())
        return process

    north = await start("north", "0.15")
    told = [(await north.stdout.readline()).decode()]
    south = await start("south", "0")
    told += [(await north.stdout.readline()).decode() for _ in range(3)]
    north.kill()
    told += (await north.stdout.read()).decode().splitlines()
    resumed = (await south.communicate())[0].decode().splitlines()
    assert south.returncode == 0

    bets = [int(line.split(" bets ")[1].split(";")[0]) for line in told[1:4]]
    # It may have died between saving a turn and telling of it.
    turns = (len(told) - 1, len(told))
    assert resumed[0] in [f"south: resumes; turn {turn}, pot {sum((bets * 4)[:turn])}" for turn in turns]
    players = ["ada", "bob", "cy"]
    won = [bet == max(bets) for bet in bets]
    assert await api.scores("hands-won") == dict(zip(players, won, strict=True))
    assert (await settled_books(api))["gold"]["rake"] == 3
    expected = [100 - 4 * bet + wins * (4 * sum(bets) - 3) for bet, wins in zip(bets, won, strict=True)]
    assert await wallets(api, *players) == expected
