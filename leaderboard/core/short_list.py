"""A small board's entries, packed one after another in their order.

Up to some hundred entries, walking them is as quick as an index and takes half the memory. An entry
is named by its offset, which any change moves. The first is at 1, so that 0 means none.
"""

from typing import Final

from cython import bint, cfunc, inline, longlong as i64

from .buffer import Buffer
from .entry import SCORE_AT, WHOLE_ORDER, compare_entries, entry_size, is_player

SHORT_LIST_ENTRIES: Final = 128
SHORT_LIST_BYTES: Final = 16384


@cfunc
@inline
def find_in_list(entries: Buffer, name: Buffer, name_at: i64, length: i64) -> i64:
    at: i64 = 1
    while at < entries.size:
        if is_player(entries, at, name, name_at, length):
            return at
        at += entry_size(entries, at)
    return 0


@cfunc
def position_in_list(entries: Buffer, wanted: i64) -> i64:
    at: i64 = 1
    position: i64 = 0
    while at < wanted:
        at += entry_size(entries, at)
        position += 1
    return position


@cfunc
def entry_in_list(entries: Buffer, position: i64) -> i64:
    at: i64 = 1
    _: i64
    for _ in range(position):
        at += entry_size(entries, at)
    return at


@cfunc
@inline
def place_in_list(entries: Buffer, probe: Buffer, probe_at: i64, depth: i64, after_equals: bint) -> i64:
    """Where the probe belongs, comparing `depth` words."""
    score: i64 = probe.word(probe_at + SCORE_AT)
    at: i64 = 1
    while at < entries.size and (
        entries.word(at + SCORE_AT) < score or compare_entries(entries, at, probe, probe_at, depth) < after_equals
    ):
        at += entry_size(entries, at)
    return at


@cfunc
def insert_in_list(entries: Buffer, source: Buffer, source_at: i64) -> i64:
    size: i64 = entry_size(source, source_at)
    at: i64 = place_in_list(entries, source, source_at, WHOLE_ORDER, False)
    end: i64 = entries.extend(size)
    entries.copy(at + size, entries, at, end - at)
    entries.copy(at, source, source_at, size)
    return at


@cfunc
@inline
def remove_from_list(entries: Buffer, at: i64) -> None:
    size: i64 = entry_size(entries, at)
    entries.size -= size
    entries.copy(at, entries, at + size, entries.size - at)


@cfunc
def list_with_room(entries: Buffer, capacity: i64) -> Buffer:
    """A copy of just that capacity. Left to itself, a buffer doubles and never shrinks."""
    moved: Buffer = Buffer()
    moved.reserve(capacity)
    moved.append_from(entries, 0, entries.size)
    moved.size = max(moved.size, 1)
    return moved
