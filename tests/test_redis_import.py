"""`leaderboard import --from-redis`, between a real Redis and a real server."""

import asyncio
import math
import random
import re
import socket
import struct
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import pytest
import redis
from click.testing import CliRunner

from leaderboard.workers import cli, redis_keyspace, redis_transfer
from leaderboard.workers.redis_keyspace import Keyspace
from leaderboard.workers.redis_link import Link
from tests.support.api import ADMIN_KEY, Api, body_of
from tests.support.programs import succeed
from tests.support.resp import program, redis_port_of
from tests.support.server import PROGRAM, Server, make_certificates

PASSWORD = "hunter2-of-redis"
GUIDE = (Path(__file__).parent.parent / "docs" / "migrating.md").read_text()


@pytest.fixture(scope="module")
def redis_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [
        program("redis-server"),
        *f"--bind 127.0.0.1 --port {port} --requirepass {PASSWORD}".split(),
        "--save",
        "",
    ]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert any("Ready to accept" in line for line in process.stdout)
            yield port
        finally:
            process.kill()


@pytest.fixture(scope="module")
def server(redis_port, postgres, tmp_path_factory):
    arguments = ("--database-url", postgres.create_another().url, "--resp-port", 0)
    server = Server(tmp_path_factory.mktemp("importing"), *arguments)
    try:
        yield asyncio.run(server.start())
    finally:
        asyncio.run(server.close())


class Sides:
    def __init__(self, redis_port, server):
        self.http_url = server.api.url
        self.port = redis_port_of(server)
        self.source_url = f"redis://:{PASSWORD}@127.0.0.1:{redis_port}"
        self.target_url = f"redis://:{ADMIN_KEY}@127.0.0.1:{self.port}"
        self.source, self.target = redis.from_url(self.source_url), redis.from_url(self.target_url)

    def run(self, *arguments, status=0, **variables):
        environment = {"FROM_REDIS": self.source_url, "URL": self.http_url, "KEY": ADMIN_KEY, **variables}
        environment = {f"LEADERBOARD_{name}": value for name, value in {"ADMIN_KEY": None, **environment}.items()}
        result = CliRunner().invoke(cli.main, ["import", *arguments], env=environment, catch_exceptions=False)
        assert result.exit_code == status, result.output
        assert "hunter2" not in result.output
        assert ADMIN_KEY not in result.output
        return result.output

    def assert_same(self):
        assert contents(self.target) == contents(self.source)


@pytest.fixture
def sides(redis_port, server, monkeypatch):
    monkeypatch.setattr(cli.signal, "signal", lambda number, handler: None)
    monkeypatch.setattr(redis_keyspace, "BATCH_BYTES", 200 * 1024)
    monkeypatch.setattr(redis_transfer, "VERIFY_PAUSES_SECONDS", (0, 0.01))
    sides = Sides(redis_port, server)
    with sides.source, sides.target:
        sides.source.flushall()
        sides.target.flushall()
        yield sides


def contents(client):
    def value(key, kind):
        if kind == b"hash":
            return client.hgetall(key)
        return [(member, struct.pack("d", score)) for member, score in client.zrange(key, 0, -1, withscores=True)]

    kinds = {key: client.type(key) for key in client.keys()}  # noqa: SIM118
    return {key: (value(key, kind), client.pexpiretime(key)) for key, kind in kinds.items() if kind != b"string"}


@pytest.mark.parametrize("options", [(), ("--if-absent",), ("--repair",)])
def test_everything_arrives_exactly_and_twice_is_harmless(sides, options):
    chance = random.Random(1)
    doubles = [each for each in struct.unpack("1500d", chance.randbytes(12_000)) if not math.isnan(each)]
    edges = [math.inf, -math.inf, 5e-324, sys.float_info.max, 0.1, 2.0**53 + 2, 2.0**63, 0.0]
    sides.source.zadd(b"large\xff\r\n", {chance.randbytes(9): score for score in doubles + edges})
    sides.source.zadd(b"", {b"x" * place: score for place, score in enumerate(edges + doubles[:50])})
    sides.source.hset("wide", mapping={b"f" * 1024: b"v" * 65536, b"": b"", **dict.fromkeys(range(700), b"\0\xfe")})
    for number in range(120):
        sides.source.hset(f"player:{number}", mapping={"name": number, "country": "SE"})
    for key in (b"large\xff\r\n", "player:7"):
        sides.source.expire(key, 1000)
    sides.source.set("session", "x")
    for _ in range(2):
        output = sides.run(*options)
        assert "sorted sets 2, hashes 121" in output
        assert "other types: string 1" in output
    sides.assert_same()


