"""Each limit takes what is just within it, and refuses one more and ten times as much, naming the limit."""

import asyncio
import json

import pytest

from leaderboard import codec, limits
from tests.support.api import assert_problem, once
from tests.support.resp import Error


def names(count, prefix="n"):
    return [f"{prefix}{number}" for number in range(count)]


def rules(**fields):
    return "PUT", "boards/new", {"json": fields}


def submission(**fields):
    return "POST", "boards/arena/scores", {"json": {"player": "ada", "score": 1, **fields}}


def post(path, **fields):
    return "POST", path, {"json": fields}


def object_of(size):
    return {"a": "x" * (size - len('{"a":""}'))}


def finish(**fields):
    return post("matches/absent/finish", token=1, board="arena", **fields)


REWARD = {"currency": "gold", "amount": 1, "ranks": [1, 1]}
SCORE = {"player": "ada", "score": 1}
SHARE = {"currency": "gold", "amount": 0}

# The most, and the request of a given size.
REQUESTS = {
    "player": (limits.ID_BYTES, lambda size: submission(player="x" * size)),
    "board": (limits.ID_BYTES, lambda size: ("PUT", f"boards/{'x' * size}", {})),
    "game": (limits.GAME_NAME_BYTES, lambda size: ("PUT", f"/v1/games/{'x' * size}", {})),
    "match": (limits.ID_BYTES, lambda size: post(f"matches/{'x' * size}/claim", node="n")),
    "game node": (limits.ID_BYTES, lambda size: post("matches/a/claim", node="x" * size)),
    "address": (limits.ID_BYTES, lambda size: post("matches/b/claim", node="n", address="x" * size)),
    "claim": (limits.CLAIM_SECONDS, lambda size: post("matches/c/claim", node="n", ttl_seconds=size)),
    "transfer": (
        limits.ID_BYTES,
        lambda size: post("wallets/a/transfers", transfer_id="x" * size, currency="c", amount=1),
    ),
    "currency": (
        limits.SEGMENT_CHARACTERS,
        lambda size: post("wallets/a/transfers", transfer_id="t", currency="é" * size, amount=1),
    ),
    "idempotency key": (
        limits.IDEMPOTENCY_KEY_BYTES,
        lambda size: ("PUT", "boards/arena", {"headers": once("x" * size)}),
    ),
    "metadata": (limits.METADATA_BYTES, lambda size: submission(metadata=object_of(size))),
    "nesting": (codec.METADATA_DEPTH, lambda size: submission(metadata=json.loads('{"a":' * size + "1" + "}" * size))),
    "batch": (limits.BATCH_SCORES, lambda size: post("scores", board="arena", scores=[SCORE] * size)),
    "import": (
        limits.IMPORT_ENTRIES,
        lambda size: post("boards/arena/import", entries=[SCORE | {"player": each} for each in names(size)]),
    ),
    "page": (limits.PAGE_ENTRIES, lambda size: ("GET", f"boards/arena/entries?limit={size}", {})),
    "list": (limits.PAGE_ENTRIES, lambda size: ("GET", f"boards?limit={size}", {})),
    "buckets": (limits.HISTOGRAM_BUCKETS, lambda size: ("GET", f"boards/arena/stats?buckets={size}", {})),
    "lookup": (limits.LOOKUP_PLAYERS, lambda size: post("boards/arena/lookup", players=names(size))),
    "presence lookup": (limits.LOOKUP_PLAYERS, lambda size: post("presence/lookup", players=names(size))),
    "heartbeat": (limits.PRESENCE_TTL_SECONDS, lambda size: ("PUT", "presence/a", {"json": {"ttl_seconds": size}})),
    "subscores": (limits.SUBSCORES, lambda size: rules(subscores=[{}] * size)),
    "segments": (limits.SEGMENTS, lambda size: rules(segments=names(size))),
    "segment": (limits.SEGMENT_CHARACTERS, lambda size: rules(segments=["é" * size])),
    "feeds": (limits.FED_BOARDS, lambda size: rules(feeds=names(size, "fed"))),
    "rewards": (limits.REWARDS, lambda size: rules(rewards=[REWARD] * size)),
    "league": (limits.LEAGUE_PLAYERS, lambda size: rules(leagues={"size": size, "tiers": ["a"]})),
    "tiers": (limits.LEAGUE_TIERS, lambda size: rules(leagues={"size": 2, "tiers": names(size)})),
    "steps": (limits.WINDOW_STEPS, lambda size: rules(operator="sum", window={"length": f"PT{size}H", "step": "PT1H"})),
    "cron": (200, lambda size: rules(reset={"cron": "0 0 * * 1".ljust(size)})),
    "key's name": (200, lambda size: post("keys", scopes=["read"], name="x" * size)),
    "match scores": (limits.MATCH_RESULTS, lambda size: finish(scores=[SCORE] * size)),
    "payouts": (limits.MATCH_RESULTS, lambda size: finish(payouts=[SHARE | {"player": "a"}] * size)),
    "rake": (limits.MATCH_RESULTS, lambda size: finish(rake=[SHARE] * size)),
    "snapshot": (
        limits.SNAPSHOT_BYTES,
        lambda size: (
            "PUT",
            "matches/absent/snapshot",
            {"json": {"token": 1, "sequence": 1, "snapshot": "x" * (size - 2)}},
        ),
    ),
}

