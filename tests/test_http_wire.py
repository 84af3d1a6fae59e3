"""HTTP/1.1 as bytes on a socket."""

import asyncio
import json

import pytest

from leaderboard import limits
from leaderboard.core.http_connection import IDLE_SECONDS, LINGER_SECONDS, REQUEST_SECONDS
from tests.support.api import ADMIN_KEY
from tests.support.waiting import PATIENCE_SECONDS

BOARD = "/v1/games/default/boards/arena"
BODY = b'{"player": "ada", "score": 1}'


def head(line, *headers):
    return "\r\n".join([f"{line} HTTP/1.1", "Host: x", f"Authorization: Bearer {ADMIN_KEY}", *headers, "", ""]).encode()


def submission(*headers):
    return head(f"POST {BOARD}/scores", f"Content-Length: {len(BODY)}", *headers) + BODY


def chunked(pieces, *headers):
    """All but the blank line that ends the trailers."""
    chunks = b"".join(b"%x\r\n%b\r\n" % (len(piece), piece) for piece in pieces)
    return head(f"POST {BOARD}/scores", "Transfer-Encoding: chunked", *headers) + chunks + b"0\r\n"


class Wire:
    def __init__(self, reader, writer):
        self.reader, self.writer, self.send = reader, writer, writer.write

    async def head(self):
        first, *lines = (await self.reader.readuntil(b"\r\n\r\n")).decode().strip().split("\r\n")
        return int(first.split()[1]), dict(line.split(": ", 1) for line in lines)

    async def reply(self, status=200):
        found, headers = await self.head()
        content = await self.reader.readexactly(int(headers["content-length"]))
        assert found == status, content
        return json.loads(content)

    async def is_closed(self):
        return await self.reader.read() == b""


@pytest.fixture
async def wire(node):
    await node.api.make_board(operator="sum")
    wire = Wire(*await asyncio.open_connection("127.0.0.1", node.port))
    yield wire
    wire.writer.transport.abort()


async def test_pipelined_requests_are_run_and_answered_in_order_after_a_half_close(wire):
    wire.send((submission() + head(f"GET {BOARD}/entries/ada") + head("GET /absent")) * 150)
    wire.writer.write_eof()
    for total in range(1, 151):
        assert [(await wire.reply())["score"], (await wire.reply())["score"]] == [total, total]
        await wire.reply(404)
    assert await wire.is_closed()


async def test_a_request_may_arrive_a_byte_at_a_time(wire):
    for byte in submission() + chunked([BODY[:9], BODY[9:]]) + b"\r\n":
        wire.send(bytes([byte]))
        await asyncio.sleep(0)
    assert [(await wire.reply())["score"] for _ in range(2)] == [1, 2]


async def test_a_body_may_come_in_tiny_chunks_and_trailers_are_not_headers(wire):
    pieces = [bytes([byte]) for byte in BODY.replace(b" ", b" " * 5000)]
    wire.send((chunked(pieces) + b"Idempotency-Key: k\r\n\r\n") * 2)
    assert [(await wire.reply())["score"] for _ in range(2)] == [1, 2]


async def test_expect_gets_a_go_ahead(wire):
    wire.send(submission("Expect: 100-continue").removesuffix(BODY))
    assert (await wire.head())[0] == 100
    wire.send(BODY)
    assert (await wire.reply())["score"] == 1


async def test_an_offer_of_http2_is_ignored_and_its_body_kept(wire):
    offer = ("Connection: Upgrade, HTTP2-Settings", "Upgrade: h2c", "HTTP2-Settings: AAMAAABkAAQCAAAAAAIAAAAA")
    wire.send(submission(*offer) + chunked([BODY], *offer) + b"\r\n" + head(f"GET {BOARD}/entries/ada", *offer))
    wire.send(submission(*offer).removesuffix(BODY))
    assert [(await wire.reply())["score"] for _ in range(3)] == [1, 2, 2]
    wire.send(BODY)
    assert (await wire.reply())["score"] == 3


