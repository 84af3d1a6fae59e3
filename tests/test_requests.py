"""Bad input gets a problem that names the field, and changes nothing. Odd but good input works."""

import json
import sys
from decimal import Decimal

import pytest

from leaderboard import limits
from tests.support.api import assert_problem, body_of, segment

pytestmark = pytest.mark.both_ways

GOOD = {"player": "ada", "score": 7}


def nested(depth):
    return "[" * depth + "]" * depth


def batch(*items, **fields):
    return {"board": "arena", "scores": [GOOD, *items], **fields}


# For each request: the body or the query, the status, and what the detail must name.
REFUSALS = {
    "POST boards/arena/scores": [
        ("{", 400, "JSON"),
        (b'{"player": "\xff", "score": 1}', 400, "UTF-8"),
        ('{"player": "\\ud800", "score": 1}', 400, "JSON"),
        ('{"player": "ada", "score": NaN}', 400, "JSON"),
        ("player=ada&score=1", 400, "JSON"),
        ([GOOD], 422, "object"),
        ({"score": 1}, 422, "player"),
        ({"player": "ada"}, 422, "score"),
        (GOOD | {"scor": 1}, 422, "scor"),
        *((GOOD | {"player": bad}, 422, "player") for bad in ("", 7, None, "é" * 513)),
        *(
            (GOOD | {"score": bad}, 422, "score")
            for bad in (1.5, "1.5", None, True, [1], {}, "", "inf", "1,000", "1_0", "٣", 2**63, "1e9999", "9" * 500)
        ),
        (GOOD | {"score": -101}, 422, "min_score"),
        (GOOD | {"subscores": [1]}, 422, "subscores"),
        (GOOD | {"operator": "max"}, 422, "operator"),
        *((GOOD | {"metadata": bad}, 422, "metadata") for bad in ([1], "text", {"a": "x" * 4089})),
        (f'{{"player": "ada", "score": 7, "metadata": {{"a": {nested(64)}}}}}', 422, "metadata"),
        (b'{"player": "ada", "score": 7, "metadata": {"a": "\xff"}}', 400, "UTF-8"),
    ],
    "POST boards/absent/scores": [(GOOD, 404, "board")],
    "POST /v1/games/absent/boards/arena/scores": [(GOOD, 404, "game")],
    "POST scores": [
        (batch(scores=[]), 422, "scores"),
        (batch(*[GOOD] * 10_000), 422, "scores"),
        (batch(GOOD | {"score": 0.5}), 422, "scores[1].score"),
        (batch(GOOD | {"score": -101}), 422, "scores[1].score"),
        (batch(GOOD | {"player": ""}), 422, "scores[1].player"),
        (batch(GOOD | {"extra": 1}), 422, "scores[1]"),
        (batch(GOOD | {"metadata": 1}), 422, "scores[1].metadata"),
        (batch(GOOD | {"board": "absent"}), 404, "scores[1].board"),
        (batch(board="absent"), 404, "board"),
        (batch(board=None), 422, "scores[0].board"),
    ],
    "PUT boards/new": [
        ({"order": "up"}, 422, "order"),
        ({"colour": "red"}, 422, "colour"),
        ({"score_type": "decimal"}, 422, "decimals"),
        ({"score_type": "decimal", "decimals": 10}, 422, "decimals"),
        ({"decimals": 2}, 422, "decimals"),
        ({"subscores": [{}] * 5}, 422, "subscores"),
        ({"subscores": [{"operator": "best"}]}, 422, "subscores[0].operator"),
        ({"min_score": 2, "max_score": 1}, 422, "min_score"),
        ({"max_score": 0.5}, 422, "max_score"),
        ({"metadata": 1}, 422, "metadata"),
    ],
    f"PUT boards/{'b' * 1025}": [({}, 422, "board")],
    "PUT boards/%FF": [({}, 400, "UTF-8")],
    "PUT boards/arena": [({"min_score": -100, "order": "asc"}, 409, "order")],
    "PATCH boards/arena": [
        ({"order": "asc"}, 409, "order"),
        ({"subscores": [{}]}, 409, "subscores"),
        ({"ranking": "dense", "colour": "red"}, 422, "colour"),
        ({"max_score": -101}, 422, "max_score"),
    ],
    "PATCH boards/arena/entries/ada": [({}, 422, "metadata"), ({"metadata": {}, "score": 9}, 422, "score")],
    "DELETE boards/arena/entries/bob": [("", 404, "player")],
    "POST boards/arena/lookup": [({"players": ["a"] * 5001}, 422, "players"), ({"players": [""]}, 422, "players[0]")],
    "POST keys": [({"scopes": []}, 422, "scopes"), ({"scopes": ["root"]}, 422, "scopes[0]")],
    "DELETE keys/absent": [("", 404, "id")],
    "PUT /v1/games/a%00b": [("", 422, "game")],
    f"PUT /v1/games/{'g' * 129}": [("", 422, "game")],
    "DELETE /v1/games/default": [("", 409, "game")],
    "POST boards/arena": [("", 405, "PUT")],
    "GET boards/a/b": [("", 404, "%2F")],
    "GET boards": [("cursor=abc", 422, "cursor")],
    "GET boards/arena/entries": [
        *((f"limit={bad}", 422, "limit") for bad in (0, 1001, "ten", "", "1&limit=2")),
        *((f"offset={bad}", 422, "offset") for bad in (-1, 2**70)),
        *((f"cursor={bad}", 422, "cursor") for bad in ("", "AAAAAAAAAAAA", "é")),
        ("page=2", 422, "page"),
        ("min_rank=0", 422, "min_rank"),
        ("min_score=high", 422, "min_score"),
        ("min_version=-1", 422, "min_version"),
        ("consistency=weak", 422, "consistency"),
        ("cursor=%FF", 400, "UTF-8"),
    ],
    "GET boards/arena/rank": [("", 422, "score"), ("score=1&subscores=1", 422, "subscores")],
    "GET boards/arena/stats": [("buckets=0", 422, "buckets")],
}


