"""Half an hour of moderate load, in which all that comes also goes. Memory, latency and lookups must stay flat.

Players join and leave a board of steady size, keys are made, deleted and expire, periods close, and
checkpoints are written. A shorter run has shorter periods, so that it sees several of each.
"""

import gc
import itertools
import math
import random
import statistics
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace

from . import dialects
from .bench import Bench
from .dialects import Volley, command
from .generator import Client, Stream, connected, open_loop
from .ours import NAME, Node
from .results import Moment, Outcome, Row, Target
from .sides import BATCH_SCORES
from .spike import READS, WRITERS, WRITES_PER_READ, check_scores
from .stats import percentiles_ms
from .workloads import MOST_POINTS, Operation, Population, drawn

SOAK_SECONDS = 1800.0
WRITES_PER_SECOND = 20_000
PERIOD_SECONDS = 30
ROUND_SECONDS = 5.0  # planned at once, so that the generator's memory is flat too
FEWEST_ROUNDS = 10
ROUNDS_PER_CHECKPOINT = 12
READERS = 64
SEASON = b"season"
WRITES_PER_SEASON_WRITE = 4
WRITES_PER_NEWCOMER = 20
WRITES_PER_LOBBY = 200
LOBBY_PLAYERS = 20
LEAVERS_AT_ONCE = 100


@dataclass(frozen=True)
class Round:
    moment: Moment
    resident_bytes: int
    read_p50_ms: float
    lookups: float
    lookup_steps: float


