"""Bytes on the Redis port that are split, malformed, too many or never read."""

import asyncio
import random

import psutil
import pytest

from leaderboard import limits
from leaderboard.core.lookahead import LOOKAHEAD_ITEMS
from leaderboard.core.resp_parser import INLINE_BYTES, Parser
from leaderboard.resp.connection import STRANGER_SECONDS, WAITING_INPUT_BYTES
from tests.support.resp import packed, plain
from tests.support.waiting import until

STREAM = (
    packed(["ZADD", "k", 1, b"\r\n*1"], ["ECHO", ""])
    + b"""*0\r\n*-1\r\n\r\n ECHO  "a b\\x41\\n" 'it\\'s' ""\r\nPING\n"""
    + packed(*["PING"] * 40)
)
COMMANDS = [[b"ZADD", b"k", b"1", b"\r\n*1"], [b"ECHO", b""], [b"ECHO", b"a bA\n", b"it's", b""], *[[b"PING"]] * 41]


def parsed(pieces):
    parser, commands = Parser(), []
    for piece in pieces:
        parser.feed(piece)
        commands += iter(parser.next_command, None)
    return commands, parser.failure


def bytes_of(stream):
    return [stream[at : at + 1] for at in range(len(stream))]


@pytest.mark.both_ways
def test_a_stream_reads_the_same_wherever_it_is_split():
    assert parsed(bytes_of(STREAM)) == (COMMANDS, None)
    for at in range(150):
        assert parsed([STREAM[:at], STREAM[at:]]) == (COMMANDS, None)


@pytest.mark.both_ways
def test_a_damaged_stream_reads_the_same_whole_and_byte_by_byte():
    chance = random.Random(3)
    for _ in range(150):
        damaged = bytearray(STREAM[:140])
        for _ in range(2):
            damaged[chance.randrange(len(damaged))] = chance.choice(b"*$-019\r\n\"' x\0")
        assert parsed([bytes(damaged)]) == parsed(bytes_of(bytes(damaged)))


def test_input_is_let_go_although_more_always_comes_in_the_middle_of_a_window():
    window = packed(["ECHO", "x" * 8000]) * LOOKAHEAD_ITEMS
    parser = Parser(window * 3)
    parser.next_command()
    before = psutil.Process().memory_info().rss
    for _ in range(400):
        parser.feed(window)
        assert {len(parser.next_command()[1]) for _ in range(LOOKAHEAD_ITEMS)} == {8000}
    assert psutil.Process().memory_info().rss - before < 100 * len(window)


async def test_commands_sent_byte_by_byte_are_answered(wire):
    for byte in bytes_of(packed("ZADD k 1 a", "ZSCORE k a")):
        wire.writer.write(byte)
        await asyncio.sleep(0.001)
    wire.writer.write_eof()
    assert await wire.reader.read() == b":1\r\n$1\r\n1\r\n"


@pytest.mark.parametrize(
    ("frame", "complaint"),
    [
        (b"*x\r\n", "invalid multibulk length"),
        (b"*%d\r\n" % (limits.COMMAND_ARGUMENTS + 1), "invalid multibulk length"),
        (b"*" + b"9" * 100, "invalid multibulk length"),
        (b"*1\r\n:1\r\n", "expected '$', got ':'"),
        (b"*1\r\n$-1\r\n", "invalid bulk length"),
        (b"*1\r\n$1\r\nabc\r\n", "invalid bulk length"),
        (b"*1\r\n$%d\r\n" % (limits.COMMAND_BYTES + 1) + bytes(4_000_000), "invalid bulk length"),
        (b'ECHO "a\r\n', "unbalanced quotes in request"),
        (b"x" * (INLINE_BYTES + 1), "too big inline request"),
    ],
    ids=range(9),
)
async def test_a_bad_frame_gets_an_error_after_the_replies_before_it_and_ends_the_connection(
    port, wire, frame, complaint
):
    wire.writer.write(packed("ZADD k 1 before") + frame + packed("ZADD k 1 after"))
    await wire.writer.drain()
    assert await wire.reader.read() == f":1\r\n-ERR Protocol error: {complaint}\r\n".encode()
    assert await (await port.connect())("ZRANGE k 0 -1") == [b"before"]


@pytest.mark.parametrize(
    "frame", [b"*11\r\n", b"*2\r\n$4\r\nAUTH\r\n$20000\r\n", b"a " * 11 + b"\n", b"a" * 20_000], ids=range(4)
)
async def test_a_stranger_may_send_only_small_frames(port, frame):
    stranger = await port.connect(None)
    stranger.writer.write(frame)
    assert (await stranger.reader.read()).startswith(b"-ERR Protocol error: unauthenticated")


