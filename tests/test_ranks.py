"""Small boards whose right order is plain to see."""

import asyncio
import itertools

import pytest

from tests.support.api import assert_problem, body_of

pytestmark = pytest.mark.both_ways

LARGEST = 2**63 - 1


async def ranks(api, board="arena", **query):
    return [entry["rank"] for entry in await api.entries(board, **query)]


async def test_list_lookup_and_around_agree_whatever_the_order_of_arrival(node, api):
    results = [("A", 10, 9), ("B", 30, 1), ("C", 20, 5)]
    boards = {f"order{number}": order for number, order in enumerate(itertools.permutations(results))}
    for board, order in boards.items():
        await api.make_board(board, subscores=[{"order": "desc"}])
        for player, score, subscore in order:
            await api.submit(player, score, board, subscores=[subscore])
    for _ in range(2):
        for board in boards:
            for page in (
                await api.read(f"boards/{board}/entries"),
                await api.read(f"boards/{board}/entries/C/around"),
                body_of(await api.post(f"boards/{board}/lookup", json={"players": ["A", "B", "C"]})),
            ):
                assert [(each["rank"], each["player"]) for each in page["entries"]] == [(1, "B"), (2, "C"), (3, "A")]
        await node.restart()


async def test_a_worse_or_repeated_score_leaves_one_entry(api):
    await api.make_board()
    replies = [await api.submit(*each) for each in (("A", 100), ("B", 50), ("A", 70), ("A", 100))]
    assert [(reply["score"], reply["changed"]) for reply in replies[2:]] == [(100, False), (100, False)]
    assert list((await api.scores()).items()) == [("A", 100), ("B", 50)]


async def test_concurrent_increments_all_count(node, api):
    await api.make_board(operator="sum")
    totals = []

    async def add_ten_times():
        totals.extend([(await api.submit("A", 1))["score"] for _ in range(10)])

    await asyncio.gather(*(add_ten_times() for _ in range(10)))
    assert sorted(totals) == list(range(1, 101))
    await node.restart()
    await api.submit("A", 1)
    assert await api.scores() == {"A": 101}


async def test_best_never_mixes_two_results(api):
    await api.make_board(subscores=[{}])
    await api.submit("A", 100, subscores=[1], metadata={"run": 1})
    reply = await api.submit("A", 50, subscores=[9], metadata={"run": 2})
    assert (reply["score"], reply["subscores"], reply["metadata"]) == (100, [1], {"run": 1})


@pytest.mark.parametrize(
    ("ranking", "expected"), [("ordinal", [1, 2, 3, 4]), ("shared", [1, 2, 2, 4]), ("dense", [1, 2, 2, 3])]
)
async def test_ties_are_numbered_by_the_boards_rule(api, ranking, expected):
    await api.make_board(ranking=ranking)
    await api.submit_all({"A": 101, "B": 100, "C": 100, "D": 99})
    assert await ranks(api) == expected
    assert [(await api.read(f"boards/arena/entries/{player}"))["rank"] for player in "ABCD"] == expected


@pytest.mark.parametrize("operator", ["best", "latest"])
async def test_resending_a_score_keeps_ones_place_in_a_tie(node, api, operator):
    await api.make_board(operator=operator)
    for player in "MZAM":
        await api.submit(player, 100)
    assert await api.players() == ["M", "Z", "A"]
    await node.restart()
    assert await api.players() == ["M", "Z", "A"]
    await api.checkpoint()
    await node.restart()
    assert await api.players() == ["M", "Z", "A"]


async def test_a_subscore_has_its_own_direction(api):
    await api.make_board(subscores=[{"order": "asc"}])
    for player, score, seconds in (("A", 100, 62), ("B", 100, 58), ("C", 90, 10)):
        await api.submit(player, score, subscores=[seconds])
    assert await api.players() == ["B", "A", "C"]


async def test_a_range_of_ranks_has_everyone_who_shares_them(api):
    await api.make_board(ranking="shared")
    await api.submit_all({"A": 10, "B": 10, "C": 5})
    assert await api.players(min_rank=1, max_rank=1) == ["A", "B"]
    assert await api.players(min_rank=2, max_rank=2) == []


async def test_around_stays_full_at_both_ends(api):
    await api.make_board()
    await api.submit_all({f"p{rank}": -rank for rank in range(1, 11)})
    for player, expected in (("p1", [1, 2, 3, 4]), ("p2", [1, 2, 3, 4]), ("p10", [7, 8, 9, 10])):
        page = await api.read(f"boards/arena/entries/{player}/around", limit=4)
        assert [entry["rank"] for entry in page["entries"]] == expected


async def test_a_new_leader_does_not_make_a_page_repeat(api):
    await api.make_board()
    await api.submit_all({"A": 40, "B": 30, "C": 20, "D": 10})
    first = await api.read("boards/arena/entries", limit=2)
    await api.submit("E", 50)
    assert await api.players(cursor=first["next_cursor"]) == ["C", "D"]


async def test_large_integers_come_back_digit_for_digit(api):
    await api.make_board()
    await api.submit_all({"A": 1009651914519660511, "B": "1009651914519660512", "C": 1009651914519660544})
    expected = [("C", 1009651914519660544), ("B", 1009651914519660512), ("A", 1009651914519660511)]
    assert list((await api.scores()).items()) == expected


async def test_an_overflow_undoes_its_whole_batch(node, api):
    await api.make_board(operator="sum")
    await api.submit_all({"A": LARGEST, "B": 1})
    before = await api.entries()
    scores = [{"player": player, "score": 1} for player in "BCAD"]
    refusal = await api.post("scores", json={"board": "arena", "scores": scores})
    assert_problem(refusal, 422, "score_overflow", "scores[2].score")
    assert await api.entries() == before
    assert (await api.submit("B", 1))["score"] == 2
    await node.restart()
    assert await api.scores() == {"A": LARGEST, "B": 2}


async def test_zero_is_a_score_and_absence_is_not(api):
    await api.make_board(ranking="shared")
    await api.submit_all({"A": 0, "B": 0})
    assert await ranks(api) == [1, 1]
    assert_problem(await api.get("boards/arena/entries/C"), 404, "entry_not_found", "player")


async def test_changing_metadata_keeps_score_and_place(api):
    await api.make_board()
    await api.submit_all({"A": 50, "B": 50})
    first, second = await api.entries()
    body_of(await api.patch("boards/arena/entries/A", json={"metadata": {"hat": "red"}}))
    assert await api.entries() == [first | {"metadata": {"hat": "red"}}, second]


async def test_a_removed_player_stays_gone_and_the_others_move_up(node, api):
    for board in ("one", "two"):
        await api.make_board(board)
        await api.submit_all({"A": 3, "B": 2, "C": 1}, board)
    await api.checkpoint()
    for board in ("one", "two"):
        body_of(await api.delete(f"boards/{board}/entries/A"), 204)
    await node.restart()
    for board in ("one", "two"):
        assert (await api.players(board), await ranks(api, board)) == (["B", "C"], [1, 2])