async def test_head_has_the_length_and_no_body(wire):
    wire.send(head(f"HEAD {BOARD}") + head(f"GET {BOARD}", "Connection: close"))
    (status, headers), _ = await wire.head(), await wire.head()
    assert (status, int(headers["content-length"])) == (200, len(await wire.reader.read()))


async def test_http_1_0_is_answered_and_closed(wire):
    wire.send(b"GET /livez HTTP/1.0\r\n\r\n")
    await wire.reply()
    assert await wire.is_closed()


@pytest.mark.parametrize(
    ("sent", "status"),
    [
        pytest.param(lambda: b"\x16\x03\x01 not HTTP\r\n\r\n", 400, id="not HTTP"),
        pytest.param(lambda: submission("Transfer-Encoding: chunked"), 400, id="two framings"),
        pytest.param(lambda: submission("Content-Length: 5"), 400, id="two lengths"),
        pytest.param(lambda: submission("Padding: " + "x" * 2**20), 431, id="long head"),
        pytest.param(lambda: submission(*(f"{n}:" for n in range(limits.HEADERS - 2))), 431, id="many headers"),
        pytest.param(lambda: chunked([BODY]) + b"Padding: " + b"x" * 2**20, 431, id="endless trailer"),
        pytest.param(
            lambda: head(f"POST {BOARD}/scores", f"Content-Length: {limits.BODY_BYTES + 1}", "Expect: 100-continue"),
            413,
            id="long body announced",
        ),
        pytest.param(lambda: chunked([BODY, b" " * limits.BODY_BYTES]) + b"\r\n", 413, id="long body in chunks"),
    ],
)
async def test_a_broken_request_ends_its_connection_after_those_before_it(api, wire, sent, status):
    wire.send(submission() + sent())
    await wire.reply()
    assert (await wire.reply(status))["status"] == status
    assert await wire.is_closed()
    assert await api.scores() == {"ada": 1}


async def test_a_body_of_exactly_the_limit_is_taken(wire):
    wire.send(head(f"POST {BOARD}/scores", f"Content-Length: {limits.BODY_BYTES}") + BODY.ljust(limits.BODY_BYTES))
    assert (await wire.reply())["score"] == 1


async def test_a_head_at_both_its_limits_is_taken(wire):
    headers = [f"{number}: x" for number in range(limits.HEADERS - 4)]
    room = limits.HEADER_BYTES - len(submission(*headers, "Padding: "))
    wire.send(submission(*headers, "Padding: " + "x" * room))
    assert (await wire.reply())["score"] == 1


async def test_requests_too_far_ahead_of_their_replies_are_refused_and_do_not_run(api, wire):
    wire.send(submission() * 10 * limits.PIPELINED_REQUESTS)
    taken = 0
    while (reply := await wire.head())[0] == 200:
        await wire.reader.readexactly(int(reply[1]["content-length"]))
        taken += 1
    assert (reply[0], reply[1]["retry-after"], reply[1]["connection"]) == (503, "1", "close")
    assert await api.scores() == {"ada": taken}
    assert taken >= limits.PIPELINED_REQUESTS


async def test_a_request_that_is_cut_short_changes_nothing(api, wire):
    wire.send(chunked([BODY]))
    wire.writer.write_eof()
    assert await wire.is_closed()
    assert await api.scores(consistency="strong") == {}


@pytest.mark.parametrize(
    ("sent", "seconds"),
    [(b"", REQUEST_SECONDS), (submission()[:-1], REQUEST_SECONDS), (submission(), IDLE_SECONDS)],
    ids=["silent", "slow", "idle"],
)
async def test_a_connection_that_gets_nowhere_is_closed(node, wire, sent, seconds):
    wire.send(sent)
    if seconds == IDLE_SECONDS:
        await wire.reply()
    await node.api.version()
    node.http.seconds += seconds + LINGER_SECONDS
    node.http.seconds += -(node.http.seconds + 1) % LINGER_SECONDS  # deadlines are looked at on the next tick
    async with asyncio.timeout(PATIENCE_SECONDS):
        assert await wire.is_closed()
