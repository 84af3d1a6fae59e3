"""The index against a plain sorted list."""

import random
import struct

import pytest
from hypothesis import settings, strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule
from sortedcontainers import SortedList

from leaderboard.core import COMPILED
from leaderboard.core.buffer import Buffer
from leaderboard.core.entry import (
    TIES_BY_PLAYER,
    TIES_REVERSED,
    append_entry,
    append_extra,
    extra_of,
    player_of,
    shard_of,
)
from leaderboard.core.index import SHARED, Index
from leaderboard.core.layout import value_of_double

pytestmark = pytest.mark.both_ways

INT64 = st.integers(-(2**63), 2**63 - 1)
TIES = [0, TIES_BY_PLAYER, TIES_BY_PLAYER | TIES_REVERSED]


class Pair:
    """An index and its model, changed together."""

    def __init__(self, shared=False, floating=False, ties=0, subscores=0, node_slots=4):
        self.index = Index(SHARED if shared else 1, floating, 0, node_slots)
        self.boards = [1, 2, 2**31 - 2] if shared else [1]
        self.ties = ties
        self.subscores = subscores
        self.entries = {}
        self.order = SortedList()

    def pack(self, player, score, subscores, stamp, extra=b""):
        packed = Buffer()
        append_entry(packed, self.subscores | self.ties, score, stamp, player)
        packed.append(struct.pack(f"<{self.subscores}q", *subscores[: self.subscores]))
        append_extra(packed, 0, extra)
        return packed

    def put(self, board, player, score, subscores=(0, 0), stamp=0, extra=b""):
        self.forget(board, player)
        name = (*(-byte for byte in player), 1) if self.ties & TIES_REVERSED else player
        key = (board, score, subscores[: self.subscores], 0 if self.ties else stamp, name, player, extra)
        self.entries[board, player] = key
        self.order.add(key)
        self.index.put(board, self.pack(player, score, subscores, stamp, extra), 0)

    def forget(self, board, player):
        if key := self.entries.pop((board, player), None):
            self.order.remove(key)

    def remove(self, board, player):
        at = self.index.find_player(board, player)
        assert bool(at) == ((board, player) in self.entries)
        if at:
            self.index.discard(at)
            self.forget(board, player)

    def compare(self):
        self.index.check()
        assert len(self.index) == len(self.order)
        for position, (board, *_, player, extra) in enumerate(self.order):
            at = self.index.find_player(board, player)
            assert (player_of(self.index.entries, at), extra_of(self.index.entries, at)) == (player, extra)
            if self.index.ordered:
                assert self.index.position_of(at) == position
                assert self.index.entry_at(position) == at


class IndexMachine(RuleBasedStateMachine):
    players = st.one_of(st.binary(max_size=2), st.binary(max_size=3).map(lambda tail: b"player:" * 2 + tail))
    scores = st.one_of(st.integers(-2, 2), INT64, st.floats(allow_nan=False).map(value_of_double))

    @initialize(shared=st.booleans(), floating=st.booleans(), ties=st.sampled_from(TIES), subscores=st.integers(0, 2))
    def start(self, shared, floating, ties, subscores):
        self.pair = Pair(shared, floating, ties, subscores)
        self.pair.index.sort_now()

    @rule(
        player=players,
        score=scores,
        subscores=st.tuples(INT64, INT64),
        stamp=INT64,
        extra=st.binary(max_size=300),
    )
    def put(self, player, score, subscores, stamp, extra):
        self.pair.put(self.pair.boards[stamp % len(self.pair.boards)], player, score, subscores, stamp, extra)

    @rule(random=st.randoms(use_true_random=True), score=scores)
    def put_ties_out_of_order(self, random, score):
        for _ in range(25):
            player = b"p%d" % random.randrange(80)
            subscores = (random.randrange(2), random.randrange(2))
            self.pair.put(random.choice(self.pair.boards), player, score, subscores, random.randrange(30))

    @rule(random=st.randoms(use_true_random=True), share=st.sampled_from([0.1, 0.5, 1]))
    def remove(self, random, share):
        for board, player in random.sample(list(self.pair.entries), int(len(self.pair.entries) * share)):
            self.pair.remove(board, player)
        self.pair.remove(1, b"nobody")

    @rule()
    def forget_or_rebuild_order(self):
        if self.pair.index.ordered:
            self.pair.index.forget_order()
        else:
            while self.pair.index.sort(1):
                pass

    @precondition(lambda self: self.pair.index.ordered)
    @rule(score=scores, with_equals=st.booleans())
    def count_by_score(self, score, with_equals):
        for board in self.pair.boards:
            found = self.pair.index.count_before(board, self.pair.pack(b"", score, (0, 0), 0), 0, 1, with_equals)
            assert found == self.pair.order.bisect_left((board, score + with_equals))
            assert self.pair.index.start_of(board) == self.pair.order.bisect_left((board,))

    @invariant()
    def agrees_with_the_model(self):
        self.pair.compare()


TestIndexMachine = IndexMachine.TestCase
TestIndexMachine.settings = settings(max_examples=100 if COMPILED else 10, stateful_step_count=25)


@pytest.mark.parametrize("ties", TIES)
@pytest.mark.parametrize("spread", [1, 50, 2**62])
def test_full_size_nodes_through_growth_a_rebuild_and_decay(ties, spread):
    chance = random.Random(spread + ties)
    players = 25_000 if COMPILED else 400
    pair = Pair(ties=ties, node_slots=62)
    pair.index.sort_now()
    for rebuild in (True, False):
        for _ in range(players):
            player = b"player:%d" % chance.randrange(players)
            pair.put(1, player, chance.randrange(-spread, spread), stamp=chance.randrange(2**62))
        pair.compare()
        if rebuild:
            pair.index.forget_order()
            pair.index.sort_now()
    for board, player in list(pair.entries)[20:]:
        pair.remove(board, player)
    pair.compare()


def test_freed_memory_is_used_again():
    pair = Pair(node_slots=62)
    pair.index.sort_now()
    sizes = []
    for generation in range(4):
        for number in range(300):
            pair.put(1, b"%d-%03d" % (generation, number), number)
        sizes.append(pair.index.size_in_bytes())
        for board, player in list(pair.entries):
            pair.remove(board, player)
    assert sizes[3] <= sizes[0] * 1.05


def test_reading_outside_a_buffer_raises():
    for at, length in [(-1, 1), (3, 1), (0, 4), (1, -1), (2**62, 2**62)]:
        with pytest.raises(IndexError):
            Buffer(b"abc").read(at, length)


def test_shards_are_stable_and_even():
    def shard(player):
        return shard_of(Buffer(player), 0, len(player))

    assert [shard(player) for player in (b"", b"ada", b"player:0000001", bytes(range(256)))] == [0, 0, 11, 43]
    counts = [0] * 64
    for number in range(19_200):
        counts[shard(b"player:%07d" % number)] += 1
    assert min(counts) > 230 and max(counts) < 370
