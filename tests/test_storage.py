"""Checkpoints, the log and its partitions: what is kept, what is dropped, and what damage does."""

import asyncio
from datetime import UTC, datetime, timedelta

import pytest

from leaderboard.engine import checkpoints
from leaderboard.storage.snapshot import open_snapshot
from leaderboard.workers import node as node_worker
from leaderboard.workers.janitor import tidy
from tests.support.api import assert_problem, body_of
from tests.support.node import Clock
from tests.support.waiting import until

FLIP_A_BIT = "content = set_byte(content, length(content) - 1, get_byte(content, length(content) - 1) # 1)"
NEWEST = "checkpoint = (SELECT max(id) FROM checkpoints)"
OF_THE_GAME = "game = (SELECT id FROM games)"


async def write_history(api, with_checkpoints):
    """Version 1 makes the board. Versions 2 to 4 each have a row in every shard."""
    await api.make_board(operator="sum")
    for turn in range(3):
        if turn and with_checkpoints:
            await api.checkpoint()
        await api.submit_all({f"p{number}": number % 7 for number in range(100 * turn, 100 * turn + 400)})
    return await api.entries()


@pytest.mark.parametrize(
    "damage",
    [
        f"UPDATE checkpoint_rows SET {FLIP_A_BIT} WHERE {NEWEST} AND part = 9",
        f"UPDATE checkpoint_rows SET content = substr(content, 1, 20) WHERE {NEWEST} AND part = 0",
        f"DELETE FROM checkpoint_rows WHERE {NEWEST} AND part = 9",
        f"DELETE FROM checkpoint_rows WHERE {NEWEST} AND part > 40",
        f"""UPDATE checkpoint_rows SET content = (
            SELECT content FROM checkpoint_rows WHERE part = 9 ORDER BY checkpoint LIMIT 1
        ) WHERE {NEWEST} AND part = 9""",
    ],
    ids=["flipped bit", "short row", "missing row", "missing end", "row of the one before"],
)
async def test_a_damaged_checkpoint_falls_back_to_the_one_before(node, api, database, caplog, damage):
    entries = await write_history(api, with_checkpoints=True)
    await node.stop()
    database.sql(damage)
    database.sql(f"DELETE FROM log WHERE {OF_THE_GAME} AND version <= 2")  # so only that one can do
    await node.start()
    assert await api.entries() == entries
    assert "falling back" in caplog.text

    await api.checkpoint()
    assert database.sql("SELECT version FROM checkpoints ORDER BY id") == [(2,), (4,)]


async def test_with_both_checkpoints_damaged_the_whole_log_is_replayed(node, api, database):
    entries = await write_history(api, with_checkpoints=True)
    database.sql(f"UPDATE checkpoint_rows SET {FLIP_A_BIT} WHERE part = 30")
    await node.restart()
    assert await api.entries() == entries


@pytest.mark.parametrize(
    "damage",
    [
        f"UPDATE log SET {FLIP_A_BIT} WHERE {OF_THE_GAME} AND version = 3 AND part = 5",
        f"UPDATE log SET content = '' WHERE {OF_THE_GAME} AND version = 3 AND part = 0",
        f"DELETE FROM log WHERE {OF_THE_GAME} AND version = 3 AND part = 5",
        f"DELETE FROM log WHERE {OF_THE_GAME} AND version = 4 AND part > 50",
        f"DELETE FROM log WHERE {OF_THE_GAME} AND version = 3",
        f"DELETE FROM log WHERE {OF_THE_GAME} AND version = 4",
        f"INSERT INTO log SELECT * FROM log WHERE {OF_THE_GAME} AND version = 3 AND part = 5",
    ],
    ids=["flipped bit", "empty row", "missing row", "missing end", "missing commit", "missing last", "row twice"],
)
async def test_a_damaged_log_is_never_served(node, api, database, damage):
    await write_history(api, with_checkpoints=False)
    await node.stop()
    database.sql(damage)
    await node.start()
    assert_problem(await api.get("boards/arena/entries"), 503, "game_damaged")
    assert_problem(await api.submit_once("key", "ada", 1), 503, "game_damaged")
    assert_problem(await api.get("/readyz"), 503, "not_ready")
    assert database.value("SELECT version FROM games") == 4
    body_of(await api.put("/v1/games/other"), 201)
    body_of(await api.put("/v1/games/other/boards/arena"), 201)


