"""Writes to a board's entries."""

from leaderboard import codec
from leaderboard.core.buffer import Buffer
from leaderboard.core.layout import Layout
from leaderboard.core.submissions import board_named, name_item
from leaderboard.errors import Invalid, NotFound
from leaderboard.model import Batch, BatchResult, Entry, EntryPatch, Result, Submission
from leaderboard.rules import NULL

from .game import Game
from .idempotency import Attempt
from .owner import Owner, Written

# The board's id and layout, the packed entry that a write left, and whether the write changed it.
Outcome = tuple[int, Layout, bytes, bool]


def no_entry(player: str) -> NotFound:
    return NotFound("entry_not_found", f"player: {player!r:.100} has no entry on this board.")


async def submit(game: Game, board: str, submission: Submission, attempt: Attempt | None) -> Written[Result]:
    def change(owner: Owner) -> Outcome:
        owner.submissions.clear()
        owner.submissions.add(board_named(owner.shards, board), submission)
        return owner.submissions.apply(owner.writer, True)[0]

    return _with_result(game, board, submission.player, await game.write(change, attempt))


async def submit_batch(game: Game, batch: Batch, attempt: Attempt | None) -> Written[BatchResult]:
    def change(owner: Owner) -> list[Outcome]:
        owner.submissions.clear()
        owner.submissions.add_batch(owner.shards, batch.board, batch.scores)
        try:
            outcomes = owner.submissions.apply(owner.writer, batch.results)
        except Invalid as problem:
            raise name_item(problem, owner.submissions.applied) from None
        batch.scores.clear()  # while it waits, a request holds no more than its records
        return outcomes

    accepted = len(batch.scores)
    written = await game.write(change, attempt)
    results = None
    if batch.results and written.value is not None:
        results = [_result_of(game, outcome, written.version) for outcome in written.value]
    elif batch.results:
        results = [_as_it_stands(game, item.board or batch.board or "", item.player) for item in batch.scores]
    return Written(written.version, BatchResult(accepted, written.version, results), written.replayed)


async def set_metadata(
    game: Game, board: str, player: str, patch: EntryPatch, attempt: Attempt | None
) -> Written[Result]:
    encoded_player = codec.checked_id("player", player)
    metadata = codec.checked_metadata(patch.metadata)

    def change(owner: Owner) -> Outcome:
        owner.submissions.clear()
        owner.submissions.add_metadata(board_named(owner.shards, board), encoded_player, metadata)
        for outcome in owner.submissions.apply(owner.writer, True):
            return outcome
        raise no_entry(player)

    return _with_result(game, board, player, await game.write(change, attempt))


async def remove_entry(game: Game, board: str, player: str, attempt: Attempt | None) -> Written[None]:
    encoded_player = codec.checked_id("player", player)

    def change(owner: Owner) -> None:
        if not owner.writer.remove(board_named(owner.shards, board), encoded_player):
            raise no_entry(player)

    return await game.write(change, attempt)


def _with_result(game: Game, board: str, player: str, written: Written[Outcome]) -> Written[Result]:
    if written.value is None:
        return Written(written.version, _as_it_stands(game, board, player), True)
    return Written(written.version, _result_of(game, written.value, written.version))


def _result_of(game: Game, outcome: Outcome, version: int) -> Result:
    """The entry is this write's own, even if a later one has replaced it. The rank is as of now."""
    board_id, layout, packed, changed = outcome
    source = Buffer(packed)
    board = game.replica.view.board_by_id(board_id)
    rank = None if board is None else board.ranking.rank_of_copy(source, 0)
    return _result(layout.unpack(source, 0, 0), rank, changed, version)


def _as_it_stands(game: Game, name: str, player: str) -> Result:
    board = game.replica.view.board(name.encode())
    if board is None or not (at := board.ranking.find(player.encode())):
        return Result(player, None, (), NULL, None, None, False, game.replica.version)
    entry = board.ranking.entry(at)
    return _result(entry, entry.rank, False, game.replica.version)


def _result(entry: Entry, rank: int | None, changed: bool, version: int) -> Result:
    return Result(entry.player, entry.score, entry.subscores, entry.metadata, rank, entry.achieved_at, changed, version)