async def test_each_refusal_names_its_field_and_changes_nothing(api):
    await api.make_board(operator="sum", min_score=-100)
    await api.submit("ada", 1)
    for line, cases in REFUSALS.items():
        method, path = line.split()
        for sent, status, field in cases:
            if method == "GET":
                response = await api.get(f"{path}?{sent}")
            else:
                content = sent if isinstance(sent, str | bytes) else json.dumps(sent)
                response = await api.request(method, path, content=content)
            assert response.status_code == status, f"{line} {sent!r:.200}: {response.text}"
            assert_problem(response, status, naming=field)
    reply = await api.submit("ada", 1)
    assert (reply["score"], reply["version"]) == (2, 3)


@pytest.mark.parametrize("field", ['"score": %s', '"score": 1, "metadata": {"a": %s}'])
async def test_nesting_just_short_of_the_recursion_limit_is_refused_like_any_other(api, field):
    await api.make_board()
    for depth in range(sys.getrecursionlimit() - 100, sys.getrecursionlimit()):
        response = await api.post("boards/arena/scores", content=f'{{"player": "ada", {field % nested(depth)}}}')
        assert response.status_code in (400, 422)


async def test_what_is_just_within_each_limit_is_taken(node, api):
    board, player = "é" * 512, "😀" * 256
    await api.make_board(board)
    for score, metadata in enumerate(({"a": json.loads(nested(63))}, {"a": '"[\\' * 100}, {"a": "x" * 4088})):
        assert (await api.submit(player, score, board, metadata=metadata))["metadata"] == metadata
    assert (await api.submit_all({f"p{number}": -1 for number in range(10_000)}, board))["accepted"] == 10_000
    await node.restart()
    players = [player, *(f"p{number}" for number in range(4999))]
    group = body_of(await api.post(f"boards/{segment(board)}/lookup", json={"players": players}))
    assert [entry["player"] for entry in group["entries"]] == players
    page = await api.read(f"boards/{segment(board)}/entries/{segment(player)}/around", limit=1)
    assert len((await api.read(f"boards/{segment(board)}/entries", cursor=page["next_cursor"]))["entries"]) == 100


