"""Packed memory with bounds checks: the only module that follows a pointer.

Each primitive has a compiled and a plain form. Numbers are little-endian.
"""

from __future__ import annotations

import mmap
import struct
import sys
from contextlib import suppress
from typing import Any, Final

import cython
from cython import address, bint, cast, ccall, cclass, cfunc, declare, double, final, inline, longlong as i64

if cython.compiled:
    from cython.cimports.cpython.buffer import PyBuffer_Release, PyObject_GetBuffer
    from cython.cimports.cpython.bytearray import PyByteArray_FromStringAndSize
    from cython.cimports.cpython.bytes import PyBytes_FromStringAndSize
    from cython.cimports.cpython.unicode import PyUnicode_DecodeUTF8
    from cython.cimports.leaderboard.core.intrinsics import hash_bytes, list_item, prefetch_line, swap_bytes
    from cython.cimports.libc.string import memcmp, memmove, memset

# A mapping costs only the pages that are touched, and gives them all back when freed.
MAPPED_FROM_BYTES: Final = 32768
SMALLEST_BUFFER_BYTES: Final = 63
HUGE_PAGES_FROM_BYTES: Final = 4194304
# The scans read this many 32-bit words whatever their count, which spares the processor a branch.
SCAN_WORDS: Final = 64


@cfunc
@inline
def zeroed(size: i64) -> bytearray:
    if not cython.compiled:
        return bytearray(size)
    memory: bytearray = PyByteArray_FromStringAndSize(cython.NULL, size)
    memset(cast(cython.p_char, memory), 0, size)
    return memory


