"""A tour of the whole API through each way in. It fails when a route has no client method."""

from contextlib import aclosing

import pytest

from leaderboard import AsyncClient, Client
from leaderboard.errors import NotFound
from leaderboard.http import app
from leaderboard.http.routing import ROUTES
from leaderboard.workers import open_node
from tests.support.api import ADMIN_KEY
from tests.support.clients import InThread, all_of

# For probes, browsers and code generators.
NOT_FOR_CLIENTS = ("/livez", "/ui", "/openapi.json")


@pytest.fixture(params=["blocking", "async", "in process"])
async def client(request, start_node, database, cleanup):
    if request.param == "in process":
        return await cleanup.enter_async_context(open_node(database.url))
    url = (await start_node()).api.url
    client = AsyncClient(url, ADMIN_KEY) if request.param == "async" else InThread(Client(url, ADMIN_KEY))
    cleanup.push_async_callback(client.close)
    return client


async def tour_a_board(client):
    board = client.board("arena")
    await board.create(leagues={"size": 5, "tiers": ["low", "high"]})
    assert (await board.update(max_score=100))["max_score"] == (await board.info())["max_score"] == 100
    await board.set_tier("ada", "high")
    assert await board.tier("ada") == (await board.submit("ada", 9)).league.tier == "high"
    async with aclosing(board.watch()) as tops:
        assert (await anext(tops)).total == 1
        assert (await board.submit_batch([("bob", 5)], results=True)).results[0].rank == 2
        assert [entry.player for entry in (await anext(tops)).entries] == ["ada", "bob"]
    assert (await client.submit_batch([{"board": "arena", "player": "cy", "score": 1}])).accepted == 1
    assert (await board.import_entries([{"player": "dee", "score": 0}])).changed == 1
    await board.remove("dee")
    assert (await board.set_metadata("ada", {"a": 1})).metadata == (await board.entry("ada")).metadata == {"a": 1}
    assert (await board.page(1, cursor=(await board.page(1)).next_cursor)).entries[0].player == "bob"
    assert [entry.rank for entry in (await board.around("cy", 2)).entries] == [2, 3]
    assert (await board.rank_of_score(6)).rank == 2
    assert (await board.stats()).max == 9
    assert [each.score for each in await all_of(board.history("ada"))] == [9]
    assert b"".join(await all_of(board.export("jsonl"))).count(b"\n") == 3


async def tour_players(client):
    board, cy = client.board("arena"), client.player("cy")
    await client.presence.beat("ada", data={"room": 7})
    assert (await client.presence.lookup(["ada", "bob"])).offline == ["bob"]
    assert (await board.lookup(["ada", "bob"], presence=True)).online == ["ada"]
    await client.presence.remove("ada")
    assert await client.presence.get("ada") is None
    await cy.hide()
    assert await cy.is_hidden()
    await cy.unhide()
    assert [(each.board, each.rank) for each in await all_of(cy.standings())] == [("arena", 3)]
    await cy.erase()
    assert await all_of(cy.standings()) == []


async def tour_money(client):
    wallet, hand, other = client.wallet("ada"), client.match("hand"), client.match("other")
    assert await wallet.transfer("gold", 100, transfer_id="gift") == 100
    token = (await hand.claim("north", "table 1")).token
    await hand.renew(token)
    await hand.save(token, 1, {"turn": 1})
    assert (await hand.buy_in(token, "ada", "gold", 30, transfer_id="in")).balance == 70
    assert (await hand.cash_out(token, "ada", "gold", 10, transfer_id="out")).pot == {"gold": 20}
    assert await all_of(client.matches("active")) == [await hand.info()]
    shares = {
        "payouts": [{"player": "bob", "currency": "gold", "amount": 19}],
        "rake": [{"currency": "gold", "amount": 1}],
    }
    ending = await hand.finish(token, board="arena", scores=[{"player": "bob", "score": 50}], **shares)
    assert (ending.accepted, (await hand.info()).state) == (1, "finished")
    assert (await other.void((await other.claim("north")).token)).state == "voided"
    assert await wallet.balances() == {"gold": 80}
    assert [each.kind for each in await all_of(wallet.transfers())] == ["cash_out", "buy_in", "transfer"]
    assert (await client.audit())["faults"] == []


async def tour_administration(client):
    board = client.board("arena")
    await board.close_period(1)
    assert [period.id for period in await all_of(board.periods())] == [2, 1]
    assert (await all_of(client.events()))[0]["type"] == "match.finished"
    webhook = await client.webhooks.add("https://receiver.invalid/", ["match.voided"])  # none follows
    assert [each.id for each in await all_of(client.webhooks.all())] == [webhook.id]
    assert await all_of(client.webhooks.deliveries(webhook.id)) == await all_of(client.jobs.all(state="failed")) == []
    assert await client.webhooks.replay(webhook.id) == await client.jobs.replay() == 0
    await client.webhooks.remove(webhook.id)
    key = await client.create_key("read")
    assert [each.id for each in await all_of(client.keys())] == [key.id]
    await client.revoke_key(key.id)
    assert (await all_of(client.log()))[0].kind == "key revoked"
    await board.delete()
    assert await all_of(client.boards()) == []
    assert await client.checkpoint() <= (await client.info()).version
    await client.create_game("chess")
    assert [game.id for game in await all_of(client.games())] == ["chess", "default"]
    await client.delete_game("chess")
    assert (await all_of(client.owners()))[0]["node"] in [node["id"] for node in await client.nodes()]
    with pytest.raises(NotFound):
        await client.move("nowhere")
    assert "leaderboard_" in await client.metrics()


async def test_every_route_has_a_client_method(client, monkeypatch):
    visited, parse_query = set(), app.parse_query

    def note(route, query):
        visited.add(route)
        return parse_query(route, query)

    monkeypatch.setattr(app, "parse_query", note)
    await client.wait_until_ready()
    for tour in (tour_a_board, tour_players, tour_money, tour_administration):
        await tour(client)
    missed = {route for routes in ROUTES.values() for route in routes.values()} - visited
    assert {
        f"{route.method} {route.pattern}" for route in missed if not route.pattern.startswith(NOT_FOR_CLIENTS)
    } == set()
