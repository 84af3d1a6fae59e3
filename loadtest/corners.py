"""Times the less usual operations beside the peers, and how long the large ones keep others waiting."""

import itertools
import random
import statistics
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass

from leaderboard import limits

from . import corner_cases as cases
from .bench import Bench
from .corner_cases import Case
from .dialects import Volley, command
from .errors import Failed, Skipped
from .generator import READ_BYTES, Client, Endpoint, HttpClient, Protocol, closed_loop, connected
from .ours import NAME, Node
from .results import Outcome, Row, Target, against_best
from .sides import Side
from .workloads import HIGHEST_FIRST_SCORE, Population

TURN_SECONDS = 0.2
CLIENTS = 16
PIPELINED_USES = 64
PREPARED_USES = 16_384
WATCHED_USES = 5
HALF = Target("at least", 0.5)
HOLD = Target("at most", 10, relative=False)

_END = b"end of replies"


class _EchoClient(Client):
    """Finds the end of any replies by an echo sent after them."""

    __slots__ = ()

    def receive(self) -> bool:
        data = (self.head or b"\n") + self.socket.recv(READ_BYTES)
        if b"\n-" in data or data == (self.head or b"\n"):
            raise Failed(f"The server answered {data[data.find(b'-') :][:300]!r}.")
        is_done = data.endswith(_END + b"\r\n")
        self.head = b"" if is_done else data[-2 * len(_END) :]
        return is_done


class Draws(dict[str, object]):
    """The values of one use of a request. A name keeps its value within the use."""

    _serials = itertools.count()

    def __init__(self, population: Population, chance: random.Random, game: str) -> None:
        super().__init__(games="/v1/games", own=game)
        self._population = population
        self._chance = chance

    def _player(self) -> str:
        return self._population.player(self._chance.randrange(self._population.entries)).decode()

    def _list(self, form: str, count: int, between: str) -> str:
        return between.join(form % self._player() for _ in range(count))

    def __missing__(self, name: str) -> object:
        chance = self._chance
        makers: dict[str, Callable[[], object]] = {
            "player": self._player,
            "place": lambda: chance.randrange(self._population.entries),
            "score": lambda: chance.randrange(HIGHEST_FIRST_SCORE),
            "few": lambda: chance.randrange(cases.SMALL_KEYS),
            "member": lambda: self._population.player(chance.randrange(cases.SMALL_KEY_MEMBERS)).decode(),
            "game": lambda: chance.randrange(game_count(self._population)),
            "serial": lambda: next(self._serials),
            "players": lambda: self._list("%s", cases.LISTED_PLAYERS, " "),
            "pairs": lambda: self._list(f"{self['score']} %s", cases.LISTED_PLAYERS, " "),
            "friends": lambda: self._list('"%s"', cases.FRIENDS, ","),
            "ranks_of_friends": lambda: self._list("ZREVRANK arena %s WITHSCORE", cases.FRIENDS, "; "),
            "batch": lambda: self._list('{"player":"%s","score":7}', limits.BATCH_SCORES, ","),
        }
        stem, _, more = name.partition("_and_")
        self[name] = int(str(self[stem])) + int(more) if more else makers[name.rstrip("23")]()
        return self[name]


