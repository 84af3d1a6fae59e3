"""A descent of the tree that pauses before each likely cache miss, so that many can share the wait."""

import cython
from cython import bint, cclass, cfunc, final, inline, longlong as i64

from .buffer import Buffer
from .entry import TIES_BY_PLAYER, compare_entries
from .nodes import COUNTS, HINTS, LEAF_BYTES, LEVEL, USED, child_in, entry_in, hint_in, warm_bytes


@final
@cython.no_gc
@cclass
class Search:
    """When `step` returns False, the probe belongs in leaf `node`, at slot `low`."""

    node: i64
    low: i64
    _high: i64  # the slots from `low` up to here tie with the probe's hint, and are still undecided
    _middle: i64
    _level: i64
    _nodes: Buffer
    _entries: Buffer
    _hint: i64
    _probe: Buffer
    _at: i64
    _depth: i64
    _after_equals: bint

    @cfunc
    @inline
    def start(self, nodes: Buffer, root: i64, entries: Buffer, hint: i64) -> None:
        self._nodes = nodes
        self._entries = entries
        self._hint = hint
        self.node = root
        self._level = nodes.u32(root + LEVEL)
        self.low = self._high = 0

    @cfunc
    @inline
    def aim(self, probe: Buffer, at: i64, depth: i64, after_equals: bint) -> None:
        self._probe = probe
        self._at = at
        self._depth = depth
        self._after_equals = after_equals

    @cfunc
    @inline
    def let_go(self) -> None:
        """So that a dropped board's memory is not held."""
        self._nodes = self._entries = self._probe = None  # type: ignore[assignment]

    @cfunc
    def step(self) -> bint:
        while True:
            if self.low < self._high:
                at: i64 = entry_in(self._nodes, self.node, self._middle)
                if compare_entries(self._entries, at, self._probe, self._at, self._depth) < self._after_equals:
                    self.low = self._middle + 1
                else:
                    self._high = self._middle
                self._middle = (self.low + self._high) >> 1
            else:
                used: i64 = self._nodes.u32(self.node + USED)
                self.low = self._high = self._nodes.count_below(self.node + HINTS, used, self._hint)
                if self.low < used and hint_in(self._nodes, self.node, self.low) == self._hint:
                    self._high = self._nodes.count_below(self.node + HINTS, used, self._hint + 1)
                    # A new result nearly always follows the earlier ones that it ties with.
                    by_player: bint = self._probe.u8(self._at) & TIES_BY_PLAYER != 0
                    self._middle = (self.low + self._high) >> 1 if by_player else self._high - 1
            if self.low < self._high:
                if self._level <= 1:
                    at = entry_in(self._nodes, self.node, self._middle)
                    self._entries.prefetch(at)
                    self._entries.prefetch(at + 32)
                    return True
            elif self._level == 0:
                return False
            else:
                self._nodes.prefetch(self.node + COUNTS + 4 * self.low)
                self.node = child_in(self._nodes, self.node, max(self.low - 1, 0))
                self._level -= 1
                if self._level <= 1:
                    warm_bytes(self._nodes, self.node, self.node + (COUNTS if self._level else LEAF_BYTES))
                    return True
