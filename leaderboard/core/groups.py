"""A board's segments and leagues, each ranked by itself."""

import cython
from cython import bint, ccall, cclass, cfunc, declare, final, longlong as i64

from .buffer import Buffer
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

    def __init__(self, board_id: i64, layout: Layout, only_leagues: bint) -> None:
        self.rankings = {}
        self._board_id = board_id
        self._layout = layout
        self._only_leagues = only_leagues

    @ccall
    def ranking(self, group: bytes) -> Ranking:
        """An empty one if nobody is in the group."""
        ranking: Ranking | None = self.rankings.get(group)
        return Ranking(self._board_id, self._layout) if ranking is None else ranking

    @cfunc
    def follow(self, entries: Buffer, found: i64, hashed: i64, source: Buffer, at: i64, removed: bint) -> None:
        """The entry at `found`, if any, is about to be replaced by this one, or removed."""
        joined: list[bytes] = [] if removed else groups_of(source, at)
        ranking: Ranking | None
        for group in groups_of(entries, found) if found else ():
            ranking = None if group in joined else self.rankings.get(group)
            if ranking is not None:
                ranking.remove(hashed, source, at)
                if ranking.count == 0:
                    del self.rankings[group]
        for group in joined:
            if self._only_leagues and not group.startswith(b":"):
                continue
            ranking = self.rankings.get(group)
            if ranking is None:
                ranking = self.rankings[group] = Ranking(self._board_id, self._layout)
            ranking.put(hashed, source, at)

    @cfunc
    def redefine(self, layout: Layout) -> None:
        self._layout = layout
        ranking: Ranking
        for ranking in self.rankings.values():
            ranking.redefine(layout)
