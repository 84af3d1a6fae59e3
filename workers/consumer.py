"""Follows the log by logical replication, and hands each commit to its game's view."""

import asyncio
import itertools
import time

from leaderboard.core.rows import commit_of, game_of
from leaderboard.engine.context import log
from leaderboard.engine.games import Games
from leaderboard.errors import DamagedData, StartupError
from leaderboard.storage.database import DatabaseError
from leaderboard.storage.hosts import Hosts
from leaderboard.storage.replication import Stream

RETRY_SECONDS = 0.25

# What Postgres says, and what mends it.
ADVICE = {
    "max_replication_slots": "Raise max_replication_slots, or drop a slot that is not used; each node needs one.",
    "max_wal_senders": "Raise max_wal_senders; each node needs one.",
    "pg_hba.conf": "Allow the connection in pg_hba.conf.",
    "replication role": "Give the role the REPLICATION attribute: ALTER ROLE name REPLICATION;",
    "REPLICATION attribute": "Give the role the REPLICATION attribute: ALTER ROLE name REPLICATION;",
}


class Consumer:
    def __init__(self, games: Games, url: str) -> None:
        self._games = games
        self._context = games.context
        self._hosts = Hosts(url)

    async def start(self) -> None:
        try:
            stream = await Stream.start(self._hosts, self._deliver)
        except DatabaseError as error:
            advice = next(
                (advice for sign, advice in ADVICE.items() if sign in error.reason),
                "Behind a connection pooler, point --replication-url at Postgres itself.",
            )
            raise StartupError(f"Cannot stream the log from Postgres: {error.reason}. {advice}") from None
        self._context.streaming = True
        # A task that is cancelled before its first step runs no clean-up, and the slot would stay taken.
        self._context.spawn(self._run(stream), "consumer").add_done_callback(lambda _: stream.close())

    async def _run(self, stream: Stream) -> None:
        while True:
            try:
                await stream.follow(lambda: self._context.lease.last_renewal)
            except (DatabaseError, DamagedData) as error:
                log.warning("The log's stream broke, and reads are stale: %s", getattr(error, "reason", error))
            self._context.streaming = False
            stream = await self._reconnect()
            log.info("The log's stream is back")
            self._context.streaming = True
            for game in self._games.by_id.values():
                game.replica.start_over()

    async def _reconnect(self) -> Stream:
        while True:
            try:
                return await Stream.start(self._hosts, self._deliver)
            except DatabaseError:
                await asyncio.sleep(RETRY_SECONDS)

    def _deliver(self, rows: list[bytes], committed_at: float) -> None:
        for game_id, own_rows in itertools.groupby(rows, game_of):
            if (game := self._games.by_id.get(game_id)) is not None:
                game.replica.receive(commit_of(list(own_rows)))
                self._context.metrics.view_lag_seconds.observe(max(time.time() - committed_at, 0))
