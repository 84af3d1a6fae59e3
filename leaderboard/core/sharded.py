"""A board's order on the write side, merged from the sorted indexes of the 64 shards."""

import cython
from cython import bint, ccall, cclass, cfunc, final, longlong as i64

from .arena import Arena
from .buffer import Buffer
from .entry import SHARD_COUNT, WHOLE_ORDER, compare_entries, entry_size, shard_of
from .index import Index
from .layout import Layout
from .ranked import Members, Ranked
from .sorting import sorted_offsets


@final
@cython.no_gc
@cclass
class ShardedRanking(Ranked):
    """Set `count` after a write."""

    reads: i64
    _indexes: list[Index]
    # For the first and the last entry: in each shard, its `changes` when last looked at, and its own such entry.
    _ends: Buffer

    def __init__(self, board_id: i64, layout: Layout, indexes: list[Index]) -> None:
        Ranked.__init__(self, board_id, layout, 0)
        self.reads = 0
        self._indexes = indexes
        self._ends = Buffer()

    @cfunc
    def index_for(self, name: Buffer, name_at: i64, length: i64) -> Index | None:
        return self._indexes[shard_of(name, name_at, length)]

    @cfunc
    def find_name(self, hashed: i64, name: Buffer, name_at: i64, length: i64) -> i64:
        index: Index = self._indexes[shard_of(name, name_at, length)]
        self.memory = index.entries
        return index.find(hashed, self.board_id, name, name_at, length)

    @ccall
    def count_before(self, probe: Buffer, at: i64, depth: i64, with_equals: bint) -> i64:
        count: i64 = 0
        index: Index
        for index in self._indexes:
            count += index.count_before(self.board_id, probe, at, depth, with_equals) - index.start_of(self.board_id)
        return count

    @ccall
    def members(self, start: i64, stop: i64) -> Members:
        return self._merged(start, stop, True)

    @ccall
    def members_in_any_order(self, start: i64, stop: i64) -> Members:
        return self._merged(start, stop, False)

    @cfunc
    def _merged(self, start: i64, stop: i64, in_order: bint) -> Members:
        if start == stop:
            return Members(self.layout, Buffer(), Buffer())
        if stop - start == 1 and (start == 0 or stop == self.count):
            return self._end(start != 0)
        firsts: Buffer = Buffer()
        ends: Buffer = Buffer()
        index: Index
        for index in self._indexes:
            firsts.append_word(index.start_of(self.board_id))
            ends.append_word(index.start_of(self.board_id + 1))
        firsts = self._cut(firsts, ends, start)
        ends = self._cut(firsts, ends, stop - start)

        merged: Arena = Arena(self.board_id)
        offsets: Buffer = Buffer()
        shard: i64
        item: i64
        for shard in range(SHARD_COUNT):
            index = self._indexes[shard]
            offsets.size = 0
            index.tree.copy_range(firsts.word(8 * shard), ends.word(8 * shard), offsets)
            for item in range(0, offsets.size, 8):
                merged.store(
                    self.board_id, index.entries, offsets.word(item), entry_size(index.entries, offsets.word(item))
                )
        offsets = sorted_offsets(merged, stop - start, self.layout.floating) if in_order else merged.offsets()
        return Members(self.layout, merged.memory, offsets)

    @cfunc
    def _end(self, is_last: bint) -> Members:
        """A queue asks for it again and again, while only a shard or two change."""
        ends: Buffer = self._ends
        ends.reserve(32 * SHARD_COUNT)
        entries: Buffer = ends
        best: i64 = 0
        item: i64 = 16 * is_last
        index: Index
        for index in self._indexes:
            if ends.word(item) != index.changes:
                first: i64 = index.start_of(self.board_id)
                end: i64 = index.start_of(self.board_id + 1)
                ends.set_word(item, index.changes)
                ends.set_word(item + 8, index.entry_at(end - 1 if is_last else first) if first < end else 0)
            at: i64 = ends.word(item + 8)
            if at and (best == 0 or (compare_entries(index.entries, at, entries, best, WHOLE_ORDER) > 0) == is_last):
                entries, best = index.entries, at
            item += 32
        offsets: Buffer = Buffer()
        offsets.append_word(best)
        return Members(self.layout, entries, offsets)

    @cfunc
    def _cut(self, firsts: Buffer, ends: Buffer, wanted: i64) -> Buffer:
        """Each shard's position after the best `wanted` of the entries between `firsts` and `ends`.

        Each round takes the middle of the widest range as a pivot, and so halves them all, roughly.
        """
        lows: Buffer = Buffer()
        highs: Buffer = Buffer()
        splits: Buffer = Buffer()
        lows.append_from(firsts, 0, firsts.size)
        highs.append_from(ends, 0, ends.size)
        splits.extend(firsts.size)
        item: i64
        while wanted:
            undecided: i64 = 0
            widest: i64 = 0
            for item in range(0, lows.size, 8):
                undecided += highs.word(item) - lows.word(item)
            if undecided == wanted:
                return highs
            taken: i64 = 0
            for item in range(0, lows.size, 8):
                # No shard can give more than are wanted, or keep more than are left over.
                low: i64 = max(lows.word(item), highs.word(item) - (undecided - wanted))
                highs.set_word(item, min(highs.word(item), lows.word(item) + wanted))
                taken += low - lows.word(item)
                lows.set_word(item, low)
                if highs.word(item) - low > highs.word(widest) - lows.word(widest):
                    widest = item
            wanted -= taken
            if taken:
                continue
            pivot_index: Index = self._indexes[widest // 8]
            pivot: i64 = pivot_index.tree.entry_at((lows.word(widest) + highs.word(widest)) // 2)
            better: i64 = 0
            for item in range(0, lows.size, 8):
                splits.set_word(item, self._split(item // 8, lows.word(item), highs.word(item), pivot_index, pivot))
                better += splits.word(item) - lows.word(item)
            if better < wanted:
                splits.set_word(widest, splits.word(widest) + 1)
                lows.copy(0, splits, 0, splits.size)
                wanted -= better + 1
            else:
                highs.copy(0, splits, 0, splits.size)
        return lows

    @cfunc
    def _split(self, shard: i64, low: i64, high: i64, pivot_index: Index, pivot: i64) -> i64:
        index: Index = self._indexes[shard]
        while low < high:
            middle: i64 = (low + high) // 2
            if compare_entries(index.entries, index.tree.entry_at(middle), pivot_index.entries, pivot, WHOLE_ORDER) < 0:
                low = middle + 1
            else:
                high = middle
        return low
