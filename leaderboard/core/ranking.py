"""One board of the view: positions, ranks and pages.

A small board is a short list, and moves to an index as it grows. Positions start at 0 and never
tie; ranks start at 1 and follow the board's rule.
"""

import itertools
from typing import Any, Final

import cython
from cython import bint, ccall, cclass, cfunc, declare, final, inline, longlong as i64

from .buffer import Buffer
from .earlier import Earlier
from .entry import (
    PLAYER_AT,
    SCORE_AT,
    STAMP_AT,
    TIES_BY_PLAYER,
    WHOLE_ORDER,
    append_bare,
    begin_entry,
    compare_entries,
    entry_size,
    hash_entry,
    player_length,
    result_depth,
    subscores_at,
)
from .index import Index
from .layout import DENSE_RANKS, ORDINAL_RANKS, Layout
from .nodes import warm_bytes
from .ranked import Members, Ranked
from .short_list import (
    SHORT_LIST_BYTES,
    SHORT_LIST_ENTRIES,
    entry_in_list,
    find_in_list,
    insert_in_list,
    list_with_room,
    place_in_list,
    position_in_list,
    remove_from_list,
)

NO_POSITION: Final = 0x7FFFFFFF
# Changes after which a board that nobody has asked about stops working out where they fall.
UNWATCHED_AFTER_CHANGES: Final = 65536

ranking_serials = itertools.count()
result_probe = declare(Buffer, Buffer())
NO_ENTRIES = declare(Buffer, Buffer())


