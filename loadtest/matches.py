"""Snapshots beside a fenced UPDATE under pgbench, and a period's rewards while scores flow."""

import itertools
import math
import re
import shutil
import statistics
import subprocess
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from random import Random

import psutil
import psycopg
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from .bench import Bench
from .dialects import Volley, volleys
from .errors import Failed, Skipped
from .generator import connected, paced
from .ours import NAME, Node, Ours
from .processes import wait_until
from .results import Outcome, Row, Target, median_run
from .sides import BATCH_SCORES
from .spike import PEAK_WRITES_PER_SECOND
from .throughput import BATCHES, HTTP_SINGLES, TURN_SECONDS, take_turn
from .workloads import WRITES, Population

MATCHES_PER_CLIENT = 16
MATCHES = MATCHES_PER_CLIENT * HTTP_SINGLES.clients
# A changing number after it makes 1 KB. Without one, Postgres would leave the unchanged bytes out of its WAL.
SNAPSHOT = Random(5).randbytes(505).hex()
PGBENCH_TABLE = """
CREATE TABLE plain_matches (id integer PRIMARY KEY, token bigint, sequence bigint, snapshot text) WITH (fillfactor = 50)
"""
PGBENCH_SCRIPT = f"""\\set id :client_id * {MATCHES_PER_CLIENT} + random(0, {MATCHES_PER_CLIENT - 1})
\\set mark random(100000000000, 999999999999)
UPDATE plain_matches SET sequence = sequence + 1, snapshot = :snapshot || :mark WHERE id = :id AND token = 1;
"""

WINNERS_PERCENT = 10
PAYING_SECONDS = 10.0
LOOK_EVERY_SECONDS = 0.1
SPELL_SECONDS = 0.5


@dataclass(frozen=True)
class Snapshots:
    name: str

    def run(self, bench: Bench) -> Outcome:
        node = bench.node()
        bench.say(f"{self.name}: preparing")
        node.start_with({})
        for match in range(MATCHES):
            node.call("POST", f"/matches/{match}/claim", json={"node": "loadtest"})
        numbers = itertools.count()
        source = _snapshots(node, numbers)
        runs, plain = [], []
        with psycopg.connect(node.postgres.url, autocommit=True) as connection:
            connection.execute(PGBENCH_TABLE)
            connection.execute("INSERT INTO plain_matches SELECT generate_series(0, %s), 1, 0", [MATCHES - 1])
            for _ in bench.turns(self.name, [node]):
                runs.append(take_turn(bench, node, HTTP_SINGLES, source))
                plain.append(_pgbench(node, math.ceil(bench.options.duration or TURN_SECONDS)))
            saved = connection.execute("SELECT sum(sequence) FROM leaderboard.matches").fetchall()[0][0]
        if saved != (sent := next(numbers)):
            raise Failed(f"{sent:,} snapshots were acknowledged, but the matches' sequences add up to {saved:,}.")
        bench.close()
        target = None if bench.options.rate else Target("at least", 2)
        label, ours = "1 KB snapshots, HTTP, 64 clients", median_run(runs).per_second
        note = (
            f"Both spread their writes over {MATCHES:,} matches, in the same Postgres. pgbench sends a prepared "
            f"UPDATE over its Unix socket, and its turns gave {', '.join(f'{rate:,.0f}' for rate in plain)} a second."
        )
        row = Row(label, "/s", ours, target, statistics.median_low(plain), "pgbench")
        return Outcome(self.name, [row], {NAME: runs}, notes=[note])


