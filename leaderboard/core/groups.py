"""A board's segments and leagues, each ranked by itself."""

import cython
from cython import bint, ccall, cclass, cfunc, declare, final, longlong as i64

from .buffer import Buffer
from .entry import hash_entry
from .index import SHARED, Index
from .layout import Layout
from .ranking import Ranking
from .tags import groups_of


@final
@cython.no_gc
@cclass
class Groups:
    rankings = declare(dict[bytes, Ranking], visibility="readonly")
    _board_id: i64
    _layout: Layout
    _only_leagues: bint
    _pool: Index
    _last_id: i64

    def __init__(self, board_id: i64, layout: Layout, only_leagues: bint) -> None:
        self.rankings = {}
        self._board_id = board_id
        self._layout = layout
        self._only_leagues = only_leagues
        self._pool = Index(SHARED)
        self._pool.sort_now()
        self._last_id = 0

    @ccall
    def ranking(self, group: bytes) -> Ranking:
        """An empty one if nobody is in the group."""
        ranking: Ranking | None = self.rankings.get(group)
        return Ranking(0x7FFFFFFE, self._board_id, self._layout, self._pool, 0) if ranking is None else ranking

    @cfunc
    def follow(self, entries: Buffer, found: i64, source: Buffer, at: i64, removed: bint) -> None:
        """The entry at `found`, if any, is about to be replaced by this one, or removed."""
        joined: list[bytes] = [] if removed else groups_of(source, at)
        ranking: Ranking | None
        for group in groups_of(entries, found) if found else ():
            ranking = None if group in joined else self.rankings.get(group)
            if ranking is not None:
                ranking.remove(hash_entry(ranking.id, source, at), source, at)
                if ranking.count == 0:
                    del self.rankings[group]
        for group in joined:
            if self._only_leagues and not group.startswith(b":"):
                continue
            ranking = self.rankings.get(group)
            if ranking is None:
                self._last_id += 1
                ranking = self.rankings[group] = Ranking(self._last_id, self._board_id, self._layout, self._pool, 0)
            ranking.put(hash_entry(ranking.id, source, at), source, at)

    @cfunc
    def redefine(self, layout: Layout) -> None:
        self._layout = layout
        ranking: Ranking
        for ranking in self.rankings.values():
            ranking.redefine(layout)
