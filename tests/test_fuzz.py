"""Damaged input to the parsers that we wrote. Each must accept it or refuse it, and never fail another way.

For a longer run with other inputs, set FUZZ_ROUNDS and FUZZ_SEED.
"""

import asyncio
import itertools
import os
import random
import re
import struct
import time
from contextlib import suppress
from functools import partial

import pytest
from hypothesis import given, seed, settings, strategies as st

from leaderboard.core import COMPILED
from leaderboard.core.buffer import Buffer
from leaderboard.core.history import submissions_in
from leaderboard.core.layout import layout_for
from leaderboard.core.replay import Replay
from leaderboard.core.resp_parser import Parser
from leaderboard.core.rows import Commit, commit_of
from leaderboard.core.shard_work import pack_changes
from leaderboard.core.shards import Shards
from leaderboard.core.submissions import Submissions
from leaderboard.core.view import View
from leaderboard.core.writer import Writer
from leaderboard.engine import cursors
from leaderboard.errors import DamagedData, Invalid
from leaderboard.http.routing import ROUTES
from leaderboard.model import Submission
from leaderboard.resp.table import LISTED
from leaderboard.storage.replication import Messages
from tests.support.api import ADMIN_KEY
from tests.support.resp import packed

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", 3000 if COMPILED else 200))
SEED = int(os.environ.get("FUZZ_SEED", 0))

KEYS = ["set", "hash", "board", "absent"]
NUMBERS = [
    0,
    1,
    1,
    2,
    2,
    3,
    -1,
    -2,
    2**31,
    -(2**31),
    2**63 - 1,
    -(2**63),
    2**64,
    0.5,
    "1e400",
    "-inf",
    "nan",
    "(1",
    "0x1p3",
]
ODD_WORDS = ["", "a", "b", "-", "+", "[a", "(", "*", "[^", "\\", b"\xff\0\r\n", "x" * 1025]


def mutated(content, chance):
    damaged = bytearray(content)
    for _ in range(chance.choice([1, 1, 2, 8])):
        at = chance.randrange(len(damaged) + 1)
        filler = chance.choice([chance.randbytes(1), b"\xff" * 4, b"\0" * 4, chance.randbytes(9), b""])
        damaged[at : at + chance.choice([len(filler), len(filler), 1, 10**6])] = filler
    return bytes(damaged)


def mutations(content, rounds):
    """For tests that await a node, which Hypothesis cannot run."""
    chance = random.Random(len(content) + 10**6 * SEED)
    return [mutated(content, chance) for _ in range(rounds)]


