"""The load test's arithmetic, its checks, and tiny runs from end to end. Nothing here asserts a speed."""

import asyncio
import itertools
import json
import math
import signal
import socket
import subprocess
import sys
import threading
import time
from collections import Counter
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import httpx
import psutil
import pytest
from click.testing import CliRunner
from prometheus_client import generate_latest

from leaderboard.metrics import Metrics
from loadtest import __main__ as command_line, dialects, soak, spike
from loadtest.closing import longest_pause_ms
from loadtest.errors import Failed, Skipped
from loadtest.generator import HttpClient, RespClient, Stream, open_loop, paced
from loadtest.ours import Address, Ours
from loadtest.report import write_report
from loadtest.results import Moment, Outcome, Row, Run, Target, against_best, median_run
from loadtest.scenarios import CHOICES
from loadtest.stats import Scrape, percentiles_ms
from loadtest.unruly import pause_asked_for
from loadtest.workloads import WRITES, Population, Variant
from tests.support.api import ADMIN_KEY

ROOT = Path(__file__).parents[1]
TINY = ["--players", "1000", "--duration", "0.1", "--repeats", "1", "--connections", "20"]


def test_percentiles_are_by_nearest_rank():
    seconds = [number / 1000 for number in range(1000, 0, -1)]
    assert percentiles_ms(seconds) == pytest.approx({50: 500, 90: 900, 99: 990, 99.9: 999, 100: 1000})
    assert set(percentiles_ms([0.25]).values()) == {250}


def test_a_histogram_gives_the_upper_edge_for_what_came_between_two_scrapes():
    metrics = Metrics()

    def scrape():
        return Scrape.parse(generate_latest(metrics.registry).decode())

    metrics.view_lag_seconds.observe(4)
    before = scrape()
    for seconds in [0.0015] * 99 + [0.03]:
        metrics.view_lag_seconds.observe(seconds)
    metrics.cache_hits.count += 7
    between = scrape() - before
    assert (between.bound_ms("view_lag", 99), between.bound_ms("view_lag", 100)) == (2, 50)
    assert (between.bound_ms("gc_pause", 100), between.count("cache_hits")) == (0, 7)


def test_the_hardest_peer_is_the_one_to_beat():
    peers = {"Redis": 100.0, "Valkey": 200.0}
    speed = against_best("", "/s", 500, Target("at least", 3), peers)
    size = against_best("", "B", 75, Target("at most", 0.75), peers)
    assert (speed.other_name, speed.ratio, speed.verdict) == ("Valkey", 2.5, "missed")
    assert (size.other_name, size.ratio, size.verdict) == ("Redis", 0.75, "met")
    assert against_best("", "/s", 500, Target("at least", 3), {}).verdict == "no peer"
    assert Row("", "ms", 3.1, Target("at most", 3, relative=False), other=100).verdict == "missed"


def test_a_figure_without_a_target_is_also_compared_with_the_best_peer():
    peers = {"Redis": 100.0, "Valkey": 200.0}
    assert [against_best("", unit, 150, None, peers).other_name for unit in ("/s", "ms")] == ["Valkey", "Redis"]


def test_the_median_turn_counts():
    assert median_run([Run(rate, {}, {}, None) for rate in (9, 1, 5)]).per_second == 5


def test_two_comparisons_in_one_scenario_are_both_drawn_and_named(tmp_path):
    runs = {name: [Run(5, {50: 1, 99: 2}, {}, None)] for name in "abcd"}
    rows = [Row("Ranks", "/s", 5, None, 5, "b"), Row("Pages", "/s", 5, None, 5, "d")]
    write_report(tmp_path, {}, [Outcome("groups", rows, runs)], [])
    page = (tmp_path / "report.html").read_text()
    assert (page.count("<polyline"), page.count("<figcaption>Ranks; Pages<")) == (4, 2)


def test_a_timeline_without_writes_has_no_chart_of_their_latency(tmp_path):
    write_report(tmp_path, {}, [Outcome("spike", timelines={"it": [Moment(0.5, 0, 1, None)]})], [])
    page = (tmp_path / "report.html").read_text()
    assert ("Read p99" in page, "Write p99" in page) == (True, False)


def test_the_ramp_rises_and_then_holds():
    per_second = Counter(math.ceil(round(due, 6)) for due in spike.ramp(100, 12))
    assert [per_second[second] for second in range(1, 14)] == [25, 75, *[100] * 10, 0]


