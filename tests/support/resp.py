"""A Redis port on a test's node, and a client that shows exactly what comes over the wire."""

import asyncio
import os
import re
import shutil
from typing import NamedTuple

import pytest

from leaderboard.resp import introspection  # noqa: F401  # it completes the table
from leaderboard.resp.connection import Connection, RespServer

from .api import ADMIN_KEY

AGGREGATES = {b"*": 1, b"~": 1, b"%": 2}  # and the frames in each of their items


class Frame(NamedTuple):
    sign: bytes
    content: bytes | list | None


class Error(str):
    """An error reply, as a value."""


def plain(frame):
    """Statuses are text, strings are bytes, and maps are flat."""
    sign, content = frame
    if isinstance(content, list):
        return [plain(each) for each in content]
    if sign in b"+-":
        return (Error if sign == b"-" else str)(content.decode("latin-1"))
    return int(content) if sign == b":" else None if sign == b"_" else content


def words_of(command):
    """A command is a line of words, or a list of them."""
    words = command.split() if isinstance(command, str) else command
    return [word if isinstance(word, bytes) else str(word).encode() for word in words]


def packed(*commands):
    return b"".join(
        b"*%d\r\n" % len(words) + b"".join(b"$%d\r\n%b\r\n" % (len(word), word) for word in words)
        for words in map(words_of, commands)
    )


def program(name):
    """The path of a program that some tests need. CI must have it."""
    if path := shutil.which(name):
        return path
    return (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"{name} is not on PATH")


def redis_port_of(server):
    return int(re.search(r"Redis clients can connect to port (\d+)", server.output)[1])


class Wire:
    def __init__(self, reader, writer):
        self.reader = reader
        self.writer = writer

    async def frame(self):
        line = await self.reader.readuntil(b"\r\n")
        sign, content = line[:1], line[1:-2]
        if sign in b"$=*" and content == b"-1":
            return Frame(sign, None)
        if sign in b"$=":
            text = await self.reader.readexactly(int(content) + 2)
            assert text.endswith(b"\r\n")
            return Frame(sign, text[:-2])
        if sign in AGGREGATES:
            return Frame(sign, [await self.frame() for _ in range(AGGREGATES[sign] * int(content))])
        return Frame(sign, content)

    async def frames(self, *commands):
        self.writer.write(packed(*commands))
        return [await self.frame() for _ in commands]

    async def pipeline(self, *commands):
        return [plain(frame) for frame in await self.frames(*commands)]

    async def __call__(self, command):
        return (await self.pipeline(command))[0]

    async def transaction(self, *commands):
        return (await self.pipeline("MULTI", *commands, "EXEC"))[-1]


class Port:
    def __init__(self, node, server, number, dial):
        self.node = node
        self.server = server
        self.number = number
        self._dial = dial

    async def connect(self, key=ADMIN_KEY):
        return await self._dial(self.number, key)


@pytest.fixture
def dial(cleanup):
    async def connect(number, key=ADMIN_KEY):
        wire = Wire(*await asyncio.open_connection("127.0.0.1", number))
        cleanup.callback(wire.writer.transport.abort)
        assert key is None or await wire(["AUTH", key]) == "OK"
        return wire

    return connect


@pytest.fixture
def open_port(cleanup, dial):
    """`await open_port(node)`, and again after the node has restarted."""

    async def open_(node):
        server = RespServer(node.games, node.access)
        listener = await asyncio.get_running_loop().create_server(lambda: Connection(server), "127.0.0.1", 0)
        cleanup.push_async_callback(server.drain)
        cleanup.callback(listener.close)
        return Port(node, server, listener.sockets[0].getsockname()[1], dial)

    return open_


@pytest.fixture
async def port(node, open_port):
    return await open_port(node)


@pytest.fixture
async def wire(port):
    return await port.connect()
