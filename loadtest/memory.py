"""Memory per entry: how much a new process's resident memory grows when it takes the entries in."""

import time
from dataclasses import dataclass

from .bench import Bench
from .ours import Node
from .peers import Peer
from .results import Outcome, Target, against_best
from .workloads import Population, Variant

REST_SECONDS = 1.2  # allocators give freed memory back only after a while


def _rest(bench: Bench, side: Node | Peer) -> None:
    bench.settle([side])
    time.sleep(REST_SECONDS if bench.options.players > 100_000 else 0)


@dataclass(frozen=True)
class Memory:
    name: str
    label: str
    reader_at_most: float  # times the smaller peer, or the baseline
    owner_at_most: float | None
    baseline: "Memory | None" = None
    variant: Variant = Variant()  # noqa: RUF009  # it is frozen

    def run(self, bench: Bench) -> Outcome:
        population = self.variant.of(bench.options.players)
        baseline = bench.baseline(self.baseline) if self.baseline else None
        bench.close()
        node = bench.node()
        peers = [] if baseline else bench.peers()
        owner = self._growth(bench, node, population)
        others, allocated = {}, {}
        for peer in peers:
            before = peer.info("memory")["used_memory"]
            others[peer.name] = self._growth(bench, peer, population)
            allocated[peer.name] = (peer.info("memory")["used_memory"] - before) / population.entries

        bench.say(f"{self.name}: starting a reader")
        with bench.new_node(beside=node) as reader:
            before = reader.program.resident_bytes()
            reader.catch_up()
            _rest(bench, reader)
            read = (reader.program.resident_bytes() - before) / population.entries

        outcome = Outcome(self.name)
        figures = (("reader", read, self.reader_at_most), ("owner", owner, self.owner_at_most))
        for at, (role, figure, most) in enumerate(figures):
            compared = {baseline.scenario: baseline.rows[at].ours} if baseline else others
            target = Target("at most", most) if most else None
            outcome.rows.append(against_best(f"{self.label}, {role}", "B", figure, target, compared))
        outcome.notes = [
            f"{name} grew by {others[name]:.1f} B an entry, and its own used_memory by {size:.1f} B."
            for name, size in allocated.items()
        ]
        return outcome

    def _growth(self, bench: Bench, side: Node | Peer, population: Population) -> float:
        bench.say(f"{self.name}: loading {side.name}")
        side.clear("resp")
        before = side.program.resident_bytes()
        side.load(population, "resp")
        side.checkpoint()
        _rest(bench, side)
        return (side.program.resident_bytes() - before) / population.entries
