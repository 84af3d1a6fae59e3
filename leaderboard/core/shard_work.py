"""The slow work of a shard's task, a slice at a time: copying it for a checkpoint, and freeing its memory."""

from typing import Any, Final

from cython import bint, cfunc, longlong as i64

from leaderboard.changes import encode_change

from .buffer import Buffer
from .entry import entry_size
from .index import Index
from .records import AMENDED, append_change, begin_record
from .shards import Shard, Shards

SWEPT_ENTRIES: Final = 32768
COMPACTED_AT_ONCE_ENTRIES: Final = 65536


def pack_changes(changes: list[Any]) -> bytes:
    """Changes as a run of records, for a checkpoint."""
    target: Buffer = Buffer()
    for ordinal, change in enumerate(changes):
        append_change(target, ordinal, 0, encode_change(change))
    return target.read(0, target.size)


def dump_shard(shards: Shards, number: i64, after: i64, target: Buffer, size: i64) -> int:
    """Append about `size` bytes of a shard's entries as records. Returns where to go on, or 0."""
    index: Index = shards.shard(number).index
    ordinal: i64 = 0
    while target.size < size:
        after = index.arena.following(after)
        if after == 0:
            break
        board_id: i64 = index.arena.board_of(after)
        if shards.directory.with_id(board_id) is not None:
            begin_record(target, ordinal, AMENDED, board_id)
            target.append_from(index.entries, after, entry_size(index.entries, after))
            ordinal += 1
    return after


def sweep_shard(shards: Shards, number: i64, after: i64) -> int:
    """Free some of a shard's entries of dropped boards. Returns where to go on, or 0."""
    index: Index = shards.shard(number).index
    _: i64
    for _ in range(SWEPT_ENTRIES // 8 if index.ordered else SWEPT_ENTRIES):
        after = index.arena.following(after)
        if after == 0:
            break
        if shards.directory.with_id(index.arena.board_of(after)) is None:
            index.discard(after)
    return after


def compact_shard(shards: Shards, number: i64) -> None:
    if is_sparse(shards.shard(number).index):
        shards.shard(number).index.compact()


def is_wasteful(shards: Shards) -> bool:
    """Whether sweeping and compacting would free enough to be worth it."""
    shard: Shard
    for shard in shards._shards:
        if is_sparse(shard.index):
            return True
    return shards.dropped_entries > 0 and 16 * shards.dropped_entries > shards.entry_count() + 16384


@cfunc
def is_sparse(index: Index) -> bint:
    share: i64 = 16 if index.table.count <= COMPACTED_AT_ONCE_ENTRIES else 2
    return share * index.arena.freed_bytes > index.entries.size + 65536
