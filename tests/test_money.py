"""Wallets, rewards, erasure and the audit."""

import asyncio
import random

import pytest
from click.testing import CliRunner

from leaderboard import limits
from leaderboard.engine import lease, prizes
from leaderboard.money import payouts
from leaderboard.storage.database import POOL_CONNECTIONS, PROCEDURE_CONNECTIONS
from leaderboard.workers import node as node_worker
from leaderboard.workers.cli import main
from tests.support.api import ADMIN_KEY, assert_problem, body_of, once
from tests.support.closing import caught_up
from tests.support.money import Match, gold, settled_books, transfer, wallets
from tests.support.waiting import until_equal


async def test_racing_debits_never_overdraw_and_repeats_count_once(api):
    replies = await asyncio.gather(*(transfer(api, "a\0", 100, "gift\0", "g\0") for _ in range(8)))
    assert [body_of(reply)["balance"] for reply in replies] == [100] * 8
    replies = await asyncio.gather(*(transfer(api, "a\0", -30, currency="g\0") for _ in range(8)))
    assert sorted(reply.status_code for reply in replies) == [200] * 3 + [409] * 5
    first = await api.read("wallets/a%00/transfers", limit=3)
    rest = await api.read("wallets/a%00/transfers", cursor=first["next_cursor"])
    assert [each["balance"] for each in first["transfers"] + rest["transfers"]] == [10, 40, 70, 100]
    assert (await settled_books(api))["g\0"]["credited"] == 10


async def test_a_refused_transfer_uses_up_neither_its_id_nor_its_key(api):
    assert_problem(await transfer(api, "ada", -5, "fee", headers=once("k")), 409, "insufficient_funds")
    assert await api.read("wallets/ada") == {"balances": {}}
    body_of(await transfer(api, "ada", limits.AMOUNT))
    assert_problem(await transfer(api, "ada", 1), 409, "balance_overflow")
    for amount in (0, 2**63, -(2**63), 1.5):
        assert_problem(await transfer(api, "ada", amount), 422, naming="amount")
    body_of(await transfer(api, "ada", -5, "fee", headers=once("k")))
    assert_problem(await transfer(api, "bob", -5, "fee"), 409, "transfer_id_reused")
    assert_problem(await transfer(api, "ada", -5, headers=once("k")), 422, "idempotency_key_reused")
    body_of(await transfer(api, "bob", limits.AMOUNT))
    assert (await settled_books(api))["gold"]["wallets"] == 2 * limits.AMOUNT - 5


async def test_money_is_refused_without_postgres(start_node, proxy):
    node = await start_node(proxy.url)
    body_of(await transfer(node.api, "ada", 5))
    await proxy.cut()
    await until_equal(node.games.context.lease.is_held, False)
    assert assert_problem(await transfer(node.api, "ada", 5), 503)["outcome"] == "refused"
    assert assert_problem(await Match(node.api).try_claim(), 503)["outcome"] == "refused"
    for path in ("wallets/ada", "matches/table"):
        assert_problem(await node.api.get(path), 503, "database_unavailable")


async def test_slow_reads_of_money_do_not_hold_scores_up(node, api, database):
    await api.make_board()
    async with node.games.context.database.session() as blocker:
        await blocker.execute("BEGIN; LOCK leaderboard.accounts")
        reads = asyncio.gather(*(api.read("wallets/ada") for _ in range(POOL_CONNECTIONS + 2)))
        waiting = "SELECT count(*) FROM pg_locks WHERE relation = 'accounts'::regclass AND NOT granted"
        await until_equal(lambda: database.value(waiting) >= PROCEDURE_CONNECTIONS, True)
        await api.submit("ada", 1)
    await reads


async def test_a_node_that_has_not_heard_of_a_games_deletion_takes_no_money_for_it(start_node, monkeypatch):
    monkeypatch.setattr(node_worker, "RENEW_EVERY_SECONDS", 600)
    monkeypatch.setattr(lease, "LEASE_SECONDS", 600.0)
    owner, api = (await start_node()).api, (await start_node(role="reader")).api
    body_of(await owner.put("/v1/games/other"), 201)
    gift = {"transfer_id": "gift", **gold(5)}
    body_of(await api.post("/v1/games/other/wallets/ada/transfers", json=gift))
    monkeypatch.setattr(lease, "LEASE_SECONDS", 0.05)  # for which a deletion waits for the other node
    body_of(await owner.delete("/v1/games/other"), 204)
    for path, body in (("wallets/ada/transfers", gift), ("matches/table/claim", {"node": "a"})):
        assert_problem(await api.post(f"/v1/games/other/{path}", json=body), 404, "game_not_found")