class Crowd:
    """The players on the board, who are a range that moves on, and the score that each should have."""

    def __init__(self, population: Population) -> None:
        self.population = population
        self.present = range(population.entries)
        self.scores = {population.player(entry): score for entry, score in enumerate(population.first_scores())}
        self._chance = random.Random(6)

    def turn_over(self, count: int) -> tuple[list[bytes], list[bytes], range]:
        """Those who leave, those who join, and the entries that are there throughout."""
        before = self.present
        count = min(count, len(before) // 4)
        self.present = range(before.start + count, before.stop + count)
        leavers = list(map(self.population.player, before[:count]))
        newcomers = list(map(self.population.player, range(before.stop, self.present.stop)))
        for player in leavers:
            del self.scores[player]
        return leavers, newcomers, before[count:]

    def some(self, entries: range, count: int) -> list[bytes]:
        return list(map(self.population.player, self._chance.choices(entries, k=count)))

    def play(self, board: bytes, players: list[bytes]) -> list[Operation]:
        self._chance.shuffle(players)
        writes: list[Operation] = [("add", board, player, self._chance.randint(1, MOST_POINTS)) for player in players]
        for _, _, player, points in writes if board == self.population.name else ():
            self.scores[player] = self.scores.get(player, 0) + points
        return writes


def _lobbies(kept: int, seconds: float) -> Iterator[Volley]:
    """Each makes a sorted set, which a later one deletes, and a hash, which expires."""
    for number in itertools.count():
        lobby, details = b"lobby:%d" % number, b"details:%d" % number
        seats = [word for seat in range(LOBBY_PLAYERS) for word in (b"%d" % seat, b"guest:%d:%d" % (number, seat))]
        commands = [
            command(b"ZADD", lobby, *seats),
            command(b"HSET", details, b"map", b"harbour"),
            command(b"PEXPIRE", details, b"%d" % math.ceil(1000 * seconds)),
            command(b"DEL", b"lobby:%d" % (number - kept)),
        ]
        yield b"".join(commands), len(commands), len(commands), 0


def _spread(clients: list[Client], volleys: Sequence[Volley], seconds: float) -> Stream:
    return Stream(clients, iter(volleys), [seconds * place / len(volleys) for place in range(len(volleys))])


class Traffic:
    def __init__(self, node: Node, crowd: Crowd, rate: int, seconds: float, stack: ExitStack) -> None:
        """`seconds` is the length of a round."""
        self._node, self._crowd, self._seconds = node, crowd, seconds
        self._writes = math.ceil(rate * seconds)
        self._lobby_count = math.ceil(self._writes / WRITES_PER_LOBBY)
        self._lobbies = _lobbies(self._lobby_count, seconds)
        admin_key = node.call("POST", "/keys", json={"scopes": ["admin"]}).json()["key"]  # to remove entries
        self._hosts, self._removers = (
            stack.enter_context(connected(replace(node.endpoint("resp"), password=admin_key), 1)) for _ in range(2)
        )

    def round(self, number: int, with_checkpoint: bool) -> Round:
        node, seconds = self._node, self._seconds
        with ExitStack() as stack:  # anew each time, since the server closes those that are never needed
            writers, readers, operators = (
                stack.enter_context(connected(node.endpoint("http"), count)) for count in (WRITERS, READERS, 1)
            )
            reads, writes, *others = self._plan(readers, writers)
            if with_checkpoint:
                others.append(_spread(operators, [node.checkpoint_volley()], seconds))
            before = node.scrape()
            open_loop([reads, writes, *others])
        metrics = (node.scrape() - before).values
        read_ms, write_ms = percentiles_ms(reads.latencies()), percentiles_ms(writes.latencies())
        elapsed = max(seconds, writes.answers[-1][1])
        return Round(
            Moment((number + 0.5) * seconds, writes.operations / elapsed, read_ms[99], write_ms[99]),
            node.program.resident_bytes(),
            read_ms[50],
            metrics["lookup_steps_count", math.inf],
            metrics["lookup_steps_sum", math.inf],
        )

    def _plan(self, reading: list[Client], writing: list[Client]) -> list[Stream]:
        crowd, api, arena = self._crowd, self._node.api(), self._crowd.population.name
        leavers, newcomers, staying = crowd.turn_over(math.ceil(self._writes / WRITES_PER_NEWCOMER))
        seasonal = self._writes // WRITES_PER_SEASON_WRITE
        players = newcomers + crowd.some(staying, self._writes - seasonal - len(newcomers))
        batches = [
            *dialects.volleys(api, crowd.play(arena, players), BATCH_SCORES),
            *dialects.volleys(api, crowd.play(SEASON, crowd.some(staying, seasonal)), BATCH_SCORES),
        ]
        random.Random(7).shuffle(batches)
        readers = crowd.some(staying, math.ceil(self._writes / WRITES_PER_READ))
        reads = [api([(kind, arena, each, 0)]) for kind, each in zip(drawn(READS, len(readers)), readers, strict=True)]
        removals = [
            (command(b"ZREM", arena, *leavers[first : first + LEAVERS_AT_ONCE]), 1, 1, 0)
            for first in range(0, len(leavers), LEAVERS_AT_ONCE)
        ]
        return [
            _spread(reading, reads, self._seconds),
            _spread(writing, batches, self._seconds),
            _spread(self._removers, removals, self._seconds),
            _spread(self._hosts, list(itertools.islice(self._lobbies, self._lobby_count)), self._seconds),
        ]


def _figures(rounds: Sequence[Round]) -> Iterator[tuple[str, str, float, float]]:
    """Each with its unit, and how many times its early value it may reach."""
    yield "Resident memory", "MB", statistics.median(each.resident_bytes for each in rounds) / 2**20, 1.1
    yield "Read p50", "ms", statistics.median(each.read_p50_ms for each in rounds), 1.5
    yield "Read p99", "ms", statistics.median(each.moment.read_p99_ms or 0 for each in rounds), 2
    lookups = sum(each.lookups for each in rounds)
    yield "Steps of a lookup", "", sum(each.lookup_steps for each in rounds) / max(lookups, 1), 1.2


def late_against_early(rounds: Sequence[Round]) -> list[Row]:
    """The last fifth of the run against the fifth that follows a tenth of warming up."""
    tenth = len(rounds) // 10
    early, late = _figures(rounds[tenth : 3 * tenth]), _figures(rounds[-2 * tenth :])
    return [
        Row(f"{label}, late", unit, figure, Target("at most", most), early_figure, "early")
        for (label, unit, figure, most), (_, _, early_figure, _) in zip(late, early, strict=True)
        if early_figure  # a very short run samples no lookup
    ]


@dataclass(frozen=True)
class Soak:
    name: str

    def run(self, bench: Bench) -> Outcome:
        seconds, rate = bench.options.duration or SOAK_SECONDS, bench.options.rate or WRITES_PER_SECOND
        count = max(round(seconds / ROUND_SECONDS), FEWEST_ROUNDS)
        period_seconds = min(math.ceil(seconds / FEWEST_ROUNDS), PERIOD_SECONDS)
        checkpointed = range(0, count, min(count // 5, ROUNDS_PER_CHECKPOINT))
        bench.close()  # in a used process, a leak would fit into memory that others have freed
        node, crowd = bench.node(), Crowd(Population(bench.options.players))
        bench.say(f"{self.name}: preparing for {seconds:,g} seconds")
        season = {"reset": {"every": f"PT{period_seconds}S"}, "keep_periods": 2}
        node.start_with({crowd.population.name.decode(): {}, SEASON.decode(): season})
        node.fill(crowd.population, "http")

        rounds = []
        with ExitStack() as stack:
            traffic = Traffic(node, crowd, rate, seconds / count, stack)
            for number in range(count):
                rounds.append(traffic.round(number, number in checkpointed))
                if number in checkpointed:
                    bench.say(f"{self.name}: round {number + 1} of {count}, {rounds[-1].resident_bytes >> 20} MB")
                gc.collect(0)
        bench.say(f"{self.name}: checking every score")
        check_scores(NAME, dict(node.read_back(crowd.population, "http")), crowd.scores)

        closed = len(node.call("GET", "/events", params={"limit": 1000}).json()["events"])
        megabytes = ", ".join(str(each.resident_bytes >> 20) for each in rounds[:: count // 10])
        notes = [
            f"{seconds:,g} s at {rate:,} writes/s and {rate // WRITES_PER_READ:,} reads/s. "
            f"{crowd.present.start:,} players left and as many joined, {closed} periods closed, "
            f"and {len(checkpointed)} checkpoints were asked for. Afterwards every player's score was right.",
            f"Resident memory at each tenth of the run, in MB: {megabytes}.",
        ]
        timelines = {NAME: [each.moment for each in rounds]}
        return Outcome(self.name, late_against_early(rounds), timelines=timelines, notes=notes)
