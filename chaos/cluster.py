"""The nodes and their Postgres, as faults see them."""

import asyncio
from dataclasses import dataclass
from pathlib import Path
from random import Random

from .clients import GAME, Clients
from .history import Broken
from .nodes import Node
from .postgres import Postgres
from .waiting import until

OWNER_SHARE = 0.7


@dataclass
class Cluster:
    nodes: list[Node]
    postgres: Postgres
    clients: Clients
    random: Random
    ballast: Path  # a file on Postgres's disk

    async def owner(self) -> Node:
        async def find() -> Node | None:
            call = await self.clients.call(self.nodes[0], "GET", "/v1/owners")
            url = call.body["owners"][0]["url"] if call.outcome == "done" else None
            return next((node for node in self.nodes if node.advertised == url), None)

        return await until(find, "the game to have an owner")

    async def victim(self) -> Node:
        """Mostly the owner, since more can go wrong there."""
        anyone = self.random.choice(self.nodes)
        return await self.owner() if self.random.random() < OWNER_SHARE else anyone

    async def takes_writes(self, node: Node) -> bool:
        node.check_running()
        call = await self.clients.call(node, "PUT", "boards/probe")
        if call.status == 503 and call.body["code"] == "game_damaged":
            raise Broken(call.body["detail"])
        return call.outcome == "done"

    async def recover(self) -> None:
        """Wait until every node takes writes and vouches for its reads."""

        async def is_well(node: Node) -> bool:
            if "cannot be rebuilt" in node.log.read_text():
                raise Broken(f"{node.name} found the log damaged")
            read = await self.takes_writes(node) and await self.clients.call(node, "GET", GAME)
            return bool(read and read.outcome == "done" and not read.stale)

        async def all_are_well() -> bool:
            return all(await asyncio.gather(*map(is_well, self.nodes)))

        await until(all_are_well, "every node to take writes and vouch for its reads")
