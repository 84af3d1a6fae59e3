"""`Client`, `AsyncClient` and `open_node`: the same methods, and what they add to the API."""

import asyncio
import pickle
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import psutil
import pytest

from leaderboard import AsyncClient, Client, errors, rules
from leaderboard.client import boards, types
from leaderboard.workers import open_node
from tests.support.api import ADMIN_KEY
from tests.support.clients import all_of
from tests.support.commands import Commands
from tests.support.proxy import NodeProxy
from tests.support.waiting import until_equal


async def test_numbers_and_ids_arrive_exactly(api, connect):
    client = connect(api.url)
    for score_type, score in [("int", 2**63 - 1), ("decimal", Decimal("9223372036.854775807")), ("float", 0.1)]:
        board = client.board(f"../{score_type}?#%")
        await board.create(score_type=score_type, decimals=9 if score_type == "decimal" else None)
        for player in (".", "..", "a/b c+é"):
            await board.submit(player, score, metadata={"big": 2**70, "part": 0.5})
            entry = await board.entry(player)
            assert (entry.player, str(entry.score)) == (player, str(score))
            assert entry.metadata == {"big": 2**70, "part": 0.5}


async def test_errors_have_the_servers_types_and_codes(api, connect):
    client = connect(api.url)
    await client.board("arena").create()
    reader = connect(api.url, (await client.create_key("read")).key)
    for call, kind, code in [
        (lambda: client.board("arena").entry("ada"), errors.NotFound, "entry_not_found"),
        (lambda: client.board("arena").submit("ada", 1.5), errors.Invalid, "invalid_score"),
        (lambda: client.board("arena").submit("ada", float("nan")), errors.Invalid, "invalid_score"),
        (lambda: client.board("arena").create(order="asc"), errors.Conflict, "board_exists"),
        (lambda: reader.board("arena").submit("ada", 1), errors.Forbidden, "missing_scope"),
        (lambda: connect(api.url, "wrong").info(), errors.Unauthorized, "unauthorized"),
    ]:
        with pytest.raises(kind) as raised:
            await call()
        assert raised.value.code == code


async def test_batches_and_pages_have_no_limit(api, connect, monkeypatch):
    monkeypatch.setattr(boards, "SCORES_PER_BATCH", 700)
    board = connect(api.url).board("arena")
    await board.create(operator="sum")
    for _ in range(2):
        assert await board.submit_many(((f"p{n}", -n) for n in range(2100)), idempotency_key="load") == 2100
    assert [entry.score for entry in await all_of(board.entries())] == [-n for n in range(2100)]
    assert [entry.rank for entry in await board.top(1001, min_rank=5)] == list(range(5, 1006))


async def test_a_write_whose_reply_is_lost_counts_once(node, database, connect, cleanup):
    proxy = await cleanup.enter_async_context(NodeProxy(node, database))
    board = connect(proxy.url).board("arena")
    await board.create(operator="sum")
    for total, lost in enumerate(["reply", "request"], 1):
        proxy.lose(lost, b'"ada"')
        assert (await board.submit("ada", 1)).score == total
    assert proxy.lost == 2
    proxy.lose("reply", b'"ada"')
    with pytest.raises(errors.OutcomeUnknown):
        await connect(proxy.url, retry_seconds=0).board("arena").submit("ada", 1)


async def test_a_node_that_is_down_is_refused_or_passed_over(start_node, connect):
    down, up = await start_node(), await start_node()
    await down.stop()
    with pytest.raises(errors.Unavailable) as raised:
        await connect(down.api.url, retry_seconds=0.1).board("arena").submit("ada", 1)
    assert raised.value.outcome == "refused"
    assert (await connect([down.api.url, up.api.url]).board("arena").create())["id"] == "arena"


@pytest.mark.parametrize("connect", ["async"], indirect=True)
async def test_a_client_reads_its_own_writes_on_a_node_that_lags(start_node, proxy, database, connect, cleanup):
    owner = await start_node(advertised=True)
    await owner.api.make_board()
    reader = await start_node(role="reader", replication_url=proxy.url)
    assert await reader.api.entries() == []
    front = await cleanup.enter_async_context(NodeProxy(owner, database))
    board = connect([front.url, reader.api.url]).board("arena")
    proxy.hold()
    await board.submit("ada", 1)
    await front.cut()
    assert (await board.entry("ada")).score == 1
    proxy.mend()


async def test_a_game_made_again_can_be_read(api, connect, monkeypatch):
    monkeypatch.setattr("leaderboard.limits.VERSION_WAIT_SECONDS", 0.05)
    client, other = connect(api.url, game="chess"), connect(api.url)
    await other.create_game("chess")
    await client.board("arena").create()
    await client.board("arena").submit("ada", 1)
    await other.delete_game("chess")
    await other.create_game("chess")
    assert await all_of(client.boards()) == []


