"""A write that is sent again under its key counts once."""

import asyncio

import pytest

from leaderboard.engine import idempotency
from tests.support.api import assert_problem, body_of, once


@pytest.fixture(autouse=True)
async def board(api):
    await api.make_board(operator="sum")


def replayed(response):
    assert response.is_success, response.text
    return response.headers.get("idempotent-replayed") == "true"


async def test_a_repeat_shows_the_entry_as_it_now_stands_also_after_a_restart(node, api):
    assert not replayed(await api.submit_once("k", "ada", 10))
    await api.submit("ada", 1)
    for _ in range(2):
        repeat = await api.submit_once("k", "ada", 10)
        assert replayed(repeat)
        assert (repeat.json()["score"], repeat.json()["changed"]) == (11, False)
        await node.restart()
    body_of(await api.delete("boards/arena/entries/ada"), 204)
    assert body_of(await api.submit_once("k", "ada", 10))["score"] is None
    assert await api.scores() == {}


@pytest.mark.parametrize("remembered", [1, 1000])
async def test_repeats_in_flight_count_once(api, monkeypatch, remembered):
    monkeypatch.setattr(idempotency, "GENERATION_RECEIPTS", remembered)
    responses = await asyncio.gather(*(api.submit_once(f"k{number % 6}", "ada", 1) for number in range(36)))
    assert sum(not replayed(response) for response in responses) == 6
    assert await api.scores() == {"ada": 6}


@pytest.mark.parametrize(
    ("method", "path", "body"),
    [
        ("POST", "scores", {"board": "arena", "scores": [{"player": "bob", "score": 1}]}),
        ("PUT", "boards/new", {}),
        ("PATCH", "boards/arena", {"ranking": "dense"}),
        ("DELETE", "boards/arena", None),
        ("PATCH", "boards/arena/entries/ada", {"metadata": {"hat": "red"}}),
        ("DELETE", "boards/arena/entries/ada", None),
        ("POST", "keys", {"scopes": ["read"]}),
    ],
)
async def test_every_write_takes_a_key(api, method, path, body):
    await api.submit("ada", 1)
    first = await api.request(method, path, json=body, headers=once("k"))
    version = await api.version()
    second = await api.request(method, path, json=body, headers=once("k"))
    assert (replayed(first), replayed(second)) == (False, True)
    assert second.status_code == first.status_code
    assert await api.version() == version


async def test_a_key_is_for_one_request_of_one_game(api):
    await api.make_board("other")
    body_of(await api.submit_once("k", "ada", 10))
    for reuse in (await api.submit_once("k", "ada", 11), await api.submit_once("k", "ada", 10, "other")):
        assert_problem(reuse, 422, "idempotency_key_reused", "Idempotency-Key")
    assert (await api.scores(), await api.scores("other")) == ({"ada": 10}, {})
    body_of(await api.put("/v1/games/other"), 201)
    assert not replayed(await api.put("/v1/games/other/boards/arena", headers=once("k")))


async def test_a_refused_write_does_not_use_its_key_up(api):
    assert_problem(await api.submit_once("k", "ada", 1, "later"), 404)
    await api.make_board("later")
    assert not replayed(await api.submit_once("k", "ada", 1, "later"))


async def test_a_write_that_changed_nothing_uses_its_key_up(node, api):
    await api.make_board("best")
    await api.submit("ada", 9, "best")
    assert not body_of(await api.submit_once("k", "ada", 5, "best"))["changed"]
    body_of(await api.delete("boards/best/entries/ada"), 204)
    await node.restart()
    assert replayed(await api.submit_once("k", "ada", 5, "best"))
    assert await api.scores("best") == {}


@pytest.mark.parametrize("restarting", [False, True])
async def test_a_key_lasts_a_day_and_can_then_be_used_again(node, api, restarting):
    for hours, total in ((0, 1), (23.9, 1), (0.2, 2), (1, 2)):
        node.clock.advance(hours=hours)
        if restarting:
            await node.restart()
        assert body_of(await api.submit_once("k", "ada", 1))["score"] == total


async def test_a_key_has_a_bounded_length(api):
    for key in ("", "k" * 256):
        assert_problem(await api.submit_once(key, "ada", 1), 422, "invalid_field", "Idempotency-Key")
    body_of(await api.submit_once("k" * 255, "ada", 1))


async def test_deleting_a_game_again_spares_a_newer_one_of_that_name(api):
    body_of(await api.put("/v1/games/trial"), 201)
    assert not replayed(await api.delete("/v1/games/trial", headers=once("k")))
    assert replayed(await api.delete("/v1/games/trial", headers=once("k")))
    body_of(await api.put("/v1/games/trial"), 201)
    assert replayed(await api.delete("/v1/games/trial", headers=once("k")))
    body_of(await api.get("/v1/games/trial"))
    assert_problem(await api.delete("/v1/games/absent", headers=once("other")), 404, "game_not_found")


async def test_a_repeat_names_the_fed_boards_that_were_skipped(api):
    await api.make_board("gone")
    await api.make_board("feeder", feeds=["gone"])
    body_of(await api.delete("boards/gone"), 204)
    score = {"player": "ada", "score": 1}
    for path, body in {"boards/feeder/scores": score, "scores": {"board": "feeder", "scores": [score]}}.items():
        for _ in range(2):
            assert body_of(await api.post(path, json=body, headers=once(path)))["skipped"] == ["gone"]
