"""What a board's order can be asked, whether it is the view's or is spread over the shards."""

from __future__ import annotations

import cython
from cython import bint, ccall, cclass, cfunc, declare, final, longlong as i64

from .buffer import Buffer
from .entry import (
    SCORE_AT,
    append_bare,
    append_entry,
    entry_size,
    extra_of,
    hash_player,
    name_of,
    player_length,
    player_of,
)
from .index import Index
from .layout import Layout

score_probe = declare(Buffer, Buffer())


@final
@cython.no_gc
@cclass
class Members:
    """Some entries of a board, in order. They are valid until the next write."""

    layout: Layout
    entries: Buffer
    offsets: Buffer

    def __init__(self, layout: Layout, entries: Buffer, offsets: Buffer) -> None:
        self.layout = layout
        self.entries = entries
        self.offsets = offsets

    def __len__(self) -> int:
        return self.offsets.size // 8

    @cfunc
    def score_key(self, place: i64) -> i64:
        return self.entries.word(self.offsets.word(8 * place) + SCORE_AT)

    @ccall
    def copied(self) -> Members:
        """The same, but valid for good."""
        entries: Buffer = Buffer()
        offsets: Buffer = Buffer()
        offsets.reserve(self.offsets.size)
        item: i64
        for item in range(0, self.offsets.size, 8):
            offsets.append_word(append_bare(entries, self.entries, self.offsets.word(item)))
        return Members(self.layout, entries, offsets)

    @ccall
    def name_bytes(self) -> i64:
        total: i64 = 0
        item: i64
        for item in range(0, self.offsets.size, 8):
            total += player_length(self.entries, self.offsets.word(item))
        return total

    @ccall
    def reverse(self) -> None:
        item: i64
        for item in range(0, self.offsets.size // 16 * 8, 8):
            at: i64 = self.offsets.word(item)
            self.offsets.set_word(item, self.offsets.word(self.offsets.size - 8 - item))
            self.offsets.set_word(self.offsets.size - 8 - item, at)

    def pick(self, places: list[int]) -> Members:
        offsets: Buffer = Buffer()
        for place in places:
            offsets.append_word(self.offsets.word(8 * place))
        return Members(self.layout, self.entries, offsets)

    def players(self) -> list[bytes]:
        return [player_of(self.entries, self.offsets.word(item)) for item in range(0, self.offsets.size, 8)]

    def extras(self) -> list[bytes]:
        return [extra_of(self.entries, self.offsets.word(item)) for item in range(0, self.offsets.size, 8)]

    def packed(self) -> list[bytes]:
        offsets = [self.offsets.word(item) for item in range(0, self.offsets.size, 8)]
        return [self.entries.read(at, entry_size(self.entries, at)) for at in offsets]


@cython.no_gc
@cclass
class Ranked:
    board_id = declare(i64, visibility="readonly")
    count = declare(i64, visibility="readonly")
    layout = declare(Layout, visibility="readonly")
    memory: Buffer  # holds what was last found, until the next write

    def __init__(self, board_id: i64, layout: Layout, count: i64) -> None:
        self.board_id = board_id
        self.layout = layout
        self.count = count

    @ccall
    def count_before(self, probe: Buffer, at: i64, depth: i64, with_equals: bint) -> i64:
        """How many entries sort before the probe in their first `depth` words."""
        raise TypeError("a bare Ranked holds no entries")

    @ccall
    def members(self, start: i64, stop: i64) -> Members:
        raise TypeError("a bare Ranked holds no entries")

    @ccall
    def members_in_any_order(self, start: i64, stop: i64) -> Members:
        return self.members(start, stop)

    @cfunc
    def index_for(self, name: Buffer, name_at: i64, length: i64) -> Index | None:
        """The one in which a player would be, if any."""
        raise TypeError("a bare Ranked holds no entries")

    @cfunc
    def find_name(self, hashed: i64, name: Buffer, name_at: i64, length: i64) -> i64:
        """The player's entry in `memory`, or 0."""
        raise TypeError("a bare Ranked holds no entries")

    @ccall
    def find(self, player: bytes) -> i64:
        name: Buffer = name_of(player)
        return self.find_name(hash_player(self.board_id, name, 0, name.size), name, 0, name.size)

    @ccall
    def count_better(self, value: i64, with_equals: bint) -> i64:
        """How many entries have a better score than this value."""
        probe: Buffer = score_probe
        probe.size = 0
        append_entry(probe, self.layout.flags, value ^ self.layout.inversion, 0, b"")
        return self.count_before(probe, 0, 1, with_equals)

    def value_of(self, player: bytes) -> int | None:
        at: i64 = self.find(player)
        return self.layout.value_in(self.memory, at) if at else None