def test_batches_are_bounded_by_bytes(sides):
    sides.source.hset("heavy", mapping=dict.fromkeys(range(100), b"v" * 60_000))
    key = redis_keyspace.Key(b"heavy", b"hash")
    with closing(Link("Redis", urlsplit(sides.source_url))) as link:
        Keyspace(link).measure([key])
        sizes = [len(part.names()) for page in Keyspace(link).pages([key]) for part in page]
    assert sum(sizes) >= 100
    assert max(sizes) < 15


def test_a_redis_without_the_newer_or_administrative_commands(sides):
    sides.source.execute_command("ACL SETUSER reader on >hunter2 ~* +@read +time -pexpiretime -memory")
    sides.source.hset("ada", "country", "SE")
    sides.source.expire("ada", 1000)
    sides.run(FROM_REDIS=sides.source_url.replace(f":{PASSWORD}", "reader:hunter2"))
    assert sides.target.pexpiretime("ada") == pytest.approx(sides.source.pexpiretime("ada"), abs=2000)


def test_what_cannot_be_copied_is_named_and_the_rest_arrives(sides):
    sides.source.zadd("k" * 1025, {"ada": 1})
    sides.source.zadd("arena", {"m" * 1025: 1, "ada": 2, "zero": -0.0})
    sides.source.hset("profile", mapping={"photo": "v" * 65537, "name": "Ada"})
    sides.source.zadd("clash", {"ada": 1})
    sides.source.expire("clash", 1000)
    sides.target.hset("clash", "mine", "kept")
    output = sides.run(status=1)
    for named in ("'kkkk", "'arena': 'mmmm", "'profile': the value of 'photo'", "'clash': a zset in Redis, but a hash"):
        assert f"Not copied: {named}" in output
    assert ("stored as 0: 1" in output) == (math.copysign(1, sides.source.zscore("arena", "zero")) < 0)
    assert sides.target.zrange("arena", 0, -1) == [b"zero", b"ada"]
    assert sides.target.hgetall("profile") == {b"name": b"Ada"}
    assert (sides.target.hgetall("clash"), sides.target.ttl("clash")) == ({b"mine": b"kept"}, -1)


def test_if_absent_keeps_and_names_differences_and_repair_mends_them(sides):
    sides.source.zadd("arena", {"ada": 100, "close": 0.1, **dict.fromkeys(range(600), 1)})
    sides.source.hset("ada", mapping={"name": "old", "country": "SE"})
    sides.source.expire("ada", 1000)
    sides.target.zincrby("arena", 5, "ada")
    sides.target.zadd("arena", {"close": math.nextafter(0.1, 1), "ghost": 1})
    sides.target.hset("ada", mapping={"name": "new", "extra": "x"})
    sides.target.expire("ada", 5000)
    sides.target.zadd("stale", {"ada": 1})
    output = sides.run("--if-absent", status=1)
    assert "Differences: 6" in output
    for named in ("'ada' is '100' in Redis and '5' here", "'close'", "'ghost' is absent", "'extra'", "the expiry"):
        assert named in output
    assert sides.target.hmget("ada", "name", "country") == [b"new", b"SE"]
    assert sides.target.ttl("ada") > 1000
    assert "'stale'" in sides.run("--repair", status=1)
    assert sides.target.delete("stale") == 1
    sides.assert_same()


@pytest.mark.parametrize("write", ["ZREM arena ada", "DEL arena", "ZADD arena 9 ada", "PERSIST arena"])
@pytest.mark.parametrize("option", ["--if-absent", "--repair"])
def test_a_dual_write_between_the_read_and_the_copy_wins(sides, monkeypatch, write, option):
    sides.source.zadd("arena", {"ada": 1, "bob": 2})
    sides.source.expire("arena", 1000)
    original, pending = Keyspace.write, [sides.source, sides.target]

    def late(self, parts, only_new):
        while pending:
            pending.pop(0).execute_command(write)
        return original(self, parts, only_new)

    monkeypatch.setattr(Keyspace, "write", late)
    sides.run(option)
    assert not pending
    sides.assert_same()