def fuzz(content, check):
    """Hypothesis chooses the damage, and shrinks any that fails the check."""

    @seed(SEED)
    @settings(max_examples=ROUNDS // 6)
    @given(st.randoms(use_true_random=False).map(partial(mutated, content)).filter(content.__ne__))
    def run(damaged):
        check(damaged)

    run()


@pytest.fixture(scope="module")
def shards():
    shards = Shards(time.time_ns)
    shards.advance_time(10**18)
    board = shards.create(b"arena", layout_for(b'{"subscores":[{}],"segments":["country"]}'))
    submissions = Submissions(Writer(shards))
    for number in range(12):
        submissions.add(board, Submission(f"p{number % 8}", 5 - number, (number,), segments={"country": "SE"}))
    submissions.apply(False)
    return shards


@pytest.fixture(scope="module")
def row(shards):
    return shards.take_rows(Commit(1, 1, 0, shards.stamp))[1][0]


def view_of(records):
    view = View(time.time_ns)
    view.finish_loading(1)
    replay = Replay(view)
    replay.begin(records)
    replay.advance(replay.count)
    return view


@pytest.mark.both_ways
def test_no_damaged_row_of_the_log_or_a_checkpoint_is_accepted(shards, row):
    checkpoint_row = Commit(1, 1, 0, 0).seal(64, 0, 1, pack_changes(list(shards.catalog())))

    def check(damaged):
        with pytest.raises(DamagedData):
            commit_of([damaged])
        with pytest.raises(DamagedData):
            submissions_in(damaged, b"p1")

    for sound in (row, checkpoint_row):
        assert view_of(commit_of([sound]).records).board(b"arena") is not None
        fuzz(sound, check)


@pytest.mark.both_ways
def test_records_that_do_not_fit_together_are_refused_before_any_is_applied(row):
    records = commit_of([row]).records
    refused = []

    def check(damaged):
        try:
            Replay(View(time.time_ns)).begin(Buffer(damaged))
        except DamagedData:
            refused.append(damaged)

    fuzz(records.read(0, records.size), check)
    assert len(refused) > ROUNDS // 30


@pytest.mark.both_ways
def test_a_damaged_replication_message_is_refused_or_fails_its_checksum(row):
    columns = [struct.pack(">q", 1), bytes(4), bytes(4), bytes(4), bytes(2), row]
    insert = (
        b"w" + bytes(24) + b"I\0\0\0\1N\0\6" + b"".join(b"b" + struct.pack(">I", len(each)) + each for each in columns)
    )
    end = b"w" + bytes(24) + b"C" + bytes(25)
    keepalive = b"k" + bytes(17)

    def delivered(*messages):
        found = []
        parser = Messages(lambda rows, _: found.append(commit_of(rows).hash()))
        with suppress(DamagedData):
            for message in messages:
                parser.feed(message)
        return found

    sound = [commit_of([row]).hash()]
    assert delivered(keepalive, insert, end) == sound
    stream = [keepalive, insert, end]

    def check(place, damaged):
        assert delivered(*stream[:place], damaged, *stream[place + 1 :]) in ([], sound)

    for place, message in enumerate(stream):
        fuzz(message, partial(check, place))


@pytest.mark.both_ways
def test_a_forged_cursor_is_refused_or_names_a_place_on_the_board(row):
    ranking = view_of(commit_of([row]).records).board(b"arena").ranking
    cursor = cursors.cursor_at(ranking, 3, True)
    assert cursors.follow(ranking, cursor.decode()) == (4, True)

    def check(damaged):
        with suppress(Invalid):
            assert cursors.follow(ranking, damaged.decode("latin-1"))[0] >= 0

    fuzz(cursor, check)
    fuzz(cursors.unseal(cursor.decode()), lambda damaged: check(cursors.seal(damaged)))


async def test_a_forged_cursor_breaks_no_list(start_node):
    api = (await start_node(webhook_private_targets=True)).api
    await api.make_board("x")
    await api.submit("x", 1, "x")
    webhook = (await api.post("webhooks", json={"url": api.url})).json()["id"]
    lists = [each for routes in ROUTES.values() for each in routes.values() if "cursor" in each.query.__struct_fields__]
    edges = [filler * size for filler in (b"\0", b"\x7f", b"\x80", b"\xff") for size in (4, 8, 12, 16)]
    for route in lists:
        path = re.sub(r"{\w+}", "x", route.pattern.replace("{game}", "default").replace("{id}", webhook))
        for content in [*edges, *mutations(bytes(8), ROUNDS // 300)]:
            response = await api.get(path, params={"cursor": cursors.seal(content).decode()})
            assert response.status_code in (200, 422), (path, content)


@pytest.mark.both_ways
@pytest.mark.parametrize("trusted", [True, False])
def test_damaged_redis_commands_read_the_same_in_any_pieces(trusted):
    def parsed(stream, cuts):
        parser, commands = Parser(b"", trusted), []
        for start, stop in itertools.pairwise([0, *cuts, len(stream)]):
            parser.feed(stream[start:stop])
            commands += iter(parser.next_command, None)
        return commands, parser.failure

    sound = packed("ZADD k 1 a") + b"""*-1\r\nECHO "a\\x41" 'b'\r\n\nGET a b\n""" + packed(*["PING"] * 35, ["ECHO", ""])

    def check(damaged):
        cuts = sorted(random.Random(damaged).choices(range(len(damaged) + 1), k=12))
        assert parsed(damaged, []) == parsed(damaged, cuts)

    fuzz(sound, check)


async def test_every_command_answers_whatever_its_arguments(api, wire):
    """An internal error would close the connection, or be noted by the node as a fault."""
    chance = random.Random(SEED)
    await api.make_board("board", score_type="decimal", decimals=2)

    def words_for(name):
        """Its syntax, less some optional parts, with values that mostly suit their places."""
        syntax = LISTED[name].syntax.replace("...", "")
        while "[" in syntax:
            syntax = re.sub(r"\[([^\[\]]*)\]", lambda part: chance.choice(["", *part[1].split("|")]), syntax)
        yield name
        for word in re.sub(r"(\w+) \| (\w+)", lambda pair: pair[chance.choice([1, 2])], syntax).split()[1:]:
            is_key = word in ("key", "newkey", "destination", "dst", "src")
            suited = [word] if word.isupper() else KEYS if is_key else [1, 2] if word == "numkeys" else NUMBERS
            yield chance.choice(suited if chance.random() < 0.85 else NUMBERS + ODD_WORDS)

    names = sorted(LISTED.keys() - {b"quit", b"reset", b"select"})
    for _ in range(ROUNDS // 100):
        await wire.pipeline("ZADD set 1 1 2 a inf b", "HSET hash 1 1 a x", "ZADD board 1 1 2.5 a")
        await wire.pipeline(*(list(words_for(name)) for name in chance.choices(names, k=100)), "DISCARD")
        if await wire("TYPE board") != "zset":
            await wire("DEL board")
        await api.put("boards/board", json={"score_type": "decimal", "decimals": 2})
    assert await wire("PING") == "PONG"


async def test_a_damaged_http_request_is_answered_or_dropped(node, api):
    await api.make_board()
    body = b'{"player": "a", "score": 1.0, "metadata": {"a": []}}'
    head = (
        b"POST /v1/games/default/boards/%%61rena/scores HTTP/1.1\r\nAuthorization: Bearer %b\r\n" % ADMIN_KEY.encode()
    )
    chunked = b"Connection: upgrade\r\nUpgrade: h2c\r\nTransfer-Encoding: chunked\r\n\r\n%x\r\n%b\r\n0\r\n\r\n" % (
        len(body),
        body,
    )
    sound = head + chunked + head + b"Content-Length: %05d\r\n\r\n%b" % (len(body), body)
    for request in [sound, *mutations(sound, ROUNDS // 10)]:
        reader, writer = await asyncio.open_connection("127.0.0.1", node.port)
        writer.write(request)
        writer.write_eof()
        statuses = re.findall(rb"HTTP/1.1 (\d+)", await reader.read())
        writer.close()
        assert statuses == [b"200"] * 2 if request is sound else b"500" not in statuses, request
