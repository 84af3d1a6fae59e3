"""Databases that earlier releases wrote must open whole.

Each is a dump in tests/stored, beside what that release answered. To add one when a format changes:
`STORE_AS=name pytest tests/test_stored.py -k store`. Never write an old one again.
"""

import json
import os
from datetime import UTC, datetime
from pathlib import Path

import pytest

from tests.support.api import bearer, body_of, once
from tests.support.node import Clock
from tests.support.programs import TOOLS, succeed
from tests.support.waiting import until

STORED = Path(__file__).parent / "stored"
WRITTEN_AT = datetime(2027, 1, 4, 12, tzinfo=UTC)
PATHS = [
    "boards",
    "boards/all/entries",
    "boards/all/entries/p1/history",
    "boards/times/entries",
    "boards/hour/entries",
    "boards/season/periods",
    "boards/season/entries?league_of=p1",
    "boards/season/entries?period=1",
    "boards/season/entries?period=1&segment=country:SE",
    "boards/season/tiers/p5",
    "players/p2",
    "events",
    "keys",
    "wallets/p5",
    "wallets/p1/transfers",
    "matches/table",
]
COMMANDS = ["ZRANGE set 0 -1 WITHSCORES", "HGETALL names", "PEXPIRETIME names"]
REPEATED = {"json": {"player": "p1", "score": 7}, "headers": once("kept")}


async def start_then(start_node, database):
    clock = Clock()
    clock.move_to(WRITTEN_AT)
    return await start_node(database.url, clock=clock)


async def answers_of(node, wire):
    answers = {path: (await node.api.get(path)).raise_for_status().json(parse_float=str) for path in PATHS}
    del answers["matches/table"]["state"]  # its claim runs out by Postgres's clock
    return answers | {command: repr(await wire(command)) for command in COMMANDS}


def holds(found, expected):
    """A later release may add fields."""
    if isinstance(expected, dict):
        return all(name in found and holds(found[name], value) for name, value in expected.items())
    if isinstance(expected, list):
        return len(found) == len(expected) and all(map(holds, found, expected))
    return found == expected


@pytest.mark.parametrize("dump", sorted(STORED.glob("*.dump")), ids=lambda dump: dump.stem)
async def test_a_stored_database_opens_whole(dump, own_database, start_node, open_port):
    await succeed(TOOLS / "pg_restore", "--no-owner", "--exit-on-error", "--dbname", own_database.url, dump)
    node = await start_then(start_node, own_database)
    node.clock.advance(60)
    stored = json.loads(dump.with_suffix(".json").read_text())
    found = await answers_of(node, await (await open_port(node)).connect())
    assert [name for name, expected in stored["answers"].items() if not holds(found[name], expected)] == []
    assert (await node.api.get("boards", headers=bearer(stored["key"]))).status_code == 200
    assert (await node.api.post("boards/all/scores", **REPEATED)).headers["idempotent-replayed"] == "true"
    assert (await node.api.submit("p1", 1000, "all"))["rank"] == 1


if "STORE_AS" in os.environ:

    async def test_store_a_database(own_database, start_node, open_port):
        node = await start_then(start_node, own_database)
        api, wire = node.api, await (await open_port(node)).connect()
        await api.make_board("all", operator="sum", ranking="shared")
        await api.make_board("hour", window={"length": "PT1H", "step": "PT1M"})
        await api.make_board("times", order="asc", score_type="decimal", decimals=3, subscores=[{}], max_attempts=3)
        leagues = {"size": 3, "tiers": ["bronze", "silver"], "promote": 1}
        rewards = [{"ranks": [1, 1], "currency": "gold", "amount": 50}]
        await api.make_board("season", feeds=["all", "hour"], segments=["country"], leagues=leagues, rewards=rewards)
        for number in range(6):
            await api.submit(f"p{number}", 10 * number, "season", segments={"country": "SE" if number % 2 else "NO"})
        await api.submit("ada", "61.250", "times", subscores=[2**62], metadata={"car": "blue"})
        await wire.pipeline("ZADD set 1.5 a inf b", "HSET names a Ada", "PEXPIREAT names 4000000000000")
        await api.close_period(1, "season")
        await api.checkpoint()
        await api.submit("p1", 5, "season")
        body_of(await api.post("boards/all/scores", **REPEATED))
        await api.put("players/p2/hidden")
        body_of(await api.post("wallets/p1/transfers", json={"transfer_id": "t", "currency": "gold", "amount": 9}))
        body_of(await api.post("matches/table/claim", json={"node": "a", "address": "a:1", "ttl_seconds": 1}))
        key = body_of(await api.post("keys", json={"scopes": ["read"]}), 201)["key"]

        async def is_paid():
            return (await api.read("wallets/p5"))["balances"]

        await until(is_paid)
        dump = STORED / f"{os.environ['STORE_AS']}.dump"
        stored = {"key": key, "answers": await answers_of(node, wire)}
        dump.with_suffix(".json").write_text(json.dumps(stored, indent=1) + "\n")
        await node.stop()
        await succeed(TOOLS / "pg_dump", "--format=custom", "--file", dump, own_database.url)
