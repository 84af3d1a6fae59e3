"""Board ids in the order of a number, such as when each is due."""

import cython
from cython import cclass, cfunc, declare, final, longlong as i64

from .buffer import Buffer
from .entry import PLAYER_AT, SCORE_AT, TIES_BY_PLAYER, begin_entry, hash_entry
from .index import Index

queued_entry = declare(Buffer, Buffer())


@cfunc
def entry_for_queue(number: i64, board_id: i64) -> Buffer:
    """Its player is the id, with the bytes in the order that sorts."""
    queued_entry.size = 0
    begin_entry(queued_entry, TIES_BY_PLAYER, number, 0, 8)
    queued_entry.append_word(board_id)
    queued_entry.set_word(PLAYER_AT, queued_entry.big_endian_word(PLAYER_AT))
    return queued_entry


@final
@cython.no_gc
@cclass
class BoardQueue:
    _index: Index

    def __init__(self) -> None:
        self._index = Index(1)
        self._index.sort_now()

    @cfunc
    def add(self, number: i64, board_id: i64) -> None:
        self._index.put(1, entry_for_queue(number, board_id), 0)

    @cfunc
    def remove(self, board_id: i64) -> None:
        entry: Buffer = entry_for_queue(0, board_id)
        hashed: i64 = hash_entry(1, entry, 0)
        self._index.remove(self._index.find_entry(hashed, 1, entry, 0), hashed)
        self._index.compact_if_mostly_freed()

    @cfunc
    def ids_between(self, lowest: i64, highest: i64, most: i64) -> Buffer:
        """Of the first boards with these numbers, both ends included. One word each."""
        index: Index = self._index
        start: i64 = index.count_before(1, entry_for_queue(lowest, 0), 0, 1, False)
        stop: i64 = index.count_before(1, entry_for_queue(highest, 0), 0, 1, True)
        found: Buffer = Buffer()
        index.tree.copy_range(start, min(stop, start + most), found)
        item: i64
        for item in range(0, found.size, 8):
            found.set_word(item, index.entries.big_endian_word(found.word(item) + PLAYER_AT))
        return found

    @cfunc
    def first_number_from(self, lowest: i64) -> i64:
        """Or 0."""
        start: i64 = self._index.count_before(1, entry_for_queue(lowest, 0), 0, 1, False)
        return self._index.entries.word(self._index.entry_at(start) + SCORE_AT) if start < len(self._index) else 0
