"""Several nodes on one Postgres: forwarding, spreading, moving, and what each may claim to know."""

import asyncio
import itertools
import socket
from collections import Counter
from contextlib import asynccontextmanager

import pytest

from leaderboard.engine import cluster
from leaderboard.engine.recovery import Head
from leaderboard.errors import Unavailable
from leaderboard.http import forwarding
from leaderboard.storage.hosts import urls_by_host
from leaderboard.storage.replication import Stream
from leaderboard.workers import node as node_worker
from tests.support.api import assert_problem, bearer, body_of, once, segment
from tests.support.waiting import until, until_equal

SCORES = "boards/arena/scores"
ADA = {"player": "ada", "score": 1}


pytestmark = pytest.mark.usefixtures("quick_renewals")


@pytest.fixture
async def owner(start_node):
    node = await start_node(advertised=True)
    await node.api.make_board(operator="sum")
    return node


@pytest.fixture
async def other(owner, start_node):
    return await start_node(advertised=True)


def id_of(node):
    return node.games.context.lease.node_id


async def owners(node):
    return {each["game"]: each["url"] for each in (await node.api.read("/v1/owners"))["owners"]}


@asynccontextmanager
async def writing(*nodes):
    """Writers with no keys and no retries, so any failed request fails the test."""
    sent = itertools.count()
    stopping = False

    async def write(node):
        while not stopping:
            await node.api.submit("ada", 1)
            await node.api.scores(consistency="strong")
            next(sent)

    writers = [asyncio.ensure_future(write(node)) for node in nodes for _ in range(3)]
    try:
        yield
    finally:
        stopping = True
        await asyncio.gather(*writers)
    assert await nodes[0].api.scores(consistency="strong") == {"ada": next(sent)}


@pytest.mark.parametrize("role", ["auto", "reader"])
async def test_any_node_takes_a_write_and_then_reads_it(owner, start_node, role):
    api = (await start_node(advertised=True, role=role)).api
    for total in range(1, 20):
        assert (await api.submit("ada", 1))["score"] == total
        assert await api.scores() == {"ada": total}
    for name in ("..", "a/b?c#d %41", "é"):
        await api.make_board(name)
        await api.submit(name, 1, name)
        body_of(await api.delete(f"boards/{segment(name)}/entries/{segment(name)}"), 204)
    assert_problem(await api.post("boards/absent/scores", json=ADA), 404, "board_not_found")
    assert await owners(owner) == {"default": owner.api.url}


async def test_an_idempotency_key_counts_once_whichever_node_gets_it(owner, other):
    assert "idempotent-replayed" not in (await other.api.submit_once("key", "ada", 1)).headers
    for node in (owner, other):
        assert (await node.api.submit_once("key", "ada", 1)).headers["idempotent-replayed"] == "true"
    assert await owner.api.scores() == {"ada": 1}
    assert_problem(await other.api.post(SCORES, json=ADA, headers={b"Idempotency-Key": b"\xff"}), 422, naming="UTF-8")


async def test_a_write_is_forwarded_under_the_callers_own_key(owner, start_node):
    stranger = await start_node(advertised=True, admin_key="another-admin-key")
    assert_problem(await stranger.api.post(SCORES, json=ADA), 401)
    key = body_of(await owner.api.post("keys", json={"scopes": ["write"]}), 201)
    body_of(await stranger.api.post(SCORES, json=ADA, headers=bearer(key["key"])))
    body_of(await owner.api.delete(f"keys/{key['id']}"), 204)
    assert_problem(await stranger.api.post(SCORES, json=ADA, headers=bearer(key["key"])), 401)


async def test_a_new_key_works_at_once_on_a_node_that_lags_and_a_revoked_one_stops(owner, start_node, proxy):
    lagging = await start_node(replication_url=proxy.url)
    await lagging.api.scores()
    proxy.hold()
    key = body_of(await owner.api.post("keys", json={"scopes": ["read"]}), 201)

    async def status():
        return (await lagging.api.get("boards", headers=bearer(key["key"]))).status_code

    assert await status() == 200
    proxy.mend()
    body_of(await owner.api.delete(f"keys/{key['id']}"), 204)
    await until_equal(status, 401)


