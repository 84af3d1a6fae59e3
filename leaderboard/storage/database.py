"""Connections to Postgres and the named statements. Driver errors are translated here, once."""

import asyncio
import re
from collections.abc import AsyncIterable, AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager
from datetime import date
from importlib import resources
from typing import TYPE_CHECKING, Any

import asyncpg

from leaderboard.errors import Unavailable

from .hosts import Hosts

if TYPE_CHECKING:
    Connection = asyncpg.Connection[asyncpg.Record]
else:
    Connection = asyncpg.Connection

CONNECT_SECONDS = 3.0
QUERY_SECONDS = 30.0
POOL_CONNECTIONS = 10
LONG_CONNECTIONS = 4
PROCEDURE_CONNECTIONS = 5  # of the pool, so that matches and money never keep a commit of scores waiting
UNIX_DAY = date(1970, 1, 1).toordinal()
DAY_NANOSECONDS = 86_400 * 10**9

DRIVER_ERRORS = (asyncpg.PostgresError, asyncpg.InterfaceError, asyncpg.InternalClientError, OSError)

SQL: dict[str, str] = {}


def load_statements(package: str) -> None:
    """Add those in a package's .sql files."""
    for file in resources.files(package).iterdir():
        if file.name.endswith(".sql"):
            named = re.split(r"^-- name: (\w+)\n", file.read_text(encoding="utf-8"), flags=re.M)
            SQL.update(zip(named[1::2], named[2::2], strict=True))


load_statements("leaderboard.storage")
for _name in ("commit", "commit_one_row"):
    SQL[_name] = SQL[_name].replace("/* fence */", SQL["fence"])
# Most commits have none, and each clause costs Postgres time even when it has no rows.
SQL["commit_with_riders"] = SQL["commit"].replace("/* riders */", SQL["riders"])


class DatabaseError(Unavailable):
    """Postgres is out of reach, or failed a statement. `reason` is for the log, not for callers."""

    def __init__(self, cause: BaseException) -> None:
        super().__init__("database_unavailable", "Postgres is not answering. Nothing was changed; try again.")
        self.sqlstate: str | None = getattr(cause, "sqlstate", None)
        self.reason = " ".join(str(cause).split()) or type(cause).__name__


@contextmanager
def translated() -> Iterator[None]:
    try:
        yield
    except DRIVER_ERRORS as error:
        raise DatabaseError(error) from error


def day_of(stamp: int) -> date:
    return date.fromordinal(UNIX_DAY + stamp // DAY_NANOSECONDS)


class Database:
    """A pool that never reads the answer to a statement that was given up.

    Cancelling a commit that waits for a standby makes Postgres report success. So a statement that
    runs out of time loses its connection, and its outcome is unknown.
    """

    def __init__(self, url: str) -> None:
        self._hosts = Hosts(url)
        self.application_name = "leaderboard"
        self._idle: list[Connection] = []
        self._turns = asyncio.Semaphore(POOL_CONNECTIONS)
        self.long_turns = asyncio.Semaphore(LONG_CONNECTIONS)
        self.procedure_turns = asyncio.Semaphore(PROCEDURE_CONNECTIONS)
        self._closed = False

    async def connect(self) -> Connection:
        """A connection outside the pool, for work that holds it long. The caller terminates it."""
        named = {"application_name": self.application_name}
        with translated():
            connection = await self._hosts.connect(
                lambda url: asyncpg.connect(url, timeout=CONNECT_SECONDS, server_settings=named), DRIVER_ERRORS
            )
        with deadline(connection, CONNECT_SECONDS), _dropped_on_failure(connection):
            await connection.execute(SQL["configure_session"])
        return connection

    @asynccontextmanager
    async def session(self) -> AsyncIterator[Connection]:
        connection = await self.connect()
        try:
            with translated():
                yield connection
        finally:
            connection.terminate()

    async def _take(self) -> Connection:
        await self._turns.acquire()
        while self._idle and self._idle[-1].is_closed():
            self._idle.pop()
        try:
            return self._idle.pop() if self._idle else await self.connect()
        except BaseException:
            self._turns.release()
            raise

    def _give_back(self, connection: Connection) -> None:
        self._turns.release()
        if self._closed:
            connection.terminate()
        elif connection.is_closed():
            self.drop_idle()  # they most likely share its fate
        else:
            self._idle.append(connection)

    async def fetch(self, name: str, *arguments: Any, seconds: float = QUERY_SECONDS) -> list[asyncpg.Record]:
        connection = await self._take()
        try:
            return await fetch_on(connection, name, *arguments, seconds=seconds)
        finally:
            self._give_back(connection)

    async def copy(self, table: str, columns: Sequence[str], rows: AsyncIterable[bytes], *fence: Any) -> bool:
        """`rows` is in COPY's binary form. They count only if `fence`, a statement with arguments, finds a row."""
        connection = await self._take()
        try:
            with deadline(connection, QUERY_SECONDS), _dropped_on_failure(connection):
                await connection.execute("BEGIN")
                await connection.copy_to_table(
                    table, source=rows, format="binary", columns=columns, schema_name="leaderboard"
                )
                holds = bool(await fetch_on(connection, *fence))
                await connection.execute("COMMIT" if holds else "ROLLBACK")
                return holds
        finally:
            self._give_back(connection)

    async def value(self, name: str, *arguments: Any, seconds: float = QUERY_SECONDS) -> Any:
        rows = await self.fetch(name, *arguments, seconds=seconds)
        return rows[0][0] if rows else None

    def drop_idle(self) -> None:
        while self._idle:
            self._idle.pop().terminate()

    def close(self) -> None:
        self._closed = True
        self.drop_idle()


async def fetch_on(
    connection: Connection, name: str, *arguments: Any, seconds: float = QUERY_SECONDS
) -> list[asyncpg.Record]:
    with deadline(connection, seconds):
        return await connection.fetch(SQL[name], *arguments)


@contextmanager
def _dropped_on_failure(connection: Connection) -> Iterator[None]:
    try:
        yield
    except BaseException:
        connection.terminate()
        raise


@contextmanager
def deadline(connection: Connection, seconds: float) -> Iterator[None]:
    """Fail what is awaited inside, if it takes too long, as a lost connection would."""
    # Aborting the transport, unlike `terminate`, wakes the waiter and sends Postgres no cancellation.
    timer = asyncio.get_running_loop().call_later(seconds, connection._transport.abort)  # type: ignore[attr-defined]
    try:
        yield
    except DRIVER_ERRORS as error:
        raise DatabaseError(error) from error
    except asyncio.CancelledError:
        connection.terminate()
        raise
    finally:
        timer.cancel()
