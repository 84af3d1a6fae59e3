"""Writes Redis replies, in RESP2 or RESP3, with numbers spelled as Redis spells them."""

from decimal import Decimal
from typing import Any, Final

import cython
from cython import bint, ccall, cclass, cfunc, declare, double, final, inline, longlong as i64

from .buffer import Buffer, digit_count
from .entry import PLAYER_AT, extra_of, player_length
from .layout import Layout, double_of_value
from .ranked import Members
from .resp_doubles import spell_double

CRLF: Final = 0x0A0D
# How a listing shows scores.
NO_SCORES: Final = 0
PAIRED_IN_RESP3: Final = 1
ALWAYS_FLAT: Final = 2
ALWAYS_PAIRED: Final = 3
EXTRAS_AS_MAP: Final = 4  # for a hash


class CommandError(Exception):
    """The argument is the whole error line, its code first."""


class NullArray:
    """RESP2 has two nulls. `None` is the other."""


class Verbatim(bytes):
    """Text for people."""


@final
@cython.no_gc
@cclass
class Listing:
    """Members as a reply."""

    members: Members
    style: i64

    def __init__(self, members: Members, style: i64) -> None:
        self.members = members
        self.style = style


@final
@cython.no_gc
@cclass
class ExactScore:
    """A score as a reply, with all the digits that its board keeps."""

    layout: Layout
    value: i64

    def __init__(self, layout: Layout, value: i64) -> None:
        self.layout = layout
        self.value = value


@final
@cython.no_gc
@cclass
class Reply:
    buffer = declare(Buffer, visibility="readonly")
    resp3 = declare(bint, visibility="public")

    def __init__(self, resp3: bint = False) -> None:
        self.buffer = Buffer()
        self.resp3 = resp3

    @ccall
    def take(self) -> bytes:
        content: bytes = self.buffer.read(0, self.buffer.size)
        self.buffer.clear(16384)
        return content

    @cfunc
    @inline
    def _digits(self, number: i64) -> None:
        self.buffer.append_digits(number)
        self.buffer.set_u16(self.buffer.extend(2), CRLF)

    @cfunc
    def line(self, sign: i64, number: i64) -> None:
        self.buffer.set_u8(self.buffer.extend(1), sign)
        if number >= 0:
            self._digits(number)
        else:
            self.buffer.append(b"%d\r\n" % number)

    @cfunc
    @inline
    def integer(self, number: i64) -> None:
        self.line(58, number)  # :

    @cfunc
    @inline
    def array(self, count: i64) -> None:
        self.line(42, count)  # *

    @cfunc
    def null(self, array: bint) -> None:
        self.buffer.append(b"_\r\n" if self.resp3 else b"*-1\r\n" if array else b"$-1\r\n")

    @cfunc
    @inline
    def bulk_from(self, source: Buffer, at: i64, length: i64) -> None:
        self.line(36, length)  # $
        self.buffer.append_from(source, at, length)
        self.buffer.set_u16(self.buffer.extend(2), CRLF)

    @cfunc
    def bulk(self, content: bytes) -> None:
        self.line(36, len(content))
        self.buffer.append(content)
        self.buffer.set_u16(self.buffer.extend(2), CRLF)

    @ccall
    def error(self, line: bytes) -> None:
        """Whatever a client sent, the error stays one line."""
        self.buffer.append(b"-%b\r\n" % line.replace(b"\r", b" ").replace(b"\n", b" "))

    @cfunc
    def _number(self, text: bytes) -> None:
        if self.resp3:
            self.buffer.append(b",%b\r\n" % text)
        else:
            self.bulk(text)

    @cfunc
    def double(self, number: double) -> None:
        if not (0 <= number < 1e15 and number == cython.cast(i64, number)):
            self._number(spell_double(number))
            return
        self._whole(cython.cast(i64, number))

    @cfunc
    @inline
    def _whole(self, whole: i64) -> None:
        if self.resp3:
            self.buffer.set_u8(self.buffer.extend(1), 44)  # ,
        else:
            self.line(36, digit_count(whole))
        self._digits(whole)

    @cfunc
    @inline
    def score(self, layout: Layout, value: i64) -> None:
        if layout.floating:
            self.double(double_of_value(value))
        elif layout._decimals == 0 and value >= 0:
            self._whole(value)
        else:
            self._number(format(Decimal(layout.score_of(value)), "f").encode())

    @cfunc
    def _listing(self, members: Members, style: i64) -> None:
        paired: bint = style == ALWAYS_PAIRED or (style == PAIRED_IN_RESP3 and self.resp3)
        if style == EXTRAS_AS_MAP and self.resp3:
            self.line(37, members.offsets.size // 8)  # %
        else:
            self.array(members.offsets.size // (8 if paired or style == NO_SCORES else 4))
        item: i64
        for item in range(0, members.offsets.size, 8):
            at: i64 = members.offsets.word(item)
            if paired:
                self.array(2)
            self.bulk_from(members.entries, at + PLAYER_AT, player_length(members.entries, at))
            if style == EXTRAS_AS_MAP:
                self.bulk(extra_of(members.entries, at))
            elif style != NO_SCORES:
                self.score(members.layout, members.layout.value_in(members.entries, at))

    @ccall
    def value(self, value: Any) -> None:
        """Bytes are a bulk string and text a status; a dict is a map; the rest is what it looks like."""
        kind = type(value)
        if kind is bytes:
            self.bulk(value)
        elif kind is int or kind is bool:
            self.integer(value)
        elif kind is Listing:
            listing: Listing = value
            self._listing(listing.members, listing.style)
        elif kind is str:
            self.buffer.append(b"+%b\r\n" % value.encode())
        elif value is None or value is NullArray:
            self.null(value is NullArray)
        elif kind is float:
            self.double(value)
        elif kind is ExactScore:
            exact: ExactScore = value
            self.score(exact.layout, exact.value)
        elif kind is dict:
            self.line(37 if self.resp3 else 42, len(value) if self.resp3 else 2 * len(value))  # %
            for name, item in value.items():
                self.value(name)
                self.value(item)
        elif kind is Reply:
            self.buffer.append(value.take())
        elif kind is Verbatim:
            self.buffer.append(b"=%d\r\ntxt:" % (len(value) + 4) if self.resp3 else b"$%d\r\n" % len(value))
            self.buffer.append(b"%b\r\n" % value)
        else:
            self.line(126 if kind is set and self.resp3 else 42, len(value))  # ~
            for item in value:
                self.value(item)
