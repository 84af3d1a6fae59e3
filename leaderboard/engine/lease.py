"""A node's lease on all the games that it owns.

It tells other nodes when to take over, and this one when its reads may be stale. It does not make
writes safe; the fence in each commit does.
"""

import asyncio
import secrets
import time
from contextlib import suppress

import asyncpg

from leaderboard.storage.database import Connection, Database, DatabaseError, fetch_on

from .settings import Settings

LEASE_SECONDS = 5.0
RENEW_EVERY_SECONDS = 1.0
POLL_SECONDS = 0.02


class Lease:
    def __init__(self, database: Database, settings: Settings) -> None:
        self.node_id = secrets.randbits(62) + 1
        self.takes_games = settings.role != "reader"  # until the node begins to stop
        self.lapses = 0  # how often it has been renewed only after it had ended
        self.last_renewal = ("", 0.0)  # the Postgres that confirmed it, and when it was sent
        self._database = database
        self._settings = settings
        self._connection: Connection | None = None
        self._server = ""
        self._deadline = 0.0
        self._one_at_a_time = asyncio.Lock()
        database.application_name = f"leaderboard {self.node_id}"

    def is_held(self) -> bool:
        return time.monotonic() < self._deadline

    async def renew(self, versions: dict[int, int]) -> list[asyncpg.Record]:
        """Takes the version of each game's view, and returns those games' rows. Act on them before the next await."""
        settings = self._settings
        async with self._one_at_a_time:
            try:
                if self._connection is None or self._connection.is_closed():
                    self._connection = await self._database.connect()
                    await self._lock(self._connection)
                sent, now = time.monotonic(), settings.clock() / 1e9
                games = await fetch_on(
                    self._connection,
                    "renew_lease",
                    *(self.node_id, LEASE_SECONDS, [*versions], [*versions.values()], settings.advertise_url),
                    *(settings.role, now - settings.max_clock_skew_seconds, now + settings.max_clock_skew_seconds),
                    self.takes_games,
                    seconds=LEASE_SECONDS,
                )
            except DatabaseError:
                self._drop()
                raise
            self.lapses += not self.is_held()
            self._deadline = sent + LEASE_SECONDS
            self.last_renewal = (self._server, sent)
            return games

    async def wait_for_other_nodes(self) -> None:
        """Until each has read its games' rows again, or has let its lease end and so marks its reads stale."""
        with suppress(DatabaseError, TimeoutError):
            async with asyncio.timeout(LEASE_SECONDS):
                now = await self._database.value("database_time")
                while await self._database.fetch("renewed_before", self.node_id, now, LEASE_SECONDS):
                    await asyncio.sleep(POLL_SECONDS)

    async def _lock(self, connection: Connection) -> None:
        connection.add_termination_listener(self._lost)
        await fetch_on(connection, "end_own_sessions", LEASE_SECONDS, seconds=LEASE_SECONDS)
        await fetch_on(connection, "lock_node", self.node_id, seconds=LEASE_SECONDS)
        self._server = (await fetch_on(connection, "server_identity", seconds=LEASE_SECONDS))[0][0]

    def _lost(self, connection: object) -> None:
        """The lock went with the session, so another node may take over at once."""
        if connection is self._connection:
            self._deadline = 0.0

    def _drop(self) -> None:
        self._deadline = 0.0
        if self._connection is not None:
            self._connection.terminate()
            self._connection = None

    async def end(self) -> None:
        try:
            if self._connection is not None and self.is_held():
                self._deadline = 0.0
                await fetch_on(self._connection, "end_lease", self.node_id, seconds=1)
        except DatabaseError:
            pass  # dropping the session ends it too
        finally:
            self._drop()
