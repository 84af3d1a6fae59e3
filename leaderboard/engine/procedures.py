"""Writes that Postgres decides, not the shards. Any node can send one, since its fence is in the statement."""

from typing import Any

import asyncpg

from leaderboard.errors import Conflict, Invalid, NotFound
from leaderboard.storage.database import DatabaseError, day_of
from leaderboard.storage.partitions import NO_PARTITION, make_partitions

from .committer import COMMIT_SECONDS, outcome_unknown, refused
from .context import Context, log

# By the SQLSTATE that `leaderboard.refuse` raises.
REFUSALS = {"LB404": NotFound, "LB409": Conflict, "LB422": Invalid}
# Bad data, a constraint, a deadlock or a lack of resources: Postgres rolled back. Other errors may follow a commit.
ROLLED_BACK = ("22", "23", "40", "53", "54")


async def call_procedure(
    context: Context, name: str, *arguments: Any, seconds: float = COMMIT_SECONDS
) -> asyncpg.Record:
    async with context.database.procedure_turns:
        if not context.lease.is_held():
            raise refused()
        try:
            return await _call(context, name, arguments, seconds)
        except DatabaseError as error:
            if refusal := REFUSALS.get(error.sqlstate or ""):
                raise refusal(*error.reason.split(" ", 1)) from None
            if (error.sqlstate or "").startswith(ROLLED_BACK):
                log.warning("Postgres rolled %s back: %s", name, error.reason)
                raise refused() from None
            raise outcome_unknown() from None


async def _call(context: Context, name: str, arguments: tuple[Any, ...], seconds: float) -> asyncpg.Record:
    try:
        return (await context.database.fetch(name, *arguments, seconds=seconds))[0]
    except DatabaseError as error:
        if error.sqlstate != NO_PARTITION:
            raise
    await make_partitions(context.database, day_of(context.settings.clock()))
    return (await context.database.fetch(name, *arguments, seconds=seconds))[0]
