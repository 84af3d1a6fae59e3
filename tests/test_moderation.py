"""Hiding and erasure reach every place that a player is kept."""

import asyncio
from datetime import UTC, datetime

from leaderboard.engine import closer
from leaderboard.workers.janitor import tidy
from tests.support.api import assert_problem, body_of, once
from tests.support.closing import ArchiveGate, caught_up
from tests.support.node import StoppedClock
from tests.support.waiting import until, until_equal

LEAGUES = {"size": 50, "tiers": ["tin", "gold"], "promote": 5}


def tables_naming(database, player):
    tables = database.sql("SELECT tablename FROM pg_tables WHERE schemaname = 'leaderboard' AND tablename !~ '[0-9]'")
    rows = " UNION ".join(f"SELECT '{table}', each::text FROM {table} each" for (table,) in tables)
    naming = f"SELECT DISTINCT name FROM ({rows}) rows (name, content) WHERE content ~ %s"
    return {name for (name,) in database.sql(naming, f"{player}|{player.encode().hex()}")}


async def test_an_erased_player_is_gone_from_every_board_and_the_others_move_up(node, api):
    for board in ("one", "two"):
        await api.make_board(board)
        await api.submit_all({"ada": 2, "bob": 1}, board)
    await api.checkpoint()
    body_of(await api.delete("players/ada"), 204)
    for _ in range(2):
        for board in ("one", "two"):
            assert [(entry["rank"], entry["player"]) for entry in await api.entries(board)] == [(1, "bob")]
            assert (await api.read(f"boards/{board}/entries/ada/history"))["history"] == []
        assert (await api.read("players/ada"))["boards"] == []
        await node.restart()


async def test_erasure_reaches_a_close_that_is_half_written(node, api, database, monkeypatch):
    monkeypatch.setattr(closer, "ROWS_PER_SLICE", 2)
    monkeypatch.setattr(closer, "ROWS_PER_COPY", 2)
    gate = ArchiveGate(monkeypatch)
    gate.is_shut = True
    await api.make_board(leagues=LEAGUES)
    await api.submit_all({"first": 4, "written": 3, "unwritten": 2, "last": 1})
    await api.close_period(1)
    await until(lambda: gate.held)
    for player in ("written", "unwritten"):
        body_of(await api.delete(f"players/{player}"), 204)
    assert await api.players(period=1) == ["first", "last"]
    await api.checkpoint()
    gate.is_shut = False
    await node.restart()
    await caught_up(node)
    assert [(entry["rank"], entry["player"]) for entry in await api.entries(period=1)] == [(1, "first"), (4, "last")]
    assert database.sql("SELECT DISTINCT player FROM period_entries ORDER BY 1") == [("first",), ("last",)]
    assert [(await api.read(f"boards/arena/tiers/{each}"))["tier"] for each in ("written", "last")] == ["tin", "gold"]


async def test_an_erased_player_leaves_storage_with_the_log(start_node, own_database):
    node = await start_node(own_database.url)
    api = node.api
    await api.make_board("recent", window={"length": "P30D", "step": "P1D"})
    await api.make_board(leagues=LEAGUES, max_attempts=3, feeds=["recent"])
    for player in ("forget-me", "keep-me"):
        await api.submit(player, 1)
    await api.close_period(1)
    await caught_up(node)
    await api.submit_once("key", "forget-me", 2)
    await api.checkpoint()
    await api.put("players/forget-me/hidden")
    await api.checkpoint()
    assert tables_naming(own_database, "forget-me") >= {"log", "checkpoint_rows", "period_entries", "hidden_players"}
    body_of(await api.delete("players/forget-me", headers=once("erase")), 204)
    node.clock.advance(days=7)
    await node.restart()
    await tidy(node.games)
    await until_equal(lambda: tables_naming(own_database, "forget-me"), set())
    assert await api.players(period=1) == await api.players("recent") == ["keep-me"]


async def test_hiding_counts_until_the_ranks_are_final_by_the_clock(start_node):
    node = await start_node(clock=StoppedClock(datetime.now(UTC)))
    api = node.api
    await api.make_board(settle_after="PT10M")
    await api.submit_all({"caught": 3, "late": 2, "fair": 1})
    await api.close_period(1)
    node.clock.advance(599.999)
    body_of(await api.put("players/caught/hidden"), 204)
    node.clock.advance(0.001)
    body_of(await api.put("players/late/hidden"), 204)
    assert [(entry["rank"], entry["player"]) for entry in await api.entries(period=1)] == [(2, "fair")]
    assert_problem(await api.get("boards/arena/entries/late?period=1"), 404, "entry_not_found")


async def test_a_player_who_comes_back_competes_for_a_limited_place(api):
    await api.make_board(max_entries=2)
    await api.submit_all({"ada": 3, "bob": 2})
    await api.put("players/ada/hidden")
    assert (await api.submit("cy", 1))["rank"] == 2
    await api.delete("players/ada/hidden")
    assert await api.players() == ["ada", "bob"]


async def test_a_hidden_player_plays_by_the_present_rules(api):
    await api.make_board(operator="sum", subscores=[{"operator": "latest"}])
    await api.put("players/ada/hidden")
    assert (await api.submit("ada", 1, subscores=[1]))["rank"] is None
    body_of(await api.patch("boards/arena", json={"subscores": [{"operator": "sum"}]}))
    await api.submit("ada", 1, subscores=[1])
    await api.delete("players/ada/hidden")
    assert [(entry["score"], entry["subscores"]) for entry in await api.entries()] == [(2, [2])]


async def test_history_has_every_submission_of_large_commits_and_records(api):
    await api.make_board()
    await asyncio.gather(*(api.submit("ada", 5, metadata={"replay": "r" * 4050}) for _ in range(3)))
    await api.submit_all({"ada": 9} | {f"ada{number}": 1 for number in range(500)})
    history = (await api.read("boards/arena/entries/ada/history"))["history"]
    assert [(each["score"], each["changed"]) for each in history] == [(9, True), (5, False), (5, False), (5, True)]
