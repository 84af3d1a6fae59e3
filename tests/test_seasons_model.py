"""Periods, windows, groups and moderation against the reference model, on a clock that only the test moves.

For a longer search, set MODEL_EXAMPLES.
"""

import asyncio
import os
import random
from datetime import UTC, datetime

import pytest
from hypothesis import Phase, settings, strategies as st
from hypothesis.stateful import initialize, invariant, rule, run_state_machine_as_test

from leaderboard.core import COMPILED
from leaderboard.engine import checkpoints, closer
from tests.support import reference_seasons
from tests.support.api import assert_problem, body_of, segment
from tests.support.closing import ArchiveGate, caught_up
from tests.support.comparison import Comparison, dice, on_loop, path_of, some_result
from tests.support.node import StoppedClock
from tests.support.reference_seasons import time_of

pytestmark = pytest.mark.both_ways

EXAMPLES = int(os.environ.get("MODEL_EXAMPLES", 4 if COMPILED else 1))
MINUTE = 60_000
PLAYERS = ["a", "a\0", "a\\x00", "é", "x/y%", "L" * 300, *(f"p{number}" for number in range(8))]
OPERATORS = ["best", "latest", "sum"]
RANKINGS = ["ordinal", "shared", "dense"]
METADATA = [None, {"hat": "red"}, {"hat": "\0"}]
SEGMENTS = {"country": ["SE", "a:b", None], "é": ["1", "\0", None]}
TIERS = ["tin", "a:1", "gold"]
BOARDS = ["total", "recent", "cup", "season"]  # each may feed those before it
names = st.sampled_from(BOARDS)


def text_of(time):
    return datetime.fromtimestamp(time / 1000, UTC).isoformat().replace("+00:00", "Z")


def some_reset(dice, now):
    fixed = {"every": "PT7M", "from": text_of(now - now % MINUTE - 20 * MINUTE)}
    return dice.choice([None, {"cron": "*/5 * * * *"}, {"cron": "*/10 * * * *", "timezone": "Asia/Kolkata"}, fixed])


def some_leagues(dice):
    size, promote, demote = dice.choice([(3, 1, 1), (5, 2, 3), (4, 1, 0)])
    leagues = {"size": size, "tiers": TIERS[dice.randrange(2) :], "promote": promote, "demote": demote}
    return leagues if dice.random() < 0.85 else None


def some_rules(name, subscores, dice, now):
    if name == "total":
        return {"operator": "sum", "subscores": subscores}
    choices = {
        "order": ["desc", "asc"],
        "tiebreak": ["earliest", "player"],
        "operator": OPERATORS,
        "ranking": RANKINGS,
        "segments": [[], list(SEGMENTS), list(SEGMENTS)],
        "max_attempts": [None, None, None, 6],
        "settle_after": ["PT0S", "PT0S", "PT2M", "PT12M"],
        "keep_periods": [None, None, None, 0, 2],
        "feeds": [[], BOARDS[: BOARDS.index(name)]],
    }
    if name == "recent":
        choices["window"] = [{"length": "PT6M", "step": "PT1M"}, {"length": "PT10M", "step": "PT2M"}]
        choices["ends_at"] = [None, None, text_of(now + 15 * MINUTE)]
    elif name == "cup":
        choices["starts_at"] = [None, text_of(now + 2 * MINUTE)]
        choices["ends_at"] = [None, text_of(now + 12 * MINUTE)]
        choices["max_attempts"] = [None, 3]
        choices["reset"] = [None, some_reset(dice, now)]
        if dice.random() < 0.6:
            choices |= {"max_entries": [4], "operator": ["best"], "segments": [[]]}
    else:
        choices |= {"reset": [some_reset(dice, now)], "leagues": [some_leagues(dice)]}
    return {field: dice.choice(values) for field, values in choices.items()} | {"subscores": subscores}


