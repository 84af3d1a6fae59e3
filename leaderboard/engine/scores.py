"""Writes to a board's entries."""

from typing import cast

from leaderboard import codec
from leaderboard.core.board import SHADOW
from leaderboard.core.results import result_from, result_of
from leaderboard.core.submissions import Outcome, board_named, check_period, name_item
from leaderboard.errors import NotFound, Problem
from leaderboard.model import Batch, BatchResult, EntryPatch, Result, Submission
from leaderboard.rules import NULL

from .game import Game
from .idempotency import Attempt
from .owner import Owner, Written

# What each submission did, and the fed boards that were skipped.
Applied = tuple[list[Outcome], list[str] | None]


def no_entry(player: str) -> NotFound:
    return NotFound("entry_not_found", f"player: {player!r:.100} has no entry on this board.")


def _apply(owner: Owner, with_outcomes: bool) -> Applied:
    submissions = owner.submissions
    outcomes = submissions.apply(with_outcomes)
    return outcomes, sorted(map(codec.text_of, submissions.skipped)) if submissions.skipped else None


async def submit(game: Game, board: str, submission: Submission, attempt: Attempt | None) -> Written[Result]:
    def change(owner: Owner) -> Applied:
        owner.submissions.clear()
        owner.submissions.add(board_named(owner.shards, board), submission)
        return _apply(owner, True)

    return _with_result(game, board, submission.player, await game.write(change, attempt))


async def submit_batch(game: Game, batch: Batch, attempt: Attempt | None) -> Written[BatchResult]:
    def change(owner: Owner) -> Applied:
        owner.submissions.clear()
        owner.submissions.add_batch(batch)
        try:
            applied = _apply(owner, batch.results)
        except Problem as problem:
            raise name_item(problem, owner.submissions.count) from None
        batch.scores.clear()  # while it waits, a request holds no more than its records
        return applied

    accepted = len(batch.scores)
    written = await game.write(change, attempt)
    outcomes, skipped = written.value or ([], None)
    results = None
    if batch.results and written.replayed:
        results = [_as_it_stands(game, item.board or batch.board or "", item.player) for item in batch.scores]
    elif batch.results:
        results = [result_of(game.replica.view, outcome, written.version) for outcome in outcomes]
    return Written(written.version, BatchResult(accepted, written.version, results, skipped), written.replayed)


async def set_metadata(
    game: Game, name: str, player: str, patch: EntryPatch, period: str | None, attempt: Attempt | None
) -> Written[Result]:
    encoded_player = codec.checked_id("player", player)
    metadata = codec.checked_metadata(patch.metadata)

    def change(owner: Owner) -> Applied:
        board = board_named(owner.shards, name)
        check_period(board, period)
        owner.submissions.clear()
        owner.submissions.add_metadata(board, encoded_player, metadata)
        applied = _apply(owner, True)
        if not applied[0][0][2]:
            raise no_entry(player)
        return applied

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


def _with_result(game: Game, board: str, player: str, written: Written[Applied]) -> Written[Result]:
    if written.value is None:
        return Written(written.version, _as_it_stands(game, board, player), True)
    result = result_of(game.replica.view, written.value[0][0], written.version)
    result.skipped = written.value[1]
    return Written(written.version, result)


def _as_it_stands(game: Game, name: str, player: str) -> Result:
    view = game.replica.view
    if board := view.board(name.encode()):
        for home in (board, view.inner_board(SHADOW, board.id)):
            if home and (found := home.ranking.locate(player.encode())):
                rank = found[1].rank if home is board else None
                return cast(Result, result_from(found[1], rank, False, game.replica.version))
    return Result(player, None, (), NULL, None, None, False, game.replica.version)
