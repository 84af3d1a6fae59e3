"""The index that serves shards and view: entries by player in O(1), and by order in O(log n).

An index holds one board, or any number that share its arrays and sort by board first. It may be
unordered, which makes a write a hash lookup and a copy; `sort` then builds the order in O(n).
"""

from typing import Final

import cython
from cython import bint, ccall, cclass, cfunc, declare, final, inline, longlong as i64

from .arena import Arena
from .buffer import Buffer
from .entry import PLAYER_AT, entry_size, hash_entry, hash_player, name_of, player_length
from .nodes import NODE_SLOTS
from .sorting import Sorter
from .table import Table
from .tree import Tree

SHARED: Final = 0  # in place of a board id
# The lookups between two that are reported to `sampled_steps`.
SAMPLE_EVERY: Final = 256

# Probes and levels of sampled lookups, for the metrics to drain.
sampled_steps: list[int] = []
NO_TREE = declare(Tree, Tree(Arena(SHARED), False, NODE_SLOTS))


@final
@cython.no_gc
@cclass
class Index:
    entries = declare(Buffer, visibility="readonly")
    ordered = declare(bint, visibility="readonly")
    arena: Arena
    table: Table
    tree: Tree  # empty while unordered
    changes: i64  # to the order
    _sorter: Sorter | None
    _floating: bint
    _node_slots: i64
    _until_sample: i64

    def __init__(self, board_id: i64, floating: bint = False, expected: i64 = 0, node_slots: i64 = NODE_SLOTS) -> None:
        self._floating = floating
        self._node_slots = node_slots
        self._until_sample = 1
        self.changes = 0
        self._start_empty(board_id, expected)

    @cfunc
    def _start_empty(self, board_id: i64, expected: i64) -> None:
        self.arena = Arena(board_id)
        self.entries = self.arena.memory
        self.entries.reserve(40 * expected)  # only the pages that are used cost anything
        self.table = Table(self.arena, expected)
        self.forget_order()

    @ccall
    def compact(self) -> None:
        """O(n). Gives the freed memory back, and moves every entry."""
        old: Arena = self.arena
        was_ordered: bint = self.ordered
        self._start_empty(old._board_id, self.table.count)
        at: i64 = old.following(0)
        while at:
            self.put(old.board_of(at), old.memory, at)
            at = old.following(at)
        if was_ordered:
            self.sort_now()

    @cfunc
    @inline
    def compact_if_mostly_freed(self) -> None:
        """Only when so little is left that it takes a few milliseconds."""
        if self.table.count <= 16384 and self.arena.freed_bytes > 1048576 + 3 * self.arena.used_bytes():
            self.compact()

    def __len__(self) -> int:
        return self.table.count

    @ccall
    def forget_order(self) -> None:
        self.ordered = False
        self._sorter = None
        self.tree = NO_TREE
        self.changes += 1

    @ccall
    def sort(self, items: i64) -> bint:
        """Work on the order for about `items` steps. True while there is more, and nothing may change."""
        if not self.ordered:
            if self._sorter is None:
                self.tree = Tree(self.arena, self._floating, self._node_slots)
            sorter: Sorter = self._sorter or Sorter(self.arena, self.tree, self.table.count)
            self.ordered = not sorter.advance(items)
            self._sorter = None if self.ordered else sorter
        return not self.ordered

    @ccall
    def sort_now(self) -> None:
        while self.sort(0x7FFFFFFF):
            pass

    @cfunc
    @inline
    def find(self, hashed: i64, board_id: i64, name: Buffer, name_at: i64, length: i64) -> i64:
        at: i64 = self.table.find(hashed, board_id, name, name_at, length)
        self._until_sample -= 1
        if self._until_sample == 0:
            self._sample()
        return at

    @cfunc
    def _sample(self) -> None:
        self._until_sample = SAMPLE_EVERY
        if len(sampled_steps) < 4096:
            sampled_steps.append(self.table.probes + (self.tree.height() if self.ordered else 0))

    @cfunc
    @inline
    def find_entry(self, hashed: i64, board_id: i64, source: Buffer, at: i64) -> i64:
        """The stored entry of the same player as this one."""
        return self.find(hashed, board_id, source, at + PLAYER_AT, player_length(source, at))

    @ccall
    def find_player(self, board_id: i64, player: bytes) -> i64:
        name: Buffer = name_of(player)
        return self.find(hash_player(board_id, name, 0, name.size), board_id, name, 0, name.size)

    @cfunc
    def replace(self, found: i64, hashed: i64, board_id: i64, source: Buffer, source_at: i64) -> i64:
        """Store an entry in place of `found`, or as a new one if that is 0. Returns where it is."""
        size: i64 = entry_size(source, source_at)
        if found and self.arena.block_size(size) == self.arena.block_size(entry_size(self.entries, found)):
            if self.ordered:
                self.tree.remove(found)
            self.entries.copy(found, source, source_at, size)
        else:
            if found:
                self.remove(found, hashed)
            found = self.arena.store(board_id, source, source_at, size)
            self.table.add(hashed, found)
        if self.ordered:
            self.tree.insert(found)
            self.changes += 1
        return found

    @cfunc
    def remove(self, found: i64, hashed: i64) -> None:
        if self.ordered:
            self.tree.remove(found)
            self.changes += 1
        self.table.discard(hashed, found)
        self.arena.free(found)

    @ccall
    def put(self, board_id: i64, source: Buffer, at: i64) -> i64:
        hashed: i64 = hash_entry(board_id, source, at)
        return self.replace(self.find_entry(hashed, board_id, source, at), hashed, board_id, source, at)

    @ccall
    def discard(self, at: i64) -> None:
        self.remove(at, hash_entry(self.arena.board_of(at), self.entries, at))

    @ccall
    def start_of(self, board_id: i64) -> i64:
        return self.tree.start_of(board_id) if self.arena.shared else 0

    @ccall
    def position_of(self, at: i64) -> i64:
        return self.tree.position_of(at)

    @ccall
    def entry_at(self, position: i64) -> i64:
        return self.tree.entry_at(position)

    @ccall
    def count_before(self, board_id: i64, probe: Buffer, at: i64, depth: i64, with_equals: bint) -> i64:
        """How many entries sort before the probe in their first `depth` words, earlier boards included."""
        return self.tree.count_before(board_id, probe, at, depth, with_equals)

    @ccall
    def size_in_bytes(self) -> i64:
        return self.entries.size + self.table.size_in_bytes() + self.tree.size_in_bytes()

    def check(self) -> None:
        """O(n log n). Raises AssertionError unless arena, table and tree agree."""
        count: i64 = 0
        at: i64 = self.arena.following(0)
        while at:
            board_id: i64 = self.arena.board_of(at)
            assert self.find_entry(hash_entry(board_id, self.entries, at), board_id, self.entries, at) == at
            assert not self.ordered or self.tree.entry_at(self.tree.position_of(at)) == at
            count += 1
            at = self.arena.following(at)
        assert count == self.table.count
        if self.ordered:
            assert count == self.tree.count
            self.tree.check()
