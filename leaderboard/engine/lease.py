"""A node's lease on all the games that it owns.

It tells other nodes when to take over, and this one when its reads may be stale. It does not make
writes safe; the fence in each commit does.
"""

import secrets
import time

import asyncpg

from leaderboard.storage.database import Connection, Database, DatabaseError, fetch_on

LEASE_SECONDS = 5.0
RENEW_EVERY_SECONDS = 1.0


class Lease:
    def __init__(self, database: Database) -> None:
        self.node_id = secrets.randbits(62) + 1
        self._database = database
        self._connection: Connection | None = None
        self._deadline = 0.0

    def is_held(self) -> bool:
        return time.monotonic() < self._deadline

    async def renew(self, game_ids: list[int]) -> list[asyncpg.Record]:
        """Returns the rows of these games. Act on them before the next await."""
        try:
            if self._connection is None or self._connection.is_closed():
                self._connection = await self._database.connect()
                self._connection.add_termination_listener(self._lost)
                await fetch_on(self._connection, "lock_node", self.node_id, seconds=LEASE_SECONDS)
            sent = time.monotonic()
            games = await fetch_on(
                self._connection, "renew_lease", self.node_id, LEASE_SECONDS, game_ids, seconds=LEASE_SECONDS
            )
        except DatabaseError:
            self._drop()
            raise
        self._deadline = sent + LEASE_SECONDS
        return games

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
