"""Loads a checkpoint's row of one shard's entries into the view and the shards together.

Unlike a commit, it is in no order and holds only whole entries, so one pass serves both.
"""

from typing import Final

from cython import cfunc, declare, inline, longlong as i64

from leaderboard.errors import DamagedData

from .board import Board
from .buffer import Buffer
from .entry import SHARD_COUNT, entry_size, hash_entry
from .index import Index
from .records import AMENDED, head_size
from .shards import Shards
from .view import View

# A hash table's slot is asked for this many entries before it is used.
LOADED_AHEAD: Final = 16

loaded_entries = declare(Buffer, Buffer())


def load_entries(records: Buffer, shard: i64, view: View | None, shards: Shards | None) -> None:
    if not 0 <= shard < SHARD_COUNT:
        raise DamagedData(f"a row belongs to shard {shard}")
    found: Buffer = hashed_entries(records)
    board: Board | None
    item: i64
    at: i64
    if shards is not None:
        index: Index = shards.shard(shard).index
        for item in range(0, found.size, 8):
            at = found.u32(item)
            if item + 8 * LOADED_AHEAD < found.size:
                index.table.warm(found.u32(item + 8 * LOADED_AHEAD + 4))
                shards.directory.expect_id(records.u32(found.u32(item + 8 * LOADED_AHEAD) - 4))
            board = shards.directory.with_id(records.u32(at - 4))
            if board is not None:
                hashed: i64 = found.u32(item + 4)
                shards.store(board, index, index.find_entry(hashed, board.id, records, at), hashed, records, at)
    if view is not None:
        for item in range(0, found.size, 8):
            at = found.u32(item)
            board = view.holder_of_entries(records.u32(at - 4))
            if board is not None:
                if item + 8 * LOADED_AHEAD < found.size:
                    warm_for_loading(view, board, records, found, item + 8 * LOADED_AHEAD)
                view.put(board, found.u32(item + 4), records, at)


@cfunc
@inline
def warm_for_loading(view: View, board: Board, records: Buffer, found: Buffer, item: i64) -> None:
    board_id: i64 = records.u32(found.u32(item) - 4)
    if board_id != board.id:
        view.directory.expect_id(board_id)
    elif board.ranking.index is not None:
        board.ranking.index.table.warm(found.u32(item + 4))


@cfunc
def hashed_entries(records: Buffer) -> Buffer:
    """Each entry's offset and hash, in 32 bits each."""
    found: Buffer = loaded_entries
    found.size = 0
    at: i64 = 0
    try:
        while at < records.size and records.u8(at) == AMENDED:
            at += head_size(AMENDED)
            found.append_word(hash_entry(records.u32(at - 4), records, at) << 32 | at)
            at += entry_size(records, at)
    except IndexError:
        at = -1
    if at != records.size:
        raise DamagedData("a run of entries does not parse")
    return found