class Seasons(Comparison):
    def __init__(self, database, gate):
        self.clock = StoppedClock(datetime.now(UTC).replace(minute=0, second=0, microsecond=0))
        super().__init__(database, PLAYERS, clock=self.clock)
        self.model = reference_seasons.Game(self.clock.milliseconds)
        self.gate = gate
        self.kept_cursors = {}  # by board and period

    # Writing

    def submission(self, name, dice):
        rules = self.model.boards[name].rules
        submission = {"board": name, "player": dice.choice(PLAYERS), **some_result(rules, dice)}
        if dice.random() < 0.2:
            submission["metadata"] = dice.choice(METADATA)
        if dice.random() < 0.1:
            submission["operator"] = dice.choice(OPERATORS)
        submission["segments"] = {
            each: dice.choice(SEGMENTS[each]) for each in rules["segments"] if dice.random() < 0.5
        }
        return submission

    def mixed_batch(self, dice, size):
        """Few of its items are sure to be refused."""
        batch = []
        for name in dice.choices(BOARDS, k=size):
            period, submission = self.model.boards[name].current, self.submission(name, dice)
            if period and period.starts_at <= self.model.now:
                used = period.attempts[submission["player"]] + sum(
                    each["player"] == submission["player"] for each in batch
                )
                if used < (period.rules["max_attempts"] or size + used) or dice.random() < 0.05:
                    batch.append(submission)
        return batch or [self.submission("total", dice)]

    async def send_batch(self, submissions):
        response = await self.api.post("scores", json={"scores": submissions, "results": True})
        for outcomes, skipped in self.agree(response, self.model.submit, submissions):
            reply = body_of(response)
            assert reply.get("skipped", []) == skipped
            for submission, result, (entry, changed) in zip(submissions, reply["results"], outcomes, strict=True):
                self.check_entry(self.model.table(self.model.boards[submission["board"]].current), result, entry)
                assert result["changed"] == changed
            board = self.model.table(self.model.boards[submissions[-1]["board"]].current)
            assert result["rank"] == {each.player: rank for rank, each in board.ranked()}.get(entry.player)

    async def send_moderation(self, dice):
        player, chance = dice.choice(PLAYERS), dice.random()
        if chance < 0.3:
            body_of(await self.api.delete(f"players/{segment(player)}"), 204)
            self.model.erase(player)
        elif chance < 0.6 and self.model.hidden:
            player = dice.choice(sorted(self.model.hidden))
            body_of(await self.api.delete(f"players/{segment(player)}/hidden"), 204)
            self.model.unhide(player)
        else:
            body_of(await self.api.put(f"players/{segment(player)}/hidden"), 204)
            self.model.hidden.add(player)

    def move_clock(self, dice):
        self.clock.milliseconds += dice.choice([1, MINUTE - 1, MINUTE, 2 * MINUTE, 3 * MINUTE, 5 * MINUTE])
        self.clock.milliseconds += 25 * MINUTE * (dice.random() < 0.05)
        self.model.move_to(self.clock.milliseconds)

    @initialize(dice=dice)
    @on_loop
    async def begin(self, dice):
        self.dice = dice
        self.gate.is_shut = dice.random() < 0.4
        subscores = [{"order": "asc", "operator": dice.choice(["latest", "sum"])}] * dice.randrange(2)
        for name in BOARDS:
            rules = some_rules(name, subscores, dice, self.model.now)
            await self.api.make_board(name, **rules)
            self.model.boards[name] = reference_seasons.Series(rules, self.model.now)
        await self.send_batch(self.mixed_batch(dice, 40))

    @rule(dice=dice)
    @on_loop
    async def pass_time(self, dice):
        self.move_clock(dice)

    @rule(dice=dice)
    @on_loop
    async def pass_time_and_write_ahead_of_any_timer(self, dice):
        self.move_clock(dice)
        # A window that has ended becomes final only once its last steps have expired.
        if dice.random() < 0.3 and not self.model.boards["recent"].rules["ends_at"]:
            await self.send_moderation(dice)
        await self.send_batch(self.mixed_batch(dice, 40))

    @rule(name=names, dice=dice)
    @on_loop
    async def submit(self, name, dice):
        period = self.model.boards[name].last_id - dice.randrange(2)
        await self.send_batch([self.submission(name, dice) | {"period": period}])
        await self.send_batch([self.submission(name, dice)])
        await self.send_batch(self.mixed_batch(dice, 30))

    @rule(dice=dice)
    @on_loop
    async def overflow_at_the_end_of_a_batch(self, dice):
        if dice.random() < 0.5:
            self.move_clock(dice)
        largest = self.submission("total", dice) | {"score": 2**63 - 1, "operator": "sum"}
        await self.send_batch(self.mixed_batch(dice, 30) + [largest] * 3)

    @rule(name=names, dice=dice)
    @on_loop
    async def remove_and_moderate(self, name, dice):
        player = dice.choice(PLAYERS)
        self.agree(await self.api.delete(path_of(name, player)), self.model.remove, name, player)
        for _ in range(2):
            await self.send_moderation(dice)

    @rule(name=names, dice=dice)
    @on_loop
    async def close(self, name, dice):
        number = self.model.boards[name].last_id + dice.choice([0, 0, 0, 0, -1, 1])
        for _ in range(2):
            self.agree(await self.api.post(f"{path_of(name)}/periods/{number}/close"), self.model.close, name, number)
        await self.send_batch(self.mixed_batch(dice, 30))

    @rule(name=st.sampled_from(BOARDS[1:]), dice=dice)
    @on_loop
    async def patch(self, name, dice):
        now, rules = self.model.now, self.model.boards[name].rules
        choices = {"ranking": dice.choice(RANKINGS), "settle_after": dice.choice(["PT0S", "PT3M"])}
        if name != "recent":
            choices["reset"] = some_reset(dice, now)
            choices["ends_at"] = dice.choice([None, text_of(now - now % MINUTE + 9 * MINUTE)])
            choices["subscores"] = [each | {"operator": dice.choice(["latest", "sum"])} for each in rules["subscores"]]
            if not rules["max_entries"]:
                choices |= {"leagues": some_leagues(dice), "operator": dice.choice(OPERATORS)}
        if not self.gate.is_shut:
            choices["keep_periods"] = dice.choice([None, 1, 3])
        patch = {field: value for field, value in choices.items() if dice.random() < 0.5}
        body_of(await self.api.patch(path_of(name), json=patch))
        self.model.patch(name, patch)
        series, player = self.model.boards[name], dice.choice(PLAYERS)
        if leagues := series.current and series.current.rules["leagues"]:
            series.tiers[player] = tier = dice.choice(leagues["tiers"])
            body_of(await self.api.put(f"{path_of(name)}/tiers/{segment(player)}", json={"tier": tier}))

    @rule(is_shut=st.booleans())
    def hold_or_release_archiving(self, is_shut):
        self.gate.is_shut = is_shut

    @rule(checkpoint=st.booleans(), dice=dice)
    @on_loop
    async def restart(self, checkpoint, dice):
        if checkpoint:
            writing = asyncio.ensure_future(self.api.checkpoint())
            for _ in range(3):
                await self.send_batch(self.mixed_batch(dice, 15))
                self.move_clock(dice)
                await caught_up(self.node, archived=False)
                await self.send_moderation(dice)
            await writing
        await self.node.stop()
        self.move_clock(dice)
        await self.node.start()

    # Reading

    def state_of(self, name, period):
        if period is self.model.boards[name].current:
            return "open" if period.starts_at <= self.model.now else "scheduled"
        return "closed" if any(event[:2] == (name, period.id) for event in self.model.events) else "settling"

    async def check_periods(self, name, series):
        listed = (await self.api.read(f"{path_of(name)}/periods"))["periods"]
        assert [
            (each["id"], time_of(each["starts_at"]), time_of(each["ends_at"]), each["state"], each["total"])
            for each in reversed(listed)
        ] == [
            (each.id, each.starts_at, each.ends_at, self.state_of(name, each), len(self.model.table(each).by_player))
            for each in series.periods()
        ]
        shown = series.periods()[-1:]
        if shown and shown[0].id == series.last_id:
            board = self.model.table(shown[0])
            self.check_list(board, await self.api.entries(name), board.ranked())
        else:
            assert_problem(await self.api.get(f"{path_of(name)}/entries"), 404, "period_not_found")

    async def check_some_ranking(self, name, period, dice):
        board, scope = self.model.table(period), {"period": period.id}
        self.check_list(board, await self.api.entries(name, **scope), board.ranked())
        if not period.erased and (kept := self.kept_cursors.get((name, period.id))):
            await self.follow_old_cursor(name, board, kept, **scope)
        if shown := [entry for entry in board.in_order if entry.player not in board.gone]:
            entry = dice.choice(shown)
            if entry.league and dice.random() < 0.5:
                scope["league_of"] = entry.player
                board = self.model.table(period, lambda other: other.league == entry.league)
            elif entry.segments and dice.random() < 0.7:
                pair = dice.choice(list(entry.segments.items()))
                scope["segment"] = ":".join(pair)
                board = self.model.table(period, lambda other: pair in (other.segments or {}).items())
        state = self.state_of(name, period)
        self.reached.update(["frozen" if period.is_final and state == "settling" else state, *scope])
        self.reached["gap"] += bool(board.gone & board.by_player.keys())
        self.cursors.clear()
        # An erased player's score is gone, so nothing can be placed against it.
        reads = [self.read_around_players, *([] if period.erased else [self.page_both_ways, self.read_rank_and_stats])]
        await dice.choice(reads)(name, board, dice, **scope)
        if self.cursors and len(scope) == 1:
            self.kept_cursors[name, period.id] = self.cursors[name]

    async def check_player(self, player, name):
        standing = await self.api.read(f"players/{segment(player)}")
        assert standing["hidden"] == (player in self.model.hidden)
        periods = {each: series.current for each, series in sorted(self.model.boards.items()) if series.current}
        assert [(each["board"], each["period"], each["score"], each["rank"]) for each in standing["boards"]] == [
            (each, period.id, period.entries[player].score, ranks.get(player))
            for each, period in periods.items()
            if player in period.entries
            for ranks in [{entry.player: rank for rank, entry in self.model.table(period).ranked()}]
        ]
        series, history, query = self.model.boards[name], [], {"limit": 7}
        while query.get("cursor", True):
            page = await self.api.read(f"{path_of(name, player)}/history", **query)
            history += [(each["period"], each["score"], each["result"], each["changed"]) for each in page["history"]]
            query["cursor"] = page["next_cursor"]
        kept = {period.id for period in series.periods()}
        assert history[::-1] == [each for each in series.history[player] if each[0] in kept]
        if series.current and series.current.rules["leagues"] and not self.gate.is_shut:
            assert (await self.api.read(f"{path_of(name)}/tiers/{segment(player)}"))["tier"] == series.tier_of(player)

    @invariant()
    @on_loop
    async def everything_matches(self):
        await caught_up(self.node, archived=not self.gate.is_shut)
        if not self.gate.is_shut:
            self.model.archive()
        events = (await self.api.read("events", limit=1000))["events"]
        assert [event["id"] for event in events] == list(range(1, len(events) + 1))
        assert sorted((each["board"], each["period"], each["total"]) for each in events) == sorted(self.model.events)
        for name, series in self.model.boards.items():
            await self.check_periods(name, series)
            if series.periods():
                await self.check_some_ranking(name, self.dice.choice(series.periods()[-3:]), self.dice)
        await self.check_player(self.dice.choice(PLAYERS), self.dice.choice(BOARDS))