@final
@cython.no_gc
@cclass
class Ranking(Ranked):
    """Every operation is O(log n), plus the entries that it returns."""

    serial = declare(i64, visibility="readonly")  # no other in this process has it
    index: Index | None
    earlier: list[Earlier] | None  # one for each export under way
    # For dense ranks: one entry for each distinct result, whose stamp counts its players.
    _results: Index | None
    # Ticks, each with the lowest position changed in it or later. Both rise along the list.
    _changes: list[tuple[int, int]] | None
    _expected: i64
    _tick: i64
    _lowest_change: i64
    _lowest_changed_score: i64  # a worse one lies further down
    _unwatched_changes: i64

    def __init__(self, board_id: i64, layout: Layout, expected: i64 = 0) -> None:
        """One that expects many entries takes them unordered, until `sort`."""
        Ranked.__init__(self, board_id, layout, 0)
        self.serial = next(ranking_serials)
        self._tick = self._lowest_change = self._unwatched_changes = 0
        self._changes = self.earlier = self._results = self.index = None
        self.memory = NO_ENTRIES
        self._expected = expected
        if expected > SHORT_LIST_ENTRIES:
            self._move_to_index(expected)
        self.redefine(layout)

    @ccall
    def sort(self, items: i64) -> bint:
        """True while it is not ready to be read."""
        return (self.index is not None and self.index.sort(items)) or (
            self._results is not None and self._results.sort(items)
        )

    # Changing

    @cfunc
    @inline
    def put(self, hashed: i64, source: Buffer, at: i64) -> None:
        found: i64 = self.find_entry(hashed, source, at)
        if found:
            self._note(found, -1)
        else:
            self.count += 1
        if self.index is not None:
            self._note(self.index.replace(found, hashed, self.board_id, source, at), 1)
        else:
            self._put_in_list(found, source, at)

    @cfunc
    def _put_in_list(self, found: i64, source: Buffer, at: i64) -> None:
        if found:
            remove_from_list(self.memory, found)
        needed: i64 = max(self.memory.size, 1) + entry_size(source, at)
        if needed > self.memory.capacity:
            expected: i64 = min(1 + (needed - 1) * self._expected // self.count, SHORT_LIST_BYTES)
            self.memory = list_with_room(self.memory, expected if expected >= needed else needed + needed // 8)
        self._note(insert_in_list(self.memory, source, at), 1)
        if self.count > SHORT_LIST_ENTRIES or needed > SHORT_LIST_BYTES:
            self._move_to_index(0).sort_now()

    @cfunc
    def remove(self, hashed: i64, source: Buffer, at: i64) -> None:
        found: i64 = self.find_entry(hashed, source, at)
        if found == 0:
            return
        self._note(found, -1)
        self.count -= 1
        if self.index is None:
            remove_from_list(self.memory, found)
            if 4 * self.memory.size < self.memory.capacity:
                self.memory = list_with_room(self.memory, 2 * self.memory.size)
            return
        self.index.remove(found, hashed)
        if (
            self.index.ordered
            and 4 * self.count < SHORT_LIST_ENTRIES
            and 4 * self.index.arena.used_bytes() < SHORT_LIST_BYTES
        ):
            self._move_to_list()
        else:
            self.index.compact_if_mostly_freed()
            self.memory = self.index.entries

    @cfunc
    def _move_to_index(self, expected: i64) -> Index:
        index: Index = Index(self.board_id, self.layout.floating, expected)
        at: i64 = 1
        while at < self.memory.size:
            index.put(self.board_id, self.memory, at)
            at += entry_size(self.memory, at)
        self.index, self.memory, self._expected = index, index.entries, 0
        return index

    @cfunc
    def _move_to_list(self) -> None:
        listed: Buffer = list_with_room(NO_ENTRIES, 1)
        listed.append(b"".join(self.members(0, self.count).packed()))
        self.index, self.memory = None, listed

    @cfunc
    @inline
    def _note(self, at: i64, change: i64) -> None:
        if self._lowest_change:
            self._unwatched_changes += 1
            if self.index is None or self._unwatched_changes > UNWATCHED_AFTER_CHANGES:
                self._lowest_change = 0
            elif self._lowest_change == NO_POSITION or self.memory.word(at + SCORE_AT) <= self._lowest_changed_score:
                position: i64 = self.index.tree.position_of(at)
                if position < self._lowest_change:
                    self._lowest_change = position
                    self._lowest_changed_score = self.memory.word(at + SCORE_AT)
        if self._results is not None:
            self._count_result(self._results, at, change)
        if self.earlier is not None:
            moment: Earlier
            for moment in self.earlier:
                moment.note(self.memory, at, change)

    @cfunc
    def _count_result(self, results: Index, at: i64, change: i64) -> None:
        entries: Buffer = self.memory
        size: i64 = 8 * self.layout.subscore_count
        result_probe.size = 0
        flags: i64 = self.layout.subscore_count | TIES_BY_PLAYER
        begin_entry(result_probe, flags, entries.word(at + SCORE_AT), 1, 8 + size)
        result_probe.append_from(entries, at + SCORE_AT, 8)
        result_probe.append_from(entries, subscores_at(entries, at), size)  # once as part of the id
        result_probe.append_from(entries, subscores_at(entries, at), size)
        hashed: i64 = hash_entry(self.board_id, result_probe, 0)
        found: i64 = results.find_entry(hashed, self.board_id, result_probe, 0)
        if found == 0:
            results.replace(0, hashed, self.board_id, result_probe, 0)
        elif results.entries.word(found + STAMP_AT) + change:
            results.entries.set_word(found + STAMP_AT, results.entries.word(found + STAMP_AT) + change)
        else:
            results.remove(found, hashed)

    # Knowing what changed

    @ccall
    def tick(self) -> i64:
        """A moment that `first_change_since` can later be asked about."""
        self._unwatched_changes = 0
        if self._lowest_change != NO_POSITION:
            self._tick += 1
            if self._lowest_change == 0:
                self._changes = None
            else:
                changes = self._changes or [(self._tick - 1, 0)]
                while changes[-1][1] >= self._lowest_change:
                    changes.pop()
                changes.append((self._tick, self._lowest_change))
                if len(changes) > 64:
                    changes[:2] = [(changes[1][0], 0)]
                self._changes = changes
            self._lowest_change = NO_POSITION
        return self._tick

    @ccall
    def first_change_since(self, tick: i64) -> i64:
        """No position before this one has changed."""
        if self.tick() == tick:
            return NO_POSITION
        for changed, position in self._changes or ():
            if changed > tick:
                return position
        return 0

    # Reading

    @cfunc
    def find_name(self, hashed: i64, name: Buffer, name_at: i64, length: i64) -> i64:
        if self.index is None:
            return find_in_list(self.memory, name, name_at, length)
        return self.index.find(hashed, self.board_id, name, name_at, length)

    @cfunc
    @inline
    def find_entry(self, hashed: i64, source: Buffer, at: i64) -> i64:
        """The stored entry of the same player as this one."""
        return self.find_name(hashed, source, at + PLAYER_AT, player_length(source, at))

    @cfunc
    def index_for(self, name: Buffer, name_at: i64, length: i64) -> Index | None:
        return self.index

    @ccall
    def position_of(self, at: i64) -> i64:
        return position_in_list(self.memory, at) if self.index is None else self.index.tree.position_of(at)

    @ccall
    def entry_at(self, position: i64) -> i64:
        if not 0 <= position < self.count:
            raise IndexError(position)
        return entry_in_list(self.memory, position) if self.index is None else self.index.tree.entry_at(position)

    @cfunc
    def offsets(self, start: i64, stop: i64) -> Buffer:
        offsets: Buffer = Buffer()
        offsets.reserve(8 * (stop - start))
        if self.index is not None:
            self.index.tree.copy_range(start, stop, offsets)
        elif start < stop:
            warm_bytes(self.memory, 0, min(self.memory.size, 64 * stop))
            at: i64 = self.entry_at(start)
            _: i64
            for _ in range(min(stop, self.count) - start):
                offsets.append_word(at)
                at += entry_size(self.memory, at)
        return offsets

    @ccall
    def count_before(self, probe: Buffer, at: i64, depth: i64, with_equals: bint) -> i64:
        if self.index is None:
            return position_in_list(self.memory, place_in_list(self.memory, probe, at, depth, with_equals))
        return self.index.count_before(self.board_id, probe, at, depth, with_equals)

    @ccall
    def members(self, start: i64, stop: i64) -> Members:
        return Members(self.layout, self.memory, self.offsets(start, stop))

    def members_at(self, positions: list[int]) -> Members:
        offsets: Buffer = Buffer()
        for position in positions:
            offsets.append_word(self.entry_at(position))
        return Members(self.layout, self.memory, offsets)

    def scan(self, cursor: i64, count: i64) -> tuple[int, Members]:
        """About `count` entries and the next cursor, or 0. A whole walk meets each entry that stays."""
        if self.index is None or count >= self.count:
            return 0, self.members(0, self.count)
        stop: i64 = min(cursor + 1 + count * 0x7FFFFFFF // self.count, 0x7FFFFFFF)
        offsets: Buffer = Buffer()
        self.index.table.copy_between(cursor, stop, offsets)
        return (stop + 1) & 0x7FFFFFFF, Members(self.layout, self.memory, offsets)

    @ccall
    def rank_for(self, probe: Buffer, at: i64, depth: i64) -> i64:
        """The rank of a result that need not be on the board. Where ties are broken, it goes after them."""
        if self._results is not None:
            return self._results.count_before(self.board_id, probe, at, depth, False) + 1
        return self.count_before(probe, at, depth, self.layout.numbering == ORDINAL_RANKS) + 1

    @ccall
    def rank_of(self, at: i64) -> i64:
        if self.layout.numbering == ORDINAL_RANKS:
            return self.position_of(at) + 1
        return self.rank_for(self.memory, at, result_depth(self.memory, at))

    @ccall
    def rank_of_copy(self, source: Buffer, at: i64) -> i64:
        """The rank that an entry would have in place of the same player's present one."""
        entries: Buffer = self.memory
        found: i64 = self.find_entry(hash_entry(self.board_id, source, at), source, at)
        depth: i64 = WHOLE_ORDER if self.layout.numbering == ORDINAL_RANKS else result_depth(source, at)
        order: i64 = compare_entries(entries, found, source, at, depth) if found else 1
        if order == 0:
            return self.rank_of(found)
        ahead_of_itself: bint = order < 0
        if ahead_of_itself and self._results is not None:
            ahead_of_itself = self._tie_stop(found) - self.count_before(entries, found, depth, False) == 1
        return self.rank_for(source, at, depth) - ahead_of_itself

    @cfunc
    def _tie_stop(self, at: i64) -> i64:
        return self.count_before(self.memory, at, result_depth(self.memory, at), True)

    @ccall
    def count_ranked_above(self, rank: i64) -> i64:
        """How many entries have a rank less than this."""
        if rank <= 1 or rank > (self.count if self._results is None else len(self._results)):
            return 0 if rank <= 1 else self.count
        if self._results is not None:
            at: i64 = self._results.entry_at(rank - 1)
            return self.count_before(self._results.entries, at, result_depth(self._results.entries, at), False)
        return rank - 1 if self.layout.numbering == ORDINAL_RANKS else self._tie_stop(self.entry_at(rank - 2))

    @ccall
    def locate(self, player: bytes) -> Any:
        """The player's position and `Entry`, or None."""
        at: i64 = self.find(player)
        if at == 0:
            return None
        position: i64 = self.position_of(at)
        rank: i64 = position + 1 if self.layout.numbering == ORDINAL_RANKS else self.rank_of(at)
        return position, self.layout.unpack(self.memory, at, rank)

    def expect(self, players: list[bytes]) -> None:
        """Only an archive gains from knowing ahead."""

    @ccall
    def entries(self, start: i64, stop: i64) -> list[Any]:
        offsets: Buffer = self.offsets(start, stop)
        found: list[Any] = []
        rank: i64 = self.rank_of(offsets.word(0)) if offsets.size else 0
        item: i64
        for item in range(0, offsets.size, 8):
            if item:
                rank = self.next_rank(offsets.word(item - 8), offsets.word(item), rank, start + item // 8)
            found.append(self.layout.unpack(self.memory, offsets.word(item), rank))
        return found

    def stored(self, start: i64, stop: i64) -> list[tuple[int, bytes]]:
        """Ranks and packed entries."""
        packed = self.members(start, stop).packed()
        return list(zip([entry.rank for entry in self.entries(start, stop)], packed, strict=True))

    @cfunc
    def next_rank(self, previous: i64, at: i64, previous_rank: i64, position: i64) -> i64:
        """The rank of the entry at a position, given the one before it."""
        entries: Buffer = self.memory
        if self.layout.numbering == ORDINAL_RANKS:
            return position + 1
        if compare_entries(entries, previous, entries, at, result_depth(entries, at)) == 0:
            return previous_rank
        return previous_rank + 1 if self.layout.numbering == DENSE_RANKS else position + 1

    @ccall
    def place_at(self, position: i64) -> bytes:
        """The entry at a position without its extra: a place in the order, for a cursor."""
        place: Buffer = Buffer()
        append_bare(place, self.memory, self.entry_at(position))
        return place.read(0, place.size)

    @ccall
    def value_at(self, position: i64) -> i64:
        return self.layout.value_in(self.memory, self.entry_at(position))

    @ccall
    def size_in_bytes(self) -> i64:
        own: i64 = self.memory.capacity if self.index is None else self.index.size_in_bytes()
        return own + (0 if self._results is None else self._results.size_in_bytes())

    @cfunc
    def redefine(self, layout: Layout) -> None:
        """Take rules that keep the order. O(n) if they turn dense ranks on."""
        self.layout = layout
        self._lowest_change = 0
        if layout.numbering != DENSE_RANKS:
            self._results = None
        elif self._results is None:
            self._results = Index(self.board_id, layout.floating)
            at: i64
            if self.index is None:
                for at in range(self.count):
                    self._count_result(self._results, self.entry_at(at), 1)
            else:
                at = self.index.arena.following(0)
                while at:
                    self._count_result(self._results, at, 1)
                    at = self.index.arena.following(at)
            if self.index is None or self.index.ordered:
                self._results.sort_now()
