"""Keys and scopes on every route, and the guards that stand in for them with --no-auth."""

import re
from typing import get_args

import pytest

from leaderboard.http.routing import ROUTES
from leaderboard.model import Scope
from tests.support.api import Api, assert_problem, bearer, body_of, once

G = "/v1/games/{game}"
B = G + "/boards/{board}"
OPEN = ["GET /livez", "GET /readyz", "GET /ui", "GET /openapi.json"]
# The scopes of a game's key, any of which opens the route. None is the server's admin key alone.
NEEDED = {
    "GET /metrics": "metrics",
    "GET /v1/games": None,
    "GET /v1/nodes": None,
    "GET /v1/owners": None,
    f"PUT {G}/owner": None,
    f"PUT {G}": "admin",
    f"GET {G}": "read",
    f"DELETE {G}": None,
    f"POST {G}/checkpoints": "admin",
    f"POST {G}/keys": "admin",
    f"GET {G}/keys": "admin",
    f"DELETE {G}/keys/{{id}}": "admin",
    f"GET {G}/boards": "read",
    f"POST {G}/scores": "write",
    f"PUT {B}": "admin",
    f"PATCH {B}": "admin",
    f"GET {B}": "read",
    f"DELETE {B}": "admin",
    f"POST {B}/scores": "write",
    f"GET {B}/entries": "read",
    f"GET {B}/entries/{{player}}": "read",
    f"PATCH {B}/entries/{{player}}": "admin",
    f"DELETE {B}/entries/{{player}}": "admin",
    f"GET {B}/entries/{{player}}/around": "read",
    f"POST {B}/lookup": "read",
    f"GET {B}/rank": "read",
    f"GET {B}/stats": "read",
    f"GET {B}/stream": "read",
    f"POST {B}/import": "admin",
    f"GET {B}/export": "read",
    f"GET {G}/log": "admin",
    f"GET {B}/periods": "read",
    f"POST {B}/periods/{{id}}/close": "admin",
    f"GET {B}/entries/{{player}}/history": "read",
    f"GET {B}/tiers/{{player}}": "read",
    f"PUT {B}/tiers/{{player}}": "admin",
    f"GET {G}/audit": "admin",
    f"GET {G}/wallets/{{player}}": "money",
    f"GET {G}/wallets/{{player}}/transfers": "money",
    f"POST {G}/wallets/{{player}}/transfers": "money",
    f"GET {G}/matches": "money",
    f"GET {G}/matches/{{id}}": "money",
    f"PUT {G}/matches/{{id}}/snapshot": "money",
    f"POST {G}/matches/{{id}}/claim": "money",
    f"POST {G}/matches/{{id}}/renew": "money",
    f"POST {G}/matches/{{id}}/buy-ins": "money",
    f"POST {G}/matches/{{id}}/cash-outs": "money",
    f"POST {G}/matches/{{id}}/finish": "money",
    f"POST {G}/matches/{{id}}/void": "money",
    f"GET {G}/jobs": "admin",
    f"POST {G}/jobs/replay": "admin",
    f"GET {G}/events": "admin",
    f"POST {G}/webhooks": "admin",
    f"GET {G}/webhooks": "admin",
    f"DELETE {G}/webhooks/{{id}}": "admin",
    f"GET {G}/webhooks/{{id}}/deliveries": "admin",
    f"POST {G}/webhooks/{{id}}/replay": "admin",
    f"PUT {G}/presence/{{player}}": "write",
    f"GET {G}/presence/{{player}}": "read write",
    f"DELETE {G}/presence/{{player}}": "write",
    f"POST {G}/presence/lookup": "read write",
    f"GET {G}/players/{{player}}": "read",
    f"DELETE {G}/players/{{player}}": "admin",
    f"PUT {G}/players/{{player}}/hidden": "admin",
    f"DELETE {G}/players/{{player}}/hidden": "admin",
}


async def call(api, line, headers):
    method, pattern = line.split()
    path = re.sub(r"{\w+}", "x", pattern.replace("{game}", "default"))
    return await api.request(method, path, headers=headers)


@pytest.fixture
async def stranger(node):
    async with Api(node.api.url, key=None) as api:
        yield api


def test_every_route_is_accounted_for():
    lines = {f"{route.method.decode()} {route.pattern}" for routes in ROUTES.values() for route in routes.values()}
    assert lines == {*NEEDED, *OPEN}


async def test_only_the_probes_need_no_key(api, stranger):
    key = await api.make_key("admin")
    forged = key[:-1] + ("1" if key.endswith("0") else "0")
    for headers in ({}, bearer("wrong"), bearer(forged), {"Authorization": f"Basic {key}"}):
        for line in NEEDED:
            response = await call(stranger, line, headers)
            assert_problem(response, 401, "unauthorized", "Authorization")
            assert response.headers["www-authenticate"] == "Bearer"
    for line in OPEN:
        assert (await call(stranger, line, {})).status_code == 200
    assert_problem(await stranger.get("/v1/games/absent"), 401)  # nor does it learn which games exist


