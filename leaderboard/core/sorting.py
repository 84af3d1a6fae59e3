"""Builds a tree over an arena's entries in bounded steps, by radix sort.

An item is a 32-bit digit above an entry's reference. The first digit is the tree's hint, and the
rest are the halves of the order words. A range of items is split into buckets on the digit's
highest bits that differ; a range whose digits are all equal moves on to the next digit.
"""

from typing import Final

import cython
from cython import bint, cclass, cfunc, final, inline, longlong as i64

from .arena import Arena, from_reference, to_reference
from .buffer import Buffer
from .entry import WHOLE_ORDER, compare_entries, order_word
from .nodes import NODE_SLOTS
from .tree import Tree

ITEM_BYTES: Final = 8
INSERTION_SORT_ITEMS: Final = 20
MOST_BUCKETS: Final = 2048
WARMED_ITEMS: Final = 64
STEP_ITEMS: Final = 16384

# The passes over one range, in order.
MEASURING: Final = 0
COUNTING: Final = 1
SCATTERING: Final = 2
COPYING_BACK: Final = 3


@final
@cython.no_gc
@cclass
class Sorter:
    """The arena must not change until `advance` returns False."""

    tree: Tree
    _arena: Arena
    _items: Buffer
    _spare: Buffer
    _buckets: Buffer
    _waiting: Buffer  # ranges, as start, stop, depth, and whether the digits are loaded
    _gathered_to: i64
    _gathering: bint
    _built_to: i64
    _warmed_to: i64
    # The range being split.
    _start: i64
    _stop: i64
    _depth: i64
    _loaded: bint
    _pass: i64
    _cursor: i64
    _lowest: i64
    _highest: i64
    _shift: i64

    def __init__(self, arena: Arena, tree: Tree, count: i64) -> None:
        self.tree = tree
        self._arena = arena
        self._items = Buffer()
        self._items.reserve(count * ITEM_BYTES)
        self._spare = Buffer()
        self._spare.reserve(count * ITEM_BYTES)
        self._buckets = Buffer()
        self._waiting = Buffer()
        self._gathered_to = self._built_to = self._warmed_to = self._start = self._stop = 0
        self._gathering = True

    @cfunc
    def advance(self, items: i64) -> bint:
        """Do about `items` steps of work. True while there is more."""
        while items > 0:
            if self._gathering:
                items -= self._gather()
            elif self._start < self._stop:
                items -= self._continue_range()
            elif self._sorted_to() - self._built_to >= (NODE_SLOTS * ITEM_BYTES if self._waiting.size else 1):
                # Leaves are built right behind the sort, while their entries are still in the cache.
                self._built_to = self.tree.append_leaf(self._items, self._built_to, self._sorted_to())
                items -= NODE_SLOTS
            elif self._waiting.size:
                items -= self._take_range()
            else:
                return False
        return True

    @cfunc
    def _sorted_to(self) -> i64:
        return self._waiting.word(self._waiting.size - 32) if self._waiting.size else self._items.size

    @cfunc
    @inline
    def _entry(self, item: i64) -> i64:
        return from_reference(self._items.u32(item))

    @cfunc
    def _digit(self, at: i64, depth: i64) -> i64:
        word: i64 = order_word(self._arena.memory, at, depth >> 1)
        return (word >> 1 & 0x7FFFFFFF) * 2 + (word & 1) - 0x7FFFFFFF - 1 if depth & 1 else word >> 32

    @cfunc
    def _gather(self) -> i64:
        _: i64
        for _ in range(STEP_ITEMS):
            self._gathered_to = self._arena.following(self._gathered_to)
            if self._gathered_to == 0:
                self._gathering = False
                self._push(0, self._items.size, -1, True)
                break
            self._items.append_word(self.tree.hint_of(self._gathered_to) << 32 | to_reference(self._gathered_to))
        return STEP_ITEMS

    @cfunc
    @inline
    def _push(self, start: i64, stop: i64, depth: i64, loaded: bint) -> None:
        if stop - start > ITEM_BYTES:
            self._waiting.append_word(start)
            self._waiting.append_word(stop)
            self._waiting.append_word(depth)
            self._waiting.append_word(loaded)

    @cfunc
    def _take_range(self) -> i64:
        self._waiting.size -= 32
        self._start = self._cursor = self._waiting.word(self._waiting.size)
        self._stop = self._waiting.word(self._waiting.size + 8)
        self._depth = self._waiting.word(self._waiting.size + 16)
        self._loaded = self._waiting.word(self._waiting.size + 24) != 0
        self._pass = MEASURING
        if self._stop - self._start <= INSERTION_SORT_ITEMS * ITEM_BYTES:
            self._warm_ahead()
            self._insertion_sort()
            self._start = self._stop
        return INSERTION_SORT_ITEMS

    @cfunc
    def _warm_ahead(self) -> None:
        """Ties will read these entries, and then their leaves will."""
        stop: i64 = min(self._stop + WARMED_ITEMS * ITEM_BYTES, self._items.size)
        item: i64
        for item in range(max(self._warmed_to, self._start), stop, ITEM_BYTES):
            self._arena.memory.prefetch(self._entry(item) - 3)
            self._arena.memory.prefetch(self._entry(item) + 32)
        self._warmed_to = stop

    @cfunc
    def _insertion_sort(self) -> None:
        items: Buffer = self._items
        entries: Buffer = self._arena.memory
        item: i64 = self._start + ITEM_BYTES
        while item < self._stop:
            moved: i64 = items.word(item)
            at: i64 = self._entry(item)
            place: i64 = item
            while place > self._start:
                other: i64 = items.word(place - ITEM_BYTES)
                if other >> 32 < moved >> 32 or (
                    other >> 32 == moved >> 32
                    and compare_entries(entries, self._entry(place - ITEM_BYTES), entries, at, WHOLE_ORDER) < 0
                ):
                    break
                items.set_word(place, other)
                place -= ITEM_BYTES
            items.set_word(place, moved)
            item += ITEM_BYTES

    @cfunc
    def _continue_range(self) -> i64:
        start: i64 = self._cursor
        stop: i64 = min(self._stop, start + STEP_ITEMS * ITEM_BYTES)
        if self._pass == MEASURING:
            self._measure(start, stop)
        elif self._pass == COPYING_BACK:
            self._items.copy(start, self._spare, start, stop - start)
        else:
            self._distribute(start, stop)
        self._cursor = stop
        if stop == self._stop:
            self._finish_pass()
        return (stop - start) // ITEM_BYTES

    @cfunc
    def _measure(self, start: i64, stop: i64) -> None:
        item: i64
        for item in range(start, stop, ITEM_BYTES):
            if not self._loaded:
                if item + 16 * ITEM_BYTES < stop:
                    self._arena.memory.prefetch(self._entry(item + 16 * ITEM_BYTES))
                self._items.set_word(item, self._digit(self._entry(item), self._depth) << 32 | self._items.u32(item))
            digit: i64 = self._items.word(item) >> 32
            self._lowest = digit if item == self._start else min(self._lowest, digit)
            self._highest = digit if item == self._start else max(self._highest, digit)

    @cfunc
    def _distribute(self, start: i64, stop: i64) -> None:
        """Each bucket holds a byte count while counting, and then the next place to fill."""
        items: Buffer = self._items
        buckets: Buffer = self._buckets
        lowest: i64 = self._lowest >> self._shift
        shift: i64 = 32 + self._shift
        is_scattering: bint = self._pass == SCATTERING
        item: i64
        for item in range(start, stop, ITEM_BYTES):
            word: i64 = items.word(item)
            bucket: i64 = 8 * ((word >> shift) - lowest)
            place: i64 = buckets.word(bucket)
            buckets.set_word(bucket, place + ITEM_BYTES)
            if is_scattering:
                self._spare.set_word(place, word)

    @cfunc
    def _finish_pass(self) -> None:
        place: i64 = self._start
        bucket: i64
        if self._pass == MEASURING:
            if self._lowest == self._highest:
                self._push(self._start, self._stop, self._depth + 1, False)
                self._start = self._stop
                return
            self._choose_buckets()
        elif self._pass == COUNTING:
            for bucket in range(0, self._buckets.size, 8):
                size: i64 = self._buckets.word(bucket)
                self._buckets.set_word(bucket, place)
                place += size
        elif self._pass == COPYING_BACK:
            for bucket in range(self._buckets.size - 8, -8, -8):  # so that the leftmost is taken first
                self._push(
                    self._buckets.word(bucket - 8) if bucket else place, self._buckets.word(bucket), self._depth, True
                )
            self._start = self._stop
        self._pass += 1
        self._cursor = self._start

    @cfunc
    def _choose_buckets(self) -> None:
        most: i64 = min(MOST_BUCKETS, (self._stop - self._start) // ITEM_BYTES // 4)
        self._shift = 31
        while self._shift and (self._highest >> (self._shift - 1)) - (self._lowest >> (self._shift - 1)) < most:
            self._shift -= 1
        self._buckets.size = 0
        self._buckets.extend(8 * ((self._highest >> self._shift) - (self._lowest >> self._shift) + 1))
        self._buckets.zero(0, self._buckets.size)


@cfunc
def sorted_offsets(arena: Arena, count: i64, floating: bint) -> Buffer:
    """Of all entries of an arena that has no tree, one word each."""
    if count <= 1:
        return arena.offsets()
    sorter: Sorter = Sorter(arena, Tree(arena, floating, NODE_SLOTS), count)
    while sorter.advance(0x7FFFFFFF):
        pass
    offsets: Buffer = Buffer()
    offsets.reserve(8 * count)
    sorter.tree.copy_range(0, count, offsets)
    return offsets