async def test_any_text_is_an_id(node, api):
    ids = ["a/b", "a b", "a+b", "%41", "A", "..", "?x#y", "\0", "\r\n", '"\\', "é", "e\u0301", "around", "'; --"]
    for name in ids:
        assert (await api.make_board(name))["id"] == name
        await api.submit(name, 1, name)
    await api.checkpoint()
    await node.restart()
    for name in ids:
        assert (await api.read(f"boards/{segment(name)}/entries/{segment(name)}"))["player"] == name
    listed, query = [], {"limit": 4}
    while query.get("cursor", "") is not None:
        page = await api.read("boards", **query)
        listed += [board["id"] for board in page["boards"]]
        query["cursor"] = page["next_cursor"]
    assert listed == sorted(ids, key=str.encode)


@pytest.mark.parametrize(
    ("rules", "taken", "refused"),
    [
        ({}, {"1e3": 1000, "12.0": 12, '"+5"': 5, str(-(2**63)): -(2**63)}, ["1e-1", str(-(2**63) - 1)]),
        (
            {"score_type": "decimal", "decimals": 3},
            {"0.1": Decimal("0.1"), "9007199254740993.001": Decimal("9007199254740993.001"), "-2": -2},
            ["0.0001", "9223372036854775.808"],
        ),
        ({"score_type": "float"}, {"0.1": Decimal("0.1"), "-0.0": 0}, ["1e999", "1e-999", str(2**53 + 1)]),
    ],
)
async def test_a_score_is_kept_exactly_or_refused(api, rules, taken, refused):
    await api.make_board(operator="latest", **rules)
    for text, score in taken.items():
        reply = body_of(await api.post("boards/arena/scores", content=f'{{"player": "ada", "score": {text}}}'))
        assert reply["score"] == score
    for text in refused:
        response = await api.post("boards/arena/scores", content=f'{{"player": "ada", "score": {text}}}')
        assert_problem(response, 422, "invalid_score", "score")


async def test_the_same_rules_are_confirmed_however_they_are_spelled(api):
    metadata = '"metadata": {"a": 1e99999999999999999999, "b": 1.5}'
    body_of_rules = f'{{"max_score": 10, {metadata}}}'
    assert (await api.put("boards/arena", content=body_of_rules)).status_code == 201
    respelled = '\ufeff{"metadata": {"b": 1.50, "a": 1e99999999999999999999}, "order": "desc", "max_score": "1e1"}'
    assert (await api.put("boards/arena", content=respelled)).status_code == 200


async def test_a_cursor_is_for_its_own_board(api):
    for board in ("arena", "other"):
        await api.make_board(board)
        await api.submit_all({"ada": 2, "bob": 1}, board)
    cursor = (await api.read("boards/arena/entries", limit=1))["next_cursor"]
    assert_problem(await api.get("boards/other/entries", params={"cursor": cursor}), 422, "invalid_cursor")
    assert_problem(await api.get("boards/arena/entries", params={"cursor": cursor, "offset": 1}), 422, naming="offset")


async def test_a_version_that_does_not_come_is_a_503(api, monkeypatch):
    monkeypatch.setattr(limits, "VERSION_WAIT_SECONDS", 0.01)
    assert_problem(await api.get("boards?min_version=9"), 503, "not_current", "min_version")


async def test_games_are_apart_and_a_deleted_one_starts_empty(api):
    assert [(await api.put("/v1/games/other")).status_code for _ in range(2)] == [201, 200]
    body_of(await api.put("/v1/games/other/boards/arena"), 201)
    assert (await api.read("boards"))["boards"] == []
    first = await api.read("/v1/games", limit=1)
    second = await api.read("/v1/games", limit=1, cursor=first["next_cursor"])
    assert first["games"] + second["games"] == [{"id": "default", "version": 0}, {"id": "other", "version": 1}]
    body_of(await api.delete("/v1/games/other"), 204)
    assert_problem(await api.get("/v1/games/other/boards"), 404, "game_not_found")
    body_of(await api.put("/v1/games/other"), 201)
    assert (await api.read("/v1/games/other/boards"))["boards"] == []