async def test_a_key_opens_the_routes_of_its_scope(api):
    for scope in get_args(Scope):
        headers = bearer(await api.make_key(scope))
        allowed = {line for line in NEEDED if (await call(api, line, headers)).status_code not in (401, 403)}
        assert allowed == {line for line, needed in NEEDED.items() if needed and scope in (*needed.split(), "admin")}


async def test_a_key_is_for_its_game_alone(node, api):
    body_of(await api.put("/v1/games/other"), 201)
    headers = bearer(await api.make_key("admin", game="other"))
    await node.restart()
    for line in NEEDED.keys() - {"GET /metrics"}:
        assert_problem(await call(api, line, headers), 403, "wrong_game")
    body_of(await api.delete("/v1/games/other"), 204)
    body_of(await api.put("/v1/games/other"), 201)
    assert_problem(await api.get("/v1/games/other", headers=headers), 401)


async def test_a_correction_needs_admin(api):
    await api.make_board()
    headers = bearer(await api.make_key("write"))
    plain = {"player": "ada", "score": 5}
    correction = plain | {"score": 1, "operator": "latest"}
    body_of(await api.post("boards/arena/scores", json=plain, headers=headers))
    assert_problem(await api.post("boards/arena/scores", json=correction, headers=headers), 403, "missing_scope")
    batch = {"board": "arena", "scores": [plain | {"score": 6}, correction]}
    assert_problem(await api.post("scores", json=batch, headers=headers), 403, "missing_scope")
    assert await api.scores() == {"ada": 5}


async def test_keys_are_stored_hashed_and_stay_revoked(node, api, database):
    kept, revoked = [body_of(await api.post("keys", json={"scopes": ["read"]}), 201) for _ in range(2)]
    await api.checkpoint()
    for table in ("log", "checkpoint_rows"):
        holding = f"SELECT count(*) FROM {table} WHERE position(%s::bytea IN content) > 0"
        assert database.value(holding, kept["id"].encode()) == 1
        assert database.value(holding, kept["key"][-20:].encode()) == 0
    body_of(await api.delete(f"keys/{revoked['id']}"), 204)
    for _ in range(2):
        assert_problem(await api.get("boards", headers=bearer(revoked["key"])), 401)
        body_of(await api.get("boards", headers=bearer(kept["key"])))
        assert (await api.read("keys"))["keys"] == [{"id": kept["id"], "scopes": ["read"], "name": ""}]
        await node.restart()


async def test_a_replay_gives_the_same_key_and_only_to_the_same_caller(node, api):
    other = bearer(await api.make_key("admin"))
    first = body_of(await api.post("keys", json={"scopes": ["read"]}, headers=once("k")), 201)
    await node.restart()
    assert body_of(await api.post("keys", json={"scopes": ["read"]}, headers=once("k")), 201) == first
    refusal = await api.post("keys", json={"scopes": ["read"]}, headers=once("k") | other)
    assert_problem(refusal, 422, "idempotency_key_reused")


async def test_without_keys_other_sites_are_turned_away(start_node):
    node = await start_node(admin_key=None)
    api = node.api
    await api.make_board()
    submission = {"player": "ada", "score": 1}
    for headers in (
        {"Origin": "https://other.example"},
        {"Origin": "null"},
        {"Origin": "http://127.0.0.1:1"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Host": "rebound.example", "Origin": "http://rebound.example"},
        {"Host": "["},
    ):
        assert_problem(await api.post("boards/arena/scores", json=submission, headers=headers), 403, "cross_site")
        assert_problem(await api.get("boards", headers=headers), 403, "cross_site")
    assert await api.scores() == {}
    for headers in ({"Origin": api.url, "Sec-Fetch-Site": "same-origin"}, {"Host": f"localhost:{node.port}"}):
        body_of(await api.post("boards/arena/scores", json=submission, headers=headers))


async def test_a_change_to_keys_holds_once_answered_though_the_stream_lags(start_node, proxy, monkeypatch):
    monkeypatch.setattr("leaderboard.engine.committer.VIEW_SECONDS", 0.05)
    api = (await start_node(replication_url=proxy.url)).api
    proxy.hold()
    made = body_of(await api.post("keys", json={"scopes": ["read"]}), 201)
    body_of(await api.get("boards", headers=bearer(made["key"])))
    body_of(await api.delete(f"keys/{made['id']}"), 204)
    assert_problem(await api.get("boards", headers=bearer(made["key"])), 401)
    proxy.mend()
