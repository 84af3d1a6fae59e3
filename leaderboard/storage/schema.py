"""Checks that a Postgres can keep our promises, and brings its schema up to date."""

from importlib import resources

import asyncpg

from leaderboard.errors import StartupError

from .database import SQL, Connection, Database, DatabaseError

OLDEST_POSTGRES = 15


async def prepare(database: Database) -> None:
    try:
        async with database.session() as connection:
            facts = await connection.fetchrow(SQL["server_facts"])
            assert facts is not None
            _check_server(facts)
            try:
                await _migrate(connection)
            except asyncpg.InsufficientPrivilegeError as error:
                raise StartupError(
                    f"Cannot set up the schema `leaderboard`: {error}. The role must own that schema, and needs: "
                    f"GRANT CREATE ON DATABASE {facts['database']} TO {facts['role']};"
                ) from None
    except DatabaseError as error:
        raise StartupError(f"Cannot use Postgres: {error.reason}. Check --database-url.") from None
    except ValueError:  # its text may quote the password
        raise StartupError("--database-url has a value that the driver cannot read.") from None


def _check_server(facts: asyncpg.Record) -> None:
    if facts["version"] < OLDEST_POSTGRES * 10_000:
        raise StartupError(f"Postgres {facts['version'] // 10_000} is too old. Use {OLDEST_POSTGRES} or newer.")
    if facts["standby"]:
        raise StartupError("This Postgres is a standby. Point --database-url at the primary.")
    if facts["wal_level"] != "logical":
        raise StartupError(
            f"Postgres has wal_level={facts['wal_level']}, and reads need its log. "
            "Set wal_level=logical and restart Postgres."
        )
    if not facts["fsync"]:
        raise StartupError("Postgres has fsync=off, so a crash could lose acknowledged writes. Set fsync=on.")
    if facts["encoding"] != "UTF8":
        raise StartupError(f"The database's encoding is {facts['encoding']}. Make one with ENCODING 'UTF8'.")


async def _migrate(connection: Connection) -> None:
    files = resources.files("leaderboard.migrations").iterdir()
    migrations = {int(file.name[:3]): file for file in files if file.name.endswith(".sql")}
    async with connection.transaction(isolation="read_committed"):
        await connection.execute(SQL["lock_migrations"])
        if not await connection.fetchval(SQL["has_migrations"]):
            await connection.execute(SQL["create_schema"])
        applied = await connection.fetchval(SQL["last_migration"])
        if applied > max(migrations):
            raise StartupError(
                f"The database was written by a newer release: its schema is at {applied}, and this "
                f"release knows up to {max(migrations)}. Upgrade leaderboard-engine."
            )
        for number in sorted(migrations)[applied:]:
            await connection.execute(migrations[number].read_text(encoding="utf-8"))
            await connection.execute(SQL["note_migration"], number)
