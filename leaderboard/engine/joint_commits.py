"""Small commits of several games in one transaction, so that they share its round trip and its fsync."""

from datetime import date
from typing import NamedTuple

from .batching import Batcher
from .context import Context

# With no more than these under way, each does better on a connection of its own.
SEPARATE_COMMITS = 2
JOINT_SECONDS = 5.0


class SmallCommit(NamedTuple):
    """One of at most one row, with no riders. The fields up to `due_at` are the arguments of the fence."""

    game_id: int
    node_id: int
    epoch: int
    version_before: int
    hash_before: int
    version: int
    hash: int
    day: date
    due_at: int
    shard: int | None
    row: bytes | None
    receipts: dict[bytes, bytes]


class JointCommits:
    def __init__(self, context: Context) -> None:
        self.under_way = 0  # all of this node's commits, joint or not
        self._context = context
        self._batcher = Batcher(context, self._store_all)

    def is_worthwhile(self) -> bool:
        return self.under_way > SEPARATE_COMMITS

    async def store(self, commit: SmallCommit) -> bool:
        """False if it did not go in, because of its fence or because its game's row was locked just then."""
        return id(commit) in await self._batcher.ask(commit)

    async def _store_all(self, commits: list[SmallCommit]) -> set[int]:
        *columns, _ = zip(*commits, strict=True)
        receipts = [(number, *each) for number, commit in enumerate(commits, 1) for each in commit.receipts.items()]
        columns += zip(*receipts, strict=True) if receipts else [()] * 3
        stored = await self._context.database.fetch("commit_jointly", *columns, seconds=JOINT_SECONDS)
        return {id(commits[number - 1]) for (number,) in stored}