def prize_of(entry, league, rewards):
    for reward in rewards:
        first, last = reward.get("ranks") or (1, -(-len(league) * reward["top_percent"] // 100))
        within = league[first - 1 : last]
        if entry in within or (reward.get("ties") and entry["score"] in [each["score"] for each in within]):
            return reward["amount"]
    return 0


@pytest.mark.parametrize("leagues", [None, {"size": 9, "tiers": ["bronze"]}])
async def test_rewards_match_a_model(node, api, monkeypatch, leagues):
    monkeypatch.setattr(prizes, "WINNERS_PER_JOB", 4)
    rewards = [
        {"ranks": [2, 2], **gold(1000)},
        {"ranks": [4, 5], "ties": "all", **gold(100)},
        {"top_percent": 65, **gold(10)},
        {"ranks": [30, 900], **gold(1)},
    ]
    await api.make_board(rewards=rewards, leagues=leagues, segments=["country"], keep_periods=0, settle_after="PT1H")
    chance = random.Random(7)
    items = [{"player": f"é\0{n}", "score": chance.randrange(6), "segments": {"country": "SE"}} for n in range(34)]
    body_of(await api.post("scores", json={"board": "arena", "scores": [*items, {"player": "cheat", "score": 99}]}))
    entries = (await api.entries())[1:]
    await api.close_period(1)
    body_of(await api.put("players/cheat/hidden"), 204)
    assert await settled_books(api) == {}
    node.clock.advance(hours=2)
    await caught_up(node)
    await settled_books(api)
    expected = [
        prize_of(entry, [each for each in entries if each.get("league") == entry.get("league")], rewards)
        for entry in entries
    ]
    assert await wallets(api, "cheat", *(entry["player"] for entry in entries)) == [0, *expected]


async def test_rewards_outlast_their_board_and_a_job_run_twice_pays_once(start_node, database, monkeypatch):
    pay, is_held = payouts._pay_rewards, asyncio.Event()

    async def pay_twice(games, jobs):
        await is_held.wait()
        await asyncio.gather(pay(games, jobs), pay(games, jobs))
        return {}

    monkeypatch.setattr(payouts, "_pay_rewards", pay_twice)
    api = (await start_node()).api
    await api.make_board(rewards=[{"ranks": [1, 2], **gold(7)}])
    await api.submit_all({"ada": 3, "bob": 2, "cy": 1})
    await api.close_period(1)
    await until_equal(lambda: database.value("SELECT count(*) FROM jobs"), 1)
    assert_problem(await api.delete("players/ada"), 409, "holds_money")
    body_of(await api.delete("boards/arena"), 204)
    is_held.set()
    await settled_books(api)
    assert await wallets(api, "ada", "bob", "cy") == [7, 7, 0]
    [paid] = (await api.read("wallets/ada/transfers"))["transfers"]
    assert (paid["kind"], paid["board"], paid["period"]) == ("reward", "arena", 1)
    await until_equal(lambda: database.value("SELECT count(*) FROM period_entries"), 0)


async def test_erasure_waits_for_the_money_and_leaves_a_pseudonym(api, database):
    match = Match(api)
    await match.claim()
    await match.seat(erasable=10)
    assert_problem(await api.delete("players/erasable"), 409, "holds_money", "match")
    body_of(await match.post("void"))
    assert_problem(await api.delete("players/erasable"), 409, "holds_money", "wallet")
    body_of(await transfer(api, "erasable", -10))
    body_of(await api.delete("players/erasable", headers=once("k")), 204)
    assert (await api.read("wallets/erasable/transfers"))["transfers"] == []
    assert database.value("SELECT count(*) FROM accounts WHERE owner = 'erasable'") == 0
    assert (await settled_books(api))["gold"]["transfers"] == 4
    body_of(await transfer(api, "erasable", 1))
    body_of(await api.delete("players/erasable", headers=once("k")), 204)
    assert await wallets(api, "erasable") == [1]


@pytest.mark.parametrize(
    ("damage", "finding"),
    [
        ("UPDATE accounts SET balance = balance + 1 WHERE kind = 'wallet' AND game = %s", "was issued"),
        ("DELETE FROM ledger WHERE kind = 'buy_in' AND game = %s", "entries come to"),
        ("UPDATE ledger SET balance = 3 WHERE game = %s", "do not follow"),
        ("DELETE FROM accounts WHERE kind = 'pot' AND game = %s", "does not exist"),
        ("UPDATE matches SET ending = 'finished' WHERE game = %s", "ended match"),
    ],
)
async def test_the_audit_finds_damage(node, api, database, damage, finding):
    def audit():
        return CliRunner().invoke(main, ["audit", "--url", api.url], env={"LEADERBOARD_KEY": ADMIN_KEY})

    match = Match(api)
    await match.claim()
    await match.seat(ada=10)
    assert "The books balance" in (await asyncio.to_thread(audit)).output
    database.sql(damage, (await node.game()).id)
    result = await asyncio.to_thread(audit)
    assert result.exit_code == 1
    assert finding in result.output
