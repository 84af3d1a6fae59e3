"""The same commands go to a real Redis and to us, and the replies must be the same.

`RESP_SEEDS=500 pytest tests/test_resp_differential.py` tries more sequences.
"""

import asyncio
import os
import re
import subprocess

import pytest

from leaderboard.core.resp_call import ZADD_OPTIONS
from leaderboard.resp.table import LISTED
from leaderboard.resp.unsupported import UNSUPPORTED
from tests.support.resp import Frame, Wire, plain, program, words_of
from tests.support.resp_commands import WHOLE_SCAN, Commands
from tests.support.waiting import until

SEEDS = int(os.environ.get("RESP_SEEDS", "4"))
BATCHES = 120
CLOCK_SLACK = {b"ttl": 100, b"expiretime": 100, b"pttl": 100_000, b"pexpiretime": 100_000}

# We answer as Redis 8.8 does. A Redis older than the release named is not sent the commands that match.
NEWER_BEHAVIOUR = [
    ((8, 8), lambda name, rest: b"aggregate" in rest and b"count" in rest),
    ((8, 8), lambda name, rest: name == b"nonsense" and not rest),  # the error ends sooner
    ((7, 4), lambda name, rest: b"novalues" in rest),
    ((7, 2), lambda name, rest: name in (b"zrank", b"zrevrank") and len(rest) > 2),
    ((7, 2), lambda name, rest: name.endswith(b"scan") and rest[name != b"scan" :][:1] != [b"0"]),  # odd cursors
]
SHORT_DOUBLES_SINCE = (7, 2)


class Pair:
    def __init__(self, ours, theirs, version):
        self.ours = ours
        self.theirs = theirs
        self.version = version
        self.compared = set()
        self._queued = []

    def is_comparable(self, words):
        name, *rest = (word.lower() for word in words)
        if name == b"zincrby" and ZADD_OPTIONS.intersection(rest[1:2]):
            return False  # Redis calls this increment a syntax error, and we call it no float
        if b"" in rest[:2] and any(b"lex" in word for word in (name, *rest)):
            return False  # junk has become the key of a set with mixed scores, where Redis leaves the result open
        return not any(self.version < release and matches(name, rest) for release, matches in NEWER_BEHAVIOUR)

    async def compare(self, *commands):
        commands = list(filter(self.is_comparable, map(words_of, commands)))
        replies = await asyncio.gather(self.ours.frames(*commands), self.theirs.frames(*commands))
        for words, ours, theirs in zip(commands, *replies, strict=True):
            if theirs == (b"+", b"QUEUED"):
                self._queued.append(words)
            elif words == [b"MULTI"] and theirs.sign == b"+":
                self._queued = []
            if words == [b"EXEC"] and isinstance(theirs.content, list) and isinstance(ours.content, list):
                for each in zip(self._queued, ours.content, theirs.content, strict=True):
                    self._compare_one(*each)
            else:
                self._compare_one(words, ours, theirs)

    def _compare_one(self, words, ours, theirs):
        name = words[0].lower()
        if theirs.sign != b"-":
            self.compared.add(name)
        # ZSCAN spells scores in two ways, by the size of the set.
        if name == b"zscan" or (name.startswith(b"z") and self.version < SHORT_DOUBLES_SINCE):
            ours, theirs = respelled(ours), respelled(theirs)
        if name in CLOCK_SLACK and ours.sign == theirs.sign == b":" and plain(theirs) > 0:
            assert plain(ours) > 0
            assert abs(plain(ours) - plain(theirs)) < CLOCK_SLACK[name], words
        else:
            assert settled(words, ours) == settled(words, theirs), words


def shape(frame):
    return Frame(frame.sign, [*map(shape, frame.content)] if isinstance(frame.content, list) else frame.content is None)


def respelled(frame):
    if isinstance(frame.content, list):
        return Frame(frame.sign, [*map(respelled, frame.content)])
    if frame.sign in b"$," and re.fullmatch(rb"-?([1-9][0-9]*|[0-9]+\.[0-9]+)(e[+-][0-9]+)?", frame.content or b""):
        return Frame(frame.sign, b"%r" % float(frame.content))
    return frame


def without_negative_zero(frame):
    """Redis keeps the sign of a zero in large sets and drops it in small ones. We always drop it."""
    if isinstance(frame.content, list):
        return Frame(frame.sign, [*map(without_negative_zero, frame.content)])
    return Frame(frame.sign, b"0") if frame.content == b"-0" else frame


def settled(words, frame):
    """The reply without what Redis leaves open."""
    name, *options = (word.lower() for word in words)
    if frame.sign in b"+-":
        return frame
    frame = without_negative_zero(frame) if name.startswith(b"z") else frame
    if name == b"zrandmember":
        return shape(frame)
    if name == b"keys":
        return sorted(frame.content)
    if name.endswith(b"scan"):
        cursor, (sign, items) = frame.content
        if options[name != b"scan" :][:3] != [b"0", b"count", b"%d" % WHOLE_SCAN]:
            return cursor.sign, sign
        step = 1 if name == b"scan" or b"novalues" in options else 2
        return cursor, sign, sorted(items[at : at + step] for at in range(0, len(items), step))
    return frame


