"""Matches: one holder at a time, durable snapshots, and an ending that happens once."""

import asyncio

import pytest

from leaderboard import limits
from leaderboard.engine.committer import refused
from leaderboard.matches import endings, snapshots
from tests.support.api import assert_problem, bearer, body_of, once
from tests.support.money import Match, gold, settled_books, transfer, wallets
from tests.support.waiting import until_equal

BRIEF = 0.001


@pytest.fixture
async def match(api):
    held = Match(api)
    await held.claim()
    return held


async def test_one_of_many_takes_an_expired_claim_and_the_old_token_can_do_nothing(api, match, start_node):
    await match.seat(ada=30)
    body_of(await match.save(7, {"turn": "ada"}))
    assert_problem(await Match(api, "b").try_claim(), 409, "match_held")
    assert (await api.read("matches", state="expired"))["matches"] == []
    body_of(await match.post("renew", ttl_seconds=BRIEF))
    await until_equal(match.state, "expired")
    assert [each["id"] for each in (await api.read("matches", state="expired"))["matches"]] == ["table"]

    apis = [api, (await start_node()).api]
    replies = await asyncio.gather(*(Match(apis[number % 2], f"n{number}").try_claim() for number in range(12)))
    assert sorted(reply.status_code for reply in replies) == [200] + [409] * 11
    [(winner, won)] = [(number, reply.json()) for number, reply in enumerate(replies) if reply.is_success]
    assert won["token"] > match.token
    assert (won["snapshot"], won["sequence"], won["pot"]) == ({"turn": "ada"}, 7, {"gold": 30})
    assert (await api.read(match.path))["address"] == f"n{winner}:7000"
    for stale in (
        match.save(8, {}),
        match.post("renew"),
        match.stake("buy-ins", "ada", 1),
        match.stake("cash-outs", "ada", 1),
        match.post("finish", payouts=[gold(30, "ada")]),
        match.post("void"),
    ):
        assert_problem(await stale, 409, "stale_token")


async def test_each_snapshot_of_a_batch_gets_its_own_answer(node, api, monkeypatch):
    monkeypatch.setattr(snapshots, "SAVES_PER_STATEMENT", 3)
    matches = [Match(api, name=f"m\0/{number}") for number in range(12)]
    for each in matches:
        assert (await each.claim())["snapshot"] is None
    for each in matches[::3]:
        each.token += 1
    replies = await asyncio.gather(*(each.save(1, ["\0", each.path]) for each in matches))
    assert [reply.status_code for reply in replies] == [409, 200, 200] * 4
    racing = await asyncio.gather(*(matches[1].save(2, number) for number in range(6)))
    [winner] = [number for number, reply in enumerate(racing) if reply.is_success]
    assert_problem(await matches[2].save(1, "again"), 409, "stale_sequence")
    await node.restart()
    found = [(await each.claim())["snapshot"] for each in matches[:3]]
    assert found == [None, winner, ["\0", matches[2].path]]
    first = await api.read("matches", limit=7)
    assert len((await api.read("matches", cursor=first["next_cursor"]))["matches"]) == 5


async def test_a_key_repeats_its_own_answer(node, api):
    first = Match(api)
    first.token = body_of(await first.try_claim(headers=once("claim")))["token"]
    for expected in (None, "true"):
        for reply in (await first.save(1, "x", headers=once("save")), await first.post("renew", once("renew"))):
            assert (reply.status_code, reply.headers.get("idempotent-replayed")) == (200, expected)
    assert_problem(await first.save(2, "y", headers=once("save")), 422, "idempotency_key_reused")
    assert_problem(await api.put("boards/arena", headers=once("save")), 422, "idempotency_key_reused")
    assert (await Match(api).claim())["token"] > first.token
    assert body_of(await first.try_claim(headers=once("claim")))["token"] == first.token
    node.clock.advance(hours=24.1)
    assert body_of(await first.try_claim(headers=once("claim")))["token"] > first.token


