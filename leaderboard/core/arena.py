"""Where an index keeps its entries.

A block is `[board u32] | leaf u24 | entry`, padded to four bytes. The board is there only when
several boards share the index. An entry is named by its offset, which stays the same while its
size class does; 0 means none. Freed blocks wait in one list for each size.
"""

from typing import Final

import cython
from cython import bint, cclass, cfunc, final, inline, longlong as i64

from .buffer import Buffer
from .entry import entry_size

FREED: Final = 255  # in place of an entry's flags


@cfunc
@inline
def to_reference(at: i64) -> i64:
    """An entry's offset in the 32 bits that tables and leaves have for it."""
    return at >> 2


@cfunc
@inline
def from_reference(reference: i64) -> i64:
    return reference << 2 | 3


@final
@cython.no_gc
@cclass
class Arena:
    memory: Buffer
    shared: bint
    freed_bytes: i64
    _board_id: i64
    _head_bytes: i64
    _free_lists: dict[int, int]

    def __init__(self, board_id: i64) -> None:
        """`board_id` is the only board here, or 0 if they share."""
        self.memory = Buffer()
        self.memory.size = 4  # so that no reference is 0
        self.shared = board_id == 0
        self.freed_bytes = 0
        self._board_id = board_id
        self._head_bytes = 7 if self.shared else 3
        self._free_lists = {}

    @cfunc
    @inline
    def block_size(self, size: i64) -> i64:
        """The block for an entry of `size` bytes. Large ones round up by at most an eighth."""
        size += self._head_bytes
        grain: i64 = 4
        while size > 16 * grain and size > 128:
            grain *= 2
        return (size + grain - 1) & -grain

    @cfunc
    @inline
    def used_bytes(self) -> i64:
        return self.memory.size - self.freed_bytes

    @cfunc
    def store(self, board_id: i64, source: Buffer, source_at: i64, size: i64) -> i64:
        block: i64 = self.block_size(size)
        at: i64 = self._free_lists.get(block, 0) if self.freed_bytes else 0
        if at:
            self._free_lists[block] = self.memory.word(at + 5)
            self.freed_bytes -= block
        else:
            at = self.memory.extend(block) + self._head_bytes
        if self.shared:
            self.memory.set_u32(at - 7, board_id)
        self.memory.copy(at, source, source_at, size)
        return at

    @cfunc
    def free(self, at: i64) -> None:
        block: i64 = self.block_size(entry_size(self.memory, at))
        self.memory.set_u8(at, FREED)
        self.memory.set_u32(at + 1, block)
        self.memory.set_word(at + 5, self._free_lists.get(block, 0))
        self._free_lists[block] = at
        self.freed_bytes += block

    @cfunc
    @inline
    def following(self, at: i64) -> i64:
        """The next entry in memory after the block at `at`. A walk starts and ends with 0."""
        while True:
            if at == 0:
                at = 4 + self._head_bytes
            elif self.memory.u8(at) == FREED:
                at += self.memory.u32(at + 1)
            else:
                at += self.block_size(entry_size(self.memory, at))
            if at >= self.memory.size:
                return 0
            if self.memory.u8(at) != FREED:
                return at

    @cfunc
    def offsets(self) -> Buffer:
        """Of all entries, one word each."""
        offsets: Buffer = Buffer()
        offsets.reserve(self.used_bytes() // 3)
        at: i64 = self.following(0)
        while at:
            offsets.append_word(at)
            at = self.following(at)
        return offsets

    @cfunc
    @inline
    def board_of(self, at: i64) -> i64:
        return self.memory.u32(at - 7) if self.shared else self._board_id

    @cfunc
    @inline
    def leaf_of(self, at: i64) -> i64:
        return self.memory.u32(at - 3) & 0xFFFFFF

    @cfunc
    @inline
    def set_leaf(self, at: i64, leaf: i64) -> None:
        self.memory.set_u16(at - 3, leaf & 0xFFFF)
        self.memory.set_u8(at - 1, leaf >> 16)