@pytest.fixture
async def pair(wire, cleanup, tmp_path_factory):
    socket = tmp_path_factory.mktemp("redis") / "socket"
    # A hash keeps the order of its fields while it is a listpack.
    settings = f"--port 0 --unixsocket {socket.name} --hash-max-listpack-entries 9999 --hash-max-listpack-value 9999"
    redis = await asyncio.create_subprocess_exec(
        program("redis-server"), *settings.split(), "--save", "", cwd=socket.parent, stdout=subprocess.DEVNULL
    )
    cleanup.push_async_callback(redis.wait)
    cleanup.callback(redis.kill)

    async def connected():
        try:
            return Wire(*await asyncio.open_unix_connection(socket))
        except OSError:
            return None

    theirs = await until(connected)
    cleanup.callback(theirs.writer.close)
    version = tuple(map(int, re.search(rb"redis_version:(\d+)\.(\d+)", await theirs("INFO server")).groups()))
    assert version >= (7, 0), "The redis-server on PATH is older than Redis 7"
    return Pair(wire, theirs, version)


@pytest.mark.timeout(120 + 5 * SEEDS)
@pytest.mark.parametrize("protocol", [2, 3])
async def test_random_commands_get_the_replies_that_redis_gives(pair, protocol):
    for each in (pair.ours, pair.theirs):
        await each(f"HELLO {protocol}")
    for seed in range(protocol, 2 * SEEDS + 2, 2):
        print("seed", seed)
        commands = Commands(seed)
        await pair.compare("UNWATCH", "FLUSHDB", "FLUSHALL")
        for _ in range(BATCHES):
            batch = commands.batch()
            for together in [[command] for command in batch] if commands.random.random() < 0.2 else [batch]:
                await pair.compare(*together)
    assert pair.compared >= {name for name, each in LISTED.items() if each.group not in ("connection", "server")}


async def test_connection_commands_get_the_replies_that_redis_gives(pair):
    lines = """
        SELECT 3; ZADD a 1 x; SELECT 0; EXISTS a; SELECT 3; EXISTS a; FLUSHALL ASYNC; EXISTS a; FLUSHALL x; FLUSHDB x y
        SELECT -1; SELECT x; SELECT; HELLO 4; HELLO x; HELLO 3 x; HELLO 3 AUTH x; AUTH a b c; PING a b; PING a; ECHO
        CLIENT GETNAME; CLIENT SETNAME ada; CLIENT GETNAME; CLIENT SETNAME; CLIENT SETNAME é; CLIENT x; CLIENT
        CLIENT LIST TYPE pubsub; CLIENT LIST TYPE x; CLIENT LIST ID 999999; CLIENT LIST ID x; CLIENT LIST x
        CONFIG GET save; CONFIG GET maxmemory-policy nothing; CONFIG GET; CONFIG x; INFO nothing; COMMAND x
        COMMAND INFO nothing; COMMAND DOCS nothing; COMMAND COUNT x; COMMAND LIST x; COMMAND LIST FILTERBY PATTERN zad?
        COMMAND GETKEYS zadd a 1 x; COMMAND GETKEYS zunionstore a 2 b c; COMMAND GETKEYS del a b; COMMAND GETKEYS x y
        COMMAND GETKEYS zmpop 1 a min; COMMAND GETKEYS ping x; COMMAND GETKEYS zadd a; COMMAND GETKEYS zunion 3 a
        MULTI; RESET
    """
    for line in re.split("[;\n]", lines.strip()):
        await pair.compare(line)


@pytest.mark.both_ways
async def test_doubles_are_spelled_as_redis_spells_them(pair):
    commands = Commands(1)
    edges = [2.0**exponent for exponent in range(-1074, 1024, 7)] + [10.0**exponent for exponent in range(-30, 30)]
    for _ in range(SEEDS):
        scores = [*edges, *(commands.score() for _ in range(500)), *(commands.random.random() for _ in range(200))]
        await pair.compare(["ZADD", "a", *(word for each in enumerate(scores) for word in each[::-1])])
        await pair.compare("ZRANGE a 0 -1 WITHSCORES")


def tokens_in(documentation):
    for at, item in enumerate(documentation):
        if isinstance(item, list):
            yield from tokens_in(item)
        elif item == b"token":
            yield documentation[at + 1].decode()


async def test_the_table_has_the_commands_and_options_of_redis(pair):
    if pair.version > (8, 8):
        pytest.skip("This Redis may have commands that are newer than the table")
    documents = await pair.theirs("COMMAND DOCS")
    for name, document in zip(documents[::2], documents[1::2], strict=True):
        if name not in LISTED:
            assert name.lower() in UNSUPPORTED
            assert not name.startswith(b"z")
            continue
        ours, theirs = [(await each(["COMMAND", "INFO", name]))[0] for each in (pair.ours, pair.theirs)]
        assert ours[3:6] == theirs[3:6], name
        assert ours[1] == theirs[1] or not pair.is_comparable([name, b"k", b"0", b"WITHSCORE"]), name
        if b"subcommands" not in document:
            assert set(tokens_in(document)) <= set(re.findall("[A-Z]+", LISTED[name].syntax)), name
    assert not UNSUPPORTED & LISTED.keys()
