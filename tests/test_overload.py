"""More than the node can hold: memory, bodies and connections."""

import asyncio
import itertools
import socket
import sys

import psutil
import pytest

from leaderboard import limits
from leaderboard.door import DOOR
from leaderboard.workers import memory
from tests.support.api import ADMIN_KEY, assert_problem
from tests.support.resp import Error, packed, redis_port_of
from tests.support.server import make_certificates
from tests.support.waiting import PATIENCE_SECONDS, until, until_equal


async def is_true(read):
    await until(lambda: asyncio.sleep(0, read()))


async def test_near_the_memory_limit_only_what_adds_data_is_refused(node, api, wire, monkeypatch):
    await api.make_board(operator="sum")
    await api.submit_all({"ada": 1, "bob": 2})
    await wire.pipeline("ZADD set 1 a", "HSET hash a 1")
    monkeypatch.setattr(memory, "FULL_SHARE", 0)
    monkeypatch.setattr(memory, "ROOMY_SHARE", 0)
    await is_true(lambda: node.games.context.memory_is_full)

    batch = {"board": "arena", "scores": [{"player": "ada", "score": 5}, {"player": "new", "score": 5}]}
    assert_problem(await api.post("scores", json=batch), 507, "memory_full")
    assert_problem(await api.put("boards/another"), 507, "memory_full")
    for command in ("ZADD set 9 a 2 b", "ZINCRBY other 1 a", "HSET hash a 9 b 2", "ZUNIONSTORE hash 1 set"):
        assert (await wire(command)).startswith("OOM")
    assert await wire.pipeline("ZINCRBY set 1 a", "HGET hash a", "DBSIZE") == [b"2", b"1", 3]
    assert (await api.submit("ada", 10))["score"] == 11
    assert (await api.delete("boards/arena/entries/bob")).status_code == 204
    assert await api.players() == ["ada"]

    monkeypatch.undo()
    await is_true(lambda: not node.games.context.memory_is_full)
    assert (await api.submit("new", 1))["rank"] == 2


@pytest.mark.skipif(sys.platform != "linux", reason="other systems count freed memory as resident")
@pytest.mark.parametrize("key_of", [lambda number: "large", "small{}".format], ids=["one board", "many boards"])
async def test_memory_comes_back_when_boards_are_deleted(make_server, database, dial, key_of):
    server = await make_server("--database-url", database.url, "--resp-port", 0, "--memory-megabytes", 160).start()
    wire, process = await dial(redis_port_of(server)), psutil.Process(server.process.pid)
    at_first = process.memory_info().rss

    def filling(number):
        return ["ZADD", key_of(number), *(word for seat in range(10) for word in (1, f"{number}:{seat}".ljust(1000)))]

    for count in itertools.count(100, 100):
        *_, last = await wire.pipeline(*map(filling, range(count - 100, count)), f"ZADD kept{count} 1 a")
        if isinstance(last, Error):
            break
        assert process.memory_info().rss < 2 * 160 * 2**20
    assert last.startswith("OOM")
    when_full = process.memory_info().rss
    await wire(["DEL", *map(key_of, range(count))])
    await until(lambda: process.memory_info().rss < (at_first + when_full) / 2)
    await until_equal(lambda: wire("ZADD new 1 a"), 1)


async def test_when_clients_hold_too_much_together_those_who_hold_most_are_closed(port, wire):
    await wire(["HSET", "h", "f", bytes(60_000)])
    (bystander,) = port.server.connections
    deaf, slow, modest = [await port.connect() for _ in range(3)]
    deaf.writer.write(packed("HGET h f") * 1000)
    slow.writer.write(b"*1\r\n$30000000\r\n" + bytes(5_000_000))
    modest.writer.write(b"*1\r\n$30000000\r\n" + bytes(2_000_000))
    _, *hoarders = sorted(port.server.connections, key=lambda each: each.id)
    await until(lambda: hoarders[0].transport.get_write_buffer_size() > 10_000_000)
    await until(lambda: sum(each.pipeline.parser.unread_bytes() for each in hoarders[1:]) > 7_000_000)
    memory.close_hoarders(1_000_000)
    assert [each.transport.is_closing() for each in (bystander, *hoarders)] == [False, True, True, False]


