"""Takes a period whose ranks are final out of memory: league moves, then its rows, then one commit.

Every step can be repeated, so a new owner simply starts again. The last commit drops the period
from the log's state, marks its rows closed, adds its event and queues its rewards, so each of those happens once.
"""

from collections.abc import AsyncIterator, Iterator

from leaderboard import codec
from leaderboard.core.archive_rows import ARCHIVE_COLUMNS, COPY_CLOSING, COPY_OPENING, archive_rows
from leaderboard.core.board import ERASED, Board
from leaderboard.core.leagues import move_league
from leaderboard.core.ranking import Ranking
from leaderboard.core.shards import TO_ARCHIVE
from leaderboard.schedule import time_at
from leaderboard.storage.columns import entry_columns, sql_text

from .committer import VIEW_SECONDS, refused
from .context import Context
from .owner import Owner
from .prizes import REWARD_JOB, Span, reward_jobs
from .replica import Replica

MOVED_PER_COMMIT = 400
ROWS_PER_SLICE = 500
ROWS_PER_COPY = 20_000
DELETED_PER_STATEMENT = 20_000


class Closer:
    def __init__(self, context: Context, owner: Owner, replica: Replica) -> None:
        self._database = context.database
        self._wake_payer = context.job_wakers[REWARD_JOB].set
        self._owner = owner
        self._replica = replica
        self._game_id = owner.committer.fence[0]

    async def run(self) -> None:
        while frozen := self._owner.shards.due(TO_ARCHIVE, 1):
            await self._close(frozen[0])
        await self._delete_doomed()

    def _is_live(self, board: Board) -> bool:
        return self._owner.shards.board_by_id(board.id) is board

    async def _close(self, board: Board) -> None:
        owner = self._owner
        if not await self._replica.reach(await owner.committer.barrier(), 5 * VIEW_SECONDS):
            raise refused()
        leagues = list(board.groups.rankings) if board.groups else []

        def move_some(_: Owner) -> None:
            moved = 0
            while leagues and moved < MOVED_PER_COMMIT and self._is_live(board):
                moved += 1 + move_league(owner.writer, board, leagues.pop())

        while leagues and self._is_live(board):
            await owner.write(move_some)
        rewards = []
        if viewed := self._replica.view.board_by_id(board.id):
            await self._write_rows(viewed)
            rewards = await reward_jobs(viewed)
        await owner.write(lambda _: self._finish(board, rewards))
        if rewards:
            self._wake_payer()

    async def _write_rows(self, board: Board) -> None:
        period = board.period
        described = (period.series, period.number, sql_text(board.name), period.starts_at, period.ends_at)
        fence = (*self._owner.committer.fence, board.id)
        written = await self._database.fetch(
            "begin_archive", *fence, *described, board.layout.stored_rules, board.count
        )
        slices = _slices(board, *(written[0] if written else (b"", -1)))
        more = True

        async def some_rows() -> AsyncIterator[bytes]:
            nonlocal more
            count = 0
            yield COPY_OPENING
            for group, ranking, start in slices:
                if self._replica.view.board_by_id(board.id) is None:
                    more = False  # the board was deleted
                    break
                stop = min(start + ROWS_PER_SLICE, ranking.count)
                yield archive_rows(self._game_id, group, ranking, start, stop, entry_columns)
                if (count + stop - start) // ROWS_PER_SLICE > count // ROWS_PER_SLICE:
                    await self._owner.committer.give_way()
                count += stop - start
                if count >= ROWS_PER_COPY:
                    break
            else:
                more = False
            yield COPY_CLOSING

        while more:
            if not await self._database.copy("period_entries", ARCHIVE_COLUMNS, some_rows(), "hold_period", *fence):
                raise refused()

    def _finish(self, board: Board, rewards: list[list[Span]]) -> None:
        if not self._is_live(board):
            return
        shards, riders, period = self._owner.shards, self._owner.committer.riders(), board.period
        if erased := shards.inner_board(ERASED, board.id):
            riders.erased += [(board.id, player) for player in erased.ranking.members(0, erased.count).players()]
        riders.closed_boards.append(board.id)
        riders.jobs += [(REWARD_JOB, str(board.id), spans) for spans in rewards]
        if (kept := board.layout.rules.keep_periods) is not None:
            riders.doomed.append((period.series, period.number - kept))
        details = {"starts_at": time_at(period.starts_at), "ends_at": time_at(period.ends_at), "total": board.count}
        riders.events.append(
            ("period.closed", {"board": codec.text_of(board.name), "period": period.number, **details})
        )
        shards.drop(board)

    async def _delete_doomed(self) -> None:
        fence = self._owner.committer.fence
        frozen = [board.id for board in self._owner.shards.due(TO_ARCHIVE, 2**31)]
        if not await self._database.fetch("doomed_periods", self._game_id, frozen):
            return
        # A period whose last commit is still on its way looks abandoned until that is in.
        await self._owner.committer.barrier()
        for (board_id,) in await self._database.fetch("doomed_periods", self._game_id, frozen):
            while await self._database.value("delete_period_entries", *fence, board_id, DELETED_PER_STATEMENT):
                pass
            await self._database.fetch("delete_period", *fence, board_id)


def _slices(board: Board, last_group: bytes, last_position: int) -> Iterator[tuple[bytes, Ranking, int]]:
    """Where each slice starts, in the order of the table's key, after the last row written."""
    rankings = {b"": board.ranking} | (board.groups.rankings if board.groups else {})
    for group in sorted(rankings):
        if group >= last_group:
            for start in range(last_position + 1 if group == last_group else 0, rankings[group].count, ROWS_PER_SLICE):
                yield group, rankings[group], start
