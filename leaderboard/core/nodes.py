"""The layout of a tree's nodes. A node is named by its offset, and 0 means none.

A node is a head and then columns of 32-bit words. Leaves have only the first two columns.
"""

from typing import Final

from cython import cfunc, inline, longlong as i64

from .arena import from_reference
from .buffer import Buffer

NODE_SLOTS: Final = 62
LEAF_BYTES: Final = 512  # an inner node takes two of these
COLUMN_BYTES: Final = 248

USED: Final = 0
PARENT: Final = 4
SLOT_IN_PARENT: Final = 8
LEVEL: Final = 12
HINTS: Final = 16
ENTRIES: Final = 264
CHILDREN: Final = 512
COUNTS: Final = 760


@cfunc
@inline
def hint_in(nodes: Buffer, node: i64, slot: i64) -> i64:
    return nodes.u32(node + HINTS + 4 * slot)


@cfunc
@inline
def entry_in(nodes: Buffer, node: i64, slot: i64) -> i64:
    return from_reference(nodes.u32(node + ENTRIES + 4 * slot))


@cfunc
@inline
def child_in(nodes: Buffer, node: i64, slot: i64) -> i64:
    return nodes.u32(node + CHILDREN + 4 * slot) * LEAF_BYTES


@cfunc
@inline
def parent_of(nodes: Buffer, node: i64) -> i64:
    return nodes.u32(node + PARENT) * LEAF_BYTES


@cfunc
@inline
def warm_bytes(memory: Buffer, start: i64, stop: i64) -> None:
    line: i64
    for line in range(start, stop, 64):
        memory.prefetch(line)