COMMANDS = {
    "key": (limits.ID_BYTES, lambda size: ["ZADD", "x" * size, 1, "a"]),
    "member": (limits.ID_BYTES, lambda size: ["ZADD", "k", 1, "x" * size]),
    "destination": (limits.ID_BYTES, lambda size: ["ZUNIONSTORE", "x" * size, 1, "k"]),
    "new name": (limits.ID_BYTES, lambda size: ["RENAME", "k", "x" * size]),
    "value": (limits.HASH_VALUE_BYTES, lambda size: ["HSET", "h", "f", bytes(size)]),
    "watched keys": (limits.WATCHED_KEYS, lambda size: ["WATCH", *names(size)]),
    "pattern": (limits.PATTERN_BYTES, lambda size: ["KEYS", ("[^a]" * size)[:size]]),
    "pattern of a scan": (limits.PATTERN_BYTES, lambda size: ["SCAN", 0, "MATCH", "*" * size]),
    "settings": (limits.SETTING_PATTERNS, lambda size: ["CONFIG", "GET", *names(size)]),
    "settings' patterns": (limits.PATTERN_BYTES, lambda size: ["CONFIG", "GET", "a", "x" * (size - 1)]),
    "described commands": (limits.DESCRIBED_COMMANDS, lambda size: ["COMMAND", "INFO", *["zadd"] * size]),
    "client's name": (limits.LABEL_BYTES, lambda size: ["CLIENT", "SETNAME", "x" * size]),
}


async def test_the_limits_of_requests(api):
    await asyncio.gather(*map(api.make_board, ["arena", *names(limits.FED_BOARDS, "fed")]))
    for name, (most, request_of) in REQUESTS.items():
        for size in (10 * most, most + 1, most):
            method, path, details = request_of(size)
            response = await api.request(method, path, **details)
            if size > most:
                assert response.status_code == 422, (name, size, response.text)
                assert len(assert_problem(response, 422, naming=str(most))["detail"]) < 300
            else:
                assert response.is_success or response.json()["code"] == "match_not_found", (name, response.text)
        await api.delete("boards/new")


async def test_the_limits_of_commands(wire):
    for name, (most, command_of) in COMMANDS.items():
        for size in (10 * most, most + 1):
            assert str(most) in await wire(command_of(size)), name
        assert not isinstance(await wire(command_of(most)), Error), name


async def test_a_random_sample_is_limited(wire):
    counts = [limits.RANDOM_MEMBERS, limits.RANDOM_MEMBERS + 1]
    assert await wire.pipeline(*(f"ZRANDMEMBER k -{count}" for count in counts)) == [[], "ERR value is out of range"]


async def test_a_score_as_text_is_limited(api):
    await api.make_board()
    assert (await api.submit("ada", "1.".ljust(limits.SCORE_TEXT_BYTES, "0")))["score"] == 1
    _, path, details = submission(score="1.".ljust(limits.SCORE_TEXT_BYTES + 1, "0"))
    assert_problem(await api.post(path, **details), 422, "invalid_score")


async def test_what_a_game_may_have_is_counted(start_node, monkeypatch):
    api = (await start_node(webhook_private_targets=True)).api
    monkeypatch.setattr(limits, "KEYS_PER_GAME", 2)
    longest_url = f"{api.url}/".ljust(limits.WEBHOOK_URL_CHARACTERS, "x")
    assert_problem(await api.post("webhooks", json={"url": longest_url + "x"}), 422, naming="url")
    for path, body, most in (
        ("keys", {"scopes": ["read"]}, limits.KEYS_PER_GAME),
        ("webhooks", {"url": longest_url}, limits.WEBHOOKS_PER_GAME),
    ):
        assert [(await api.post(path, json=body)).status_code for _ in range(most)] == [201] * most
        assert_problem(await api.post(path, json=body), 409, "limit_exceeded", str(most))


async def test_a_transaction_that_is_too_long_runs_nothing(wire, monkeypatch):
    monkeypatch.setattr(limits, "TRANSACTION_BYTES", 1000)
    *_, refusal, outcome = await wire.pipeline("MULTI", *["ZINCRBY k 1 a"] * 40, "EXEC")
    assert ("1000 bytes" in refusal, outcome.split()[0], await wire("DBSIZE")) == (True, "EXECABORT", 0)
    assert len(await wire.transaction(*["ZINCRBY k 1 a"] * 20)) == 20


@pytest.mark.parametrize("command", ["ZUNIONSTORE copy 1 k", "ZPOPMIN k 99", "ZREMRANGEBYRANK k 0 98"])
async def test_a_command_that_would_not_fit_a_commit_changes_nothing(wire, monkeypatch, command):
    await wire(["ZADD", "k", *(word for member in names(100) for word in (1, member))])
    monkeypatch.setattr(limits, "COMMIT_BYTES", 1000)
    assert "more than 1000 bytes" in await wire(command)
    assert await wire.pipeline("ZCARD k", "DBSIZE") == [100, 1]


async def test_a_reply_cannot_repeat_data_without_end(wire):
    await wire.pipeline(["HSET", "h", "f", bytes(60_000)], ["ZADD", "k", 1, "x" * 1000])
    for command in (["HMGET", "h", *["f"] * 3000], "ZRANDMEMBER k -200000"):
        assert str(limits.GATHERED_REPLY_BYTES) in await wire(command)