async def test_rows_fit_two_to_a_page_and_go_to_their_shards_partitions(api, database):
    await api.make_board()
    await api.submit_all({f"player-{number}": number for number in range(10_000)})
    await api.submit("ada", 1, metadata={"replay": "r" * 4000})
    await api.submit("bob", 1)
    rows = database.sql(
        f"SELECT count(DISTINCT tableoid), max(length(content)) FROM log WHERE {OF_THE_GAME} "
        "GROUP BY version ORDER BY version"
    )
    assert [partitions for partitions, _ in rows] == [1, 64, 1, 1]
    assert max(size for _, size in rows) == 4000


async def test_a_changed_game_is_checkpointed_by_age(start_node, database, quick_renewals):
    node = await start_node(checkpoint_seconds=0)
    await node.api.make_board()
    version = (await node.api.submit("ada", 1))["version"]
    await until(lambda: database.sql("SELECT id FROM checkpoints WHERE parts > 0 AND version = %s", version))
    await node.stop()
    database.sql(f"DELETE FROM log WHERE {OF_THE_GAME}")
    await node.start()
    assert await node.api.scores() == {"ada": 1}


@pytest.mark.both_ways
async def test_a_batch_undone_during_a_checkpoint_leaves_every_entry_in_it(node, api, monkeypatch):
    """Undoing logs nothing, so it must not move an entry behind the checkpoint's walk."""
    monkeypatch.setattr(checkpoints, "ROW_RECORD_BYTES", 128)
    await api.make_board(operator="sum")
    players = [f"p{number:03}" for number in range(600)]
    await api.submit_all(dict.fromkeys(players, 1))
    for player in players[:40]:
        body_of(await api.delete(f"boards/arena/entries/{player}"), 204)  # leaves holes to move into
    entries = await api.entries()
    doomed = [{"player": player, "score": 1, "metadata": {"larger": True}} for player in players]
    doomed.append({"player": players[-1], "score": 2**63 - 1})
    database = node.games.context.database
    fetch, parts = database.fetch, []

    async def fetch_between_batches(name, *arguments, **options):
        if name == "add_checkpoint_row" and len(parts) < 12:
            parts.append(assert_problem(await api.post("scores", json={"board": "arena", "scores": doomed}), 422))
        return await fetch(name, *arguments, **options)

    monkeypatch.setattr(database, "fetch", fetch_between_batches)
    await api.checkpoint()
    await node.restart()
    assert len(parts) == 12
    assert await api.entries() == entries


async def test_the_memory_of_a_deleted_board_is_given_back(start_node, quick_renewals):
    node = await start_node()
    for board, size in (("arena", 100), ("gone", 5000)):
        await node.api.make_board(board, operator="sum")
        await node.api.submit_all({f"p{number}": 1 for number in range(size)}, board)
    body_of(await node.api.delete("boards/gone"), 204)
    shards = (await node.game()).owner.shards
    await until(lambda: sum(len(shards.shard(number).index) for number in range(64)) == 100)
    assert (await node.api.submit("p7", 1))["score"] == 2


async def test_what_a_late_write_adds_to_a_deleted_game_is_deleted_too(node, api, database):
    body_of(await api.put("/v1/games/gone"), 201)
    game_id = (await node.game("gone")).id
    with database.connect() as late, late.transaction():
        late.execute("SELECT transfer(%s, NULL, 't', 'ada', 'gold', 5, NULL, 0)", [game_id])
        body_of(await api.delete("/v1/games/gone"), 204)
    left = f"SELECT game FROM accounts WHERE game = {game_id} UNION SELECT id FROM deleted_games WHERE id = {game_id}"
    assert database.value("SELECT count(*) FROM ledger WHERE game = %s", game_id) == 1
    database.sql("UPDATE deleted_games SET deleted_at = now() - interval '1 hour' WHERE id = %s", game_id)
    await tidy(node.games)
    assert database.sql(left) == []