async def test_a_stranger_may_not_stay(port, wire):
    stranger = await port.connect(None)
    assert await stranger("PING") == "NOAUTH Authentication required."
    for _ in range(STRANGER_SECONDS + 1):
        port.server.pass_second()
    assert await stranger.reader.read() == b"-NOAUTH Authentication required.\r\n"
    assert await wire("PING") == "PONG"


@pytest.mark.parametrize("start", ["POST / HTTP/1.1", "GET /a?b HTTP/1.0", "OPTIONS * HTTP/1.1", "Host: localhost"])
async def test_an_http_request_is_dropped_before_its_body_runs(start_node, open_port, start):
    port = await open_port(await start_node(admin_key=None))
    browser = await port.connect(None)
    browser.writer.write(f"{start}\r\nContent-Length: 12\r\n\r\nZADD k 1 a\r\n".encode())
    assert await browser.reader.read() == b""
    assert await (await port.connect(None))("DBSIZE") == 0


async def test_nothing_runs_after_quit(port, wire):
    wire.writer.write(packed("ZADD k 1 before", "QUIT", "ZADD k 1 after"))
    assert await wire.reader.read() == b":1\r\n+OK\r\n"
    assert await (await port.connect())("ZCARD k") == 1


async def test_names_and_values_past_their_limits_are_refused_whole(wire):
    longest, too_long = "x" * limits.ID_BYTES, "x" * (limits.ID_BYTES + 1)
    for command in (
        ["ZADD", too_long, 1, "a"],
        ["ZADD", "k", 1, "a", 2, too_long],
        ["HSET", "k", "a", 1, too_long, 1],
        ["HSET", "k", "a", 1, "b", bytes(limits.HASH_VALUE_BYTES + 1)],
    ):
        assert "is longer than" in await wire(command)
    assert await wire("DBSIZE") == 0
    value, huge = bytes(limits.HASH_VALUE_BYTES), "x" * 70_000
    assert await wire.pipeline(["HSET", longest, longest, value], ["HGET", longest, longest]) == [1, value]
    assert await wire.pipeline(["HGET", longest, huge], ["HDEL", longest, huge]) == [None, 0]
    assert await wire.pipeline("ZADD k 1 a", ["ZSCORE", "k", huge], ["ZREM", "k", huge]) == [1, None, 0]


async def clog(port, monkeypatch):
    """A client that has asked for 600 MB of replies and read none, and its connection on the server."""
    monkeypatch.setattr(limits, "UNREAD_REPLY_BYTES", 2**20)
    wire = await port.connect()
    (connection,) = port.server.connections
    await wire(["HSET", "h", "f", bytes(60_000)])
    wire.writer.write(packed("HGET h f") * 10_000 + packed(["ECHO", bytes(10_000)]) * 2000)
    await until(lambda: connection.transport.get_write_buffer_size() > 2**20 and not connection.transport.is_reading())
    return wire, connection


async def test_a_client_that_stops_reading_is_told_and_closed(port, monkeypatch):
    wire, connection = await clog(port, monkeypatch)
    assert await (await port.connect())("HLEN h") == 1
    assert connection.transport.get_write_buffer_size() < 2 * 2**20
    await until(lambda: port.server.pass_second() or connection not in port.server.connections)
    assert (await wire.reader.read()).endswith(
        b"\r\n-ERR too many replies were left unread, so no later command has run\r\n"
    )


async def test_a_client_that_never_reads_is_cut_off(port, monkeypatch):
    _, connection = await clog(port, monkeypatch)
    await until(lambda: port.server.pass_second() or connection.transport.is_closing())


async def test_a_slow_reader_is_not_read_from_faster_than_it_is_served(port, monkeypatch):
    wire, connection = await clog(port, monkeypatch)
    for _ in range(500):
        assert len(plain(await wire.frame())) == 60_000
    assert connection.pipeline.parser.unread_bytes() < 2 * WAITING_INPUT_BYTES


async def test_the_replies_of_one_transaction_are_bounded_and_its_writes_count(wire):
    await wire(["HSET", "h", "f", bytes(60_000)])
    reads = [["HMGET", "h", *["f"] * 100]] * (limits.GATHERED_REPLY_BYTES // 6_000_000 + 2)
    *_, read, written = await wire.transaction(*reads, "ZADD k 1 a")
    assert ("too large" in read, written) == (True, 1)


async def test_a_long_pipeline_may_be_sent_whole_before_any_reply_is_read(wire):
    wire.writer.write(b"".join(b"ZADD k %d m%d\r\n" % (n, n) for n in range(100)))
    wire.writer.write(packed("ZINCRBY k 0 m1") * 100_000)
    wire.writer.write_eof()
    await wire.writer.drain()
    assert await wire.reader.read() == b":1\r\n" * 100 + b"$1\r\n1\r\n" * 100_000