def test_the_tightest_control_group_sets_the_memory_limit(tmp_path):
    assert memory.available_bytes(tmp_path) == psutil.virtual_memory().total
    for path, text in {
        "proc/self/cgroup": "0::/pods/ours\n",
        "sys/fs/cgroup/pods/memory.max": "123456789\n",
        "sys/fs/cgroup/pods/ours/memory.max": "max\n",
    }.items():
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).write_text(text)
    assert memory.available_bytes(tmp_path) == 123456789


async def begin_upload(node, cleanup, key):
    """Announce a body of the largest size, and return the server's first answer."""
    reader, writer = await asyncio.open_connection("127.0.0.1", node.port)
    cleanup.callback(writer.close)
    head = f"Authorization: Bearer {key}\r\nExpect: 100-continue\r\nContent-Length: {limits.BODY_BYTES}"
    writer.write(f"POST /v1/games/default/scores HTTP/1.1\r\n{head}\r\n\r\n".encode())
    return await reader.readuntil(b"\r\n\r\n"), writer


async def test_large_bodies_share_a_budget_that_strangers_cannot_use_up(node, api, cleanup):
    await api.make_board()
    strangers = [(await begin_upload(node, cleanup, "wrong"))[0] for _ in range(3)]
    assert [answer.split()[1] for answer in strangers] == [b"100", b"100", b"503"]
    uploads = [
        await begin_upload(node, cleanup, ADMIN_KEY) for _ in range(limits.WAITING_BODY_BYTES // limits.BODY_BYTES + 1)
    ]
    assert all(b" 100 " in answer for answer, _ in uploads[:-1])
    assert b" 503 " in uploads[-1][0] and b"retry-after" in uploads[-1][0]
    assert (await api.submit("ada", 1))["rank"] == 1

    uploads[0][1].close()
    batch = {"board": "arena", "scores": [{"player": "x" * 1000, "score": 1}] * 3000}

    async def is_taken():
        return (await api.post("scores", json=batch)).status_code == 200

    await until(is_taken)
    assert [await is_taken() for _ in range(3)] == [True] * 3


async def test_when_connections_run_out_strangers_make_way(node, api, port, cleanup, monkeypatch):
    await api.make_board()
    idle = [await asyncio.open_connection("127.0.0.1", number) for number in (node.port, port.number)]
    for _, writer in idle:
        cleanup.callback(writer.close)
    await is_true(lambda: len(DOOR._strangers) == 2)
    most = len(DOOR._inside)
    monkeypatch.setattr(DOOR, "most", lambda: most)

    wires = [await port.connect(), await port.connect()]
    assert [await reader.read() for reader, _ in idle] == [b"", b""]
    assert [await each("PING") for each in wires] == ["PONG", "PONG"]
    for number, refusal in ((node.port, b"HTTP/1.1 503"), (port.number, b"-ERR max number of clients")):
        reader, writer = await asyncio.open_connection("127.0.0.1", number)
        cleanup.callback(writer.close)
        assert (await reader.read()).startswith(refusal)
    assert (await api.submit("ada", 1))["rank"] == 1


async def test_a_made_up_key_on_an_open_route_earns_no_place(node, cleanup):
    reader, writer = await asyncio.open_connection("127.0.0.1", node.port)
    cleanup.callback(writer.close)
    writer.write(b"GET /livez HTTP/1.1\r\nAuthorization: x\r\n\r\n")
    await reader.readuntil(b"}")
    assert len(DOOR._strangers) == 1


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux can limit another process")
async def test_connections_that_never_finish_a_handshake_make_way(make_server, database, tmp_path, cleanup):
    _, certificate = make_certificates(tmp_path)
    server = await make_server("--database-url", database.url, "--tls-cert", certificate).start()
    psutil.Process(server.process.pid).rlimit(psutil.RLIMIT_NOFILE, (400, 400))
    for _ in range(500):
        cleanup.enter_context(socket.create_connection(("127.0.0.1", server.port)))
    async with asyncio.timeout(PATIENCE_SECONDS):
        assert await server.api.version() == 0
