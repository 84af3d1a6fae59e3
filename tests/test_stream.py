"""The top of a board as Server-Sent Events."""

import asyncio
import json
import socket

import pytest

from leaderboard import limits
from leaderboard.http import stream
from tests.support.api import ADMIN_KEY, assert_problem, bearer, body_of
from tests.support.waiting import PATIENCE_SECONDS, until, until_equal


class Events:
    def __init__(self, response):
        assert (response.status_code, response.headers["content-type"]) == (200, "text/event-stream")
        self.close = response.aclose
        self._chunks = response.aiter_bytes()
        self._unread = b""

    async def block(self):
        """The next event's fields, or None at the end. A comment's field has no name."""
        while b"\n\n" not in self._unread:
            if not (chunk := await asyncio.wait_for(anext(self._chunks, b""), PATIENCE_SECONDS)):
                return None
            self._unread += chunk
        block, self._unread = self._unread.split(b"\n\n", 1)
        return dict(line.decode().split(": ", 1) for line in block.splitlines())

    async def top(self):
        event = await self.block()
        top = json.loads(event["data"])
        assert int(event["id"]) == top["version"]
        return top

    async def players(self):
        return [entry["player"] for entry in (await self.top())["entries"]]

    async def ending(self):
        event = await self.block()
        assert (event["event"], await self.block()) == ("end", None)
        return json.loads(event["data"])["code"]


@pytest.fixture
def listen(api, cleanup, monkeypatch):
    monkeypatch.setattr(stream, "IDLE_SECONDS", 0.05)

    async def start(path="boards/arena/stream", key=ADMIN_KEY, **query):
        return Events(await cleanup.enter_async_context(api.stream("GET", path, params=query, headers=bearer(key))))

    return start


def metric(node, name):
    return node.games.context.metrics.registry.get_sample_value(f"leaderboard_{name}")


async def test_it_starts_with_the_page_and_follows_it(api, listen):
    await api.make_board(operator="latest")
    await api.submit_all({"ada": 3, "bob": 2, "cy": 1})
    events = await listen(limit=2)
    page = await api.read("boards/arena/entries", limit=2)
    assert await events.top() == page | {"version": await api.version(), "period": 1, "stale": False}
    await api.submit("cy", 0)  # below the top, so no event
    await api.submit("line\n\ndata: break", 9)
    assert await events.players() == ["line\n\ndata: break", "ada"]
    await api.submit("last", -1)
    assert (await events.top())["total"] == 5


async def test_changes_are_coalesced_and_rendered_once(node, api, listen, monkeypatch):
    monkeypatch.setattr(stream, "PAUSE_SECONDS", 0.3)
    await api.make_board()
    await api.submit("ada", 0)
    crowd = [await listen() for _ in range(20)]
    for score in range(1, 41):
        await api.submit("ada", score)
    for events in crowd:
        seen = []
        while 40 not in seen:
            seen.append((await events.top())["entries"][0]["score"])
        assert seen == sorted(set(seen))
        assert len(seen) < 41
        assert metric(node, "cache_misses_total") == len(seen)
        await events.close()
    await until_equal(lambda: (metric(node, "stream_listeners"), stream.FEEDS), (0, {}))


async def test_it_follows_the_periods(node, api, listen):
    await api.make_board(reset={"every": "P1D"})
    await api.submit("ada", 1)
    current, first = await listen(), await listen(period=1)
    assert await current.players() == await first.players() == ["ada"]
    node.clock.advance(days=1)
    while (top := await current.top())["period"] == 1:
        assert top["stale"]
    assert (top["period"], top["entries"]) == (2, [])
    await api.submit("bob", 1)
    assert await current.players() == ["bob"]
    body_of(await api.put("players/ada/hidden"), 204)
    await until_equal(first.players, [])


async def test_it_ends_with_its_key_its_board_or_its_game(api, listen):
    await api.make_board()
    body_of(await api.put("/v1/games/other"), 201)
    body_of(await api.put("/v1/games/other/boards/arena"), 201)
    key = body_of(await api.post("keys", json={"scopes": ["read"]}), 201)
    revoked, kept = await listen(key=key["key"]), await listen(key=await api.make_key("read"))
    elsewhere = await listen("/v1/games/other/boards/arena/stream")
    for events in (revoked, kept, elsewhere):
        assert await events.players() == []
    body_of(await api.delete(f"keys/{key['id']}"), 204)
    await api.submit("ada", 1)
    assert await revoked.ending() == "unauthorized"
    assert await kept.players() == ["ada"]
    body_of(await api.delete("boards/arena"), 204)
    assert await kept.ending() == "board_not_found"
    body_of(await api.delete("/v1/games/other"), 204)
    assert await elsewhere.ending() == "game_not_found"


async def test_a_bad_request_is_refused_before_it_begins(api):
    assert_problem(await api.get("boards/arena/stream"), 404, "board_not_found")
    await api.make_board()
    assert_problem(await api.get("boards/arena/stream", params={"limit": 1001}), 422, naming="limit")
    assert (await api.head("boards/arena/stream")).status_code == 200


async def test_a_quiet_stream_is_kept_alive(api, listen, monkeypatch):
    monkeypatch.setattr(stream, "KEEP_ALIVE_SECONDS", 0.01)
    await api.make_board()
    events = await listen()
    await events.top()
    assert await events.block() == {"": "keep-alive"}


async def test_a_listener_that_does_not_read_is_dropped(node, api, listen, monkeypatch):
    monkeypatch.setattr(limits, "SLOW_LISTENER_SECONDS", 0.1)
    await api.make_board(operator="sum")
    heavy = [{"player": f"p{number}", "score": 1, "metadata": {"a": "x" * 4000}} for number in range(1000)]
    body_of(await api.post("scores", json={"board": "arena", "scores": heavy}))
    healthy = await listen(limit=1)
    with socket.create_connection(("127.0.0.1", node.port)) as slow:
        target = "/v1/games/default/boards/arena/stream?limit=1000"
        slow.sendall(f"GET {target} HTTP/1.1\r\nauthorization: Bearer {ADMIN_KEY}\r\n\r\n".encode())

        async def is_dropped():
            await api.submit("p1", 1)
            return metric(node, "stream_dropped_total")

        await until(is_dropped)
    await api.submit("ada", 10**6)
    await until_equal(healthy.players, ["ada"])
    assert metric(node, "stream_listeners") == 1
