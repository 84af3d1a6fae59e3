"""The partitions of the log and of idempotency keys: one for each day in UTC."""

from datetime import date, timedelta

from .database import Database, deadline, fetch_on

DAYS_AHEAD = 1
DROP_SECONDS = 600.0  # detaching waits for every transaction that has read the table, such as a backup
NO_PARTITION = "23514"  # what an insert fails with


async def make_partitions(database: Database, today: date) -> None:
    for ahead in range(DAYS_AHEAD + 1):
        await database.fetch("make_partitions", today + timedelta(ahead))


async def drop_partitions(database: Database, last_log_day: date, last_key_day: date) -> set[int]:
    """Drop these days and all before. Returns the games whose checkpoints still need one of them."""
    async with database.session() as connection:
        if not (await fetch_on(connection, "lock_dropping"))[0][0]:
            return set()
        for table, last_day in (("idempotency_keys", last_key_day), ("log", last_log_day)):
            for day, detach, drop in await fetch_on(connection, "partitions_until", table, last_day):
                if table == "log" and (needing := await fetch_on(connection, "games_needing_day", day)):
                    return {game["id"] for game in needing}
                with deadline(connection, DROP_SECONDS):
                    if detach:
                        await connection.execute(detach)
                    await connection.execute(drop)
    return set()
