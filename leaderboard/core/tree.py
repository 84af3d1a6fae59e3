"""The order of an index's entries: a counted B+ tree in one packed array.

Every slot holds an entry and its hint, 31 bits that rise with the order. Most of a search is
decided on hints alone, and entries are read only where hints tie. An inner node's slot holds the
first entry under a child, the child, and how many entries are under it. Entries know their leaf
and nodes their parent, so removing an entry or finding its position compares nothing.

Invariants, all verified by `check`: only an empty tree has an empty node, an inner root has two
children or more, and every first entry, count and back pointer is exact.
"""

import cython
from cython import bint, cclass, cfunc, declare, final, inline, longlong as i64

from .arena import Arena, from_reference, to_reference
from .buffer import Buffer, bits_of
from .entry import SCORE_AT, WHOLE_ORDER, compare_entries
from .nodes import (
    CHILDREN,
    COLUMN_BYTES,
    COUNTS,
    ENTRIES,
    HINTS,
    LEAF_BYTES,
    LEVEL,
    PARENT,
    SLOT_IN_PARENT,
    USED,
    child_in,
    entry_in,
    hint_in,
    parent_of,
    warm_bytes,
)
from .search import Search

own_search = declare(Search, Search())


@final
@cython.no_gc
@cclass
class Tree:
    """Single operations are O(log n)."""

    count: i64
    # Where an earlier search put the entry that is inserted next. It is checked before use.
    suggested_leaf: i64
    suggested_slot: i64
    _arena: Arena
    _nodes: Buffer
    _root: i64
    _slots: i64
    _floating: bint
    _free_leaves: i64
    _free_inner: i64
    _found_slot: i64  # the second result of `_descend` and `_leaf_at`

    def __init__(self, arena: Arena, floating: bint, slots: i64) -> None:
        self.count = self.suggested_leaf = self.suggested_slot = 0
        self._arena = arena
        self._nodes = Buffer()
        self._nodes.size = LEAF_BYTES
        self._slots = slots
        self._floating = floating
        self._free_leaves = 0
        self._free_inner = 0
        self._found_slot = 0
        self._root = self._new_node(0)

    # Searching

    @cfunc
    @inline
    def hint(self, board_id: i64, score: i64) -> i64:
        """The board where boards share the tree, and otherwise the top of the score as a double."""
        if self._arena.shared:
            return board_id
        size: i64 = ~score if score < 0 else score
        if not self._floating:
            size = bits_of(cython.cast(cython.double, size))
        # Sizes from 2**-32 to 2**96 get 23 bits of digits. All beyond share the ends.
        size = min(max((size >> 29) - (cython.cast(i64, 991) << 23), 0), 0x3FFFFFFE)
        return 0x3FFFFFFF - size if score < 0 else 0x40000000 + size

    @cfunc
    @inline
    def hint_of(self, at: i64) -> i64:
        return self.hint(self._arena.board_of(at), self._arena.memory.word(at + SCORE_AT))

    @cfunc
    @inline
    def begin_search(self, search: Search, board_id: i64, probe: Buffer, at: i64) -> None:
        search.start(self._nodes, self._root, self._arena.memory, self.hint(board_id, probe.word(at + SCORE_AT)))
        search.aim(probe, at, WHOLE_ORDER, False)

    @cfunc
    def _descend(self, hint: i64, probe: Buffer, at: i64, depth: i64, after_equals: bint) -> i64:
        """The leaf and slot where the probe belongs, comparing `depth` words."""
        own_search.start(self._nodes, self._root, self._arena.memory, hint)
        own_search.aim(probe, at, depth, after_equals)
        while own_search.step():
            pass
        own_search.let_go()
        self._found_slot = own_search.low
        return own_search.node

    @cfunc
    @inline
    def _precedes(self, leaf: i64, slot: i64, hint: i64, at: i64) -> bint:
        if hint_in(self._nodes, leaf, slot) != hint:
            return hint_in(self._nodes, leaf, slot) < hint
        return (
            compare_entries(self._arena.memory, entry_in(self._nodes, leaf, slot), self._arena.memory, at, WHOLE_ORDER)
            < 0
        )

    @cfunc
    @inline
    def _place_for(self, hint: i64, at: i64) -> i64:
        """Takes the suggestion if it still lies between the right neighbours."""
        leaf: i64 = self.suggested_leaf
        slot: i64 = self.suggested_slot
        self.suggested_slot = 0
        if (
            0 < slot < self._nodes.u32(leaf + USED)
            and self._precedes(leaf, slot - 1, hint, at)
            and not self._precedes(leaf, slot, hint, at)
        ):
            self._found_slot = slot
            return leaf
        return self._descend(hint, self._arena.memory, at, WHOLE_ORDER, False)

    @cfunc
    @inline
    def _position(self, node: i64, position: i64) -> i64:
        while node != self._root:
            slot: i64 = self._nodes.u32(node + SLOT_IN_PARENT)
            node = parent_of(self._nodes, node)
            position += self._nodes.total(node + COUNTS, slot)
        return position

    @cfunc
    def position_of(self, at: i64) -> i64:
        leaf: i64 = self._arena.leaf_of(at) * LEAF_BYTES
        used: i64 = self._nodes.u32(leaf + USED)
        return self._position(leaf, self._nodes.place_of(leaf + ENTRIES, used, to_reference(at)))

    @cfunc
    def count_before(self, board_id: i64, probe: Buffer, at: i64, depth: i64, with_equals: bint) -> i64:
        hint: i64 = self.hint(board_id, probe.word(at + SCORE_AT))
        leaf: i64 = self._descend(hint, probe, at, depth, with_equals)
        return self._position(leaf, self._found_slot)

    @cfunc
    def start_of(self, board_id: i64) -> i64:
        """The position of a board's first entry, where boards share the tree."""
        node: i64 = self._root
        while True:
            below: i64 = self._nodes.count_below(node + HINTS, self._nodes.u32(node + USED), board_id)
            if self._nodes.u32(node + LEVEL) == 0:
                return self._position(node, below)
            node = child_in(self._nodes, node, max(below - 1, 0))

    @cfunc
    def _leaf_at(self, position: i64) -> i64:
        node: i64 = self._root
        while self._nodes.u32(node + LEVEL):
            slot: i64 = 0
            while position >= self._nodes.u32(node + COUNTS + 4 * slot):
                position -= self._nodes.u32(node + COUNTS + 4 * slot)
                slot += 1
            node = child_in(self._nodes, node, slot)
        self._found_slot = position
        return node

    @cfunc
    def entry_at(self, position: i64) -> i64:
        if not 0 <= position < self.count:
            raise IndexError(position)
        leaf: i64 = self._leaf_at(position)
        return entry_in(self._nodes, leaf, self._found_slot)

    @cfunc
    def copy_range(self, start: i64, stop: i64, target: Buffer) -> None:
        """Append the offsets of the entries at these positions, one word each."""
        if start < 0 or stop > self.count:
            raise IndexError(start, stop)
        while start < stop:
            leaf: i64 = self._leaf_at(start)
            end: i64 = min(self._nodes.u32(leaf + USED), self._found_slot + stop - start)
            slot: i64
            for slot in range(self._found_slot, end):
                self._arena.memory.prefetch(entry_in(self._nodes, leaf, slot))
                target.append_word(entry_in(self._nodes, leaf, slot))
            start += end - self._found_slot

    @cfunc
    @inline
    def warm_leaf(self, at: i64, to_remove: bint) -> i64:
        """Start loading what it takes to remove an entry, or else to find its position. Returns its leaf."""
        leaf: i64 = self._arena.leaf_of(at) * LEAF_BYTES
        self._nodes.prefetch(leaf)
        warm_bytes(self._nodes, leaf + (64 if to_remove else ENTRIES), leaf + LEAF_BYTES)
        return leaf

    @cfunc
    @inline
    def warm_parent(self, leaf: i64, to_remove: bint) -> None:
        parent: i64 = parent_of(self._nodes, leaf)
        self._nodes.prefetch(parent)
        if to_remove:
            self._nodes.prefetch(parent + COUNTS + 4 * self._nodes.u32(leaf + SLOT_IN_PARENT))
        else:
            warm_bytes(self._nodes, parent + COUNTS, parent + 2 * LEAF_BYTES)

    @cfunc
    def height(self) -> i64:
        return self._nodes.u32(self._root + LEVEL) + 1

    @cfunc
    def size_in_bytes(self) -> i64:
        return self._nodes.size

    # Changing

    @cfunc
    def insert(self, at: i64) -> None:
        hint: i64 = self.hint_of(at)
        leaf: i64 = self._place_for(hint, at)
        if self._nodes.u32(leaf + USED) == self._slots:
            self._make_room(leaf)
            leaf = self._descend(hint, self._arena.memory, at, WHOLE_ORDER, False)
        slot: i64 = self._found_slot
        self._slide(leaf, slot, 1)
        self._nodes.set_u32(leaf + HINTS + 4 * slot, hint)
        self._nodes.set_u32(leaf + ENTRIES + 4 * slot, to_reference(at))
        self._arena.set_leaf(at, leaf // LEAF_BYTES)
        self._add_to_counts(leaf, 1)
        if slot == 0:
            self._publish_first(leaf)

    @cfunc
    def remove(self, at: i64) -> None:
        leaf: i64 = self._arena.leaf_of(at) * LEAF_BYTES
        used: i64 = self._nodes.u32(leaf + USED)
        slot: i64 = self._nodes.place_of(leaf + ENTRIES, used, to_reference(at))
        self._slide(leaf, slot + 1, -1)
        self._add_to_counts(leaf, -1)
        if slot == 0 and used > 1:
            self._publish_first(leaf)
        if 2 * used <= self._slots:
            self._shrink(leaf)

    @cfunc
    def append_leaf(self, items: Buffer, start: i64, stop: i64) -> i64:
        """Add a leaf of entries that sort after all others. Returns how far into the sorter's items it got."""
        leaf: i64 = self._root if self.count == 0 else self._new_sibling(self._leaf_at(self.count - 1))
        used: i64 = min((stop - start) // 8, self._slots - self._slots // 16)
        slot: i64
        for slot in range(used):
            self._arena.memory.prefetch(from_reference(items.u32(start + 8 * slot)))
        for slot in range(used):
            at: i64 = from_reference(items.u32(start + 8 * slot))
            self._nodes.set_u32(leaf + HINTS + 4 * slot, self.hint_of(at))
            self._nodes.set_u32(leaf + ENTRIES + 4 * slot, to_reference(at))
            self._arena.set_leaf(at, leaf // LEAF_BYTES)
        self._nodes.set_u32(leaf + USED, used)
        self._add_to_counts(leaf, used)
        self._publish_first(leaf)
        return start + 8 * used

    @cfunc
    @inline
    def _add_to_counts(self, node: i64, change: i64) -> None:
        self.count += change
        while node != self._root:
            slot: i64 = self._nodes.u32(node + SLOT_IN_PARENT)
            node = parent_of(self._nodes, node)
            self._nodes.set_u32(node + COUNTS + 4 * slot, self._nodes.u32(node + COUNTS + 4 * slot) + change)

    @cfunc
    def _publish_first(self, node: i64) -> None:
        slot: i64 = 0
        while node != self._root and slot == 0:
            slot = self._nodes.u32(node + SLOT_IN_PARENT)
            parent: i64 = parent_of(self._nodes, node)
            self._nodes.set_u32(parent + HINTS + 4 * slot, self._nodes.u32(node + HINTS))
            self._nodes.set_u32(parent + ENTRIES + 4 * slot, self._nodes.u32(node + ENTRIES))
            node = parent

    @cfunc
    @inline
    def _copy_slots(self, node: i64, slot: i64, source: i64, source_slot: i64, count: i64) -> None:
        column: i64 = HINTS
        end: i64 = COUNTS if self._nodes.u32(node + LEVEL) else ENTRIES
        while column <= end:
            self._nodes.copy(node + column + 4 * slot, self._nodes, source + column + 4 * source_slot, 4 * count)
            column += COLUMN_BYTES

    @cfunc
    @inline
    def _slide(self, node: i64, slot: i64, distance: i64) -> None:
        """Move the slots from `slot` on, to open or close a gap."""
        used: i64 = self._nodes.u32(node + USED)
        self._copy_slots(node, slot + distance, node, slot, used - slot)
        self._nodes.set_u32(node + USED, used + distance)
        if self._nodes.u32(node + LEVEL):
            self._adopt(node, slot + distance, used + distance)

    @cfunc
    def _adopt(self, node: i64, start: i64, stop: i64) -> None:
        """Point what is in these slots back at the node."""
        slot: i64
        for slot in range(start, stop):
            if self._nodes.u32(node + LEVEL):
                self._nodes.set_u32(child_in(self._nodes, node, slot) + PARENT, node // LEAF_BYTES)
                self._nodes.set_u32(child_in(self._nodes, node, slot) + SLOT_IN_PARENT, slot)
            else:
                self._arena.set_leaf(entry_in(self._nodes, node, slot), node // LEAF_BYTES)

    @cfunc
    def _hand_over(self, giver: i64, taker: i64, count: i64) -> None:
        """Move `count` slots to the neighbouring child of the same parent."""
        giver_used: i64 = self._nodes.u32(giver + USED)
        taker_used: i64 = self._nodes.u32(taker + USED)
        if self._nodes.u32(giver + SLOT_IN_PARENT) < self._nodes.u32(taker + SLOT_IN_PARENT):
            self._slide(taker, 0, count)
            self._copy_slots(taker, 0, giver, giver_used - count, count)
            self._nodes.set_u32(giver + USED, giver_used - count)
            self._adopt(taker, 0, count)
        else:
            self._copy_slots(taker, taker_used, giver, 0, count)
            self._nodes.set_u32(taker + USED, taker_used + count)
            self._slide(giver, count, -count)
            self._adopt(taker, taker_used, taker_used + count)
        self._describe_to_parent(giver)
        self._describe_to_parent(taker)

    @cfunc
    def _describe_to_parent(self, node: i64) -> None:
        used: i64 = self._nodes.u32(node + USED)
        count: i64 = self._nodes.total(node + COUNTS, used) if self._nodes.u32(node + LEVEL) else used
        self._nodes.set_u32(parent_of(self._nodes, node) + COUNTS + 4 * self._nodes.u32(node + SLOT_IN_PARENT), count)
        if used:
            self._publish_first(node)

    @cfunc
    def _emptier_neighbour(self, node: i64) -> i64:
        if node == self._root:
            return 0
        parent: i64 = parent_of(self._nodes, node)
        slot: i64 = self._nodes.u32(node + SLOT_IN_PARENT)
        left: i64 = child_in(self._nodes, parent, slot - 1) if slot else 0
        right: i64 = child_in(self._nodes, parent, slot + 1) if slot + 1 < self._nodes.u32(parent + USED) else 0
        if left and right:
            return left if self._nodes.u32(left + USED) < self._nodes.u32(right + USED) else right
        return left + right

    @cfunc
    def _make_room(self, node: i64) -> None:
        """Sharing with a neighbour before splitting keeps nodes about four fifths full."""
        neighbour: i64 = self._emptier_neighbour(node)
        if neighbour == 0 or self._slots - self._nodes.u32(neighbour + USED) < 2 + self._slots // 10:
            neighbour = self._new_sibling(node)
        self._hand_over(node, neighbour, (self._slots - self._nodes.u32(neighbour + USED)) // 2)

    @cfunc
    def _new_sibling(self, node: i64) -> i64:
        """An empty node right after this one. The caller fills it at once."""
        level: i64 = self._nodes.u32(node + LEVEL)
        if node == self._root:
            self._root = self._new_node(level + 1)
            self._add_child(self._root, 0, node)
        elif self._nodes.u32(parent_of(self._nodes, node) + USED) == self._slots:
            self._make_room(parent_of(self._nodes, node))
        sibling: i64 = self._new_node(level)
        self._add_child(parent_of(self._nodes, node), self._nodes.u32(node + SLOT_IN_PARENT) + 1, sibling)
        return sibling

    @cfunc
    def _add_child(self, parent: i64, slot: i64, child: i64) -> None:
        self._slide(parent, slot, 1)
        self._nodes.set_u32(parent + CHILDREN + 4 * slot, child // LEAF_BYTES)
        self._adopt(parent, slot, slot + 1)
        self._describe_to_parent(child)

    @cfunc
    def _shrink(self, node: i64) -> None:
        """Merge a sparse node into a neighbour that has room, and so on upward."""
        while node != self._root:
            used: i64 = self._nodes.u32(node + USED)
            if used:
                neighbour: i64 = self._emptier_neighbour(node)
                if neighbour == 0 or used + self._nodes.u32(neighbour + USED) > self._slots * 7 // 8:
                    return
                self._hand_over(node, neighbour, used)
            parent: i64 = parent_of(self._nodes, node)
            self._slide(parent, self._nodes.u32(node + SLOT_IN_PARENT) + 1, -1)
            self._free_node(node)
            if self._nodes.u32(parent + USED):
                self._publish_first(parent)
            node = parent
        while self._nodes.u32(self._root + LEVEL) and self._nodes.u32(self._root + USED) == 1:
            node = self._root
            self._root = child_in(self._nodes, node, 0)
            self._free_node(node)

    @cfunc
    def _new_node(self, level: i64) -> i64:
        node: i64 = self._free_inner if level else self._free_leaves
        if node == 0:
            node = self._nodes.extend(2 * LEAF_BYTES if level else LEAF_BYTES)
            self._nodes.reserve(self._nodes.size + 8)  # a scan reads two words past its column
        elif level:
            self._free_inner = parent_of(self._nodes, node)
        else:
            self._free_leaves = parent_of(self._nodes, node)
        self._nodes.set_u32(node + USED, 0)
        self._nodes.set_u32(node + LEVEL, level)
        return node

    @cfunc
    def _free_node(self, node: i64) -> None:
        if self._nodes.u32(node + LEVEL):
            self._nodes.set_u32(node + PARENT, self._free_inner // LEAF_BYTES)
            self._free_inner = node
        else:
            self._nodes.set_u32(node + PARENT, self._free_leaves // LEAF_BYTES)
            self._free_leaves = node

    # Checking

    @cfunc
    def check(self) -> None:
        """O(n). Raises AssertionError unless every invariant holds."""
        assert self._nodes.u32(self._root + LEVEL) == 0 or self._nodes.u32(self._root + USED) > 1
        assert self._check_node(self._root) == self.count
        position: i64
        for position in range(1, self.count):
            first: i64 = self.entry_at(position - 1)
            second: i64 = self.entry_at(position)
            assert self.hint_of(first) <= self.hint_of(second)
            if self._arena.board_of(first) == self._arena.board_of(second):
                assert compare_entries(self._arena.memory, first, self._arena.memory, second, WHOLE_ORDER) < 0

    @cfunc
    def _check_node(self, node: i64) -> i64:
        used: i64 = self._nodes.u32(node + USED)
        assert used <= self._slots and (used or self.count == 0)
        count: i64 = 0
        slot: i64
        for slot in range(used):
            at: i64 = entry_in(self._nodes, node, slot)
            assert self._nodes.u32(node + HINTS + 4 * slot) == self.hint_of(at)
            if self._nodes.u32(node + LEVEL) == 0:
                assert self._arena.leaf_of(at) * LEAF_BYTES == node
                count += 1
            else:
                child: i64 = child_in(self._nodes, node, slot)
                assert parent_of(self._nodes, child) == node and self._nodes.u32(child + SLOT_IN_PARENT) == slot
                assert self._nodes.u32(child + LEVEL) + 1 == self._nodes.u32(node + LEVEL)
                assert entry_in(self._nodes, child, 0) == at
                assert self._check_node(child) == self._nodes.u32(node + COUNTS + 4 * slot)
                count += self._nodes.u32(node + COUNTS + 4 * slot)
        return count