@pytest.fixture
def gate(monkeypatch):
    monkeypatch.setattr(checkpoints, "ROW_RECORD_BYTES", 512)  # so that writes land within a shard's walk
    monkeypatch.setattr(checkpoints, "ROW_CHANGES", 3)
    monkeypatch.setattr(closer, "ROWS_PER_SLICE", 4)
    monkeypatch.setattr(closer, "ROWS_PER_COPY", 10)
    return ArchiveGate(monkeypatch)


def test_seasons_match_the_model(postgres, gate):
    run_state_machine_as_test(
        lambda: Seasons(postgres, gate),
        settings=settings(max_examples=EXAMPLES, stateful_step_count=20, phases=[Phase.generate]),
    )


def test_a_period_matches_the_model_in_each_of_its_states(postgres, gate, request):
    dice = random.Random(6)
    seasons = Seasons(postgres, gate)
    request.addfinalizer(seasons.teardown)
    seasons.begin(dice=dice)
    for is_shut in (True, True, False, False):
        gate.is_shut = is_shut
        for step in (seasons.close, seasons.remove_and_moderate):
            step(name="season", dice=dice)
            seasons.everything_matches()
        seasons.pass_time_and_write_ahead_of_any_timer(dice=dice)
        seasons.everything_matches()
    assert set(+seasons.reached) >= {"open", "settling", "frozen", "closed", "segment", "league_of", "gap"}
