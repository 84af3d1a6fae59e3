"""Presence: heartbeats against rank reads, from the same clients for the same players."""

import itertools
from dataclasses import dataclass

from . import dialects
from .bench import Bench
from .results import Outcome
from .throughput import HTTP_SINGLES, Load, rate_row, take_turns
from .workloads import RANKS, Population


@dataclass(frozen=True)
class Heartbeats:
    name: str

    def run(self, bench: Bench) -> Outcome:
        ours, population = bench.ours(), Population(bench.options.players)
        bench.say(f"{self.name}: preparing")
        ours.hold(population, "http")
        api, players = ours.api(), list(map(population.player, population.turns()))
        beats = [(api.post(b"presence/" + player, b'{"ttl_seconds":600}', b"PUT"), 0, 1, 0) for player in players]
        ranks = list(dialects.volleys(api, population.playing(RANKS), 1))
        loads = {
            "heartbeats": Load(ours, HTTP_SINGLES, itertools.cycle(beats)),
            "rank reads": Load(ours, HTTP_SINGLES, itertools.cycle(ranks)),
        }
        runs = take_turns(bench, self.name, loads)
        ours.call("GET", f"/presence/{players[0].decode()}")  # a 404 fails the scenario
        return Outcome(self.name, [rate_row(bench, "Heartbeats, HTTP, 64 clients", runs, "heartbeats", 1)], runs)
