"""Snapshots. All that wait, of whatever match, go in one statement; any that it leaves out are then tried alone."""

import asyncio
from typing import Annotated, Any

from msgspec import Meta, Raw

from leaderboard import limits
from leaderboard.engine.batching import Batcher
from leaderboard.engine.context import Context
from leaderboard.engine.game import Game
from leaderboard.engine.idempotency import Attempt, sql_attempt
from leaderboard.engine.procedures import call_procedure
from leaderboard.errors import Invalid, Malformed

from .claims import Fenced

# Each Idempotency-Key takes a lock, and a Postgres with default settings has room for only some thousands.
SAVES_PER_STATEMENT = 2_000

# The game, the match, the token, the sequence, the content and the attempt.
Save = tuple[int, bytes, int, int, bytes, Any]


class Snapshot(Fenced, frozen=True):
    sequence: Annotated[int, Meta(ge=0, le=2**63 - 1)]
    snapshot: Raw


def _new_batcher(context: Context) -> Batcher[Save, set[int]]:
    async def save_all(saves: list[Save]) -> set[int]:
        """The identities of those that were saved."""
        *columns, attempts = map(list, zip(*saves[:SAVES_PER_STATEMENT], strict=True))
        (numbers,) = await call_procedure(context, "save_snapshots", *columns, attempts if any(attempts) else None)
        return {id(saves[number - 1]) for number in numbers}

    return Batcher(context, save_all)


async def save(game: Game, match: bytes, wanted: Snapshot, attempt: Attempt | None) -> bool:
    """True for a replay."""
    context, content = game.context, bytes(wanted.snapshot)
    if len(content) > limits.SNAPSHOT_BYTES:
        raise Invalid(
            "limit_exceeded", f"snapshot: It has {len(content)} bytes, and {limits.SNAPSHOT_BYTES} is the most."
        )
    try:
        content.decode()
    except UnicodeDecodeError as error:
        raise Malformed("malformed_json", f"snapshot: It must be UTF-8: {error}.") from None
    keyed = sql_attempt(context, attempt)
    item = (game.id, match, wanted.token, wanted.sequence, content, keyed)
    if id(item) in await context.part(_new_batcher).ask(item):
        return False
    await asyncio.sleep(0)  # a request has no task until it sleeps, and the driver needs one
    (replayed,) = await call_procedure(context, "save_snapshot", game.id, keyed, *item[1:5])
    return bool(replayed)
