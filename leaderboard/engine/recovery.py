"""Builds a game's state from its newest sound checkpoint and the log after it."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import aclosing
from dataclasses import dataclass, field
from functools import partial

from msgspec import Struct

from leaderboard.core.loading import load_entries
from leaderboard.core.replay import Replay
from leaderboard.core.rows import MIXED, Commit, commit_of
from leaderboard.core.shards import Shards
from leaderboard.core.state import State
from leaderboard.core.view import View
from leaderboard.errors import DamagedData, NotFound
from leaderboard.storage.snapshot import Snapshot, open_snapshot

from .context import Context, log
from .shard_tasks import ShardTasks

SLICE_RECORDS = 8192
SLICE_SORT_STEPS = 200_000


class Head(Struct, frozen=True, gc=False):
    """A point in a game's history."""

    version: int = 0
    hash: int = 0
    stamp: int = 0

    def then(self, commit: Commit) -> "Head":
        if commit.version != self.version + 1:
            raise DamagedData(f"the log lacks version {self.version + 1}")
        if commit.previous_hash != self.hash:
            raise DamagedData(f"version {commit.version} does not follow from the one before")
        return Head(commit.version, commit.hash(), commit.stamp)


@dataclass
class Backlog:
    """What recovery would load and replay, which says when a checkpoint is due."""

    checkpoint_id: int = 0
    checkpoint_bytes: int = 0
    checkpointed_at: float = field(default_factory=time.monotonic)
    log_bytes: int = 0


@dataclass
class Recovered:
    view: View | None
    shards: Shards | None
    head: Head = field(default_factory=Head)
    backlog: Backlog = field(default_factory=Backlog)
    report: str = ""


async def stored_head(snapshot: Snapshot) -> tuple[int, int]:
    head = await snapshot.head()
    if head is None:
        raise NotFound("game_not_found", "game: It has been deleted.")
    return head


async def commits_since(snapshot: Snapshot, game_id: int, head: Head) -> AsyncIterator[tuple[Commit, Head]]:
    """Every later commit, checked against the hash chain, with the head that it makes."""
    last = await stored_head(snapshot)
    if last[0] > head.version:
        async for rows in snapshot.commits_after(head.version, head.stamp):
            commit = commit_of(rows)
            if commit.game_id != game_id:
                raise DamagedData(f"version {head.version + 1} belongs to another game")
            head = head.then(commit)
            yield commit, head
    if (head.version, head.hash) != last:
        raise DamagedData(f"the log ends at version {head.version}, and does not lead to the game's {last[0]}")


async def recover(context: Context, game_id: int, tasks: ShardTasks, *, view: bool, shards: bool) -> Recovered:
    clock = context.settings.clock
    started = time.perf_counter()

    def fresh() -> Recovered:
        return Recovered(View(clock) if view else None, Shards(clock) if shards else None)

    async with open_snapshot(context.database, game_id) as snapshot:
        recovered = await _load_newest_checkpoint(snapshot, game_id, tasks, fresh)
        loaded = time.perf_counter()
        await replay_log(snapshot, game_id, recovered)
    replayed = time.perf_counter()
    while recovered.view is not None and recovered.view.finish_loading(SLICE_SORT_STEPS):
        await asyncio.sleep(0)
    ordered = time.perf_counter()
    recovered.report = (
        f"{recovered.backlog.checkpoint_bytes} checkpoint bytes in {(loaded - started) * 1e3:.0f} ms, "
        f"{recovered.backlog.log_bytes} log bytes in {(replayed - loaded) * 1e3:.0f} ms, "
        f"ordered in {(ordered - replayed) * 1e3:.0f} ms, {(ordered - started) * 1e3:.0f} ms in all"
    )
    return recovered


async def replay_log(snapshot: Snapshot, game_id: int, recovered: Recovered) -> None:
    replays = _replays(recovered)
    async for commit, head in commits_since(snapshot, game_id, recovered.head):
        await _apply(commit, replays)
        recovered.head = head
        recovered.backlog.log_bytes += commit.records.size


async def _load_newest_checkpoint(
    snapshot: Snapshot, game_id: int, tasks: ShardTasks, fresh: Callable[[], Recovered]
) -> Recovered:
    for checkpoint_id, parts, age_seconds in await snapshot.checkpoints():
        recovered = fresh()
        recovered.backlog = Backlog(checkpoint_id, 0, time.monotonic() - age_seconds)
        replays = _replays(recovered)
        part = 0
        try:
            async with aclosing(snapshot.checkpoint_rows(checkpoint_id)) as rows:
                async for row in rows:
                    piece = commit_of([row], part)
                    head = Head(piece.version, piece.previous_hash, piece.stamp)
                    if piece.game_id != game_id or (part and head != recovered.head):
                        raise DamagedData(f"part {part} belongs to another checkpoint")
                    if piece.shard == MIXED:
                        await _apply(piece, replays)
                    else:
                        await tasks.run(piece.shard, partial(_load, piece, recovered))
                    recovered.head = head
                    recovered.backlog.checkpoint_bytes += len(row)
                    part += 1
            if part != parts:
                raise DamagedData(f"it has {part} of its {parts} parts")
        except DamagedData as damage:
            log.error("Checkpoint %d of game %d is damaged (%s); falling back", checkpoint_id, game_id, damage)
        else:
            return recovered
    return fresh()


async def _load(piece: Commit, recovered: Recovered) -> None:
    load_entries(piece.records, piece.shard, recovered.view, recovered.shards)


def _replays(recovered: Recovered) -> list[Replay]:
    states: Sequence[State | None] = (recovered.view, recovered.shards)
    return [Replay(state) for state in states if state is not None]


async def _apply(commit: Commit, replays: list[Replay]) -> None:
    for replay in replays:
        replay.begin(commit.records)
        done = SLICE_RECORDS
        while replay.advance(done):
            done += SLICE_RECORDS
            await asyncio.sleep(0)
