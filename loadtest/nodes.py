"""Several nodes: how long a takeover takes, and what readers cost the writer."""

import itertools
import math
import statistics
import time
from contextlib import ExitStack
from dataclasses import dataclass

from . import dialects
from .bench import Bench
from .generator import closed_loop, connected
from .ours import Node
from .processes import wait_until
from .results import Outcome, Row, Target, median_run
from .sides import BATCH_SCORES, LOADING_CLIENTS
from .throughput import PIPELINED, take_turn
from .workloads import WRITES, Population

# Writes for each player since the last checkpoint. The next one is due a little after the last of these.
LOG_LENGTHS = (0, 3)
STANDBY_PLAYERS = 500_000  # enough to pass the default --standby-megabytes
READER_COUNTS = (0, 1, 3)


@dataclass(frozen=True)
class Takeover:
    name: str

    def run(self, bench: Bench) -> Outcome:
        population = Population(bench.options.players)
        node = bench.node()
        node.hold(population, "resp")
        pool = list(dialects.volleys(dialects.resp, population.playing(WRITES), BATCH_SCORES))
        outcome = Outcome(self.name)
        for length in LOG_LENGTHS:
            count = length * population.entries
            times = []
            for _ in bench.turns(f"{self.name}, after {count:,} writes", [node]):
                node.checkpoint()
                with connected(node.endpoint("resp"), LOADING_CLIENTS) as clients:
                    writes = itertools.islice(itertools.cycle(pool), count // BATCH_SCORES)
                    node.points += closed_loop(clients, writes, math.inf).points
                times.append(_kill_to_write_ms(bench, node))
            label = f"From kill -9 to a write, {count:,} writes after a checkpoint"
            outcome.rows.append(Row(label, "ms", statistics.median_high(times), Target("at most", 1000, False)))
        node.check_totals()
        return outcome


def _kill_to_write_ms(bench: Bench, node: Node) -> float:
    with bench.new_node(node, "auto") as successor:
        successor.catch_up()
        if bench.options.players >= STANDBY_PLAYERS:
            wait_until(lambda: "are ready" in successor.program.output(), "the successor to load its shards")
        bench.settle([successor])
        started = time.perf_counter()
        node.program.stop()
        successor.wait_until_owner()
        elapsed = time.perf_counter() - started
    node.program.start()
    node.wait_until_owner()
    return 1000 * elapsed


@dataclass(frozen=True)
class Readers:
    name: str

    def run(self, bench: Bench) -> Outcome:
        population = Population(bench.options.players)
        node = bench.node()
        node.hold(population, "resp")
        source = itertools.cycle(list(dialects.volleys(dialects.resp, population.playing(WRITES), PIPELINED.depth)))
        outcome = Outcome(self.name)
        readers: list[Node] = []
        with ExitStack() as stack:
            for count in READER_COUNTS:
                while len(readers) < count:
                    readers.append(stack.enter_context(bench.new_node(node)))
                    readers[-1].catch_up()
                runs = outcome.runs[f"{count} readers"] = []
                for _ in bench.turns(f"{self.name}, {count}", [node]):
                    runs.append(take_turn(bench, node, PIPELINED, source))
                    bench.settle(readers)
                alone = outcome.rows[0].ours if outcome.rows else None
                rate = median_run(runs).per_second
                outcome.rows.append(Row(f"Pipelined writes with {count} readers", "/s", rate, None, alone, "none"))
        return outcome