async def test_a_write_is_forwarded_one_hop_only(owner, other, database, monkeypatch):
    monkeypatch.setattr(forwarding, "SEARCH_SECONDS", 0.1)
    database.sql("UPDATE nodes SET url = %s WHERE id = %s", other.api.url, id_of(owner))
    assert assert_problem(await other.api.post(SCORES, json=ADA), 503, "not_owner")["outcome"] == "refused"


async def test_a_forwarded_write_is_refused_only_if_it_cannot_have_arrived(owner, other, database, monkeypatch):
    monkeypatch.setattr(forwarding, "SEARCH_SECONDS", 0.1)
    requests = []

    async def hang_up(reader, writer):
        requests.append(await reader.readuntil(b"\r\n\r\n"))
        writer.close()
        if b"key: last" in requests[-1].lower():
            server.close()

    async with await asyncio.start_server(hang_up, "127.0.0.1", 0) as server:
        url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        database.sql("UPDATE nodes SET url = %s WHERE id = %s", url, id_of(owner))
        assert assert_problem(await other.api.delete("boards/arena"), 503)["outcome"] == "unknown"
        assert len(requests) == 1
        assert assert_problem(await other.api.submit_once("last", "ada", 1), 503)["outcome"] == "unknown"
    assert assert_problem(await other.api.post(SCORES, json=ADA), 503, "owner_unreachable")["outcome"] == "refused"


async def test_new_games_spread_over_the_nodes_that_may_own(owner, other, start_node):
    reader = await start_node(advertised=True, role="reader")
    for number, node in enumerate([owner, owner, reader, reader, other]):
        headers = once("made") if number % 2 else {}
        body_of(await node.api.put(f"/v1/games/game{number}", headers=headers), 201)
        body_of(await node.api.put(f"/v1/games/game{number}/boards/arena"), 201)
    assert Counter((await owners(reader)).values()) == {owner.api.url: 3, other.api.url: 3}
    nodes = (await reader.api.read("/v1/nodes"))["nodes"]
    assert sorted((each["role"], each["games"]) for each in nodes) == [("auto", 3), ("auto", 3), ("reader", 0)]


async def test_moving_a_game_fails_no_request(owner, other, start_node):
    reader = await start_node(advertised=True, role="reader")
    async with writing(owner, other, reader):
        for target, name in [(other, other.api.url), (owner, str(id_of(owner)))] * 3:
            assert body_of(await reader.api.put("owner", json={"node": name}))["url"] == target.api.url
            await until(lambda: target.games.loaded("default").owner)  # noqa: B023
    for name in (reader.api.url, "nobody"):
        assert_problem(await other.api.put("owner", json={"node": name}), 404, "node_not_found")


async def test_a_node_that_leaves_hands_its_games_over_and_fails_no_request(owner, other):
    async with writing(other, owner):
        await until(other.api.scores)
        assert await cluster.leave(owner.games)
        assert_problem(await owner.api.get("/readyz"), 503, "not_ready")
        await owner.api.submit("ada", 0)
    assert await owners(owner) == {"default": other.api.url}
    assert not await cluster.leave(other.games)


async def test_a_reader_finds_a_successor_for_an_owner_that_is_gone(owner, other, start_node):
    reader = await start_node(advertised=True, role="reader")
    await owner.stop()
    assert (await reader.api.submit_until_taken("key", "ada", 1))["score"] == 1
    assert await owners(reader) == {"default": other.api.url}


async def test_an_orphaned_game_gets_one_successor_without_a_write(owner, other, start_node, database):
    third = await start_node(advertised=True)
    games = [await other.game(), await third.game()]
    await owner.stop()
    await until(lambda: any(game.owner for game in games))
    await asyncio.gather(*(game.open() for game in games))
    assert sum(game.owner is not None for game in games) == 1
    assert database.value("SELECT epoch FROM games") == 2


