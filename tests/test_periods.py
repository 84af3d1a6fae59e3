"""Periods close once and on time, through stops, kills and outages, and stay readable from Postgres."""

import asyncio
import json
from datetime import UTC, datetime, timedelta

import pytest

from leaderboard.engine import closer, committer
from leaderboard.storage.database import SQL
from tests.support.api import assert_problem, body_of
from tests.support.closing import ArchiveGate, caught_up
from tests.support.node import StoppedClock
from tests.support.waiting import until, until_equal

DAILY = {"cron": "0 0 * * *"}


async def states(api, board="arena"):
    return [period["state"] for period in (await api.read(f"boards/{board}/periods"))["periods"]]


async def closes(api):
    return [(event["board"], event["period"]) for event in (await api.read("events", limit=1000))["events"]]


async def test_a_month_ends_after_its_last_millisecond(start_node, own_database):
    clock = StoppedClock(datetime.now(UTC))
    api = (await start_node(own_database.url, clock=clock)).api
    for board, midnight in (("leap", "2096-03-01T00:00:00Z"), ("year", "2097-01-01T00:00:00Z")):
        clock.move_to(datetime.fromisoformat(midnight) - timedelta(milliseconds=1))
        await api.make_board(board, reset={"cron": "0 0 1 * *"})
        await api.submit("late", 1, board)
        clock.advance(0.001)
        late = await api.post(f"boards/{board}/scores", json={"player": "later", "score": 1, "period": 1})
        assert_problem(late, 409, "period_closed")
        await api.submit("early", 1, board, period="current")
        assert (await api.players(board, period="previous"), await api.players(board)) == (["late"], ["early"])
        new, old = (await api.read(f"boards/{board}/periods"))["periods"]
        assert old["ends_at"] == new["starts_at"] == midnight


@pytest.mark.parametrize("reset", [DAILY, {"every": "PT1M"}])
async def test_a_stop_over_many_resets_closes_one_period(start_node, own_database, reset):
    node = await start_node(own_database.url, clock=StoppedClock(datetime.now(UTC)))
    await node.api.make_board(operator="sum", reset=reset)
    await node.api.submit("ada", 10)
    await node.stop()
    node.clock.advance(days=2)
    await node.start()
    assert (await node.api.submit("ada", 3))["score"] == 3
    await until_equal(lambda: states(node.api), ["open", "closed"])
    assert await node.api.scores(period="previous") == {"ada": 10}
    assert await closes(node.api) == [("arena", 1)]


async def test_writes_across_resets_by_the_real_clock_each_count_in_one_period(node, api, database):
    await api.make_board("all-time", operator="sum")
    await api.make_board("recent", operator="sum", window={"length": "PT1S", "step": "PT1S"})
    await api.make_board(operator="sum", reset={"cron": "* * * * * *"}, feeds=["all-time", "recent"])

    async def write():
        while len(await closes(api)) < 2:
            await api.submit_all({f"p{number}": 1 for number in range(100)})

    await asyncio.gather(*(write() for _ in range(4)))
    body_of(await api.patch("boards/arena", json={"ends_at": "2001-01-01T00:00:00Z"}))
    await caught_up(node)
    totals = database.sql("SELECT player, sum(score) FROM standings WHERE closed GROUP BY player")
    assert dict(totals) == await api.scores("all-time")
    await until_equal(lambda: api.scores("recent"), {})


async def test_a_game_that_nobody_asks_for_still_closes(node, api, database):
    await api.make_board(reset={"every": "PT1H"}, settle_after="PT1M")
    await api.submit("ada", 10)
    await node.restart()
    node.clock.advance(hours=1, seconds=60)
    await until_equal(lambda: database.sql("SELECT type FROM events"), [("period.closed",)])


async def test_twenty_closes_with_a_kill_among_them_give_twenty_events(make_server, database):
    server = await make_server("--database-url", database.url).start()
    api, names = server.api, [f"board{number}" for number in range(20)]
    for name in names:
        await api.make_board(name)
        await api.submit_all({f"player{number}": number for number in range(30)}, name)
    # The tenth close waits for this lock, after the first nine are done.
    stall = """
        CREATE FUNCTION stall() RETURNS trigger LANGUAGE plpgsql AS
        'BEGIN PERFORM pg_advisory_xact_lock(1); RETURN NEW; END';
        CREATE TRIGGER stall BEFORE INSERT ON periods FOR EACH ROW WHEN (NEW.name = 'board9') EXECUTE FUNCTION stall()
    """
    with database.connect() as holder:
        holder.execute(f"SELECT pg_advisory_lock(1); {stall}")
        try:
            for name in names:
                await api.patch(f"boards/{name}", json={"ends_at": "2001-01-01T00:00:00Z"})
            await until_equal(lambda: database.value("SELECT count(*) FROM events"), 9)
            before = (await api.read("events"))["events"]
            await server.kill()
        finally:
            holder.execute("SELECT pg_advisory_unlock(1); DELETE FROM nodes")
            holder.execute("DROP FUNCTION stall CASCADE")
    await server.start()
    await until_equal(lambda: closes(api), [(name, 1) for name in names])
    assert (await api.read("events", limit=9))["events"] == before
    assert database.value("SELECT count(*) FROM standings WHERE closed") == 20 * 30


