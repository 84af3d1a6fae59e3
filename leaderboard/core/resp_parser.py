"""Reads Redis commands out of a stream of bytes, a window at a time, without copying their arguments."""

import re
from typing import Final

import cython
from cython import bint, ccall, cclass, cfunc, declare, final, inline, longlong as i64

from leaderboard import limits

from .buffer import Buffer
from .lookahead import LOOKAHEAD_ITEMS

INLINE_BYTES: Final = 65536
# What a client may send before it has shown a key.
STRANGER_ARGUMENTS: Final = 10
STRANGER_BYTES: Final = 16384
SPENT_INPUT_BYTES: Final = 1048576
INCOMPLETE: Final = 0x7FFFFFFF
NOT_A_LENGTH: Final = 0x7FFFFFFE

MOST_COMMAND_BYTES = declare(i64, limits.COMMAND_BYTES)
MOST_ARGUMENTS = declare(i64, limits.COMMAND_ARGUMENTS)

INLINE_WORD = re.compile(rb"""\s*+([^\s"']*+)(?:"((?:\\.|[^"\\])*+)"|'((?:\\'|[^'])*+)')?(?:\s++|$)""", re.S)
INLINE_ESCAPE = re.compile(rb"\\(?:x([0-9a-fA-F]{2})|(.))", re.S)
ESCAPED_BYTES = {b"n": b"\n", b"r": b"\r", b"t": b"\t", b"b": b"\b", b"a": b"\a"}
HTTP_LINE = re.compile(rb"[A-Z]+ \S+ HTTP/[0-9.]+\s*$|(?i:post|host:)(\s|$)")


def split_inline(line: bytes) -> list[bytes] | None:
    """The words of a typed command, or None if its quotes do not balance."""
    if 34 not in line and 39 not in line:  # " and '
        return line.split()
    words: list[bytes] = []
    line = line.strip()
    at = 0
    while at < len(line):
        word = INLINE_WORD.match(line, at)
        if word is None:
            return None
        bare, double_quoted, single_quoted = word.groups(b"")
        words.append(bare + INLINE_ESCAPE.sub(unescape_inline, double_quoted) + single_quoted.replace(b"\\'", b"'"))
        at = word.end()
    return words


def unescape_inline(escape: re.Match[bytes]) -> bytes:
    return bytes([int(escape[1], 16)]) if escape[1] else ESCAPED_BYTES.get(escape[2], escape[2])


