"""What the state machines share: a node, and every read of one ranking checked against the reference."""

import asyncio
import functools
import random
from collections import Counter
from decimal import Decimal

import uvloop
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine

from .api import assert_problem, body_of, segment
from .node import Node
from .reference import Refused

# Few values, so that most results tie, and then the two that overflow when summed.
SCORES = {
    "int": ([-2, -1, 0, 1, 2, "3"], [2**63 - 1, -(2**63)]),
    "decimal": (["-1.5", "-0.01", 0, "0.01", "1.50", 2], ["92233720368547758.07", "-92233720368547758.08"]),
    "float": ([-1.5, -0.0, 0, 5e-324, 0.1, 1.5], [1.7e308, -1.7e308]),
}

dice = st.integers(0, 2**32).map(random.Random)


def some_result(rules, dice, extreme=0.0):
    return {
        "score": dice.choice(SCORES[rules["score_type"]][dice.random() < extreme]),
        "subscores": [
            dice.choice(SCORES["int"][1] if dice.random() < extreme / 4 else [0, 0, 0, 1, -1])
            for _ in rules["subscores"]
        ],
    }


def on_loop(step):
    @functools.wraps(step)
    def run(self, **arguments):
        self.runner.run(step(self, **arguments))

    return run


def path_of(name, player=None):
    return f"boards/{segment(name)}" + ("" if player is None else f"/entries/{segment(player)}")