@final
@cython.no_gc
@cclass
class Buffer:
    """Zeroed bytes that grow on request. `size` is where the next append goes."""

    _memory: Any
    _base: cython.p_uchar
    capacity = declare(i64, visibility="readonly")
    size = declare(i64, visibility="public")

    def __init__(self, content: bytes = b"") -> None:
        self.wrap(content)

    @ccall
    def wrap(self, content: bytes) -> None:
        """Read `content` in place. It must not be written to, except by appending."""
        self._point_at(content)
        self.size = self.capacity

    @cfunc
    def _point_at(self, memory: Any) -> None:
        self._memory = memory
        self.capacity = len(memory)
        if cython.compiled and type(memory) is bytes:
            self._base = cast(cython.p_uchar, cast(cython.p_char, memory))
        elif cython.compiled:
            exported = declare(cython.Py_buffer)  # type: ignore[attr-defined]
            PyObject_GetBuffer(memory, address(exported), 0)
            self._base = cast(cython.p_uchar, exported.buf)
            PyBuffer_Release(address(exported))

    @cfunc
    @inline
    def reserve(self, capacity: i64) -> None:
        if capacity > self.capacity:
            self._grow(max(capacity, 2 * self.capacity))

    @cfunc
    def reserve_briefly(self, capacity: i64) -> None:
        """For an empty buffer that will not last. The heap uses its pages again, where a mapping gets new ones."""
        self._point_at(zeroed(max(capacity, 0)))

    @cfunc
    def _grow(self, capacity: i64) -> None:
        if capacity >= MAPPED_FROM_BYTES:
            self._map(capacity)
            return
        memory: bytearray = zeroed(max(capacity, SMALLEST_BUFFER_BYTES))
        if cython.compiled:
            memmove(cast(cython.p_char, memory), self._base, self.capacity)
        else:
            memory[: self.capacity] = self._memory
        self._point_at(memory)

    @cfunc
    def _map(self, capacity: i64) -> None:
        memory = self._memory
        if capacity >= HUGE_PAGES_FROM_BYTES:
            capacity += -capacity & (HUGE_PAGES_FROM_BYTES // 2 - 1)
        if sys.platform == "linux" and isinstance(memory, mmap.mmap):
            memory.resize(capacity)
        else:
            memory = mmap.mmap(-1, capacity, mmap.MAP_PRIVATE)
            memory[: self.capacity] = self._memory
        self._point_at(memory)
        if sys.platform == "linux" and capacity >= HUGE_PAGES_FROM_BYTES:
            with suppress(OSError):  # a kernel may be built without them
                memory.madvise(mmap.MADV_HUGEPAGE)

    @cfunc
    @inline
    def extend(self, length: i64) -> i64:
        """Make room for `length` bytes at the end, and return where they start."""
        at: i64 = self.size
        self.reserve(at + length)
        self.size = at + length
        return at

    @ccall
    def clear(self, kept_bytes: i64) -> None:
        """Start appending afresh, giving the memory back if there is more than `kept_bytes`."""
        self.size = 0
        if self.capacity > kept_bytes or isinstance(self._memory, bytes):
            self._point_at(b"")

    @cfunc
    @inline
    def _check(self, at: i64, length: i64) -> bint:
        if cython.unlikely((at | length) < 0 or at > self.capacity - length):
            raise IndexError
        return True

    @cfunc
    @inline
    def u8(self, at: i64) -> i64:
        self._check(at, 1)
        if cython.compiled:
            return self._base[at]
        return int(self._memory[at])

    @cfunc
    @inline
    def u16(self, at: i64) -> i64:
        self._check(at, 2)
        if cython.compiled:
            return cast(cython.p_ushort, address(self._base[at]))[0]
        return int(struct.unpack_from("<H", self._memory, at)[0])

    @cfunc
    @inline
    def u32(self, at: i64) -> i64:
        self._check(at, 4)
        if cython.compiled:
            return cast(cython.p_uint, address(self._base[at]))[0]
        return int(struct.unpack_from("<I", self._memory, at)[0])

    @cfunc
    @inline
    def word(self, at: i64) -> i64:
        self._check(at, 8)
        if cython.compiled:
            return cast(cython.p_longlong, address(self._base[at]))[0]
        return int(struct.unpack_from("<q", self._memory, at)[0])

    @cfunc
    @inline
    def big_endian_word(self, at: i64) -> i64:
        if cython.compiled:
            return cast(i64, swap_bytes(self.word(at)))
        return int.from_bytes(self.read(at, 8), "big", signed=True)

    @cfunc
    @inline
    def set_u8(self, at: i64, value: i64) -> None:
        self._check(at, 1)
        if cython.compiled:
            self._base[at] = value
        else:
            self._memory[at] = value

    @cfunc
    @inline
    def set_u16(self, at: i64, value: i64) -> None:
        self._check(at, 2)
        if cython.compiled:
            cast(cython.p_ushort, address(self._base[at]))[0] = value
        else:
            struct.pack_into("<H", self._memory, at, value)

    @cfunc
    @inline
    def set_u32(self, at: i64, value: i64) -> None:
        self._check(at, 4)
        if cython.compiled:
            cast(cython.p_uint, address(self._base[at]))[0] = value
        else:
            struct.pack_into("<I", self._memory, at, value)

    @cfunc
    @inline
    def set_word(self, at: i64, value: i64) -> None:
        self._check(at, 8)
        if cython.compiled:
            cast(cython.p_longlong, address(self._base[at]))[0] = value
        else:
            struct.pack_into("<q", self._memory, at, value)

    @ccall
    def read(self, at: i64, length: i64) -> bytes:
        self._check(at, length)
        if cython.compiled:
            return cast(bytes, PyBytes_FromStringAndSize(cast(cython.p_char, address(self._base[at])), length))
        return bytes(self._memory[at : at + length])

    @cfunc
    def text(self, at: i64, length: i64) -> str:
        """Bytes that are not UTF-8 show as escapes."""
        self._check(at, length)
        if cython.compiled:
            return cast(
                str, PyUnicode_DecodeUTF8(cast(cython.p_char, address(self._base[at])), length, "backslashreplace")
            )
        return self.read(at, length).decode("utf-8", "backslashreplace")

    @cfunc
    @inline
    def copy(self, at: i64, source: Buffer, source_at: i64, length: i64) -> None:
        """Move a block here. The two may overlap."""
        self._check(at, length)
        source._check(source_at, length)
        if cython.compiled:
            memmove(address(self._base[at]), address(source._base[source_at]), length)
        elif length:
            self._memory[at : at + length] = source._memory[source_at : source_at + length]

    @cfunc
    @inline
    def append_from(self, source: Buffer, source_at: i64, length: i64) -> None:
        self.copy(self.extend(length), source, source_at, length)

    @ccall
    def append(self, content: bytes) -> None:
        at: i64 = self.extend(len(content))
        if cython.compiled:
            memmove(address(self._base[at]), cast(cython.p_char, content), len(content))
        elif content:
            self._memory[at : self.size] = content

    @cfunc
    @inline
    def append_word(self, value: i64) -> None:
        self.set_word(self.extend(8), value)

    @cfunc
    @inline
    def append_digits(self, number: i64) -> None:
        """A number that is not negative, in decimal."""
        start: i64 = self.extend(digit_count(number))
        at: i64 = self.size
        while at > start:
            at -= 1
            self.set_u8(at, 48 + number % 10)
            number //= 10

    @cfunc
    def zero(self, at: i64, length: i64) -> None:
        self._check(at, length)
        if cython.compiled:
            memset(address(self._base[at]), 0, length)
        elif length:
            self._memory[at : at + length] = bytes(length)

    @cfunc
    @inline
    def same(self, at: i64, other: Buffer, other_at: i64, length: i64) -> bint:
        if 8 <= length <= 16:  # most ids, for which a call to the library costs more than comparing
            return self.word(at) == other.word(other_at) and self.word(at + length - 8) == other.word(
                other_at + length - 8
            )
        if 4 <= length < 8:
            return self.u32(at) == other.u32(other_at) and self.u32(at + length - 4) == other.u32(other_at + length - 4)
        self._check(at, length)
        other._check(other_at, length)
        if cython.compiled:
            return cast(bint, memcmp(address(self._base[at]), address(other._base[other_at]), length) == 0)
        return self.read(at, length) == other.read(other_at, length)

    @cfunc
    @inline
    def keyed_hash(self, at: i64, length: i64) -> i64:
        """Python's own hash of bytes, whose key is drawn anew in each process."""
        self._check(at, length)
        if cython.compiled:
            return cast(i64, hash_bytes(address(self._base[at]), length))
        return hash(self.read(at, length))

    @cfunc
    @inline
    def prefetch(self, at: i64) -> None:
        """Start loading a cache line. It reads nothing, so any offset is safe."""
        if cython.compiled:
            prefetch_line(address(self._base[at]))

    @cfunc
    @inline
    def count_below(self, at: i64, count: i64, limit: i64) -> i64:
        """How many of `count` 32-bit words, each under 2**31, are less than `limit`."""
        self._check(at, 4 * SCAN_WORDS)
        if cython.compiled:
            words: cython.p_int = cast(cython.p_int, address(self._base[at]))
            total: cython.int = 0
            step: cython.int
            for step in range(SCAN_WORDS):
                total += (step < cast(cython.int, count)) & (words[step] < cast(cython.int, limit))
            return total
        return sum([word < limit for word in struct.unpack_from(f"<{count}I", self._memory, at)])

    @cfunc
    @inline
    def total(self, at: i64, count: i64) -> i64:
        """The sum of `count` 32-bit words."""
        self._check(at, 4 * SCAN_WORDS)
        if cython.compiled:
            words: cython.p_int = cast(cython.p_int, address(self._base[at]))
            total: cython.int = 0
            step: cython.int
            for step in range(SCAN_WORDS):
                total += words[step] & -cast(cython.int, step < cast(cython.int, count))
            return total
        return int(sum(struct.unpack_from(f"<{count}I", self._memory, at)))

    @cfunc
    @inline
    def place_of(self, at: i64, count: i64, value: i64) -> i64:
        """Where `value` is among `count` 32-bit words that hold it exactly once."""
        self._check(at, 4 * SCAN_WORDS)
        if cython.compiled:
            words: cython.p_int = cast(cython.p_int, address(self._base[at]))
            place: cython.int = 0
            step: cython.int
            for step in range(SCAN_WORDS):
                place += step & -((step < cast(cython.int, count)) & (words[step] == cast(cython.int, value)))
            return place
        return struct.unpack_from(f"<{count}I", self._memory, at).index(value)


@cfunc
@inline
def prefetch_object(start: cython.p_void) -> None:
    """Takes an address, because counting a reference to the object would wait for it."""
    prefetch_line(start)
    prefetch_line(address(cast(cython.p_char, start)[64]))
    prefetch_line(address(cast(cython.p_char, start)[120]))


@cfunc
@inline
def prefetch_item(items: list[Any], place: i64) -> None:
    if cython.compiled and 0 <= place < len(items):
        prefetch_object(list_item(items, place))


@cfunc
@inline
def digit_count(number: i64) -> i64:
    count: i64 = 1
    while number >= 10:
        number //= 10
        count += 1
    return count


@ccall
@inline
def bits_of(number: double) -> i64:
    if cython.compiled:
        return cast(cython.p_longlong, address(number))[0]
    return int(struct.unpack("<q", struct.pack("<d", number))[0])


@ccall
@inline
def double_of(bits: i64) -> double:
    if cython.compiled:
        return cast(cython.p_double, address(bits))[0]
    return float(struct.unpack("<d", struct.pack("<q", bits))[0])
