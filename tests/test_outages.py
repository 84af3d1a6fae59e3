"""A node whose connections to Postgres break, and a second node on the same database."""

import asyncio

import pytest

from leaderboard.engine import committer
from leaderboard.workers import node as node_worker
from tests.support.api import assert_problem, body_of
from tests.support.waiting import until, until_equal

pytestmark = pytest.mark.usefixtures("quick_renewals")


@pytest.fixture
async def node(start_node, proxy):
    node = await start_node(proxy.url)
    await node.api.make_board(operator="sum")
    await node.api.submit("ada", 10)
    return node


@pytest.mark.parametrize("what", ["request", "reply"])
async def test_a_commit_whose_connection_is_lost_counts_once(node, api, proxy, what):
    version = await api.version()
    proxy.lose(what, b"unlucky")
    reply = await api.submit("unlucky", 5)
    assert (proxy.lost, reply["score"], reply["version"]) == (1, 5, version + 1)
    await node.restart()
    assert await api.scores() == {"ada": 10, "unlucky": 5}
    assert await api.version() == version + 1


async def test_without_postgres_reads_are_stale_and_writes_refused_until_it_is_back(node, api, proxy, monkeypatch):
    await proxy.cut()
    await until(api.is_stale)
    await until(lambda: not node.games.context.lease.is_held())
    assert await api.scores() == {"ada": 10}
    assert (await api.get("boards/arena/entries/nobody")).headers["leaderboard-stale"] == "true"
    monkeypatch.setattr(committer, "COMMIT_SECONDS", 1)
    for refusal in (
        await api.post("boards/arena/scores", json={"player": "ada", "score": 1}),
        await api.submit_once("key", "ada", 1),
        await api.put("boards/other"),
        await api.put("/v1/games/other"),
        await api.post("checkpoints"),
        await api.get("boards/arena/entries?consistency=strong"),
    ):
        assert assert_problem(refusal, 503)["outcome"] == "refused"
        assert int(refusal.headers["retry-after"]) > 0
    for path in ("/livez", "/readyz", "/metrics"):
        assert (await api.get(path)).status_code == 200

    proxy.mend()
    assert (await api.submit_until_taken("key", "ada", 1))["score"] == 11
    await until_equal(api.is_stale, False)
    assert await api.scores() == {"ada": 11}


async def test_a_write_that_postgres_does_not_confirm_is_unknown_unseen_and_safe_to_retry(
    node, api, proxy, monkeypatch
):
    owner = (await node.game()).owner
    add = owner._receipts.add
    monkeypatch.setattr(owner._receipts, "add", lambda *receipt: (proxy.hold(), add(*receipt)))
    with monkeypatch.context() as impatient:
        impatient.setattr(committer, "COMMIT_SECONDS", 0.2)
        problem = assert_problem(await api.submit_once("key", "ada", 1), 503, "outcome_unknown")
    assert problem["outcome"] == "unknown"
    assert await api.scores() == {"ada": 10}
    proxy.mend()
    assert (await api.submit_until_taken("key", "ada", 1))["score"] == 11
    await node.restart()
    assert await api.scores() == {"ada": 11}


async def test_with_only_the_stream_broken_writes_go_on_and_reads_say_so(start_node, proxy):
    api = (await start_node(replication_url=proxy.url)).api
    await api.make_board()
    await proxy.cut()
    await until(api.is_stale)
    version = (await api.submit("ada", 1))["version"]
    assert await api.scores(min_version=version) == {"ada": 1}
    proxy.mend()
    await until_equal(api.is_stale, False)
    assert (await api.submit("bob", 2))["rank"] == 1


async def test_a_second_node_reads_and_does_not_take_a_game_that_is_held(api, start_node, database):
    second = await start_node()
    assert await second.api.scores() == {"ada": 10}
    version = (await api.submit("ada", 1))["version"]
    assert await second.api.scores(min_version=version) == {"ada": 11}
    await api.submit("ada", 1)
    assert await second.api.scores(consistency="strong") == {"ada": 12}
    assert_problem(await second.api.submit_once("key", "ada", 1), 503, "not_owner")
    assert database.value("SELECT epoch FROM games") == 1


