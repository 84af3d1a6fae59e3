"""The whole engine, over HTTP and on Postgres, against the reference model.

Hypothesis chooses the steps. The bulk of a step comes from a seed that it draws, so that a few
examples cover many rules, and boards grow to hundreds of entries at little cost. For a longer search,
set MODEL_EXAMPLES.
"""

import asyncio
import os
import random

import pytest
from hypothesis import Phase, settings, strategies as st
from hypothesis.stateful import initialize, invariant, rule, run_state_machine_as_test

from leaderboard.core import COMPILED
from leaderboard.engine import checkpoints
from tests.support import reference
from tests.support.api import body_of
from tests.support.comparison import SCORES, Comparison, dice, on_loop, path_of, some_result

pytestmark = pytest.mark.both_ways

EXAMPLES = int(os.environ.get("MODEL_EXAMPLES", 10 if COMPILED else 3))
BOARDS = ["arena", "é/ß"]
PLAYERS = ["a", "a\0", "ab", "é", "😀", "x/y%", "L" * 300, *(f"p{number}" for number in range(193))]
OPERATORS = ["best", "latest", "sum"]
RANKINGS = ["ordinal", "shared", "dense"]
METADATA = [None, {}, {"hat": "red"}, {"replay": "r" * 700}]
WATCHED_PAGES = [(0, 3), (20, 10), (125, 10)]

ORDERS = ["desc", "asc"]
CHANGEABLE_RULES = {"operator": OPERATORS, "ranking": RANKINGS, "metadata": METADATA}


def some_rules(dice):
    choices = CHANGEABLE_RULES | {"order": ORDERS, "tiebreak": ["earliest", "player"], "score_type": list(SCORES)}
    rules = {field: dice.choice(values) for field, values in choices.items()}
    rules["decimals"] = 2 if rules["score_type"] == "decimal" else None
    rules["subscores"] = [
        {"order": dice.choice(ORDERS), "operator": dice.choice(["latest", "sum"])}
        for _ in range(dice.choice([0, 0, 1, 2, 4]))
    ]
    return rules


def some_patch(dice):
    choices = CHANGEABLE_RULES | {"order": ORDERS, "min_score": [None, -2, 0], "max_score": [None, 1, 3]}
    return {field: dice.choice(values) for field, values in choices.items() if dice.random() < 0.4}


names = st.sampled_from(BOARDS)
all_rules = dice.map(some_rules)
patches = dice.map(some_patch)