class Comparison(RuleBasedStateMachine):
    """A read's `scope` is the query that selects the period, segment or league which `board` stands for."""

    def __init__(self, database, players, **settings):
        super().__init__()
        database.forget_games()
        self.players = players
        self.runner = asyncio.Runner(loop_factory=uvloop.new_event_loop)
        self.node = self.runner.run(Node(database.url, **settings).start())
        self.api = self.node.api
        self.reached = Counter()
        self.times = {}  # by arrival
        self.cursors = {}  # by board: a cursor of an earlier page, its place, and whether it leads forward

    def teardown(self):
        with self.runner:
            self.runner.run(self.node.close())

    def some_player(self, board, dice):
        return dice.choice(list(board.by_player) if board and board.by_player and dice.random() < 0.8 else self.players)

    def agree(self, response, operation, *arguments):
        """Do to the model what was sent to the engine. Returns its outcome in a list, or none if both refused."""
        try:
            outcome = operation(*arguments)
        except Refused as refusal:
            assert_problem(response, *refusal.args)
            return []
        assert response.is_success, response.text
        return [outcome]

    def check_entry(self, board, shown, entry):
        found = (shown["player"], board.number(shown["score"]), tuple(shown.get("subscores", ())))
        assert found == (entry.player, entry.score, entry.subscores)
        for field in ("metadata", "attempts", "segments", "league"):
            assert shown.get(field) == getattr(entry, field), (field, entry)
        assert self.times.setdefault(entry.arrival, shown["achieved_at"]) == shown["achieved_at"]

    def check_list(self, board, shown, expected):
        expected = [(rank, entry) for rank, entry in expected if entry.player not in board.gone]
        assert [(each["rank"], each["player"]) for each in shown] == [(rank, each.player) for rank, each in expected]
        for each, (_, entry) in zip(shown, expected, strict=True):
            self.check_entry(board, each, entry)

    async def page_both_ways(self, name, board, dice, **scope):
        bounds = {
            "min_score": some_result(board.rules, dice, 0.2)["score"],
            "max_score": some_result(board.rules, dice, 0.2)["score"],
            "min_rank": dice.choice([1, 2, 3, 10]),
            "max_rank": dice.choice([1, 4, 40, 150]),
        }
        query = dict(dice.sample(list(bounds.items()), dice.randrange(3)))
        expected = board.filtered(**{key: board.number(at) if "score" in key else at for key, at in query.items()})
        limit = query["limit"] = max(len(expected) // dice.randint(1, 5), 1)
        pages = [await self.api.read(f"{path_of(name)}/entries", **query, **scope)]
        while cursor := pages[-1]["next_cursor"]:
            pages.append(await self.api.read(f"{path_of(name)}/entries", **query, **scope, cursor=cursor))
        self.check_list(board, [entry for page in pages for entry in page["entries"]], expected)
        page = pages.pop()
        while cursor := page["previous_cursor"]:
            page = await self.api.read(f"{path_of(name)}/entries", **query, **scope, cursor=cursor)
            assert page == pages.pop()
        assert not pages
        offset = dice.randrange(len(expected) + 2)
        page = await self.api.read(f"{path_of(name)}/entries", **query, **scope, offset=offset)
        self.check_list(board, page["entries"], expected[offset : offset + limit])

    async def read_around_players(self, name, board, dice, **scope):
        ranked = board.ranked()
        ranks = {entry.player: rank for rank, entry in ranked}
        player = self.some_player(board, dice)
        response = await self.api.get(path_of(name, player), params=scope)
        for entry in self.agree(response, board.entry_of, player):
            shown = body_of(response)
            self.check_list(board, [shown], [(ranks[player], entry)])
            assert (shown["total"], float(shown["top_percent"])) == (len(ranks), 100 * ranks[player] / len(ranks))

        limit = dice.choice([1, 2, 11, 300])
        response = await self.api.get(f"{path_of(name, player)}/around", params={"limit": limit, **scope})
        for expected in self.agree(response, board.around, player, limit):
            page = body_of(response)
            self.check_list(board, page["entries"], expected)
            for field, (_, entry) in (("next_cursor", expected[-1]), ("previous_cursor", expected[0])):
                if page[field] and dice.random() < 0.7:
                    self.cursors[name] = (page[field], board.place_of(entry), field == "next_cursor")

        friends = [self.some_player(board, dice) for _ in range(12)]
        group = body_of(await self.api.post(f"{path_of(name)}/lookup", json={"players": friends}, params=scope))
        self.check_list(board, group["entries"], [each for each in ranked if each.entry.player in friends])
        found = set(friends) & set(ranks) - board.gone
        assert [each["group_rank"] for each in group["entries"]] == [each.rank for each in board.ranked(found)]
        assert set(group["missing"]) == set(friends) - found

    async def read_rank_and_stats(self, name, board, dice, **scope):
        buckets = dice.randint(1, 6)
        probe = some_result(board.rules, dice, extreme=0.2)
        for subscores in ([], probe["subscores"]):
            query = {"score": probe["score"], "subscores": ",".join(map(str, subscores))}
            found = await self.api.read(f"{path_of(name)}/rank", **query, **scope)
            assert found["rank"] == board.rank_for(board.number(probe["score"]), subscores)

        stats = await self.api.read(f"{path_of(name)}/stats", buckets=buckets, **scope)
        scores = [entry.score for entry in board.in_order]
        assert stats["count"] == len(scores) == sum(bucket["count"] for bucket in stats["histogram"])
        assert len(stats["histogram"]) <= buckets
        if scores:
            assert (board.number(stats["min"]), board.number(stats["max"])) == (min(scores), max(scores))
            assert board.number(stats["quantiles"]["p50"]) == board.quantile(50)
        for label, score in stats["quantiles"].items():
            assert board.number(score) == board.quantile(Decimal(label[1:]))
        for bucket in stats["histogram"]:
            lowest, highest = board.number(bucket["min"]), board.number(bucket["max"])
            assert bucket["count"] == sum(lowest <= score <= highest for score in scores)

    async def follow_old_cursor(self, name, board, kept, **scope):
        cursor, place, forward = kept
        after = [each for each in board.ranked() if board.place_of(each.entry) > place]
        before = [each for each in board.ranked() if board.place_of(each.entry) < place]
        page = await self.api.read(f"{path_of(name)}/entries", cursor=cursor, limit=5, **scope)
        self.check_list(board, page["entries"], after[:5] if forward else before[-5:])