FIRST_DAY = datetime(2031, 2, 27, 12, tzinfo=UTC)


def days_of(database, table):
    """The days that have a partition, counted from the first."""
    names = database.sql("SELECT relname FROM pg_class WHERE relname ~ %s", f"^{table}_[0-9]{{8}}$")
    return sorted((datetime.strptime(name[-8:], "%Y%m%d").date() - FIRST_DAY.date()).days for (name,) in names)


@pytest.fixture
async def dated_node(start_node, own_database, monkeypatch):
    """A node on the first day, whose partitions are tidied only when the test says so."""

    async def no_janitor(games):
        pass

    monkeypatch.setattr(node_worker, "run_janitor", no_janitor)
    clock = Clock()
    clock.move_to(FIRST_DAY)
    node = await start_node(own_database.url, clock=clock, retention_days=2)
    await node.api.make_board(operator="sum")
    return node


async def test_partitions_are_made_ahead_and_on_demand(dated_node, own_database):
    node = dated_node
    assert days_of(own_database, "log") == days_of(own_database, "idempotency_keys") == [0, 1]
    node.clock.advance(days=1)
    await tidy(node.games)
    assert days_of(own_database, "log") == [0, 1, 2]
    node.clock.advance(days=9)
    assert body_of(await node.api.submit_once("key", "ada", 1))["score"] == 1
    assert days_of(own_database, "log") == [0, 1, 2, 10, 11]
    assert own_database.value("SELECT max(day) FROM log") == FIRST_DAY.date() + timedelta(10)
    await node.restart()
    assert await node.api.scores() == {"ada": 1}


async def test_a_day_is_dropped_only_past_retention_and_once_both_checkpoints_cover_it(
    dated_node, start_node, own_database
):
    owner = dated_node
    body_of(await owner.api.submit_once("key", "ada", 1))
    other = await start_node(own_database.url, clock=owner.clock)  # it goes by the days that the first was given
    owner.clock.advance(days=2)
    for _ in range(2):
        await tidy(other.games)  # it does not own the game, so it cannot write the checkpoints
        assert 0 in days_of(own_database, "log")
        await owner.api.checkpoint()
    await tidy(other.games)
    assert days_of(own_database, "log") == days_of(own_database, "idempotency_keys") == [1, 2, 3]

    await owner.api.submit("ada", 1)
    await other.stop()
    await owner.restart()
    owner.clock.advance(days=1)
    await tidy(owner.games)
    assert days_of(own_database, "log") == [2, 3, 4]
    owner.clock.advance(days=1)
    await tidy(owner.games)  # nobody has asked for the game, so it is loaded to be checkpointed
    assert days_of(own_database, "log") == [3, 4, 5]
    own_database.sql(f"UPDATE checkpoint_rows SET {FLIP_A_BIT} WHERE {NEWEST}")
    await owner.restart()
    assert await owner.api.scores() == {"ada": 2}


async def test_a_day_is_not_dropped_under_a_load(dated_node, own_database):
    await dated_node.api.submit("ada", 1)
    async with open_snapshot(dated_node.games.context.database, (await dated_node.game()).id) as snapshot:
        version, _ = await snapshot.head()
        dated_node.clock.advance(days=2)
        tidying = asyncio.ensure_future(tidy(dated_node.games))
        waiting = "SELECT count(*) FROM pg_locks WHERE NOT granted"
        await until(lambda: tidying.done() or own_database.value(waiting))
        assert len([rows async for rows in snapshot.commits_after(0, 0)]) == version
    await tidying