def game_count(population: Population) -> int:
    return min(cases.GAMES, population.entries // 100)


def _commands(script: str) -> bytes:
    return b"".join(command(*line.encode().split()) for line in script.split("; "))


def _echo_clients(stack: ExitStack, endpoint: Endpoint, count: int) -> list[Client]:
    return [_EchoClient(stack.enter_context(endpoint.connect())) for _ in range(count)]


def _run_script(side: Side, lines: Iterator[str]) -> None:
    scripts = iter(lambda: "; ".join(itertools.islice(lines, 1000)), "")
    with ExitStack() as stack:
        source = ((_commands(script) + command(b"ECHO", _END), 0, 1, 0) for script in scripts)
        closed_loop(_echo_clients(stack, side.endpoint("resp"), 4), source, float("inf"))


def _other_keys(population: Population) -> Iterator[str]:
    chance, size = random.Random(6), population.entries
    for entry in range(0, size, 4):
        yield f"ZADD half {chance.randrange(HIGHEST_FIRST_SCORE)} {population.player(entry).decode()} 9 other:{entry}"
    for entry in range(0, size, 8):
        player = population.player(entry).decode()
        yield f"HSET names {player} name{entry}; ZADD words 0 {player}"
    for key in range(cases.SMALL_KEYS):
        members = (population.player(entry).decode() for entry in range(cases.SMALL_KEY_MEMBERS))
        yield f"ZADD few:{key} " + " ".join(f"{chance.randrange(HIGHEST_FIRST_SCORE)} {member}" for member in members)
        yield f"HSET card:{key} name name{key} country SE level 1 avatar avatar{key}.png"
    yield from (f"ZADD capped {entry} early:{entry}" for entry in range(cases.CAPPED_MEMBERS))


@dataclass(frozen=True)
class _Sender:
    """Sends a case's requests to one server."""

    side: Side
    protocol: Protocol
    template: str
    population: Population

    def volleys(self, uses: int, depth: int) -> list[Volley]:
        chance, game = random.Random(self.template), getattr(self.side, "game", "")
        scripts = [self.template.format_map(Draws(self.population, chance, game)) for _ in range(uses)]
        if self.protocol == "resp":
            groups = ("; ".join(scripts[at : at + depth]) for at in range(0, uses, depth))
            return [(_commands(group) + command(b"ECHO", _END), 0, depth, 0) for group in groups]
        lines = [(line, at == 0) for script in scripts for at, line in enumerate(script.split("; "))]
        return [(self._request(line), 0, int(is_first), 0) for line, is_first in lines]

    def _request(self, line: str) -> bytes:
        if not isinstance(self.side, Node):
            return b"GET /%b HTTP/1.1\r\nHost: 127.0.0.1\r\n\r\n" % line.replace(" ", "/").encode()
        method, path, body = [*line.encode().split(b" ", 2), b""][:3]
        headers = self.side.api(admin=True).headers
        return b"%b %b HTTP/1.1\r\n%bContent-Length: %d\r\n\r\n%b" % (method, path, headers, len(body), body)

    def clients(self, stack: ExitStack, count: int) -> list[Client]:
        endpoint = self.side.endpoint(self.protocol)
        if self.protocol == "resp":
            return _echo_clients(stack, endpoint, count)
        return [HttpClient(stack.enter_context(endpoint.connect())) for _ in range(count)]

    def rate(self, case: Case, source: Iterator[Volley], seconds: float) -> float:
        with ExitStack() as stack:
            clients = self.clients(stack, 1 if case.is_large else CLIENTS)
            started, uses = time.perf_counter(), 0
            while not uses or (case.is_large and time.perf_counter() < started + seconds):
                whole_use = itertools.islice(source, 1 if self.protocol == "resp" else self.template.count("; ") + 1)
                some = (whole_use, float("inf")) if case.is_large else (source, seconds)
                uses += closed_loop(clients, *some).operations
            self.side.catch_up()
            return uses / (time.perf_counter() - started)

    def hold_ms(self, case: Case, source: Iterator[Volley]) -> float:
        """The longest that another client waits for a trivial read, during the median use."""
        holds = []
        with connected(self.side.endpoint("resp"), 1) as bystander:
            for _ in range(1 if case.is_whole_set else WATCHED_USES):
                use = threading.Thread(target=self.rate, args=(case, source, 0))
                use.start()
                waits = [0.0]
                while use.is_alive():
                    waits += closed_loop(bystander, iter([(command(b"PING"), 1, 1, 0)]), 0).latencies
                    time.sleep(0.0005)
                holds.append(1000 * max(waits))
        return statistics.median_high(holds)


@dataclass(frozen=True)
class Corners:
    name: str
    protocol: Protocol

    def run(self, bench: Bench) -> Outcome:
        population = Population(bench.options.players)
        bench.close()
        node, outcome = bench.node(), Outcome(self.name)
        for side in (node, *bench.peers()):
            bench.say(f"{self.name}: preparing {side.name}")
            side.hold(population, self.protocol)
            if self.protocol == "resp":
                _run_script(side, _other_keys(population))
        if self.protocol == "http":
            _add_boards_and_games(node, population)
        for case in cases.RESP_CASES if self.protocol == "resp" else cases.HTTP_CASES:
            bench.say(f"{self.name}: {case.label}")
            outcome.rows += self._rows(bench, case, population)
        bench.close()
        return outcome

    def _rows(self, bench: Bench, case: Case, population: Population) -> Iterator[Row]:
        senders = [_Sender(bench.node(), self.protocol, case.request, population)]
        for peer in bench.peers() if case.on_peer else ():
            with suppress(Skipped):  # Webdis takes one command at a time
                protocol = "resp" if case.on_peer == "{ranks_of_friends}" else self.protocol
                peer.endpoint(protocol)
                senders.append(_Sender(peer, protocol, case.on_peer or "", population))
        uses, depth = min(PREPARED_USES, population.entries // 4), PIPELINED_USES
        if case.is_large:  # pages must be too many for the cache, and lists are slow to make
            uses, depth = uses // 16 if "{place}" in case.request else 8, 1
        sources = {sender: itertools.cycle(sender.volleys(uses - uses % depth, depth)) for sender in senders}
        rates: dict[str, list[float]] = {sender.side.name: [] for sender in senders}
        for _ in range(bench.options.repeats):
            for sender, source in sources.items():
                if case.is_whole_set:
                    bench.settle([each.side for each in senders])
                rates[sender.side.name].append(sender.rate(case, source, bench.options.duration or TURN_SECONDS))
        medians = {name: statistics.median_low(each) for name, each in rates.items()}
        yield against_best(case.label, "/s", medians.pop(NAME), HALF if case.on_peer else None, medians)
        if case.is_large:
            held = senders[0].hold_ms(case, sources[senders[0]])
            yield Row("  holds others up for", "ms", held, None if case.is_whole_set else HOLD)


def _add_boards_and_games(node: Node, population: Population) -> None:
    node.call("PUT", "/boards/dense", json={"operator": "sum", "ranking": "dense"})
    node.fill(Population(population.entries, name=b"dense"), "http")
    lines = 'PUT {games}/game%d; PUT {games}/game%d/boards/arena {{"operator":"sum"}}'
    for game in range(game_count(population)):
        sender = _Sender(node, "http", lines % (game, game), population)
        with ExitStack() as stack:
            closed_loop(sender.clients(stack, 1), iter(sender.volleys(1, 1)), float("inf"))
