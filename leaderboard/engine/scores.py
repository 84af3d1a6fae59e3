"""Writes to a board's entries."""

import msgspec

from leaderboard import codec
from leaderboard.core.results import result_as_it_stands, result_of
from leaderboard.core.submissions import Outcome, board_named, check_period, name_item
from leaderboard.errors import NotFound, Problem
from leaderboard.model import Batch, BatchResult, EntryPatch, Result, Submission

from .game import Game
from .idempotency import Attempt
from .owner import Owner, Written

# Above this, decoding a batch, applying it, ranking it and encoding the reply are separate steps of the loop.
ONE_STEP_SCORES = 2_000

Skipped = list[str] | None  # the fed boards that took no score


def no_entry(player: str) -> NotFound:
    return NotFound("entry_not_found", f"player: {player!r:.100} has no entry on this board.")


def _note(applied: tuple[object, Skipped]) -> bytes:
    return codec.encode(applied[1]) if applied[1] else b""


def _noted(note: bytes) -> Skipped:
    return msgspec.json.decode(note, type=list[str]) if note else None


async def submit(game: Game, board: str, submission: Submission, attempt: Attempt | None) -> Written[Result]:
    written = await game.write(lambda owner: owner.submissions.apply_one(board, submission), attempt, _note)
    return _with_result(game, board, submission.player, written)


async def submit_batch(game: Game, batch: Batch, attempt: Attempt | None) -> Written[BatchResult]:
    def change(owner: Owner) -> tuple[list[Outcome], Skipped]:
        owner.submissions.clear()
        owner.submissions.add_batch(batch)
        try:
            outcomes = owner.submissions.apply(batch.results)
        except Problem as problem:
            raise name_item(problem, owner.submissions.count) from None
        batch.scores.clear()  # while it waits, a request holds no more than its records
        return outcomes, owner.submissions.skipped()

    accepted = len(batch.scores)
    if is_long := accepted > ONE_STEP_SCORES:
        await game.context.wait_for_turn()
    written = await game.write(change, attempt, _note)
    outcomes, skipped = written.value or ([], _noted(written.note))
    if is_long and batch.results:
        await game.context.wait_for_turn()
    view, results = game.replica.view, None
    if batch.results and written.replayed:
        version = game.replica.version
        results = [
            result_as_it_stands(view, each.board or batch.board or "", each.player, version) for each in batch.scores
        ]
    elif batch.results:
        results = [result_of(view, outcome, written.version) for outcome in outcomes]
    if is_long and batch.results:
        await game.context.wait_for_turn()
    return Written(written.version, BatchResult(accepted, written.version, results, skipped), written.replayed)


async def set_metadata(
    game: Game, name: str, player: str, patch: EntryPatch, period: str | None, attempt: Attempt | None
) -> Written[Result]:
    encoded_player = codec.checked_id("player", player)
    metadata = codec.checked_metadata(patch.metadata)

    def change(owner: Owner) -> tuple[Outcome, Skipped]:
        board = board_named(owner.shards, name)
        check_period(board, period)
        owner.submissions.clear()
        owner.submissions.add_metadata(board, encoded_player, metadata)
        [outcome] = owner.submissions.apply(True)
        if not outcome[2]:
            raise no_entry(player)
        return outcome, None

    return _with_result(game, name, player, await game.write(change, attempt))


async def remove_entry(
    game: Game, name: str, player: str, period: str | None, attempt: Attempt | None
) -> Written[None]:
    encoded_player = codec.checked_id("player", player)

    def change(owner: Owner) -> None:
        board = board_named(owner.shards, name)
        check_period(board, period)
        if not owner.writer.remove(board, encoded_player):
            raise no_entry(player)

    return await game.write(change, attempt)


def _with_result(game: Game, board: str, player: str, written: Written[tuple[Outcome, Skipped]]) -> Written[Result]:
    if written.value is None:
        result = result_as_it_stands(game.replica.view, board, player, game.replica.version)
        result.skipped = _noted(written.note)
    else:
        result = result_of(game.replica.view, written.value[0], written.version)
        result.skipped = written.value[1]
    return Written(written.version, result, written.replayed)