async def test_threads_share_a_client(api):
    def play():
        with Client(api.url, ADMIN_KEY) as client, ThreadPoolExecutor(8) as threads:
            board = client.board("arena")
            board.create(operator="sum")
            return sorted(threads.map(lambda _: board.submit("ada", 1).score, range(80)))

    assert await asyncio.to_thread(play) == list(range(1, 81))


def test_the_clients_and_their_commands_do_not_load_the_server():
    script = "import sys, leaderboard, leaderboard.workers.cli; leaderboard.AsyncClient(); print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    assert "leaderboard.client.awaited" in loaded
    assert not {"asyncpg", "psycopg", "cython", "leaderboard.core", "leaderboard.http"} & loaded


def test_the_clients_know_every_rule():
    assert set(types.Rules.__annotations__) == set(rules.Rules.__struct_fields__)


async def test_open_node_opens_no_port_and_takes_no_signal(database):
    def listening():
        return [each.laddr for each in psutil.Process().net_connections() if each.status == psutil.CONN_LISTEN]

    before = listening(), signal.getsignal(signal.SIGTERM), signal.getsignal(signal.SIGINT)
    async with open_node(database_url=database.url) as node:
        await node.board("arena").create()
        assert (await node.board("arena").submit("ada", 120)).rank == 1
        assert (listening(), signal.getsignal(signal.SIGTERM), signal.getsignal(signal.SIGINT)) == before
    with pytest.raises(errors.NodeStopped):
        await node.board("arena").top()


async def test_open_node_forwards_writes_with_the_shared_key(start_node, database):
    await (await start_node(advertised=True)).api.make_board()
    async with open_node(database.url, key=ADMIN_KEY) as node:
        await node.board("arena").submit("ada", 120)
        assert (await node.board("arena").entry("ada")).score == 120


async def test_a_broken_invariant_stops_the_node_and_not_the_process(database, monkeypatch):
    def halfway(board):
        raise ZeroDivisionError(board.name)

    async with open_node(database.url) as node:
        await node.board("arena").create()
        await node.board("arena").submit("ada", 1)
        with monkeypatch.context() as patch:
            patch.setattr("leaderboard.engine.boards.describe", halfway)  # which comes after the board is made
            for call in (node.board("ghost").create, node.info):
                with pytest.raises(errors.NodeStopped) as raised:
                    await call()
                assert isinstance(raised.value.__cause__, ZeroDivisionError)
        async with open_node(database.url) as heir:
            assert [board["id"] async for board in heir.boards()] == ["arena"]
            await heir.board("arena").submit("cy", 0)
            assert [entry.player for entry in await heir.board("arena").top()] == ["ada", "cy"]


async def test_a_node_that_is_silent_for_longer_than_the_retries_is_passed_over(node, database, connect, cleanup):
    frozen = await cleanup.enter_async_context(NodeProxy(node, database))
    frozen.hold()
    client = connect([frozen.url, node.api.url], timeout_seconds=0.6, retry_seconds=0.5)
    assert [game.id for game in await all_of(client.games())] == ["default"]


async def test_a_stale_answer_says_so(start_node, proxy):
    node = await start_node(proxy.url)
    async with AsyncClient(node.api.url, ADMIN_KEY) as client:
        board = client.board("arena")
        await board.create()
        await board.submit("ada", 1)

        async def marks():
            page, group = await board.page(), await board.lookup(["ada"])
            others = await board.entry("ada"), await board.stats(), await board.rank_of_score(1)
            return {each.stale for each in (page, group, *page.entries, *await board.top(), *others)}

        assert await marks() == {False}
        await proxy.cut()
        await until_equal(marks, {True})
        assert "may be out of date" in await Commands(node.api.url).warning("top", "arena")


def test_an_error_can_cross_processes():
    problem = pickle.loads(pickle.dumps(errors.OutcomeUnknown("code", "detail")))
    assert (type(problem), problem.code, str(problem)) == (errors.OutcomeUnknown, "code", "detail")


async def test_open_node_leaves_games_to_nodes_that_can_be_reached(start_node, database, monkeypatch):
    monkeypatch.setattr("leaderboard.workers.local.RENEW_EVERY_SECONDS", 0.02)
    monkeypatch.setenv("LEADERBOARD_ADMIN_KEY", ADMIN_KEY)
    async with open_node(database.url) as local:
        board = local.board("arena")
        await board.create(operator="sum")
        server = await start_node(advertised=True)

        async def is_taken():
            return (await server.api.post("boards/arena/scores", json={"player": "ada", "score": 1})).is_success

        await until_equal(is_taken, True)
        assert (await board.submit("ada", 1)).score == 2
        await server.stop()
        assert (await board.submit("ada", 1)).score == 3