async def test_a_second_node_takes_over_from_one_that_is_cut_off(node, api, start_node, proxy):
    second = await start_node()
    body_of(await api.submit_once("first", "ada", 1))
    await proxy.cut()
    assert (await second.api.submit_until_taken("first", "ada", 1))["score"] == 11
    await second.api.submit("ada", 100)
    await until(api.is_stale)

    proxy.mend()
    await until_equal(api.scores, {"ada": 111})
    assert_problem(await api.submit_once("second", "ada", 1), 503)
    await second.stop()
    assert (await api.submit_until_taken("second", "ada", 1))["score"] == 112


async def test_an_owner_that_has_not_heard_of_its_successor_cannot_commit(start_node, database, monkeypatch):
    monkeypatch.setattr(node_worker, "RENEW_EVERY_SECONDS", 3600)
    first, second = await start_node(), await start_node()
    await first.api.make_board(operator="sum")
    await first.api.submit("ada", 10)
    database.sql("UPDATE nodes SET expires_at = now() WHERE id = %s", first.games.context.lease.node_id)
    await second.api.scores()  # takes the game, and leaves its version as it was
    assert (await second.game()).owner

    assert_problem(await first.api.submit_once("key", "ada", 1000), 503)
    assert (await second.api.submit("ada", 1))["score"] == 11
    assert await first.api.scores(consistency="strong") == {"ada": 11}
    assert (await first.game()).owner is None


async def test_a_reader_never_takes_a_game(start_node, database):
    reader = await start_node(role="reader")
    assert_problem(await reader.api.put("boards/arena"), 503, "not_owner")
    assert database.value("SELECT owner FROM games") is None


async def test_a_node_whose_clock_is_wrong_does_not_take_a_game(start_node):
    node = await start_node(max_clock_skew_seconds=10)
    node.clock.advance(60)
    assert_problem(await node.api.put("boards/arena"), 503, "not_owner")
    node.clock.advance(-60)
    await node.api.make_board()


async def test_a_clock_that_goes_back_does_not_reorder_ties(node, api):
    node.clock.advance(-3600)
    await api.submit("bob", 10)
    await api.checkpoint()
    await node.restart()
    await api.submit("cy", 10)
    assert await api.players() == ["ada", "bob", "cy"]


async def test_a_view_is_rebuilt_when_a_restore_has_changed_history(start_node, proxy, database):
    owner, reader = await start_node(), await start_node(proxy.url, role="reader")
    await owner.api.make_board()
    game_id, version, chain = database.sql("SELECT id, version, hash FROM games")[0]
    await owner.api.submit("lost", 1)
    assert await reader.api.scores(consistency="strong") == {"lost": 1}
    await proxy.cut()
    await owner.stop()
    database.sql("DELETE FROM log WHERE game = %s AND version > %s", game_id, version)
    database.sql("UPDATE games SET version = %s, hash = %s", version, chain)
    await owner.start()
    await owner.api.submit("kept", 2)  # the same version, with other contents
    proxy.mend()
    await until_equal(reader.api.scores, {"kept": 2})


async def test_min_version_waits_for_that_version(api):
    waiting = asyncio.ensure_future(api.scores(min_version=await api.version() + 2))
    await api.submit("ada", 1)
    assert not waiting.done()
    await api.submit("ada", 1)
    assert await waiting == {"ada": 12}


async def test_a_node_that_could_not_load_at_first_becomes_ready_by_itself(node, api, proxy):
    await node.restart()
    await proxy.cut()
    assert_problem(await api.get("/readyz"), 503, "not_ready")
    proxy.mend()

    async def status():
        return (await api.get("/readyz")).status_code

    await until_equal(status, 200)
