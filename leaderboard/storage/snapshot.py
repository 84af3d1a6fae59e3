"""Reads a game's checkpoints and log as they stood at one moment."""

import asyncio
import itertools
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import asynccontextmanager

import asyncpg

from .database import QUERY_SECONDS, SQL, Connection, Database, day_of, deadline, fetch_on

LOG_ROWS_PER_FETCH = 256
CHECKPOINT_ROWS_PER_FETCH = 4


class Snapshot:
    def __init__(self, connection: Connection, game_id: int) -> None:
        self._connection = connection
        self._game_id = game_id

    async def head(self) -> tuple[int, int] | None:
        """The game's version and hash, unless it was deleted."""
        rows = await fetch_on(self._connection, "game_head", self._game_id)
        return (rows[0]["version"], rows[0]["hash"]) if rows else None

    async def checkpoints(self) -> list[asyncpg.Record]:
        return await fetch_on(self._connection, "published_checkpoints", self._game_id)

    async def checkpoint_rows(self, checkpoint_id: int) -> AsyncGenerator[bytes, None]:
        """In order, until some are missing. Postgres reads the next few while the caller loads these."""

        def fetch(part: int) -> asyncio.Task[list[asyncpg.Record]]:
            stop = part + CHECKPOINT_ROWS_PER_FETCH
            return asyncio.create_task(fetch_on(self._connection, "checkpoint_rows", checkpoint_id, part, stop))

        coming = fetch(0)
        try:
            for part in itertools.count(CHECKPOINT_ROWS_PER_FETCH, CHECKPOINT_ROWS_PER_FETCH):
                if not (rows := await coming):
                    return
                coming = fetch(part)
                for (content,) in rows:
                    yield content
        finally:
            await asyncio.gather(coming, return_exceptions=True)  # the connection must be free for the fallback

    async def commits_after(self, version: int, stamp: int) -> AsyncIterator[list[bytes]]:
        """The rows of each later commit. `stamp` is that of `version`, and rules out earlier days."""
        with deadline(self._connection, QUERY_SECONDS):
            cursor = await self._connection.cursor(SQL["log_after"], self._game_id, version, day_of(stamp))
        parts: list[tuple[int, bytes]] = []
        while True:
            with deadline(self._connection, QUERY_SECONDS):
                rows = await cursor.fetch(LOG_ROWS_PER_FETCH)
            for row_version, part, content in rows:
                if row_version != version and parts:
                    yield [row for _, row in sorted(parts)]
                    parts = []
                version = row_version
                parts.append((part, content))
            if len(rows) < LOG_ROWS_PER_FETCH:
                break
        if parts:
            yield [row for _, row in sorted(parts)]


@asynccontextmanager
async def open_snapshot(database: Database, game_id: int) -> AsyncIterator[Snapshot]:
    async with database.long_turns, database.session() as connection:
        with deadline(connection, QUERY_SECONDS):
            # It only reads, so dropping the connection is as good as a commit.
            await connection.transaction(isolation="repeatable_read", readonly=True).start()
            await connection.execute(SQL["begin_snapshot"])
        yield Snapshot(connection, game_id)