def _snapshots(ours: Ours, numbers: Iterator[int]) -> Iterator[Volley]:
    """Sequences are padded to one width, so that each request is its match's head and a tail."""
    api, tail = ours.api(admin=True), b'%12d","sequence":%12d}'
    body = b'{"token":1,"snapshot":"' + SNAPSHOT.encode() + (blank := tail % (0, 0))
    heads = [api.post(b"matches/%d/snapshot" % match, body, b"PUT").removesuffix(blank) for match in range(MATCHES)]
    for number in numbers:
        yield heads[number % MATCHES] + tail % (number, number // MATCHES + 1), 0, 1, 0


def _pgbench(node: Node, seconds: int) -> float:
    beside_postgres = str(Path(psutil.Process(node.postgres.pid).exe()).parent)
    if not (program := shutil.which("pgbench", path=beside_postgres) or shutil.which("pgbench")):
        raise Skipped("pgbench is not on PATH. Get it with `apt install postgresql`.")
    given = conninfo_to_dict(node.postgres.url)  # it has options that an older pgbench does not know
    address = make_conninfo("", **{name: given[name] for name in ("host", "port", "user", "dbname")})
    options = ["--no-vacuum", "--protocol=prepared", f"--client={HTTP_SINGLES.clients}", f"--time={seconds}"]
    command = [program, *options, "--file=-", f"--define=snapshot={SNAPSHOT}", address]
    done = subprocess.run(command, input=PGBENCH_SCRIPT, capture_output=True, text=True, check=False)
    if done.returncode or not (rate := re.search(r"tps = ([\d.]+)", done.stdout)):
        raise Failed(f"pgbench failed: {done.stderr[-300:]}")
    return float(rate[1])


@dataclass(frozen=True)
class Rewards:
    name: str

    def run(self, bench: Bench) -> Outcome:
        bench.say(f"{self.name}: preparing")
        ours, population = bench.ours(), Population(bench.options.players)
        ours.start_with({"arena": {"rewards": [{"top_percent": WINNERS_PERCENT, "currency": "gold", "amount": 1}]}})
        ours.fill(population, "http")
        source = itertools.cycle(list(volleys(ours.api(), population.playing(WRITES), BATCH_SCORES)))
        rate = bench.options.rate or PEAK_WRITES_PER_SECOND
        bench.settle([ours])
        bench.say(f"{self.name}: closing")
        spells = []
        with ThreadPoolExecutor(1) as watcher, connected(ours.endpoint("http"), BATCHES.clients) as clients:
            watching = watcher.submit(_close_and_watch, ours)
            while not watching.done():
                spells.append((paced(clients, source, SPELL_SECONDS, rate / BATCH_SCORES), time.perf_counter()))
            closed, settled, paid = watching.result()

        winners = math.ceil(bench.options.players * WINNERS_PERCENT / 100)
        books = ours.call("GET", "/audit").json()
        totals = books["currencies"].get("gold", {})
        if (books["balanced"], totals.get("wallets"), totals.get("transfers")) != (True, winners, winners):
            raise Failed(f"{winners:,} players won 1 each, but the audit says {books}.")
        during = [(tally, ended) for tally, ended in spells if ended > settled]
        flow = sum(tally.operations for tally, _ in during) / (during[-1][1] - during[0][0].started)
        rows = [
            Row(f"{winners:,} winners paid", "s", paid - settled, Target("at most", PAYING_SECONDS, relative=False)),
            Row("Scores meanwhile", "/s", flow),
            Row("From the close, with archiving", "s", paid - closed),
        ]
        note = (
            f"One turn, with up to {rate:,} scores/s throughout. "
            "Paying is timed from the event `period.closed` until the queue is empty."
        )
        return Outcome(self.name, rows, notes=[note])


def _close_and_watch(ours: Ours) -> tuple[float, float, float]:
    """When the period was closed, the earliest that it can have settled, and when its last reward was paid."""
    closed = unsettled = time.perf_counter()
    ours.call("POST", "/boards/arena/periods/1/close")

    def has_any(name: str) -> bool:
        time.sleep(LOOK_EVERY_SECONDS)
        return bool(ours.call("GET", f"/{name}", params={"limit": 1}).json()[name])

    def has_settled() -> bool:
        nonlocal unsettled
        asked = time.perf_counter()
        if not (found := has_any("events")):
            unsettled = asked
        return found

    wait_until(has_settled, "the period to settle")
    wait_until(lambda: not has_any("jobs"), "the rewards to be paid")
    return closed, unsettled, time.perf_counter()