def test_a_write_in_flight_is_no_difference(sides, monkeypatch):
    sides.source.zadd("arena", {"ada": 2})
    sides.target.zadd("arena", {"ada": 1})
    monkeypatch.setattr(redis_transfer.time, "sleep", lambda pause: pause and sides.target.zadd("arena", {"ada": 2}))
    assert "Verified" in sides.run("--if-absent")


def test_databases_and_patterns(sides):
    with redis.from_url(f"{sides.source_url}/3") as third:
        third.zadd("board:a", {"ada": 1})
        third.zadd("other", {"ada": 1})
    assert "also has keys in database 3" in sides.run()
    for number, options in ((3, ()), (4, ("--game", "db4")), (5, ("--url", f"{sides.target_url}/5"))):
        sides.run("--match", "board:*", *options, FROM_REDIS=f"{sides.source_url}/3")
        with redis.from_url(f"{sides.target_url}/{number}") as game:
            assert game.keys() == [b"board:a"]
    assert sides.target.dbsize() == 0


async def test_a_named_game_and_a_board_with_rules(sides, cleanup):
    api = await cleanup.enter_async_context(Api(sides.http_url))
    chess = "/v1/games/chess"
    sides.source.zadd("arena", {"ada": 7})
    assert "chess" in sides.run("--game", "chess", status=1)
    body_of(await api.put(chess), 201)
    body_of(await api.put(f"{chess}/boards/arena", json={}), 201)
    sides.run("--game", "chess")
    assert (await api.read(f"{chess}/boards/arena/entries/ada"))["score"] == 7
    assert (await api.read(f"{chess}/keys"))["keys"] == []
    key = await api.make_key("read", "write", game="chess")
    assert "another game" in sides.run("--game", "default", KEY=key, status=1)
    sides.source.zadd("arena", {"bob": 1.5})
    assert "server refused: 1" in sides.run("--game", "chess", KEY=key, status=1)
    assert sides.target.dbsize() == 0


def test_the_key_is_found_beside_a_local_server(sides, tmp_path):
    assert "key is missing or wrong" in sides.run(KEY=None, DATA_DIR=str(tmp_path), status=1)
    sides.run(KEY=None, ADMIN_KEY=ADMIN_KEY)
    (tmp_path / "admin.key").write_text(f"{ADMIN_KEY}\n")
    sides.run(KEY=None, DATA_DIR=str(tmp_path))
    assert cli.Remote.find("http://elsewhere.invalid", tmp_path).key != ADMIN_KEY


def test_errors_are_one_line_without_passwords(sides, monkeypatch):
    monkeypatch.setattr("leaderboard.client.session.FIRST_PAUSE_SECONDS", 60)  # too long for a retry
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        closed = f"127.0.0.1:{unused.getsockname()[1]}"
        for variables, expected in (
            ({"FROM_REDIS": sides.source_url.replace(PASSWORD, "hunter2-wrong")}, "missing or wrong"),
            ({"FROM_REDIS": f"redis://:hunter2@{closed}"}, f"Redis at {closed}"),
            ({"FROM_REDIS": f"redis://:hunter2/x@{closed}"}, "percent-encoded"),
            ({"FROM_REDIS": f"{sides.source_url}/first"}, "database number"),
            ({"FROM_REDIS": f"{sides.source_url}/99"}, "out of range"),
            ({"FROM_REDIS": f"{sides.source_url}?colour=hunter2"}, "option"),
            ({"URL": f"http://{closed}"}, "Cannot reach"),
            ({"URL": f"http://127.0.0.1:{sides.port}"}, "HTTP port"),
            ({"URL": sides.target_url, "GAME": "chess"}, "Leave out --game"),
            ({"KEY": "hunter2"}, "missing or wrong"),
            ({"IF_ABSENT": "1", "REPAIR": "1"}, "Choose one"),
        ):
            [line] = sides.run(status=1, **variables).splitlines()
            assert expected in line


