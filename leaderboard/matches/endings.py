"""Finishing or voiding a match, in two steps, because nothing in a group commit may fail.

SQL first checks the token and the pot, and freezes both. The game's owner then posts the scores, and the
same commit ends the match and queues its payout. Should the node die in between, the next owner does that.
"""

import asyncio
import hashlib
from contextlib import suppress
from typing import Annotated, Any
from weakref import WeakValueDictionary

import msgspec
from msgspec import Meta

from leaderboard import codec, limits
from leaderboard.core.submissions import board_named
from leaderboard.engine.committer import outcome_unknown
from leaderboard.engine.game import Game
from leaderboard.engine.games import Games
from leaderboard.engine.idempotency import Attempt, sql_attempt
from leaderboard.engine.owner import Owner, Written
from leaderboard.engine.procedures import call_procedure, read_rows
from leaderboard.errors import Invalid, Problem, Unavailable
from leaderboard.model import BatchItem, Body
from leaderboard.money.payouts import PAYOUT_JOB
from leaderboard.rules import Text

from .claims import Fenced, no_match

LOOK_EVERY_SECONDS = 1.0
MATCHES_PER_LOOK = 100

_Few = Meta(max_length=limits.MATCH_RESULTS)
_completing: WeakValueDictionary[tuple[Owner, bytes], asyncio.Lock] = WeakValueDictionary()


class Rake(Body, frozen=True):
    currency: Text
    amount: Annotated[int, Meta(ge=0, le=limits.AMOUNT)]


class Payout(Rake, frozen=True):
    player: str


class Finish(Fenced, frozen=True):
    scores: Annotated[tuple[BatchItem, ...], _Few] = ()
    payouts: Annotated[tuple[Payout, ...], _Few] = ()
    rake: Annotated[tuple[Rake, ...], _Few] = ()
    board: str | None = None  # for the scores that name none


async def end(
    game: Game, match: bytes, ending: str, wanted: Finish, body: bytes, attempt: Attempt | None
) -> Written[dict[str, Any]]:
    """`body` is `wanted` as it was sent."""
    for place, score in enumerate(wanted.scores):
        if score.board is None and wanted.board is None:
            raise Invalid("invalid_field", f"scores[{place}].board: Name a board here, or one for all the scores.")
    players = [codec.checked_id(f"payouts[{place}].player", each.player) for place, each in enumerate(wanted.payouts)]
    shares = wanted.payouts + wanted.rake
    owner = await game.require_owner()
    (repeated,) = await call_procedure(
        game.context,
        "end_match",
        game.id,
        sql_attempt(game.context, attempt),
        match,
        wanted.token,
        ending,
        hashlib.sha256(codec.encode(wanted)).digest(),
        body,
        players,
        [share.currency.encode() for share in shares],
        [share.amount for share in shares],
    )
    try:
        version, report = await _complete(game, owner, match)
    except Unavailable:
        raise outcome_unknown() from None
    with suppress(Unavailable):  # the queue pays it in any case; this lets the caller find it paid
        await call_procedure(game.context, "pay_match", game.id, match)
    return Written(version, {"state": ending, **report, "version": version}, repeated)


async def _complete(game: Game, owner: Owner, match: bytes) -> tuple[int, dict[str, Any]]:
    async with _completing.setdefault((owner, match), asyncio.Lock()):
        # After this, SQL shows any earlier try of this owner's. The fence rules out those of other owners.
        version = await owner.committer.barrier()
        if not (rows := await read_rows(game.context, "match_ending", game.id, match)):
            raise no_match()
        ending, body, report = rows[0]
        if report is not None:
            return version, msgspec.json.decode(report)
        wanted = codec.decode(body, Finish)
        written = await owner.write(lambda _: _post(owner, match, ending, wanted))
        return written.version, written.value or {}


def _post(owner: Owner, match: bytes, ending: str, wanted: Finish) -> dict[str, Any]:
    refused = []
    for place, score in enumerate(wanted.scores):
        try:
            owner.submissions.clear()
            owner.submissions.add(board_named(owner.shards, score.board or wanted.board or ""), score)
            owner.submissions.apply(False)
        except Problem as problem:
            refused.append({"index": place, "code": problem.code, "detail": problem.detail})
    owner.writer.end_history(b"")  # riders need a record, and this one is nobody's
    report = {"accepted": len(wanted.scores) - len(refused), "refused": refused}
    riders = owner.committer.riders()
    riders.ended_matches.append((match, report))
    riders.jobs.append((PAYOUT_JOB, "", match.decode()))
    riders.events.append((f"match.{ending}", {"match": match.decode(), **report}))
    return report


async def run_finisher(games: Games) -> None:
    """Completes the endings whose requests were cut short."""
    context = games.context

    async def complete(game_id: int, match: bytes) -> None:
        with suppress(Problem):
            if game := await games.with_id(game_id):
                await _complete(game, await game.require_owner(), match)

    while True:
        await asyncio.sleep(LOOK_EVERY_SECONDS)
        with suppress(Problem):
            for row in await context.database.fetch("finishing_matches", context.lease.node_id, MATCHES_PER_LOOK):
                await complete(*row)
