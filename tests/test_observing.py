"""What analysts and operators see: the SQL relation `standings`, and the metrics."""

import gc
from decimal import Decimal

import pytest
from prometheus_client.parser import text_string_to_metric_families

from leaderboard.workers import standings
from tests.support.api import body_of, segment
from tests.support.waiting import until, until_equal


@pytest.fixture(autouse=True)
def quick_standings(monkeypatch):
    monkeypatch.setattr(standings, "EVERY_SECONDS", 0.02)


async def test_standings_follow_the_top_of_a_board(start_node, database):
    node = await start_node(standings_top=5)
    api = node.api

    def stored():
        return database.sql("SELECT rank, player, score FROM standings WHERE board = 'arena' ORDER BY position")

    async def agrees(top=5):
        await until_equal(stored, [(each["rank"], each["player"], each["score"]) for each in await api.entries()][:top])

    await api.make_board(operator="latest", ranking="shared")
    await api.submit_all({f"p{number}": number // 2 for number in range(200)})
    await agrees()
    await api.submit("p0", 98)
    await agrees()
    body_of(await api.delete("boards/arena/entries/p199"), 204)
    await agrees()
    body_of(await api.patch("boards/arena", json={"ranking": "dense"}))
    await agrees()
    await node.restart(standings_top=3)
    await agrees(3)

    body_of(await api.delete("boards/arena"), 204)
    await node.restart()
    await api.make_board()
    await api.submit("ada", 1)
    await agrees()
    body_of(await api.delete("boards/arena"), 204)
    await until_equal(lambda: database.value("SELECT count(*) FROM standing_entries"), 0)


async def test_standings_hold_a_thousand_rows_by_default_and_any_entry(api, database):
    await api.make_board()
    await api.submit_all({f"p{number}": number for number in range(1100)})
    await api.make_board("odd\0", score_type="decimal", decimals=9, subscores=[{}])
    await api.submit("'\0", "1e-9", "odd\0", subscores=[-(2**63)], metadata={"a": "\0"})
    await until_equal(
        lambda: database.sql("SELECT game, player, score, subscores, metadata FROM standings WHERE board <> 'arena'"),
        [("default", "'\\x00", Decimal("1e-9"), [-(2**63)], {"a": "\0"})],
    )
    summary = "SELECT count(*), max(rank), min(score) FROM standings WHERE board = 'arena'"
    await until_equal(lambda: database.sql(summary), [(1000, 1000, 100)])


async def samples_of(api):
    response = await api.get("/metrics")
    return [sample for family in text_string_to_metric_families(response.text) for sample in family.samples]


async def total_of(api, name):
    return sum(sample.value for sample in await samples_of(api) if sample.name == f"leaderboard_{name}")


@pytest.mark.both_ways
async def test_every_metric_has_data_and_no_label_names_a_board(api):
    board = "a board's name"
    await api.make_board(board)
    players = [f"p{number}" for number in range(2000)]
    await api.submit_all(dict.fromkeys(players, 1), board)
    body_of(await api.post(f"boards/{segment(board)}/lookup", json={"players": players}))
    for _ in range(2):
        await api.read(f"boards/{segment(board)}/entries")
    await api.get("/no/such/name")
    gc.collect(0)
    for name in (
        "requests_total",
        "request_duration_seconds_sum",
        "commit_duration_seconds_sum",
        "buffer_fill_ratio_sum",
        "view_lag_seconds_count",
        "cache_hits_total",
        "cache_misses_total",
        "shard_bytes",
        "checkpoint_age_seconds",
        "loop_stall_seconds_count",
        "gc_pause_seconds_sum",
        "lookup_steps_sum",
    ):
        await until(lambda name=name: total_of(api, name))
    samples = await samples_of(api)
    entries = [sample.value for sample in samples if sample.name == "leaderboard_shard_entries"]
    assert (len(entries), sum(entries)) == (64, 2000)
    assert min(entries) > 0
    labels = {value for sample in samples for value in sample.labels.values()}
    assert "/v1/games/{game}/boards/{board}/entries" in labels
    assert not [label for label in labels if "name" in label]


@pytest.mark.both_ways
async def test_a_cached_page_outlives_changes_below_it_but_not_within_it(api):
    await api.make_board(operator="latest")
    await api.submit_all({f"p{rank}": -10 * rank for rank in range(1, 301)})
    await api.read("boards/arena/entries", limit=10)
    for player, score, misses, total in (("p200", -101, 1, 300), ("new", -999, 1, 301), ("p200", -99, 2, 301)):
        await api.submit(player, score)
        page = await api.read("boards/arena/entries", limit=10)
        assert (await total_of(api, "cache_misses_total"), page["total"]) == (misses, total)
    assert page["entries"][-1]["player"] == "p200"
