"""What it takes to see a ranking as it was at an earlier moment. It grows only with the players who change."""

import cython
from cython import cclass, cfunc, final, longlong as i64

from .buffer import Buffer
from .entry import hash_entry
from .index import SHARED, Index


@final
@cython.no_gc
@cclass
class Earlier:
    replaced: Index  # the entries of that moment that have since gone, in order
    _changed: Index  # the players whose present entry is newer

    def __init__(self) -> None:
        self.replaced = Index(SHARED)
        self.replaced.sort_now()
        self._changed = Index(SHARED)

    @cfunc
    def is_newer(self, entries: Buffer, at: i64) -> cython.bint:
        return len(self._changed) != 0 and self._changed.find_entry(hash_entry(1, entries, at), 1, entries, at) != 0

    @cfunc
    def note(self, entries: Buffer, at: i64, change: i64) -> None:
        """An entry is about to go (-1), or has just come (1)."""
        if not self.is_newer(entries, at):
            (self._changed if change > 0 else self.replaced).put(1, entries, at)
