"""How long a start takes: from a checkpoint alone, and with the last second of a spike to replay after `kill -9`."""

import itertools
import math
import signal
import statistics
from dataclasses import dataclass

from . import dialects
from .bench import Bench
from .generator import closed_loop, connected
from .ours import NAME, Node
from .peers import Peer
from .results import Outcome, Row, Target, against_best
from .sides import BATCH_SCORES, LOADING_CLIENTS
from .spike import PEAK_WRITES_PER_SECOND
from .workloads import WRITES, Population


@dataclass(frozen=True)
class Restart:
    name: str

    def run(self, bench: Bench) -> Outcome:
        population = Population(bench.options.players)
        node = bench.node()
        sides: list[Node | Peer] = [node, *bench.peers()]
        for side in sides:
            bench.say(f"{self.name}: preparing {side.name}")
            side.hold(population, "resp")
            side.checkpoint()
        loads: dict[str, list[float]] = {side.name: [] for side in sides}
        for side in bench.turns(self.name, sides):
            loads[side.name].append(side.restart())
        medians = {name: statistics.median_high(each) for name, each in loads.items()}

        count = bench.options.rate or PEAK_WRITES_PER_SECOND
        writes = itertools.islice(itertools.cycle(population.playing(WRITES)), count)
        second = list(dialects.volleys(dialects.resp, writes, BATCH_SCORES))
        replays = []
        for _ in bench.turns(f"{self.name}, after kill -9", [node]):
            node.wait_until_owner()
            node.checkpoint()
            with connected(node.endpoint("resp"), LOADING_CLIENTS) as clients:
                node.points += closed_loop(clients, iter(second), math.inf).points
            node.restart(signal.SIGKILL)
            replays.append(node.replay_ms())
        node.check_totals()
        bench.close()  # no other scenario should meet servers that have just tidied their memory

        replay_target = Target("at most", 100, relative=False)
        return Outcome(
            self.name,
            [
                against_best("Loading at start", "ms", medians.pop(NAME), Target("at most", 0.5), medians),
                Row(f"Replaying {count:,} writes", "ms", statistics.median_high(replays), replay_target),
            ],
        )
