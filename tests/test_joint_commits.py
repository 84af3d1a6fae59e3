"""Several games' commits in one transaction: each is still fenced, durable and counted once."""

import asyncio

import pytest

from leaderboard.engine import joint_commits
from tests.support.api import body_of, once
from tests.support.waiting import until

GAMES = [f"game{number}" for number in range(8)]


@pytest.fixture
async def node(start_node, proxy):
    node = await start_node(proxy.url)
    for game in GAMES:
        body_of(await node.api.put(f"/v1/games/{game}"), 201)
        body_of(await node.api.put(f"/v1/games/{game}/boards/arena", json={"operator": "sum"}), 201)
    return node


@pytest.fixture
def always_joint(monkeypatch):
    monkeypatch.setattr(joint_commits, "SEPARATE_COMMITS", 0)


def submit(api, game, key=None):
    submission = {"player": "unlucky", "score": 1 + GAMES.index(game)}
    return api.post(f"/v1/games/{game}/boards/arena/scores", json=submission, headers=once(key) if key else None)


async def totals(api, **query):
    pages = [await api.read(f"/v1/games/{game}/boards/arena/entries", **query) for game in GAMES]
    return [sum(entry["score"] for entry in page["entries"]) for page in pages]


def after(times):
    return [times * number for number in range(1, len(GAMES) + 1)]


async def test_busy_games_share_transactions_and_keep_their_own_writes_and_keys(node, api, start_node, database):
    reader = await start_node(role="reader")
    assert await totals(reader.api) == after(0)

    async def play(game):
        return [await submit(api, game, f"the same in each game {turn}") for turn in range(10)]

    await asyncio.gather(*map(play, GAMES))
    widest = (
        "SELECT count(DISTINCT game) FROM log WHERE game IN (SELECT id FROM games) GROUP BY xmin::text ORDER BY 1 DESC"
    )
    assert database.value(widest) > 1
    assert await totals(api) == await totals(reader.api, consistency="strong") == after(10)
    await node.restart()
    for replies in await asyncio.gather(*map(play, GAMES)):
        assert all("idempotent-replayed" in reply.headers for reply in replies)
    assert await totals(api) == after(10)


async def test_the_stream_brings_each_game_its_part(node, api, always_joint, monkeypatch):
    monkeypatch.setattr("leaderboard.engine.replica.Replica.catch_up", lambda _: None)
    await asyncio.gather(*(submit(api, game) for game in GAMES))
    assert await totals(api) == after(1)


@pytest.mark.parametrize("what", ["request", "reply"])
async def test_one_whose_connection_is_lost_counts_once(node, api, proxy, always_joint, what):
    await submit(api, GAMES[0], "prepares the statement")
    proxy.lose(what, b"unlucky")
    for reply in await asyncio.gather(*(submit(api, game) for game in GAMES[1:])):
        body_of(reply)
    assert proxy.lost == 1
    await node.restart()
    assert await totals(api) == after(1)


@pytest.mark.parametrize("column", ["owner", "epoch", "version", "hash"])
async def test_a_game_that_fails_its_fence_is_left_out(node, api, database, always_joint, column, monkeypatch):
    monkeypatch.setattr("leaderboard.engine.game.Game.reconcile", lambda *_: None)  # only the fence may notice
    logged = "SELECT count(*) FROM log JOIN games ON games.id = log.game WHERE name = 'game0'"
    before = database.value(logged)
    database.sql(f"UPDATE games SET {column} = {column} # 64 WHERE name = 'game0'")
    replies = await asyncio.gather(*(submit(api, game) for game in GAMES))
    assert [reply.status_code for reply in replies] == [503] + [200] * 7
    assert database.value(logged) == before


async def test_a_game_whose_row_is_locked_keeps_no_other_waiting(node, api, database, always_joint):
    with database.connect() as other, other.transaction():
        other.execute("SELECT FROM games WHERE name = 'game0' FOR SHARE")
        waiting = asyncio.create_task(submit(api, GAMES[0]))
        await until(lambda: database.sql("SELECT 1 FROM pg_locks WHERE NOT granted"))
        for reply in await asyncio.gather(*(submit(api, game) for game in GAMES[1:])):
            body_of(reply)
        assert not waiting.done()
    body_of(await waiting)
    assert await totals(api) == after(1)