def test_a_pool_reaches_every_player_once():
    population = Population(5000)
    players = [player for _, _, player, _ in population.playing(WRITES)]
    assert sorted(players) == [player for _, _, player, _ in population.loading()] != players
    assert {len(population.player(entry)) for entry in (0, 1_199_999, 11_999_999)} == {14}
    assert len(Population(1, ids="uuid").player(0)) == 36
    assert Variant(times=5_000_000 / 1_200_000, board_size=50).of(1_200_000).boards == 100_000


def test_each_rising_write_is_a_new_best():
    population = Population(1000, scores="rising")
    scores = {player: score for _, _, player, score in population.loading()}
    for _, _, player, points in list(population.playing(WRITES)) * 2:
        assert scores[player] + points > max(scores.values())
        scores[player] += points


def test_idempotency_keys_never_repeat():
    volley = dialects.Api(b"/v1/games/g", b"")([("add", b"arena", b"ada", 1)])
    assert len(set(itertools.islice(dialects.with_idempotency_keys(itertools.repeat(volley)), 50))) == 50


@contextmanager
def talking(kind):
    near, far = socket.socketpair()
    with near, far:
        yield kind(near), far


def receive_in_pieces(kind, lines, pieces):
    with talking(kind) as (client, server):
        client.send(b"request", lines, 0)
        return [server.sendall(piece) or client.receive() for piece in pieces]


@pytest.mark.parametrize(
    ("kind", "lines", "reply"),
    [
        (RespClient, 3, b"$2\r\n15\r\n:7\r\n"),
        (HttpClient, 0, b'HTTP/1.1 200 OK\r\ncontent-length: 20\r\n\r\n{"next_cursor":null}'),
        (HttpClient, 0, b'HTTP/1.1 200 OK\r\nContent-Length: 14\r\nETag: "1"\r\n\r\n{"ZREVRANK":3}'),
    ],
)
def test_a_reply_ends_with_its_last_byte_wherever_it_is_cut(kind, lines, reply):
    for cut in range(1, len(reply)):
        assert receive_in_pieces(kind, lines, [reply[:cut], reply[cut:]]) == [False, True]


@pytest.mark.parametrize(
    ("kind", "reply"),
    [
        (RespClient, b":1\r\n-READONLY no\r\n"),
        (RespClient, b":1\r\n$-1\r\n"),
        (RespClient, b":1\r\n:2\r\n:3\r\n"),
        (HttpClient, b"HTTP/1.1 503 Service Unavailable\r\ncontent-length: 2\r\n\r\n{}"),
        (HttpClient, b"HTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\n{}{}"),
        (HttpClient, b'HTTP/1.1 200 OK\r\nContent-Length: 17\r\n\r\n{"ZREVRANK":null}'),
        (HttpClient, b'HTTP/1.1 200 OK\r\nContent-Length: 25\r\n\r\n{"ZINCRBY":[false,"ERR"]}'),
    ],
)
def test_a_refusal_fails_the_scenario(kind, reply):
    with pytest.raises(Failed):
        receive_in_pieces(kind, 2, [reply])


def test_an_open_loop_counts_the_wait_for_a_connection():
    delay_seconds = 0.02

    def answer_slowly(server):
        for _ in range(5):
            server.recv(1)
            time.sleep(delay_seconds)
            server.sendall(b":1\r\n")

    with talking(RespClient) as (client, server):
        threading.Thread(target=answer_slowly, args=(server,), daemon=True).start()
        stream = Stream([client], itertools.repeat((b"x", 1, 1, 3)), [0.0] * 5)
        open_loop([stream])
    assert (stream.operations, stream.points) == (5, 15)
    assert stream.latencies()[-1] >= 5 * delay_seconds


def test_a_rate_too_low_to_fill_a_batch_is_not_waited_for():
    with pytest.raises(Skipped, match="100 s to fill"):
        paced([], iter([]), 1.2, 10 / 1000)


def test_points_on_the_wrong_player_are_noticed():
    with pytest.raises(Failed, match=r"2 players: ada has 1\.0, not 2"):
        spike.check_scores("it", {b"ada": 1.0, b"bo": 2.0}, {b"ada": 2, b"bo": 1})


def test_a_pause_is_a_time_with_something_due_and_nothing_answered():
    assert longest_pause_ms([(0, 1), (50, 52), (90, 91)]) == 2000
    assert longest_pause_ms([(0, 3), (0, 6), (0, 10), (9, 11)]) == 4000
    assert longest_pause_ms([(5, 6), (0, 7)]) == 6000


@pytest.mark.parametrize(("growth", "verdict"), [(0, "met"), (0.05, "missed")])
def test_the_soak_notices_what_creeps_up_and_excuses_warming_up(growth, verdict):
    levels = [0.1] * 10 + [1 + growth * number for number in range(90)]
    rounds = [soak.Round(Moment(0, 0, level, level), 2**20 * level, level, 10, 30 * level) for level in levels]
    assert [row.verdict for row in soak.late_against_early(rounds)] == [verdict] * 4


