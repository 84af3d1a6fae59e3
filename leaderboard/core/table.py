"""The hash table from player to entry: open addressing, resized a little at a time.

A slot is a 31-bit hash and a reference. Homes rise with the hash and probing never wraps, so a
resize can sweep the old slots from left to right. The sweep pauses only at an empty slot, which
leaves every hash wholly in the old table or wholly in the new.
"""

from typing import Final

import cython
from cython import bint, cclass, cfunc, final, inline, longlong as i64

from .arena import Arena, from_reference, to_reference
from .buffer import Buffer
from .entry import is_player

SMALLEST_TABLE_SLOTS: Final = 8
SWEEP_SLOTS: Final = 512


@final
@cython.no_gc
@cclass
class Slots:
    memory: Buffer
    capacity: i64

    def __init__(self, capacity: i64) -> None:
        self.capacity = capacity
        self.memory = Buffer()
        self.memory.reserve(8 * (capacity + min(capacity, 256)))

    @cfunc
    @inline
    def home(self, hashed: i64) -> i64:
        return 8 * (hashed * self.capacity >> 31)

    @cfunc
    @inline
    def add(self, slot: i64) -> None:
        place: i64 = self.home(slot >> 32)
        while self.memory.word(place):
            place += 8
        self.memory.reserve(place + 16)  # an empty slot always ends the last run
        self.memory.set_word(place, slot)

    @cfunc
    def discard(self, slot: i64) -> None:
        gap: i64 = self.home(slot >> 32)
        while self.memory.word(gap) != slot:
            gap += 8
        place: i64 = gap + 8
        while self.memory.word(place):
            if self.home(self.memory.word(place) >> 32) <= gap:
                self.memory.set_word(gap, self.memory.word(place))
                gap = place
            place += 8
        self.memory.set_word(gap, 0)


@final
@cython.no_gc
@cclass
class Table:
    """Every operation is O(1), with no pause to resize."""

    count: i64
    probes: i64  # that the last `find` took
    _arena: Arena
    _slots: Slots
    _old: Slots  # the same object as `_slots`, except during a resize
    _swept: i64

    def __init__(self, arena: Arena, expected: i64) -> None:
        self.count = 0
        self.probes = 0
        self._arena = arena
        self._slots = Slots(max(SMALLEST_TABLE_SLOTS, expected * 4 // 3))
        self._old = self._slots
        self._swept = 0
        if expected:  # a page that is first read and then written faults twice, and cannot be asked for ahead
            self._slots.memory.zero(0, 8 * self._slots.capacity)

    @cfunc
    @inline
    def _slots_for(self, hashed: i64) -> Slots:
        return self._old if self._old.home(hashed) >= self._swept else self._slots

    @cfunc
    @inline
    def find(self, hashed: i64, board_id: i64, name: Buffer, name_at: i64, length: i64) -> i64:
        slots: Slots = self._slots_for(hashed)
        place: i64 = slots.home(hashed)
        self.probes = 1
        while True:
            slot: i64 = slots.memory.word(place)
            if slot == 0:
                return 0
            if slot >> 32 == hashed:
                at: i64 = from_reference(slots.memory.u32(place))
                if self._arena.board_of(at) == board_id and is_player(self._arena.memory, at, name, name_at, length):
                    return at
            place += 8
            self.probes += 1

    @cfunc
    @inline
    def warm(self, hashed: i64) -> None:
        slots: Slots = self._slots_for(hashed)
        slots.memory.prefetch(slots.home(hashed))
        slots.memory.prefetch(slots.home(hashed) + 32)

    @cfunc
    @inline
    def guess(self, hashed: i64) -> i64:
        """The entry that `find` will most likely return, without reading any."""
        slots: Slots = self._slots_for(hashed)
        place: i64 = slots.home(hashed)
        while slots.memory.word(place):
            if slots.memory.u32(place + 4) == hashed:
                return from_reference(slots.memory.u32(place))
            place += 8
        return 0

    @cfunc
    def add(self, hashed: i64, at: i64) -> None:
        self._slots_for(hashed).add(hashed << 32 | to_reference(at))
        self.count += 1
        self._resize_if(5 * self.count > 4 * self._slots.capacity)

    @cfunc
    def discard(self, hashed: i64, at: i64) -> None:
        self._slots_for(hashed).discard(hashed << 32 | to_reference(at))
        self.count -= 1
        self._resize_if(8 * self.count + 64 < self._slots.capacity)

    @cfunc
    @inline
    def _resize_if(self, wanted: bint) -> None:
        if self._old is self._slots:
            if not wanted:
                return
            self._slots = Slots(SMALLEST_TABLE_SLOTS + self.count * 8 // 5)
        self._sweep()

    @cfunc
    def _sweep(self) -> None:
        old: Buffer = self._old.memory
        place: i64 = self._swept
        while place + 8 <= old.capacity:
            slot: i64 = old.word(place)
            if slot:
                self._slots.add(slot)
            elif place >= self._swept + 8 * SWEEP_SLOTS and place < 8 * self._old.capacity:
                self._swept = place
                return
            place += 8
        self._old = self._slots
        self._swept = 0

    @cfunc
    def copy_between(self, lowest: i64, highest: i64, target: Buffer) -> None:
        """Append the offsets of the entries with these hashes, both ends included."""
        slots: Slots
        for slots in {self._slots, self._old}:
            place: i64 = slots.home(lowest)
            while place <= slots.home(highest) or slots.memory.word(place):
                hashed: i64 = slots.memory.u32(place + 4)
                if slots.memory.word(place) and lowest <= hashed <= highest and self._slots_for(hashed) is slots:
                    target.append_word(from_reference(slots.memory.u32(place)))
                place += 8

    @cfunc
    def size_in_bytes(self) -> i64:
        return 8 * (self._slots.capacity + (0 if self._old is self._slots else self._old.capacity))
