"""The log as Postgres streams it: a temporary `pgoutput` slot, read through libpq."""

import asyncio
import os
import secrets
import struct
import time
from collections.abc import Callable
from typing import NoReturn

import psycopg
from psycopg import sql

from leaderboard.errors import DamagedData

from .database import CONNECT_SECONDS, SQL, DatabaseError
from .hosts import Hosts

STATUS_EVERY_SECONDS = 1.0
SILENCE_SECONDS = 5.0
# How long one turn of the loop may drain the socket.
DRAIN_SECONDS = 0.005

_POSTGRES_EPOCH = 946_684_800
_XLOG_HEADER_BYTES = 25
_STATUS = struct.Struct(">cQQQq?")
_POSITION = struct.Struct(">Q").unpack_from
_LENGTH = struct.Struct(">I").unpack_from
# The columns before `content`, each a tag and a length before its value.
_CONTENT_AT = _XLOG_HEADER_BYTES + 8 + (5 + 8) + 3 * (5 + 4) + (5 + 2) + 5


class Messages:
    """Turns the stream's messages into the rows of each transaction."""

    def __init__(self, on_commit: Callable[[list[bytes], float], None]) -> None:
        self.position = 0  # all before it has been handed on
        self.reply_wanted = False
        self._on_commit = on_commit
        self._rows: list[bytes] = []

    def feed(self, message: bytes | memoryview) -> None:
        try:
            kind = message[_XLOG_HEADER_BYTES] if message[0] == ord("w") else None
            if kind == 73:  # I
                if _LENGTH(message, _CONTENT_AT - 4)[0] != len(message) - _CONTENT_AT:
                    raise DamagedData("a streamed row does not have the log's columns")
                self._rows.append(bytes(message[_CONTENT_AT:]))
                return
            if kind is None:  # a keepalive
                if not self._rows:
                    self.position = max(self.position, _POSITION(message, 1)[0])
                self.reply_wanted |= bool(message[17])
            if kind != ord("C"):
                return
            self.position, microseconds = struct.unpack_from(">Qq", message, _XLOG_HEADER_BYTES + 10)
        except (IndexError, struct.error):
            raise DamagedData("a replication message is cut short") from None
        rows, self._rows = self._rows, []
        if rows:
            self._on_commit(rows, _POSTGRES_EPOCH + microseconds / 1e6)


async def _connect(url: str) -> psycopg.AsyncConnection:
    return await psycopg.AsyncConnection.connect(
        url,
        autocommit=True,
        prepare_threshold=None,
        replication="database",
        application_name="leaderboard-view",
        connect_timeout=int(CONNECT_SECONDS),
        tcp_user_timeout=int(SILENCE_SECONDS * 1000),
        keepalives_idle=1,
        keepalives_interval=1,
    )


class Stream:
    """`on_commit` gets a transaction's rows and the time that Postgres committed it."""

    def __init__(
        self, connection: psycopg.AsyncConnection, server: str, on_commit: Callable[[list[bytes], float], None]
    ) -> None:
        self._server = server
        self._started_at = time.monotonic()
        self._to_release = (0, self._started_at)  # a position, and when it had been reached
        self._connection = connection
        self._libpq = connection.pgconn
        self._messages = Messages(on_commit)
        self._loop = asyncio.get_running_loop()
        self._broken: asyncio.Future[Exception] = self._loop.create_future()
        self._heard = True

    @classmethod
    async def start(cls, hosts: Hosts, on_commit: Callable[[list[bytes], float], None]) -> "Stream":
        slot = sql.Identifier(f"leaderboard_{secrets.token_hex(8)}")
        try:
            connection = await hosts.connect(_connect, (psycopg.Error,))
            try:
                identity = await (await connection.execute(SQL["server_identity"].encode())).fetchall()
                create = "CREATE_REPLICATION_SLOT {} TEMPORARY LOGICAL pgoutput (SNAPSHOT 'nothing')"
                await connection.execute(sql.SQL(create).format(slot))
                options = "(proto_version '1', publication_names 'leaderboard_log', binary 'true')"
                await connection.execute(sql.SQL("START_REPLICATION SLOT {} LOGICAL 0/0 " + options).format(slot))
            except BaseException:
                connection.pgconn.finish()
                raise
        except (psycopg.Error, OSError) as error:
            raise DatabaseError(error) from error
        return cls(connection, identity[0][0], on_commit)

    async def follow(self, last_write: Callable[[], tuple[str, float]]) -> NoReturn:
        """Deliver commits until the stream breaks, and then raise why.

        `last_write` tells which server last confirmed a write of this node's, and when that was sent.
        """
        # libpq closes its descriptor on an error, and another connection may have that number a moment later.
        socket = os.dup(self._libpq.socket)
        self._loop.add_reader(socket, self._drain)
        try:
            self._drain()
            silent_seconds = 0.0
            while not (await asyncio.wait([self._broken], timeout=STATUS_EVERY_SECONDS))[0]:
                silent_seconds = 0.0 if self._heard else silent_seconds + STATUS_EVERY_SECONDS
                if silent_seconds >= SILENCE_SECONDS:
                    raise TimeoutError("the stream fell silent")
                self._heard = False
                self._release(*last_write())
                self._send_status(ask_for_reply=True)
            raise self._broken.result()
        except (psycopg.Error, OSError) as error:
            raise DatabaseError(error) from error
        finally:
            self._loop.remove_reader(socket)
            os.close(socket)
            self.close()

    def close(self) -> None:
        self._libpq.finish()

    def _drain(self) -> None:
        """Reading once per turn of the loop would let lag grow without bound under load."""
        libpq, feed = self._libpq, self._messages.feed
        until = time.monotonic() + DRAIN_SECONDS
        try:
            more = True
            while more and time.monotonic() < until:
                libpq.consume_input()
                more = False
                size, message = libpq.get_copy_data(1)
                while size > 0:
                    self._heard = more = True
                    feed(message)
                    size, message = libpq.get_copy_data(1)
                if size < 0:
                    raise psycopg.OperationalError("Postgres ended the stream")
            if self._messages.reply_wanted:
                self._send_status(ask_for_reply=False)
        except Exception as error:
            if not self._broken.done():
                self._broken.set_result(error)

    def _release(self, server: str, written_at: float) -> None:
        """Let Postgres recycle the log up to a position that its standby is known to have.

        With `synchronous_standby_names='*'` any stream that reports a flushed position counts as the
        standby. So this is the only one reported, and the next status withdraws it.
        """
        position, reached_at = self._to_release
        if server != self._server and written_at > self._started_at:
            raise ConnectionError("another Postgres is the primary now")
        if written_at > reached_at:
            self._send_status(ask_for_reply=False, flushed=position)
            self._to_release = (self._messages.position, time.monotonic())

    def _send_status(self, ask_for_reply: bool, flushed: int = 0) -> None:
        position = self._messages.position
        now = int((time.time() - _POSTGRES_EPOCH) * 1e6)
        self._messages.reply_wanted = False
        self._libpq.put_copy_data(_STATUS.pack(b"r", position, flushed, flushed, now, ask_for_reply))
        self._libpq.flush()
