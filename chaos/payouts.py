"""Periods with rewards, closed one after another, and what the wallets hold in the end."""

from collections import Counter
from collections.abc import Iterator, Sequence
from random import Random
from typing import Any

from .clients import Clients
from .nodes import Node
from .waiting import until
from .workload import Step, Violation, Workload

PLAYERS = [f"racer{number}" for number in range(5)]
WINNERS = 3
CLOSE_SHARE = 0.1


async def until_paid(clients: Clients, node: Node, path: str, field: str) -> None:
    """Until no item of this list is finishing or settling, and then until the queue is empty."""

    async def is_paid() -> bool:
        items = (await clients.insist(node, "GET", path))[field]
        if any(item["state"] in ("finishing", "settling") for item in items):
            return False
        return not (await clients.insist(node, "GET", "jobs"))["jobs"]

    await until(is_paid, "every payout to be made")


async def balances(clients: Clients, node: Node, players: Sequence[str], currency: str) -> dict[str, int]:
    return {
        player: (await clients.insist(node, "GET", f"wallets/{player}"))["balances"].get(currency, 0)
        for player in players
    }


class Rewards(Workload):
    def __init__(self, clients: Clients) -> None:
        super().__init__(clients)
        self._period = 1

    async def prepare(self, node: Node) -> None:
        rules = {"rewards": [{"ranks": [1, WINNERS], "currency": "gems", "amount": 1}]}
        await self.clients.insist(node, "PUT", "boards/races", rules)

    def steps(self) -> list[Step]:
        return [self._race]

    async def _race(self, node: Node, random: Random) -> None:
        score = {"player": random.choice(PLAYERS), "score": random.randrange(1000)}
        await self.clients.call(node, "POST", "boards/races/scores", score)
        period = self._period
        if period == 1 or random.random() < CLOSE_SHARE:
            closed = await self.clients.call(node, "POST", f"boards/races/periods/{period}/close")
            self._period = max(self._period, period + (closed.outcome == "done"))

    async def come_to_rest(self, node: Node) -> None:
        await until_paid(self.clients, node, "boards/races/periods?consistency=strong", "periods")

    async def state(self, node: Node) -> dict[str, Any]:
        wins: Counter[str] = Counter()
        for period in await self.clients.whole_list(node, "boards/races/periods", "periods"):
            if period["state"] == "closed":
                path = f"boards/races/entries?period={period['id']}&limit={WINNERS}"
                wins.update(entry["player"] for entry in (await self.clients.insist(node, "GET", path))["entries"])
        return {"wins": wins, "wallets": await balances(self.clients, node, PLAYERS, "gems")}

    def check(self, state: dict[str, Any]) -> Iterator[Violation]:
        if not state["wins"]:
            yield "there is enough traffic to judge by", "no period had a winner"
        for player, paid in state["wallets"].items():
            if paid != state["wins"][player]:
                yield "each reward is paid once", f"{player} won {state['wins'][player]} and was paid {paid}"