def test_the_soak_runs_only_when_asked_for():
    assert {name for name, chosen in CHOICES.items() if CHOICES["soak"][0] in chosen} == {"soak", "endurance"}


def test_under_overload_a_refusal_must_be_certain_and_say_when_to_come_back():
    head, body = b"HTTP/1.1 503 Service Unavailable\r\nretry-after: 2\r\n\r\n", b'{"outcome":"refused"}'
    assert pause_asked_for(head, body) == 2
    for reply in ((head.replace(b"retry", b"x"), body), (head, body.replace(b"refused", b"unknown"))):
        with pytest.raises(Failed):
            pause_asked_for(*reply)


def test_an_uncompiled_server_is_not_measured(tmp_path, monkeypatch):
    monkeypatch.setattr(command_line, "COMPILED", False)
    result = CliRunner().invoke(command_line.main, ["--output", str(tmp_path / "report")])
    assert (result.exit_code, list(tmp_path.iterdir())) == (1, [])
    assert "not compiled" in result.output


@pytest.mark.parametrize(("key", "folder", "blamed"), [("clé", "report", "--key"), ("key", "file/report", "--output")])
def test_an_unusable_option_is_named(tmp_path, key, folder, blamed):
    (tmp_path / "file").touch()
    with socket.socket() as nobody:
        nobody.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{nobody.getsockname()[1]}"
        result = CliRunner().invoke(command_line.main, ["--url", url, "--key", key, "--output", str(tmp_path / folder)])
    assert (result.exit_code, f"Invalid value for {blamed}" in result.output) == (2, True)


def loadtest(output, *arguments):
    command = [sys.executable, "-m", "loadtest", "--output", output, *arguments]
    return subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)


def results_of(output, *arguments):
    process = loadtest(output, *TINY, *arguments)
    printed, _ = process.communicate()
    assert process.returncode == 0, printed
    assert sorted(path.name for path in output.iterdir()) == ["report.html", "results.json"]
    return {each["scenario"]: each for each in json.loads((output / "results.json").read_text())["scenarios"]}


async def test_a_lost_write_is_noticed(node):
    def lose_one():
        with ExitStack() as stack:
            ours = Ours(Address(httpx.URL(node.api.url), None, ADMIN_KEY), stack)
            ours.hold(Population(1500), "http")
            ours.check_totals()
            ours.points += 1
            with pytest.raises(Failed, match="but acknowledged"):
                ours.check_totals()

    await asyncio.to_thread(lose_one)


async def test_a_tiny_run_gives_figures_and_leaves_the_users_server_as_it_was(node, tmp_path):
    """CI also runs most of the other scenarios, at this size."""
    measured = ["write-http", "closing", "presence"]
    options = ["--url", node.api.url, "--key", ADMIN_KEY, "--no-peers", "--rate", "5000"]
    options += [f"--scenario={name}" for name in (*measured, "write-resp", "memory")]
    results = await asyncio.to_thread(results_of, tmp_path, *options)
    assert all(results[name]["rows"][0]["ours"] > 0 for name in measured)
    assert "--resp-port" in results["write-resp"]["skipped"]
    assert "--url" in results["memory"]["skipped"]
    assert "<polyline" in (tmp_path / "report.html").read_text()
    assert (await node.api.read("/v1/games"))["games"] == [{"id": "default", "version": 0}]


def test_a_run_under_nohup_outlives_its_terminal():
    script = "import signal, loadtest.__main__ as it; it._prepare_process(); signal.raise_signal(signal.SIGHUP)"
    subprocess.run(["nohup", sys.executable, "-c", script], cwd=ROOT, capture_output=True, check=True)


def test_an_interrupted_run_leaves_nothing_behind(tmp_path):
    with loadtest(
        tmp_path, "--scenario", "rank-http", "--players", "1000", "--rate", "10", "--duration", "60", "--no-peers"
    ) as run:
        assert any("turn 1" in line for line in run.stdout)
        servers = psutil.Process(run.pid).children(recursive=True)
        for number in [signal.SIGTERM, *[signal.SIGINT] * 100]:  # an impatient user
            run.send_signal(number)
            time.sleep(0.002)
        run.communicate()
    assert servers
    for server in servers:
        with suppress(psutil.NoSuchProcess):
            assert server.status() == psutil.STATUS_ZOMBIE
    assert not list(tmp_path.iterdir())
