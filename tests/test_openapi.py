"""The OpenAPI document says what the server does."""

import asyncio
import re
import sys
from pathlib import Path

from leaderboard import codec
from leaderboard.engine.boards import Patch
from leaderboard.http.routing import ROUTES, UNDECLARED
from leaderboard.model import Body
from leaderboard.rules import Rules
from tests.support.api import ADMIN_KEY, body_of

ALL_ROUTES = [route for by_method in ROUTES.values() for route in by_method.values()]
# A stream never ends, a deletion takes the others' data away, and a webhook would call whatever URL was made up.
LEFT_OUT = "streamTop|deleteGame|deleteBoard|addWebhook"


async def test_every_route_is_described(api):
    assert [route.pattern for route in ALL_ROUTES if route.reply is UNDECLARED] == []
    paths = (await api.read("/openapi.json"))["paths"]
    names = {paths[route.pattern][route.method.decode().lower()]["operationId"] for route in ALL_ROUTES}
    assert len(names) == len(ALL_ROUTES)


async def test_a_route_declares_the_body_that_it_decodes(api, monkeypatch):
    probe, decoded, decode = b'{"probe": ', [], codec.decode

    def noting(content, kind):
        if content == probe:
            decoded.append({Body: None, Patch: Rules}.get(kind, kind))  # a patch is checked as rules once applied
        return decode(content, kind)

    monkeypatch.setattr(codec, "decode", noting)
    await api.make_board("lookup")
    for route in ALL_ROUTES:
        if route.method not in (b"GET", b"DELETE"):
            decoded.clear()
            path = re.sub(r"{\w+}", "lookup", route.pattern.replace("{game}", "default"))
            await api.request(route.method.decode(), path, content=probe)
            assert next(iter(decoded), None) is route.body, route.pattern


async def test_a_path_allows_the_methods_that_it_lists(api):
    for method in ("POST", "OPTIONS"):
        response = await api.request(method, "presence/ada")
        assert (response.status_code, response.headers["allow"]) == (405, "PUT, GET, DELETE")


async def test_schemathesis_passes(api, tmp_path):
    await api.make_board(segments=["country"], leagues={"size": 5, "tiers": ["bronze"]})
    await api.submit("ada", 1, segments={"country": "SE"}, metadata={"level": 1})
    body_of(await api.post("matches/1/claim", json={"node": "a"}))
    body_of(await api.post("wallets/ada/transfers", json={"transfer_id": "a", "currency": "gold", "amount": 1}))
    run = await asyncio.create_subprocess_exec(
        Path(sys.executable).with_name("schemathesis"),
        *("--config-file", Path(__file__).with_name("schemathesis.toml"), "run", f"{api.url}/openapi.json"),
        *("--header", f"Authorization: Bearer {ADMIN_KEY}", "--exclude-operation-id-regex", LEFT_OUT),
        *("--phases", "fuzzing", "--max-examples", "3", "--seed", "1", "--no-shrink"),
        cwd=tmp_path,
        stdout=asyncio.subprocess.PIPE,
    )
    output, _ = await run.communicate()
    assert run.returncode == 0, output.decode()
