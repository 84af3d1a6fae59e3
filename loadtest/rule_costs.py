"""What a board's rules cost: feeds against Redis, and segments, leagues and windows against a plain board."""

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from . import dialects
from .bench import Bench
from .dialects import Volley
from .ours import NAME
from .results import Outcome
from .throughput import BATCHES, HTTP_SINGLES, PIPELINED, Load, rate_row, take_turns
from .workloads import WRITES, Operation, Population

COUNTRIES = 200
LEAGUE_PLAYERS = 50


@dataclass(frozen=True)
class Feeds:
    name: str

    def run(self, bench: Bench) -> Outcome:
        ours, peers = bench.ours(), bench.peers()
        boards = [Population(bench.options.players, name=name) for name in (b"daily", b"weekly", b"all-time")]
        daily = boards[0]
        now = datetime.now(UTC).isoformat(timespec="seconds")  # so that no period ends during the test
        bench.say(f"{self.name}: preparing")
        ours.start_with(
            {
                "all-time": {},
                "weekly": {"reset": {"every": "P7D", "from": now}},
                "daily": {"reset": {"every": "P1D", "from": now}, "feeds": ["weekly", "all-time"]},
            }
        )
        ours.fill(daily, "http")
        batches = dialects.volleys(ours.api(), daily.playing(WRITES), BATCHES.depth)
        loads = {NAME: Load(ours, BATCHES, itertools.cycle(list(batches)))}

        def to_each_board(operations: Sequence[Operation]) -> Volley:
            copies = [(kind, board.name, player, number) for kind, _, player, number in operations for board in boards]
            data, lines, _, points = dialects.resp(copies)
            return data, lines, len(operations), points // len(boards)

        pipelines = list(dialects.volleys(to_each_board, daily.playing(WRITES), PIPELINED.depth)) if peers else []
        for peer in peers:
            peer.held = None
            peer.clear("resp")
            peer.fill(daily, "resp", to_each_board)
            loads[peer.name] = Load(peer, PIPELINED, itertools.cycle(pipelines))
        runs = take_turns(bench, self.name, loads)
        for load, board in itertools.product(loads.values(), boards):
            load.side.check_board(board, load.shape.protocol, load.side.points)
        row = rate_row(bench, "Submissions that feed three boards", runs, NAME, 2)
        return Outcome(self.name, [row], runs, notes=["For the peers, a submission is three pipelined ZINCRBYs."])


@dataclass(frozen=True)
class Groups:
    name: str

    def run(self, bench: Bench) -> Outcome:
        ours, plain = bench.ours(), Population(bench.options.players)
        leagues = {"size": LEAGUE_PLAYERS, "tiers": ["bronze", "silver"], "promote": 10, "demote": 10}
        bench.say(f"{self.name}: preparing")
        ours.start_with({"arena": {}, "grouped": {"segments": ["country"], "leagues": leagues}})
        api = ours.api()

        def country(player: bytes) -> int:
            return int(player[-7:]) % COUNTRIES

        def with_countries(operations: Sequence[Operation]) -> Volley:
            item = b'{"player":"%b","score":%d,"segments":{"country":"c%d"}}'
            items = b",".join([item % (player, score, country(player)) for _, _, player, score in operations])
            return api.post(b"scores", b'{"board":"grouped","scores":[%b]}' % items), 0, len(operations), 0

        def reading(paths: Iterable[bytes]) -> Load:
            return Load(ours, HTTP_SINGLES, itertools.cycle([api.get(b"boards/" + path) for path in paths]))

        ours.fill(plain, "http")
        ours.fill(plain, "http", with_countries)
        turns = plain.turns()
        players = list(map(plain.player, turns))
        in_segment = (b"grouped/entries/%b?segment=country:c%d" % (each, country(each)) for each in players)
        ranks = {"segment": reading(in_segment), "plain rank": reading(b"arena/entries/" + each for each in players)}
        rank_runs = take_turns(bench, self.name, ranks)
        offsets = (entry - entry % LEAGUE_PLAYERS for entry in turns)
        pages = {
            "league": reading(b"grouped/entries?league_of=" + each for each in players),
            "plain page": reading(b"arena/entries?limit=%d&offset=%d" % (LEAGUE_PLAYERS, each) for each in offsets),
        }
        page_runs = take_turns(bench, self.name, pages)
        rows = [
            rate_row(bench, "Rank in a segment, HTTP", rank_runs, "segment", 0.5),
            rate_row(bench, "A league's page, HTTP", page_runs, "league", 0.5),
        ]
        note = (
            f"{COUNTRIES} countries and {plain.entries // LEAGUE_PLAYERS:,} leagues, read at random. "
            "The plain pages are as long and as many as the leagues, on a board with no groups."
        )
        return Outcome(self.name, rows, rank_runs | page_runs, notes=[note])


@dataclass(frozen=True)
class Window:
    name: str

    def run(self, bench: Bench) -> Outcome:
        ours, plain = bench.ours(), Population(bench.options.players)
        bench.say(f"{self.name}: preparing")
        ours.start_with({"arena": {}, "hour": {"window": {"length": "PT1H", "step": "PT1M"}}})
        loads = {}
        for name, population in (("rolling hour", replace(plain, name=b"hour")), ("plain board", plain)):
            ours.fill(population, "http")
            batches = dialects.volleys(ours.api(), population.playing(WRITES), BATCHES.depth)
            loads[name] = Load(ours, BATCHES, itertools.cycle(list(batches)))
        runs = take_turns(bench, self.name, loads)
        row = rate_row(bench, "Writes to a rolling hour, batches", runs, "rolling hour", 0.5)
        return Outcome(self.name, [row], runs, notes=["The hour has just begun, so only its first steps hold scores."])