class Engine(Comparison):
    def __init__(self, database):
        super().__init__(database, PLAYERS)
        self.model = reference.Game()
        self.pages = {}  # the last ETag and body of each watched page

    # Comparing

    def check_results(self, names, results, outcomes):
        ranks = {name: {entry: rank for rank, entry in self.places(name)} for name in set(names)}
        for name, result, (entry, changed) in zip(names, results, outcomes, strict=True):
            self.check_entry(self.model.boards[name], result, entry)
            assert result["changed"] == changed
            assert result["rank"] == ranks[name].get(entry.arrival, result["rank"])  # unless a later item replaced it

    def places(self, name):
        return [(rank, entry.arrival) for rank, entry in self.model.boards[name].ranked()]

    # Inventing

    def player_on(self, name, dice):
        return self.some_player(self.model.boards.get(name), dice)

    def submission(self, name, player, dice, extreme=0.0):
        rules = self.model.boards[name].rules if name in self.model.boards else reference.DEFAULT_RULES
        submission = {"board": name, "player": player, **some_result(rules, dice, extreme)}
        if dice.random() < 0.2:
            submission["metadata"] = dice.choice(METADATA)
        if dice.random() < 0.2:
            submission["operator"] = dice.choice(OPERATORS)
        return submission

    def mixed_batch(self, dice, size, extreme):
        chosen = dice.choices(list(self.model.boards) or BOARDS, k=size)
        return [self.submission(name, self.player_on(name, dice), dice, extreme) for name in chosen]

    # Writing

    async def send_batch(self, submissions, results=True):
        response = await self.api.post("scores", json={"scores": submissions, "results": results})
        for outcomes in self.agree(response, self.model.submit, submissions):
            reply = body_of(response)
            assert reply["accepted"] == len(submissions)
            if results:
                self.check_results([each["board"] for each in submissions], reply["results"], outcomes)

    async def send_rules(self, name, rules):
        response = await self.api.put(path_of(name), json=rules)
        for created in self.agree(response, self.model.put_board, name, rules):
            assert response.status_code == (201 if created else 200)

    async def send_crowd(self, name, size, dice):
        await self.send_batch([self.submission(name, player, dice) for player in dice.sample(PLAYERS, size)], False)

    async def send_removal(self, name, player):
        self.agree(await self.api.delete(path_of(name, player)), self.model.remove, name, player)

    async def send_deletion(self, name):
        self.cursors.pop(name, None)
        self.agree(await self.api.delete(path_of(name)), self.model.delete_board, name)

    @initialize(first=all_rules, second=all_rules, size=st.sampled_from([20, 126, 129, 170]), dice=dice)
    @on_loop
    async def begin(self, first, second, size, dice):
        self.dice = dice
        for name, rules, entries in zip(BOARDS, (first, second), (size, 8), strict=True):
            await self.send_rules(name, rules)
            await self.send_crowd(name, entries, dice)

    @rule(name=names, rules=all_rules, dice=dice)
    @on_loop
    async def put_board(self, name, rules, dice):
        if dice.random() < 0.7:
            await self.send_deletion(name)
            await self.send_batch([self.submission(name, "a", dice)])
        await self.send_rules(name, rules)
        await self.send_rules(name, rules)
        await self.send_crowd(name, dice.choice([5, 140]), dice)

    @rule(name=names, patch=patches)
    @on_loop
    async def patch_board(self, name, patch):
        self.agree(await self.api.patch(path_of(name), json=patch), self.model.patch_board, name, patch)

    @rule(name=names, dice=dice)
    @on_loop
    async def submit(self, name, dice):
        submission = self.submission(name, self.player_on(name, dice), dice, extreme=0.1)
        sent = {field: value for field, value in submission.items() if field != "board"}
        response = await self.api.post(f"{path_of(name)}/scores", json=sent)
        for outcomes in self.agree(response, self.model.submit, [submission]):
            self.check_results([name], [body_of(response)], outcomes)

    @rule(size=st.sampled_from([2, 10, 60]), extreme=st.sampled_from([0, 0.3]), dice=dice)
    @on_loop
    async def submit_batch(self, size, extreme, dice):
        await self.send_batch(self.mixed_batch(dice, size, extreme))

    def doomed_batch(self, name, dice):
        largest = {"score": SCORES[self.model.boards[name].rules["score_type"]][1][0], "operator": "sum"}
        return self.mixed_batch(dice, 30, 0) + [self.submission(name, "a", dice) | largest] * 3

    @rule(name=names, dice=dice)
    @on_loop
    async def overflow_at_the_end_of_a_batch(self, name, dice):
        await self.send_batch(self.doomed_batch(name, dice))

    @rule(name=names, metadata=st.sampled_from(METADATA), dice=dice)
    @on_loop
    async def set_metadata(self, name, metadata, dice):
        player = self.player_on(name, dice)
        response = await self.api.patch(path_of(name, player), json={"metadata": metadata})
        for outcome in self.agree(response, self.model.set_metadata, name, player, metadata):
            self.check_results([name], [body_of(response)], [outcome])

    @rule(name=names, dice=dice)
    @on_loop
    async def remove(self, name, dice):
        await self.send_removal(name, self.player_on(name, dice))

    @rule(name=names, dice=dice)
    @on_loop
    async def grow_or_shrink(self, name, dice):
        """A board gets an index of its own past 128 entries, and gives it up below 32."""
        players = list(self.model.boards[name].by_player)
        if len(players) <= 128:
            await self.send_crowd(name, 135, dice)
            self.reached["grown"] += len(self.model.boards[name].by_player) > 128
        else:
            for player in dice.sample(players, len(players) - 30):
                await self.send_removal(name, player)
            self.reached["shrunk"] += 1

    # Checkpoints and restarts

    @rule(name=names, rules=all_rules, dice=dice)
    @on_loop
    async def checkpoint_while_writing_and_restart(self, name, rules, dice):
        checkpoint = asyncio.ensure_future(self.api.checkpoint())
        for _ in range(8):
            chance = dice.random()
            if chance < 0.1:
                await self.send_deletion(name)
                await self.send_rules(name, rules)
            elif chance < 0.3:
                await self.send_removal(name, self.player_on(name, dice))
            else:
                await self.send_batch(
                    self.doomed_batch(name, dice) if chance < 0.5 else self.mixed_batch(dice, 20, 0), False
                )
        await checkpoint
        await self.node.restart()

    @rule(checkpoint=st.booleans())
    @on_loop
    async def restart(self, checkpoint):
        if checkpoint:
            await self.api.checkpoint()
        await self.node.restart()

    # Reading

    @invariant()
    @on_loop
    async def every_board_matches(self):
        listed = (await self.api.read("boards"))["boards"]
        assert listed == [
            {"id": name, **board.rules, "period": 1, "total": len(board.by_player)}
            for name, board in self.model.boards.items()
        ]
        for name, board in self.model.boards.items():
            ranked = board.ranked()
            self.check_list(board, await self.api.entries(name), ranked)
            for offset, limit in WATCHED_PAGES:
                if offset <= len(ranked):
                    page = await self.revalidate(f"{path_of(name)}/entries?offset={offset}&limit={limit}")
                    self.check_list(board, page["entries"], ranked[offset : offset + limit])
                    assert page["total"] == len(ranked)
            if name in self.cursors:
                await self.follow_old_cursor(name, board, self.cursors[name])
        read = self.dice.choice([self.page_both_ways, self.read_around_players, self.read_rank_and_stats])
        name = self.dice.choice(BOARDS)
        await read(name, self.model.boards[name], self.dice)

    async def revalidate(self, path):
        etag, page = self.pages.get(path, ('"none"', None))
        response = await self.api.get(path, headers={"If-None-Match": etag})
        assert "leaderboard-stale" not in response.headers
        if response.status_code == 304:
            self.reached["not_modified"] += 1
            return page
        assert body_of(response) != page
        self.pages[path] = (response.headers["etag"], body_of(response))
        return self.pages[path][1]


def test_the_engine_matches_the_model(postgres, monkeypatch):
    monkeypatch.setattr(checkpoints, "ROW_RECORD_BYTES", 128)  # so that writes land within a shard's walk
    run_state_machine_as_test(
        lambda: Engine(postgres),
        # Shrinking would take many minutes, and the failing steps are printed without it.
        settings=settings(max_examples=EXAMPLES, stateful_step_count=20, phases=[Phase.generate]),
    )


@pytest.mark.parametrize("ranking", RANKINGS)
def test_a_board_matches_the_model_as_it_grows_and_shrinks(postgres, request, ranking):
    dice = random.Random(ranking)
    engine = Engine(postgres)
    request.addfinalizer(engine.teardown)
    rules = some_rules(dice) | {"ranking": ranking}
    engine.begin(first=rules, second=rules, size=128, dice=dice)
    for step in (engine.grow_or_shrink, engine.submit, engine.grow_or_shrink, engine.remove, engine.grow_or_shrink):
        engine.every_board_matches()
        step(name="arena", dice=dice)
    engine.every_board_matches()
    assert (engine.reached["grown"], engine.reached["shrunk"]) == (2, 1)
    assert engine.reached["not_modified"]
