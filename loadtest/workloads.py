"""Who is on the boards and what they do, before any protocol. Seeded, so that every server gets the same."""

import functools
import itertools
import random
import uuid
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import xxhash

Kind = Literal["set", "add", "rank", "top10", "top100", "around"]
# What to do, on which board, for which player, and a number: points, or for `around` a place on the board.
Operation = tuple[Kind, bytes, bytes, int]
Mix = tuple[tuple[Kind, int], ...]  # each kind with its weight
Ids = Literal["short", "uuid"]
Scores = Literal["varied", "equal", "rising"]

WRITES: Mix = (("add", 1),)
RANKS: Mix = (("rank", 1),)

HIGHEST_FIRST_SCORE = 1_000_000
MOST_POINTS = 1_000
POOL_OPERATIONS = 2_400_000  # bounds the generator's memory, and is far more than a processor's cache holds


@dataclass(frozen=True)
class Population:
    entries: int
    boards: int = 1
    ids: Ids = "short"
    scores: Scores = "varied"
    name: bytes = b"arena"

    @property
    def board_size(self) -> int:
        return self.entries // self.boards

    def board(self, entry: int) -> bytes:
        return self.name if self.boards == 1 else b"%b:%d" % (self.name, entry // self.board_size)

    def player(self, entry: int) -> bytes:
        """14 bytes, or 36 as a UUID."""
        if self.ids == "uuid":
            return str(uuid.UUID(bytes=xxhash.xxh128_digest(b"%d" % entry), version=4)).encode()
        return b"player:%07d" % entry if entry < 10_000_000 else b"player%d" % entry

    @functools.lru_cache(1)  # noqa: B019  # drawing takes a second, and most scenarios share a population
    def turns(self) -> list[int]:
        """Each entry once, in a random order that is unrelated to the order of loading."""
        return random.Random(1).sample(range(self.entries), min(self.entries, POOL_OPERATIONS))

    def first_scores(self) -> Sequence[int]:
        if self.scores == "varied":
            return random.Random(2).choices(range(1, HIGHEST_FIRST_SCORE), k=self.entries)
        scores = [1] * self.entries
        if self.scores == "rising":
            for place, entry in enumerate(self.turns(), 1):
                scores[entry] = place
        return scores

    def points(self, count: int) -> Sequence[int]:
        """Taken in turn, one point keeps everyone within a point, and `entries` points make a new best score."""
        if self.scores == "varied":
            return random.Random(3).choices(range(1, MOST_POINTS + 1), k=count)
        return [1 if self.scores == "equal" else self.entries] * count

    def loading(self) -> Iterator[Operation]:
        return self.operations(itertools.repeat("set"), range(self.entries), self.first_scores())

    def playing(self, mix: Mix) -> Iterator[Operation]:
        turns = self.turns()
        return self.operations(drawn(mix, len(turns)), turns, self.points(len(turns)))

    def operations(self, kinds: Iterator[Kind], entries: Sequence[int], numbers: Sequence[int]) -> Iterator[Operation]:
        return zip(kinds, map(self.board, entries), map(self.player, entries), numbers, strict=False)


@dataclass(frozen=True)
class Variant:
    """A population in terms of --players, so that a small run is small throughout."""

    times: float = 1
    board_size: int | None = None
    ids: Ids = "short"
    scores: Scores = "varied"

    def of(self, players: int) -> Population:
        entries = round(players * self.times)
        size = self.board_size or entries
        return Population(entries - entries % size, entries // size, self.ids, self.scores)


def drawn(mix: Mix, count: int) -> Iterator[Kind]:
    kinds = [kind for kind, _ in mix]
    if len(kinds) == 1:
        return itertools.repeat(kinds[0], count)
    return iter(random.Random(4).choices(kinds, [weight for _, weight in mix], k=count))
