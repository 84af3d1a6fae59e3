"""Presence on one node, on several, and without Postgres."""

import asyncio
from datetime import UTC, datetime

import pytest

from leaderboard import limits
from leaderboard.http.app import App
from leaderboard.model import Request
from leaderboard.presence import table
from tests.support.api import ADMIN_KEY, assert_problem, body_of, segment
from tests.support.node import StoppedClock
from tests.support.waiting import until

pytestmark = pytest.mark.usefixtures("quick_renewals")


async def beat(api, player, **fields):
    return body_of(await api.put(f"presence/{segment(player)}", json=fields))


async def online(api, *players):
    found = body_of(await api.post("presence/lookup", json={"players": players}))
    names = [each["player"] for each in found["online"]]
    assert found["offline"] == [player for player in dict.fromkeys(players) if player not in names]
    return names


async def test_a_heartbeat_lasts_for_its_ttl_and_is_never_logged(start_node):
    now = datetime.now(UTC).replace(microsecond=0)
    node = await start_node(clock=StoppedClock(now))
    api = node.api
    version = await api.version()
    first = await beat(api, "a/é", ttl_seconds=10, data={"room": 7})
    assert (first["player"], first["online"], first["data"]) == ("a/é", True, {"room": 7})
    assert (datetime.fromisoformat(first["expires_at"]) - now).total_seconds() == 10
    found = await api.get(f"presence/{segment('a/é')}")
    assert (body_of(found), found.headers.get("leaderboard-stale")) == (first, None)
    await beat(api, "lookup")
    await beat(api, "bo", ttl_seconds=100, data={"room": 1})
    assert (await beat(api, "bo", ttl_seconds=20))["data"] is None
    node.clock.advance(9.999)
    assert await online(api, "bo", "nobody", "a/é", "bo") == ["bo", "a/é"]
    node.clock.advance(0.001)
    assert_problem(await api.get(f"presence/{segment('a/é')}"), 404, "not_online")
    node.clock.advance(10)
    assert await online(api, "bo", "lookup") == ["lookup"]
    for _ in range(2):
        body_of(await api.delete("presence/lookup"), 204)
    assert await online(api, "lookup") == []
    assert await api.version() == version


async def test_bad_requests_change_nothing(api):
    kept = await beat(api, "ada")
    for fields, naming in (
        ({"ttl_seconds": 0}, "ttl_seconds"),
        ({"ttl_seconds": limits.PRESENCE_TTL_SECONDS + 1}, "ttl_seconds"),
        ({"data": [1]}, "data"),
        ({"data": {"x": "x" * limits.METADATA_BYTES}}, "data"),
        ({"ttl": 5}, "ttl"),
    ):
        assert_problem(await api.put("presence/ada", json=fields), 422, naming=naming)
    assert_problem(await api.put("presence/" + "x" * 1025), 422, naming="player")
    assert_problem(await api.post("presence/lookup", json={"players": ["ada", ""]}), 422, naming="players[1]")
    assert_problem(await api.post("presence/ada", json={"players": []}), 405, "method_not_allowed")
    assert await api.read("presence/ada") == kept


async def test_it_is_bounded_and_frees_what_has_expired(node, api, monkeypatch):
    monkeypatch.setattr(limits, "PRESENCE_BYTES", 2 * (table.RECORD_BYTES + 1))
    monkeypatch.setattr(table, "SWEEP_EVERY_SECONDS", 0)
    await beat(api, "a", ttl_seconds=100)
    await beat(api, "b", ttl_seconds=1000)
    assert_problem(await api.put("presence/c"), 507, "memory_full")
    assert_problem(await api.put("presence/a", json={"data": {}}), 507, "memory_full")
    await beat(api, "a", ttl_seconds=100)
    node.clock.advance(100)
    presence = (await node.game()).presence
    await until(lambda: presence.used_bytes == table.RECORD_BYTES + 1)
    await beat(api, "c")
    assert await online(api, "a", "b", "c") == ["b", "c"]


async def test_a_heartbeat_needs_no_task(node, api):
    await beat(api, "ada")
    request = Request(b"PUT", b"/v1/games/default/presence/bo", {b"authorization": f"Bearer {ADMIN_KEY}".encode()}, b"")
    assert App(node.games, node.access)(request)[0] == 200


async def test_every_node_gives_the_owners_answers(start_node):
    owner = await start_node(advertised=True)
    await owner.api.make_board()
    await owner.api.submit_all({"ada": 1, "bo": 2})
    nodes = [owner, await start_node(advertised=True), await start_node(role="reader")]
    for node, player in zip(nodes, ("ada", "cy", "di"), strict=True):
        await beat(node.api, player)
    friends = {"players": ["ada", "bo", "cy"]}
    for node in nodes:
        assert await online(node.api, "ada", "bo", "cy", "di") == ["ada", "cy", "di"]
        group = body_of(await node.api.post("boards/arena/lookup", json=friends | {"presence": True}))
        assert (len(group["entries"]), group["online"]) == (2, ["ada", "cy"])
        assert "online" not in body_of(await node.api.post("boards/arena/lookup", json=friends))
        assert (await node.api.head("presence/ada")).status_code == 200
    await owner.api.close_period(1)
    group = body_of(await nodes[2].api.post("boards/arena/lookup?period=1", json=friends | {"presence": True}))
    assert group["online"] == ["ada", "cy"]
    body_of(await nodes[1].api.delete("players/ada"), 204)
    body_of(await nodes[2].api.delete("presence/cy"), 204)
    assert await asyncio.gather(*(online(node.api, "ada", "cy", "di") for node in nodes)) == [["di"]] * 3


async def test_it_answers_without_postgres_and_then_without_the_owner(start_node, proxy):
    owner = await start_node(proxy.url, advertised=True)
    await beat(owner.api, "ada")
    other = await start_node(proxy.url, advertised=True)
    await other.api.version()
    await proxy.cut()
    await until(lambda: not any(node.games.context.lease.is_held() for node in (owner, other)))
    await beat(other.api, "bo")
    for node in (owner, other):
        assert await online(node.api, "ada", "bo") == ["ada", "bo"]
        assert (await node.api.get("presence/bo")).headers["leaderboard-stale"] == "true"
    await owner.stop()
    response = await other.api.put("presence/cy")
    assert (response.status_code, response.headers["leaderboard-stale"]) == (200, "true")
    assert await online(other.api, "ada", "cy") == ["cy"]
