"""`make demo`: a server on a temporary data directory, and made-up hunters who dig until Ctrl-C."""

import asyncio
import itertools
import os
import random
import re
import signal
import sys
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any

import aiohttp

DIGS_PER_SECOND = 40
EARLIER_ROUNDS = 3
TRAITS = "Brisk Dusty Foggy Gilded Jolly Lucky Mossy Nimble Plucky Rusty Salty Sleepy Soggy Stormy Wily Zesty"
CREATURES = "Axolotl Badger Crab Ferret Gecko Heron Kraken Lemur Marmot Narwhal Otter Parrot Puffin Squid Walrus Yak"
ISLANDS = ("Coral Cay", "Fog Rock", "Parrot Isle", "Skull Reef")
# What each is worth, and how often it turns up.
TREASURES = {"copper coin": (10, 50), "silver ring": (40, 28), "pearl": (90, 15), "ruby": (250, 6), "crown": (900, 1)}
BOARDS: dict[str, dict[str, Any]] = {
    "gold-all-time": {"operator": "sum"},
    "richest-dig": {"operator": "best", "ranking": "shared"},
    "gold-this-round": {
        "operator": "sum",
        "reset": {"every": "PT5M"},
        "feeds": ["gold-all-time", "richest-dig"],
        "segments": ["island"],
        "keep_periods": 10,
    },
    "quickest-map": {"order": "asc", "score_type": "decimal", "decimals": 2},
}


class Hunt:
    def __init__(self, session: aiohttp.ClientSession) -> None:
        self._session = session
        self._random = random.Random(1)
        handles = itertools.product(TRAITS.split(), CREATURES.split(), range(4))
        self._hunters = [
            (f"{trait}{creature}{20 * batch + self._random.randrange(10, 30)}", self._random.choice(ISLANDS))
            for trait, creature, batch in handles
        ]
        self._zeal = list(itertools.accumulate(self._random.lognormvariate(0, 0.5) for _ in self._hunters))

    async def _send(self, method: str, path: str, body: dict[str, Any]) -> Any:
        async with self._session.request(method, f"/v1/games/default/{path}", json=body) as response:
            return await response.json()

    async def prepare(self) -> None:
        for name, rules in BOARDS.items():
            await self._send("PUT", f"boards/{name}", rules)
        for period in range(1, EARLIER_ROUNDS + 1):
            await self.dig(8000)
            await self._send("POST", f"boards/gold-this-round/periods/{period}/close", {})
        await self.dig(8000)

    async def dig(self, times: int) -> None:
        chance, scores = self._random, []
        for player, island in chance.choices(self._hunters, cum_weights=self._zeal, k=times):
            (find,) = chance.choices(list(TREASURES), [odds for _, odds in TREASURES.values()])
            gold = round(TREASURES[find][0] * chance.uniform(0.7, 1.3))
            scores.append({"player": player, "score": gold, "segments": {"island": island}, "metadata": {"find": find}})
            if chance.random() < 0.1:
                scores.append({"board": "quickest-map", "player": player, "score": f"{chance.gauss(95, 12):.2f}"})
        await self._send("POST", "scores", {"board": "gold-this-round", "scores": scores})


@asynccontextmanager
async def temporary_server() -> AsyncIterator[str]:
    """Its URL. The environment is kept from it, since that could point it at a real database."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith("LEADERBOARD_")}
    with tempfile.TemporaryDirectory(prefix="leaderboard-demo-") as directory:
        server = await asyncio.create_subprocess_exec(
            Path(sys.executable).with_name("leaderboard"),
            *("serve", "--no-auth", "--port", "0", "--data-dir", directory),
            env=environment,
            stdout=asyncio.subprocess.PIPE,
            start_new_session=True,  # so that Ctrl-C stops the hunters first
        )
        assert server.stdout is not None
        try:
            if not (serving := re.search(rb"serving on (\S+)", await server.stdout.readline())):
                sys.exit("The server did not start. Its message is above.")
            yield serving[1].decode()
        finally:
            with suppress(ProcessLookupError):
                server.terminate()
            await server.wait()


async def main() -> None:
    stop = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    async with temporary_server() as url, aiohttp.ClientSession(url, raise_for_status=True) as session:
        hunt = Hunt(session)
        await hunt.prepare()
        print(f"\nThe hunt is on: {url}/ui#board=gold-this-round\nCtrl-C ends it and deletes its data.\n", flush=True)
        while not stop.is_set():
            await hunt.dig(DIGS_PER_SECOND // 10)
            await asyncio.sleep(0.1)


if __name__ == "__main__":
    asyncio.run(main())