async def test_a_server_with_tls_is_written_to_over_tls(sides, make_server, database, tmp_path):
    trusted, own = make_certificates(tmp_path)
    server = await make_server("--database-url", database.url, "--resp-port", 0, "--tls-cert", own).start()
    sides.source.zadd("laps", {"ada": 1})
    variables = {"LEADERBOARD_KEY": ADMIN_KEY, "LEADERBOARD_URL": server.api.url, "SSL_CERT_FILE": str(trusted)}
    await succeed(PROGRAM, "import", "--from-redis", sides.source_url, **variables)
    assert await server.api.scores("laps") == {"ada": 1}


async def test_a_closed_redis_port_is_explained(sides, api):
    await api.version()  # loads the default game, which makes the node ready
    assert "--resp-port" in await asyncio.to_thread(sides.run, URL=api.url, status=1)


def test_serving_does_not_load_the_importer():
    script = "import sys, leaderboard.workers.cli, leaderboard.workers.serve; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"redis", "hiredis", "rich"} & set(loaded)


class Application:
    """Writers that mirror with the guide's own code."""

    WRITERS = 3

    def __init__(self, primary, copy):
        self.primary, self.copy = primary, copy
        self.guide = {}
        exec(re.search(r"```python\n(.*?)```", GUIDE, re.S)[1], self.guide)
        self.gates = [threading.Lock() for _ in range(self.WRITERS)]
        self.increments = [0] * self.WRITERS
        self.stopped = threading.Event()

    def write(self, writer):
        chance = random.Random(writer)
        while not self.stopped.wait(0.001):
            with self.gates[writer]:
                key, member = chance.choice(["arena", "daily"]), chance.randrange(chance.choice([5, 5000]))
                match chance.choices(["count", "add", "increment", "remove", "delete"], [2, 5, 5, 5, 1])[0]:
                    case "count":
                        key, member = "arena", "counter"
                        self.primary.zincrby(key, 1, member)
                        self.increments[writer] += 1
                    case "add":
                        self.primary.zadd(key, {member: chance.random()})
                    case "increment":
                        self.primary.zincrby(key, 0.1, member)
                    case "remove":
                        self.primary.zrem(key, member)
                    case "delete":
                        self.primary.delete("daily")
                        self.guide["mirror_delete"](self.primary, self.copy, "daily")
                        continue
                self.guide["mirror"](self.primary, self.copy, key, member)

    @contextmanager
    def held(self):
        with ExitStack() as stack:
            for gate in self.gates:
                stack.enter_context(gate)
            yield


def test_the_guide_as_written_under_live_writes(sides):
    copy, repair, way_back = re.findall(r"^leaderboard import .*\$REDIS_URL.*", GUIDE, re.M)
    environment = {
        "PATH": str(PROGRAM.parent),
        "REDIS_URL": sides.source_url,
        "LEADERBOARD_REDIS_URL": sides.target_url,
        "LEADERBOARD_URL": sides.http_url,
        "LEADERBOARD_KEY": ADMIN_KEY,
    }

    def follow(line):
        result = subprocess.run(line, shell=True, env=environment, capture_output=True, text=True)
        assert result.returncode == 0, result.stdout + result.stderr
        with application.held():
            sides.assert_same()

    sides.source.zadd("arena", {"counter": 1000, "quiet": 1, **dict.fromkeys(range(10_000), 50)})
    sides.source.zadd("daily", dict.fromkeys(range(100), 50))
    application = Application(sides.source, sides.target)
    with ThreadPoolExecutor() as pool:
        writers = [pool.submit(application.write, number) for number in range(application.WRITERS)]
        try:
            follow(copy)
            sides.source.zincrby("arena", 1, "quiet")  # a mirror that failed
            follow(repair)
            with application.held():
                application.primary, application.copy = sides.target, sides.source
            sides.target.zrem("arena", "quiet")
            follow(way_back)
        finally:
            application.stopped.set()
    for writer in writers:
        writer.result()
    sides.assert_same()
    assert sides.target.zscore("arena", "counter") == 1000 + sum(application.increments) > 1000
