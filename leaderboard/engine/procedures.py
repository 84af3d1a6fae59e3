"""What Postgres decides, not the shards. Any node can send such a write, since its fence is in the statement."""

from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

import asyncpg

from leaderboard.errors import Conflict, Invalid, NotFound, Unavailable
from leaderboard.storage.database import DatabaseError, day_of
from leaderboard.storage.partitions import NO_PARTITION, make_partitions

from .committer import COMMIT_SECONDS, outcome_unknown, refused
from .context import Context, log
from .game import Game
from .idempotency import Attempt
from .owner import Written

Value = TypeVar("Value")

# By the SQLSTATE that `leaderboard.refuse` raises.
REFUSALS = {"LB404": NotFound, "LB409": Conflict, "LB422": Invalid}
# Bad data, a constraint, a deadlock or a lack of resources: Postgres rolled back. Other errors may follow a commit.
ROLLED_BACK = ("22", "23", "40", "53", "54")


async def read_rows(context: Context, name: str, *arguments: Any) -> list[asyncpg.Record]:
    """A read that leaves the rest of the pool to the commits of scores."""
    async with context.database.procedure_turns:
        if not context.lease.is_held():
            raise DatabaseError(ConnectionError("The lease has ended"))
        return await context.database.fetch(name, *arguments, seconds=COMMIT_SECONDS)


async def with_receipt(game: Game, attempt: Attempt | None, write: Callable[[], Awaitable[Value]]) -> Written[Value]:
    """For SQL that keeps no receipt itself. The receipt follows in a commit, so `write` must be harmless to repeat."""
    owner = await game.require_owner()
    value = None if await owner.has_seen(attempt) else await write()
    try:
        done = await owner.write(lambda _: None, attempt)
    except Unavailable:
        raise outcome_unknown() from None
    return Written(done.version, value, done.replayed)


async def call_procedure(context: Context, name: str, *arguments: Any) -> asyncpg.Record:
    async with context.database.procedure_turns:
        if not context.lease.is_held():
            raise refused()
        try:
            return await _call(context, name, arguments)
        except DatabaseError as error:
            if refusal := REFUSALS.get(error.sqlstate or ""):
                raise refusal(*error.reason.split(" ", 1)) from None
            if (error.sqlstate or "").startswith(ROLLED_BACK):
                log.warning("Postgres rolled %s back: %s", name, error.reason)
                raise refused() from None
            raise outcome_unknown() from None


async def _call(context: Context, name: str, arguments: tuple[Any, ...]) -> asyncpg.Record:
    try:
        return (await context.database.fetch(name, *arguments, seconds=COMMIT_SECONDS))[0]
    except DatabaseError as error:
        if error.sqlstate != NO_PARTITION:
            raise
    await make_partitions(context.database, day_of(context.settings.clock()))
    return (await context.database.fetch(name, *arguments, seconds=COMMIT_SECONDS))[0]
