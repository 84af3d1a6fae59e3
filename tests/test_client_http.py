"""The clients' own HTTP, against what proxies and failing servers send."""

import asyncio
import ssl

import pytest
import trustme

from leaderboard import AsyncClient, errors

BODY = b'{"id":"arena"}'
PLAIN = b"HTTP/1.1 200 OK\r\nContent-Length: 14\r\n\r\n" + BODY
HANG_UP = None
SILENCE = b""


class Scripted:
    """Answers each request with the next reply, a piece at a time."""

    def __init__(self, replies):
        self.replies = list(replies)
        self.heads = []
        self.writers = []
        self.asked, self.answered = asyncio.Event(), asyncio.Event()

    async def serve(self, reader, writer):
        self.writers.append(writer)
        while head := await reader.read(65536):
            self.heads.append(head)
            self.asked.set()
            for piece in self.replies.pop(0):
                if piece is HANG_UP:
                    writer.close()
                else:
                    writer.write(piece)
                await asyncio.sleep(0.01)
            self.answered.set()


@pytest.fixture
def scripted(cleanup):
    async def start(*replies, tls=None):
        script = Scripted(replies)
        server = await asyncio.start_server(script.serve, "127.0.0.1", 0, ssl=tls)
        cleanup.callback(lambda: [each.close() for each in (server, *script.writers)])
        script.url = f"http{'s' if tls else ''}://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        return script

    return start


@pytest.mark.parametrize(
    ("reply", "connections"),
    [
        ([PLAIN[:5], PLAIN[5:25], PLAIN[25:-3], PLAIN[-3:]], 1),
        ([b"HTTP/1.1 103 Early Hints\r\nLink: </>\r\n\r\n", PLAIN], 1),
        ([b'HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\n{"\r\n', b'c\r\nid":"arena"}\r\n0\r\n\r\n'], 1),
        ([b"HTTP/1.0 200 OK\r\n\r\n", BODY, HANG_UP], 2),
        ([PLAIN.replace(b"OK\r\n", b"OK\r\nConnection: close\r\n")], 2),
        ([PLAIN, HANG_UP], 2),
        ([PLAIN, b"HTTP/1.1 408 Timeout\r\nContent-Length: 0\r\n\r\n", HANG_UP], 2),
    ],
    ids=["in pieces", "interim", "chunked", "until closed", "not kept", "closed when idle", "408 when idle"],
)
async def test_a_reply_is_read_however_it_is_framed(scripted, connect, reply, connections):
    server = await scripted(reply, [PLAIN])
    board = connect(server.url, retry_seconds=0).board("arena")
    assert await board.info() == {"id": "arena"}
    await server.answered.wait()
    assert await board.info() == {"id": "arena"}
    assert len(server.writers) == connections


@pytest.mark.parametrize(
    "reply",
    [
        [HANG_UP],
        [PLAIN[:20], HANG_UP],
        [PLAIN[:-1], HANG_UP],
        [b"-ERR unknown command\r\n"],
        [PLAIN + PLAIN],
        [SILENCE],
    ],
    ids=["none", "half a head", "half a body", "not HTTP", "twice", "silence"],
)
async def test_a_broken_reply_leaves_a_write_unknown(scripted, connect, reply):
    server = await scripted(reply, [PLAIN])
    board = connect(server.url, retry_seconds=0, timeout_seconds=0.5).board("arena")
    with pytest.raises(errors.OutcomeUnknown):
        await board.create()
    assert await board.info() == {"id": "arena"}
    assert len(server.writers) == 2


async def test_a_cancelled_call_does_not_leave_its_reply_to_the_next(scripted):
    server = await scripted([SILENCE, SILENCE, PLAIN.replace(b"arena", b"other")], [PLAIN])
    async with AsyncClient(server.url, "") as client:
        abandoned = asyncio.create_task(client.board("other").info())
        await server.asked.wait()
        abandoned.cancel()
        await asyncio.wait([abandoned])
        assert await client.board("arena").info() == {"id": "arena"}


async def test_tls_is_verified_and_a_path_in_the_url_is_kept(scripted, connect):
    authority, own, trust = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), ssl.create_default_context()
    authority.issue_cert("127.0.0.1").configure_cert(own)
    authority.configure_trust(trust)
    server = await scripted([PLAIN], [PLAIN], tls=own)
    with pytest.raises(errors.Unavailable, match="certificate verify failed"):
        await connect(server.url).board("arena").info()
    board = connect(f"{server.url}/high scores", tls=trust).board("arena")
    assert await board.info() == await board.info() == {"id": "arena"}
    assert len(server.writers) == 1
    host = server.url.removeprefix("https://").encode()
    assert server.heads[0].startswith(
        b"GET /high%%20scores/v1/games/default/boards/arena HTTP/1.1\r\nhost: %b\r\n" % host
    )