async def test_finishing_posts_and_pays_once_and_reports_refused_scores(api, match):
    await api.make_board(operator="sum", max_score=100)
    await match.seat(ada=60, bob=40)
    scores = [
        {"player": "ada", "score": 5},
        {"player": "bob", "score": 101},
        {"player": "bob", "score": 1, "board": "no"},
    ]
    result = {"board": "arena", "scores": scores, "payouts": [gold(95, "ada"), gold(0, "bob")], "rake": [gold(5)]}
    assert_problem(await match.post("finish", **result | {"rake": [gold(6)]}), 409, "pot_mismatch")
    assert_problem(await match.post("finish", **result | {"rake": [gold(limits.AMOUNT)] * 3}), 409, "pot_mismatch")
    assert (await match.state(), await api.scores()) == ("active", {})

    replies = await asyncio.gather(*(match.post("finish", **result) for _ in range(5)))
    assert sum("idempotent-replayed" not in reply.headers for reply in replies) == 1
    for reply in replies:
        report = body_of(reply)
        assert int(reply.headers["leaderboard-version"]) == report["version"] == await api.version()
        assert (report["accepted"], [each["index"] for each in report["refused"]]) == (1, [1, 2])
    assert (await api.scores(), await wallets(api, "ada", "bob")) == ({"ada": 5}, [95, 0])
    assert (await settled_books(api))["gold"].items() >= {"wallets": 95, "pots": 0, "rake": 5}.items()
    assert [(event["type"], event["match"]) for event in (await api.read("events"))["events"]] == [
        ("match.finished", "table")
    ]
    for late in (match.post("void"), match.post("finish"), match.save(9, {}), match.try_claim()):
        assert_problem(await late, 409, "match_over")


async def test_an_ending_that_was_cut_short_is_completed_by_the_next_owner(node, api, match, monkeypatch):
    async def die(*_):
        raise refused()

    await api.make_board(operator="sum")
    await match.seat(ada=10)
    with monkeypatch.context() as patch:
        patch.setattr(endings, "_complete", die)
        reply = await match.post(
            "finish", board="arena", scores=[{"player": "ada", "score": 3}], payouts=[gold(10, "b")]
        )
        assert assert_problem(reply, 503)["outcome"] == "unknown"
        assert (await match.state(), await api.scores(), await wallets(api, "b")) == ("finishing", {}, [0])
        assert len((await api.read("matches", state="finishing"))["matches"]) == 1
        assert_problem(await api.delete("players/b"), 409, "holds_money")
        await node.stop()
    await node.start()
    await until_equal(match.state, "finished")
    await settled_books(api)
    assert (await api.scores(), await wallets(api, "b")) == ({"ada": 3}, [10])
    assert len((await api.read("matches", state="finished"))["matches"]) == 1


@pytest.mark.parametrize(("taken", "refunds"), [(4, [10, 20, 31]), (20, [20, 16, 25]), (61, [61, 0, 0])])
async def test_voiding_refunds_what_is_left_of_each_stake(api, match, taken, refunds):
    await match.seat(ada=10, bob=20, cy=31)
    assert_problem(await match.stake("cash-outs", "ada", 62), 409, "insufficient_funds", "pot")
    body_of(await match.stake("cash-outs", "ada", taken))
    assert body_of(await match.post("void"))["state"] == "voided"
    listed = [len((await api.read("matches", state=state))["matches"]) for state in ("active", "finished", "voided")]
    assert listed == [0, 0, 1]
    assert await wallets(api, "ada", "bob", "cy") == refunds


async def test_a_buy_in_counts_once_whatever_its_token(api, match):
    body_of(await transfer(api, "ada", 100))
    body_of(await match.stake("buy-ins", "ada", 30, "seat"))
    await match.claim()
    again = body_of(await match.stake("buy-ins", "ada", 30, "seat"))
    assert (again["balance"], again["pot"]) == (70, {"gold": 30})
    assert_problem(await match.stake("cash-outs", "ada", 30, "seat"), 409, "transfer_id_reused")
    assert_problem(await match.stake("buy-ins", "ada", 71), 409, "insufficient_funds", "wallet")


async def test_bad_input_changes_nothing(api, match):
    assert_problem(await match.save(1, "x" * limits.SNAPSHOT_BYTES), 422, "limit_exceeded", "snapshot")
    assert_problem(await match.save(2**63, {}), 422, naming="sequence")
    not_text = b'{"token":1,"sequence":1,"snapshot":"\xff"}'
    assert_problem(await api.put(f"{match.path}/snapshot", content=not_text), 400)
    assert_problem(await match.try_claim(1e300), 422, naming="ttl_seconds")
    assert_problem(await match.stake("buy-ins", "ada", -1), 422, naming="amount")
    assert_problem(await match.post("finish", scores=[{"player": "a", "score": 1}]), 422, naming="scores[0].board")
    assert_problem(await api.post("matches/other/void", json={"token": 1}), 404, "match_not_found")
    correction = [{"player": "a", "score": 1, "operator": "latest", "board": "arena"}]
    assert_problem(await match.post("finish", bearer(await api.make_key("money")), scores=correction), 403)
    assert (await match.claim())["sequence"] == 0
