"""Overlaps the cache misses of the next few operations, which otherwise cost more than all else."""

from typing import Final

import cython
from cython import bint, cclass, cfunc, final, inline, longlong as i64

from .buffer import Buffer, prefetch_object
from .index import Index
from .nodes import warm_bytes
from .ranking import Ranking
from .search import Search
from .tree import Tree

LOOKAHEAD_ITEMS: Final = 32
WARMED_LIST_BYTES: Final = 2048


@final
@cython.no_gc
@cclass
class Expected:
    index: Index
    hashed: i64
    is_write: bint
    at: i64
    leaf: i64
    tree: Tree | None
    search: Search
    searching: bint

    def __init__(self) -> None:
        self.tree = None
        self.search = Search()
        self.searching = False


@final
@cython.no_gc
@cclass
class Lookahead:
    _items: list[Expected]
    _lists: list[Ranking]
    _count: i64
    _searching: i64

    def __init__(self) -> None:
        self._items = []
        self._lists = []
        self._count = self._searching = 0

    @cfunc
    @inline
    def _item(self, number: i64) -> Expected:
        while number >= len(self._items):
            self._items.append(Expected())
        return self._items[number]

    @cfunc
    @inline
    def expect(self, index: Index, hashed: i64) -> None:
        """A lookup is coming."""
        index.table.warm(hashed)
        item: Expected = self._item(self._count)
        item.index = index
        item.hashed = hashed
        item.is_write = index.arena.shared
        self._count += 1

    @cfunc
    @inline
    def expect_entry(self, number: i64, index: Index, board_id: i64, hashed: i64, source: Buffer, at: i64) -> None:
        """A write is coming. `suggest`, with the same number, passes on the place found for it."""
        self.expect(index, hashed)
        if index.ordered:
            self._item(self._count - 1).is_write = True
            item: Expected = self._item(number % LOOKAHEAD_ITEMS)
            item.tree = index.tree
            index.tree.begin_search(item.search, board_id, source, at)
            item.searching = item.search.step()
            self._searching += item.searching

    @cfunc
    @inline
    def expect_list(self, ranking: Ranking) -> None:
        """A walk of its short list is coming."""
        self._lists.append(ranking)
        if cython.compiled:
            prefetch_object(cython.cast(cython.p_void, ranking.memory))

    @cfunc
    def warm(self) -> None:
        """Start loading the expected entries, their leaves and those leaves' parents, with the searches between."""
        item: Expected
        number: i64
        ranking: Ranking
        if self._lists:
            for ranking in self._lists:
                warm_bytes(ranking.memory, 0, min(ranking.memory.size, WARMED_LIST_BYTES))
            self._lists.clear()
        for number in range(self._count):
            item = self._items[number]
            item.at = item.index.table.guess(item.hashed)
            item.index.entries.prefetch(item.at - 7)
            item.index.entries.prefetch(item.at + 32)
        self._step_searches()
        for number in range(self._count):
            item = self._items[number]
            item.leaf = item.index.tree.warm_leaf(item.at, item.is_write) if item.at and item.index.ordered else 0
        self._step_searches()
        for number in range(self._count):
            item = self._items[number]
            if item.leaf:
                item.index.tree.warm_parent(item.leaf, item.is_write)
            item.index = None  # type: ignore[assignment]
        self._count = 0
        while self._searching:
            self._step_searches()

    @cfunc
    def _step_searches(self) -> None:
        item: Expected
        if self._searching:
            for item in self._items:
                if item.searching and not item.search.step():
                    item.searching = False
                    self._searching -= 1

    @cfunc
    @inline
    def suggest(self, number: i64) -> None:
        item: Expected = self._item(number % LOOKAHEAD_ITEMS)
        if item.tree is not None:
            item.tree.suggested_leaf = item.search.node
            item.tree.suggested_slot = item.search.low

    @cfunc
    def let_go(self) -> None:
        item: Expected
        for item in self._items:
            if item.tree is not None:
                item.tree = None
                item.search.let_go()