async def test_shards_kept_ready_are_caught_up_and_keep_a_checkpoint_to_fall_back_on(
    owner, start_node, database, caplog
):
    caplog.set_level("INFO")
    standby = await start_node(advertised=True, standby_megabytes=0)
    understudy = (await standby.game())._understudy
    await until(lambda: understudy._ready)
    await owner.api.submit_all({"ada": 1, "bob": 2})
    await owner.api.checkpoint()
    await owner.stop()
    assert (await standby.api.submit_until_taken("key", "ada", 2))["score"] == 3
    assert "kept ready" in caplog.text
    await standby.api.checkpoint()
    assert database.value("SELECT count(*) FROM checkpoints") == 2
    await standby.restart()
    assert await standby.api.scores() == {"ada": 3, "bob": 2}


async def test_a_node_gets_its_lease_back_though_postgres_never_saw_the_old_session_end(owner):
    lease = owner.games.context.lease
    half_open, lease._connection = lease._connection, None
    await until(half_open.is_closed)
    await owner.api.submit_until_taken("key", "ada", 1)


async def test_an_owner_that_wakes_is_stale_until_it_has_its_successors_writes(
    start_node, proxy, database, monkeypatch
):
    monkeypatch.setattr(node_worker, "RENEW_EVERY_SECONDS", 3600)
    frozen, successor = await start_node(replication_url=proxy.url), await start_node()
    await frozen.api.make_board()
    proxy.hold()
    frozen.games.context.lease._deadline = 0
    database.sql("UPDATE nodes SET expires_at = now() WHERE id = %s", id_of(frozen))
    await successor.api.submit("ada", 1)
    await frozen.games.renew_lease()
    assert not (await frozen.game()).can_vouch()
    await until_equal(frozen.api.is_stale, False)
    assert await frozen.api.scores() == {"ada": 1}


async def test_a_strong_read_is_refused_on_a_view_of_another_history(owner, other):
    await other.api.scores()
    game = await other.game()
    game.replica._recent[-1] = Head(game.replica.version, 1)
    with pytest.raises(Unavailable):
        await game.confirm()


async def test_a_broken_stream_leaves_alone_whoever_gets_its_descriptor(start_node, proxy, cleanup, monkeypatch):
    loop, drain = asyncio.get_running_loop(), Stream._drain
    watched, heard = set(), set()

    def drain_and_open_sockets(stream):
        drain(stream)
        while stream._broken.done() and len(watched) < 20:
            for end in map(cleanup.enter_context, socket.socketpair()):
                end.send(b"!")
                watched.add(end)
                loop.add_reader(end.fileno(), heard.add, end)
                cleanup.callback(loop.remove_reader, end.fileno())

    monkeypatch.setattr(Stream, "_drain", drain_and_open_sockets)
    node = await start_node(replication_url=proxy.url)
    await proxy.cut()
    await until(lambda: not node.games.context.streaming)
    heard.clear()
    await until_equal(lambda: len(heard), 20)


async def test_a_url_may_list_hosts_that_are_down(start_node, proxy, database):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        node = await start_node(proxy.url.replace("@", f"@127.0.0.1:{closed.getsockname()[1]},"))
        await node.api.make_board()
        assert not await node.api.is_stale()


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("postgresql://u:a,b@h/d", ["postgresql://u:a,b@h/d"]),
        ("postgresql://u@a:1,[::1]:2/d", ["postgresql://u@a:1/d?P", "postgresql://u@[::1]:2/d?P"]),
        ("postgres:///d?host=a,b&port=1", ["postgres:///d?host=a&port=1&P", "postgres:///d?host=b&port=1&P"]),
    ],
)
def test_each_host_of_a_url_is_asked_for_the_primary(url, expected):
    assert urls_by_host(url) == [each.replace("P", "target_session_attrs=primary") for each in expected]


async def test_a_deleted_game_is_gone_from_every_node_before_the_reply(owner, other):
    for deleter in (owner, other):
        body_of(await owner.api.put("/v1/games/chess"), 201)
        for node in (owner, other):
            assert (await node.api.read("/v1/games/chess"))["version"] == 0
        body_of(await deleter.api.delete("/v1/games/chess"), 204)
        for node in (owner, other):
            assert_problem(await node.api.get("/v1/games/chess"), 404, "game_not_found")