@final
@cython.no_gc
@cclass
class Parser:
    # Why the stream cannot be read past the commands in the window. Empty for HTTP, which gets no reply.
    failure = declare(bytes, visibility="readonly")
    trusted = declare(bint, visibility="public")
    source: Buffer  # holds the window's arguments
    count: i64  # arguments of the selected command, its name included
    current: i64
    commands: i64
    _input: Buffer
    _start: i64  # of the first command that is not in the window
    _arguments: Buffer  # an offset and a length for each
    _bounds: Buffer  # where each command's arguments start in `_arguments`, and where the last one's end
    _base: i64
    # How far a command that has not all arrived has been read.
    _at: i64
    _missing: i64
    _line_bytes: i64  # of a typed command

    def __init__(self, content: bytes = b"", trusted: bint = True) -> None:
        self.failure = None  # type: ignore[assignment]
        self.trusted = trusted
        self.source = self._input = Buffer(content)
        self._arguments = Buffer()
        self._bounds = Buffer()
        self.count = self.current = self.commands = self._start = self._base = self._at = self._missing = 0
        self._line_bytes = 0

    @ccall
    def feed(self, data: bytes) -> None:
        if self.current == self.commands and self._start:
            self._drop_spent_input()
        if self._input.size:
            self._input.append(data)
        else:
            self._input.wrap(data)

    @cfunc
    def _drop_spent_input(self) -> None:
        self._input.wrap(self._rest())
        self._start = self._missing = 0

    @ccall
    def unread_bytes(self) -> i64:
        return self._input.size - self._start

    @cfunc
    @inline
    def select(self, command: i64) -> None:
        self._base = self._bounds.word(8 * command)
        self.count = (self._bounds.word(8 * command + 8) - self._base) >> 4

    @cfunc
    @inline
    def at(self, argument: i64) -> i64:
        return self._arguments.word(self._base + 16 * argument)

    @cfunc
    @inline
    def length(self, argument: i64) -> i64:
        return self._arguments.word(self._base + 16 * argument + 8)

    @cfunc
    @inline
    def argument(self, argument: i64) -> bytes:
        return self.source.read(self.at(argument), self.length(argument))

    @cfunc
    @inline
    def is_argument(self, argument: i64, text: Buffer) -> bint:
        return self.length(argument) == text.size and self.source.same(self.at(argument), text, 0, text.size)

    @ccall
    def arguments(self, first: i64 = 0) -> list[bytes]:
        return [self.argument(argument) for argument in range(first, self.count)]

    def next_command(self) -> list[bytes] | None:
        if self.current == self.commands and not self.fill():
            return None
        self.select(self.current)
        self.current += 1
        return self.arguments()

    @cfunc
    def fill(self) -> bint:
        """Start a new window. False if no whole command is left."""
        self.current = self.commands = 0
        # A client that never lets up is always fed in the middle of a window.
        if self._start > SPENT_INPUT_BYTES and 2 * self._start > self._input.size:
            self._drop_spent_input()
        self.source = self._input
        self._bounds.size = 0
        self._bounds.append_word(0)
        if self._missing == 0:
            self._arguments.clear(4096)
        # A stranger's next command may be the one that lifts the limits.
        while self.failure is None and self.commands < (LOOKAHEAD_ITEMS if self.trusted else 1):
            if self._start == self._input.size:
                if self.commands == 0:
                    self._input.wrap(b"")
                    self._start = 0
                break
            if self._input.u8(self._start) == 42:  # *
                if not self._read_array():
                    if self.commands:
                        self._missing = 0
                    break
            elif self.commands or not self._read_inline():
                break
            if self._arguments.size > self._bounds.word(8 * self.commands):
                self._bounds.append_word(self._arguments.size)
                self.commands += 1
                if self.source is not self._input:
                    break
        return self.commands > 0

    @cfunc
    @inline
    def _read_length(self) -> i64:
        """The number on the line at `_at`, after its sign. Moves past the line."""
        data: Buffer = self._input
        at: i64 = self._at + 1
        number: i64 = 0
        while at < data.size and 48 <= data.u8(at) <= 57 and number < 100000000 and at < self._at + 11:
            number = 10 * number + data.u8(at) - 48
            at += 1
        if at + 2 > data.size:
            return INCOMPLETE
        if data.u16(at) != 0x0A0D or at == self._at + 1:
            return NOT_A_LENGTH
        self._at = at + 2
        return number

    @cfunc
    def _read_array(self) -> bint:
        data: Buffer = self._input
        number: i64
        if self._missing == 0:
            self._at = self._start
            if self._at + 5 <= data.size and data.u32(self._at + 1) == 0x0A0D312D:  # -1
                self._start += 5
                return True
            number = self._read_length()
            if number == INCOMPLETE or (self._start + 5 > data.size and b"*-1\r".startswith(self._rest())):
                return False
            if number > MOST_ARGUMENTS:
                return self._fail(b"invalid multibulk length")
            if number > STRANGER_ARGUMENTS and not self.trusted:
                return self._fail(b"unauthenticated multibulk length")
            self._missing = number
        while self._missing:
            line: i64 = self._at
            if line == data.size:
                return False
            if data.u8(line) != 36:  # $
                return self._fail(b"expected '$', got '%b'" % data.read(line, 1))
            number = self._read_length()
            if number == INCOMPLETE:
                return False
            if self._at + number - self._start > MOST_COMMAND_BYTES:
                return self._fail(b"invalid bulk length")
            if number > STRANGER_BYTES and not self.trusted:
                return self._fail(b"unauthenticated bulk length")
            if self._at + number + 2 > data.size:
                self._at = line
                return False
            if data.u16(self._at + number) != 0x0A0D:
                return self._fail(b"invalid bulk length")
            self._arguments.append_word(self._at)
            self._arguments.append_word(number)
            self._at += number + 2
            self._missing -= 1
        self._start = self._at
        return True

    @cfunc
    def _rest(self) -> bytes:
        return self._input.read(self._start, self._input.size - self._start)

    @cfunc
    def _read_inline(self) -> bint:
        end: i64 = self._start + self._line_bytes
        while end < self._input.size and self._input.u8(end) != 10:
            end += 1
            if end - self._start > INLINE_BYTES:
                return self._fail(b"too big inline request")
            if end - self._start > STRANGER_BYTES and not self.trusted:
                return self._fail(b"unauthenticated inline length")
        if end == self._input.size:
            self._line_bytes = end - self._start
            return False
        line: bytes = self._input.read(self._start, end - self._start)
        self._start, self._line_bytes = end + 1, 0
        if len(line) == 0 or line == b"\r":
            return True
        if HTTP_LINE.match(line):
            self.failure = b""
            return False
        words = split_inline(line)
        if words is None:
            return self._fail(b"unbalanced quotes in request")
        if len(words) > STRANGER_ARGUMENTS and not self.trusted:
            return self._fail(b"unauthenticated inline length")
        if words:
            self.source = Buffer()
            for word in words:
                self._arguments.append_word(self.source.size)
                self._arguments.append_word(len(word))
                self.source.append(word)
        return True

    @cfunc
    def _fail(self, reason: bytes) -> bint:
        self.failure = b"ERR Protocol error: " + reason
        return False