async def test_two_hundred_closed_periods_leave_memory(node, api):
    await api.make_board(segments=["country"], max_attempts=1)
    for period in range(1, 201):
        scores = [{"player": f"p{place}", "score": place * period, "segments": {"country": "SE"}} for place in range(5)]
        body_of(await api.post("scores", json={"board": "arena", "scores": scores}))
        await api.close_period(period)
    await caught_up(node)
    game = await node.game()
    assert len(game.owner.shards.board_ids()) == len(game.replica.view.board_ids()) == 1
    entry = await api.read("boards/arena/entries/p3", period=7, segment="country:SE")
    assert (entry["rank"], entry["score"], entry["total"]) == (2, 21, 5)
    first = await api.read("boards/arena/periods", limit=150)
    rest = await api.read("boards/arena/periods", cursor=first["next_cursor"])
    assert [period["id"] for period in first["periods"] + rest["periods"]] == list(range(201, 0, -1))


async def test_the_shards_free_a_large_period_and_reads_of_it_are_index_lookups(node, api, database):
    await api.make_board(ranking="shared")
    await api.submit_all({f"p{number}": number // 2 for number in range(10_000)})
    await api.close_period(1)
    await caught_up(node)
    await api.submit_all({f"p{number}": 0 for number in range(10_000)})
    await api.close_period(2)
    await caught_up(node)
    shards = (await node.game()).owner.shards
    await until_equal(lambda: sum(len(shards.shard(number).index) for number in range(64)), 0)
    assert (await api.read("boards/arena/entries/p5000", period=1))["rank"] == 4999

    game, board = database.sql("SELECT game, board FROM periods WHERE number = 1")[0]
    arguments = {"from_position": ", 9000, 10", "last": "", "from_place": ", '\\x7f'", "players": ", '{p5000}'"}
    for statistics in ("SELECT", "ANALYZE period_entries"):
        for mode in ("force_custom_plan", "force_generic_plan"):
            with database.connect() as connection:
                connection.execute(f"{statistics}; SET plan_cache_mode = {mode}")
                for name, rest in arguments.items():
                    connection.execute(f"PREPARE {name}_ AS {SQL[f'archived_{name}']}")
                    explain = f"EXPLAIN (ANALYZE, BUFFERS, FORMAT JSON) EXECUTE {name}_({game}, {board}, ''{rest})"
                    plan = connection.execute(explain).fetchone()[0][0]["Plan"]
                    assert plan["Shared Hit Blocks"] + plan["Shared Read Blocks"] < 20, json.dumps(plan, indent=1)


async def test_standings_hold_closed_periods_without_the_hidden_or_erased(node, api, database):
    await api.make_board(score_type="decimal", decimals=2, subscores=[{}], segments=["country"])
    for place, player in enumerate(["ada", "bob", "cy", "dee"]):
        await api.submit(player, f"-{place}.25", subscores=[7], metadata={"a": 1}, segments={"country": "SE"})
    await api.close_period(1)
    await api.submit("eve", 1, subscores=[0])
    await api.put("players/ada/hidden")
    await api.delete("players/cy")
    rows = "SELECT period, closed, rank, player, score::text, subscores, metadata FROM standings ORDER BY 1, 3"
    closed = [(1, True, 2, "bob", "-1.25", [7], {"a": 1}), (1, True, 4, "dee", "-3.25", [7], {"a": 1})]
    await until_equal(lambda: database.sql(rows), [*closed, (2, False, 1, "eve", "1.00", [0], None)])


async def test_deleting_a_board_deletes_its_archive_even_during_a_close(node, api, database, monkeypatch):
    gate = ArchiveGate(monkeypatch)
    await api.make_board()
    for period in (1, 2):
        await caught_up(node)
        gate.is_shut = period == 2
        await api.submit("ada", period)
        await api.close_period(period)
    await until(lambda: gate.held)
    body_of(await api.delete("boards/arena"), 204)
    await api.make_board()
    gate.is_shut = False
    await until_equal(lambda: database.sql("SELECT board FROM periods UNION SELECT board FROM period_entries"), [])
    assert_problem(await api.get("boards/arena/entries?period=previous"), 404, "period_not_found")
    assert await closes(api) == [("arena", 1)]


@pytest.mark.parametrize("meanwhile", ["UPDATE games SET epoch = epoch + 1", "DELETE FROM periods"])
async def test_an_archives_rows_are_dropped_if_its_owner_or_period_goes_meanwhile(
    api, database, monkeypatch, meanwhile
):
    gate, rows = ArchiveGate(monkeypatch), closer.archive_rows
    gate.is_shut = True

    def rows_once_it_has_gone(*arguments):
        database.sql(meanwhile)
        return rows(*arguments)

    monkeypatch.setattr(closer, "archive_rows", rows_once_it_has_gone)
    await api.make_board()
    await api.submit("ada", 1)
    await api.post("boards/arena/periods/1/close")
    await until(lambda: gate.held)
    assert database.sql("SELECT player FROM period_entries") == []


async def test_keeping_more_periods_also_holds_for_one_that_is_settling(node, api):
    await api.make_board(keep_periods=0, settle_after="PT1H")
    await api.submit("ada", 1)
    await api.close_period(1)
    body_of(await api.patch("boards/arena", json={"keep_periods": None}))
    node.clock.advance(hours=1)
    await caught_up(node)
    assert (await states(api), await api.players(period=1)) == (["open", "closed"], ["ada"])


async def test_a_slow_last_commit_does_not_cost_a_period(node, api, database, monkeypatch):
    await api.make_board(settle_after="PT1H")
    await api.submit("ada", 1)
    await api.close_period(1)
    owner = (await node.game()).owner
    store, looked = owner.committer._store, asyncio.Event()
    fetch = node.games.context.database.fetch

    async def store_late(head, numbers, rows, group):
        if group.riders:
            owner.committer.in_flight.tell(committer.outcome_unknown())
            looked.clear()
            await looked.wait()
        return await store(head, numbers, rows, group)

    async def fetch_and_tell(name, *arguments, **options):
        rows = await fetch(name, *arguments, **options)
        if name == "doomed_periods":
            looked.set()
        return rows

    monkeypatch.setattr(owner.committer, "_store", store_late)
    monkeypatch.setattr(node.games.context.database, "fetch", fetch_and_tell)
    node.clock.advance(hours=1)
    await caught_up(node)
    assert await (await node.game()).upkeep.closing.finish(30)
    assert await api.players(period=1) == ["ada"]


async def test_a_reader_follows_a_close_and_says_when_it_is_behind_the_clock(node, api, start_node):
    reader = await start_node(role="reader")
    await api.make_board(reset={"every": "PT1H", "from": datetime.now(UTC).isoformat()}, segments=["country"])
    version = (await api.submit("ada", 1, segments={"country": "SE"}))["version"]
    assert await reader.api.players(min_version=version) == ["ada"]
    reader.clock.advance(hours=1)
    assert await reader.api.is_stale()
    assert_problem(await reader.api.get("boards/arena/entries?consistency=strong"), 503, "not_current")
    node.clock.advance(hours=1)
    await until_equal(lambda: states(reader.api), ["open", "closed"])
    assert await reader.api.players(consistency="strong") == []
    assert await reader.api.players(period="previous", segment="country:SE") == ["ada"]


async def test_without_postgres_a_close_waits_and_reads_say_so(start_node, proxy):
    node = await start_node(proxy.url)
    api = node.api
    await api.make_board(reset={"every": "PT1H", "from": datetime.now(UTC).isoformat()})
    await api.close_period(1)
    await api.submit("ada", 1)
    await caught_up(node)
    await proxy.cut()
    await until(lambda: not node.games.context.lease.is_held())
    node.clock.advance(hours=1)
    assert await api.is_stale()
    assert await api.players() == ["ada"]
    assert_problem(await api.get("boards/arena/entries?period=1"), 503)
    assert_problem(await api.post("boards/arena/periods/2/close"), 503)
    proxy.mend()

    async def is_closed():
        response = await api.get("events")
        return response.is_success and len(body_of(response)["events"]) == 2

    await until(is_closed)
    assert (await api.players(period=2), await closes(api)) == (["ada"], [("arena", 1), ("arena", 2)])


async def test_a_cursor_stays_with_its_period(node, api):
    await api.make_board()
    await api.submit_all({"ada": 3, "bob": 2, "cy": 1})
    cursor = (await api.read("boards/arena/entries", limit=1))["next_cursor"]
    await api.close_period(1)
    await caught_up(node)
    assert await api.players(period=1, cursor=cursor) == ["bob", "cy"]
    assert_problem(await api.get("boards/arena/entries", params={"cursor": cursor}), 422, "invalid_cursor")
