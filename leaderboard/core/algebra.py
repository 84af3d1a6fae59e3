"""Unions, intersections and differences of sorted sets, with Redis's arithmetic."""

from typing import Final

import cython
from cython import bint, ccall, cclass, cfunc, double, final, inline, longlong as i64

from .board import Board
from .buffer import Buffer
from .entry import PLAYER_AT, SCORE_AT, begin_entry, hash_entry, player_length, player_of, rehash
from .index import Index
from .layout import SORTED_SET_LAYOUT, Layout, double_of_value, value_of_double
from .lookahead import LOOKAHEAD_ITEMS, Lookahead
from .ranked import Members, Ranked
from .sorting import sorted_offsets
from .writer import Writer

# How the scores of one member are combined.
SUM: Final = 0
LOWEST: Final = 1
HIGHEST: Final = 2
COUNT: Final = 3  # the sum of the weights

algebra_lookahead = cython.declare(Lookahead, Lookahead())
algebra_entry = cython.declare(Buffer, Buffer())


@cfunc
@inline
def as_member(source: Buffer, at: i64, score: double) -> Buffer:
    """A sorted set's entry for the same player. Infinity times zero, or minus itself, counts as zero."""
    layout: Layout = SORTED_SET_LAYOUT
    algebra_entry.size = 0
    begin_entry(
        algebra_entry, layout.flags, ~value_of_double(score if score == score else 0.0), 0, player_length(source, at)
    )
    algebra_entry.append_from(source, at + PLAYER_AT, player_length(source, at))
    return algebra_entry


@final
@cython.no_gc
@cclass
class Combination:
    """Start with `add`, and go on with one set after another."""

    _index: Index
    _aggregate: i64

    def __init__(self, aggregate: i64, expected: i64) -> None:
        self._index = Index(1, True, expected)
        self._aggregate = aggregate

    def __len__(self) -> int:
        return len(self._index)

    @cfunc
    @inline
    def _weighted(self, layout: Layout, source: Buffer, at: i64, weight: double) -> double:
        return weight if self._aggregate == COUNT else layout.as_double(layout.value_in(source, at)) * weight

    @cfunc
    @inline
    def _combine(self, found: i64, score: double) -> None:
        before: double = double_of_value(~self._index.entries.word(found + SCORE_AT))
        if self._aggregate == LOWEST:
            score = score if score < before else before
        elif self._aggregate == HIGHEST:
            score = score if score > before else before
        else:
            score += before
        self._index.entries.set_word(found + SCORE_AT, ~value_of_double(score if score == score else 0.0))

    def add(self, members: Members, weight: double) -> None:
        index: Index = self._index
        hashes: Buffer = hashes_of(members.entries, members.offsets, 1)
        item: i64
        ahead: i64
        for item in range(0, hashes.size, 8):
            if item % (8 * LOOKAHEAD_ITEMS) == 0:
                for ahead in range(item, min(item + 8 * LOOKAHEAD_ITEMS, hashes.size), 8):
                    members.entries.prefetch(members.offsets.word(ahead))
                    algebra_lookahead.expect(index, hashes.word(ahead))
                algebra_lookahead.warm()
            at: i64 = members.offsets.word(item)
            score: double = self._weighted(members.layout, members.entries, at, weight)
            found: i64 = index.find_entry(hashes.word(item), 1, members.entries, at)
            if found:
                self._combine(found, score if score == score else 0.0)
            else:
                index.replace(0, hashes.word(item), 1, as_member(members.entries, at, score), 0)

    def keep(self, other: Ranked, weight: double, those_in_it: bint) -> None:
        """Keep only the members that the other set has, with its scores combined, or only those that it lacks."""
        index: Index = self._index
        offsets: Buffer = index.arena.offsets()
        hashes: Buffer = hashes_of(index.entries, offsets, other.board_id)
        item: i64
        ahead: i64
        at: i64
        for item in range(0, offsets.size, 8):
            if item % (8 * LOOKAHEAD_ITEMS) == 0:
                for ahead in range(item, min(item + 8 * LOOKAHEAD_ITEMS, offsets.size), 8):
                    at = offsets.word(ahead)
                    holder: Index | None = other.index_for(
                        index.entries, at + PLAYER_AT, player_length(index.entries, at)
                    )
                    if holder is not None:
                        algebra_lookahead.expect(holder, hashes.word(ahead))
                    index.table.warm(rehash(hashes.word(ahead), other.board_id, 1))
                algebra_lookahead.warm()
            at = offsets.word(item)
            found: i64 = other.find_name(
                hashes.word(item), index.entries, at + PLAYER_AT, player_length(index.entries, at)
            )
            if (found != 0) != those_in_it:
                index.remove(at, rehash(hashes.word(item), other.board_id, 1))
            elif found:
                self._combine(at, self._weighted(other.layout, other.memory, found, weight))

    def members(self, in_order: bint) -> Members:
        """Nothing may be added afterwards."""
        offsets: Buffer = (
            sorted_offsets(self._index.arena, len(self._index), True) if in_order else self._index.arena.offsets()
        )
        return Members(SORTED_SET_LAYOUT, self._index.entries, offsets)


@cfunc
def hashes_of(entries: Buffer, offsets: Buffer, board_id: i64) -> Buffer:
    hashes: Buffer = Buffer()
    hashes.reserve(offsets.size)
    item: i64
    for item in range(0, offsets.size, 8):
        if item + 128 < offsets.size:
            entries.prefetch(offsets.word(item + 128) + PLAYER_AT)
        hashes.append_word(hash_entry(board_id, entries, offsets.word(item)))
    return hashes


@ccall
def write_members(writer: Writer, board: Board, members: Members, removes: bint) -> None:
    """Set them on a sorted set with their scores as doubles, or remove them from any board. They are a copy."""
    entries: Buffer = members.entries
    hashes: Buffer = hashes_of(entries, members.offsets, board.id)
    at: i64
    item: i64
    ahead: i64
    for item in range(0, hashes.size, 8):
        if item % (8 * LOOKAHEAD_ITEMS) == 0:
            for ahead in range(item, min(item + 8 * LOOKAHEAD_ITEMS, hashes.size), 8):
                at = members.offsets.word(ahead)
                if removes:
                    algebra_lookahead.expect(writer.shards.shard_for(entries, at).index, hashes.word(ahead))
                else:
                    writer.shards.expect(algebra_lookahead, ahead // 8, board, hashes.word(ahead), entries, at)
            algebra_lookahead.warm()
        at = members.offsets.word(item)
        algebra_lookahead.suggest(item // 8)
        if removes:
            writer.remove(board, player_of(entries, at))
        else:
            entry: Buffer = as_member(entries, at, members.layout.as_double(members.layout.value_in(entries, at)))
            writer.submit(board, 0, writer.shards.shard_for(entry, 0), hashes.word(item), entry, 0)
    algebra_lookahead.let_go()
