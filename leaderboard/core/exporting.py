"""Walks a ranking as of one version while it goes on changing, and writes entries as CSV or JSON Lines."""

import re
import time
from typing import Any, Final

from cython import bint, cclass, cfunc, declare, final, longlong as i64

from leaderboard import codec
from leaderboard.spreadsheet import escaped

from .buffer import Buffer
from .earlier import Earlier
from .entry import (
    HAS_TAGS,
    PLAYER_AT,
    STAMP_AT,
    WHOLE_ORDER,
    append_bare,
    compare_entries,
    entry_size,
    extra_of,
    player_length,
    player_of,
    result_depth,
    subscores_at,
)
from .index import Index
from .layout import DENSE_RANKS, ORDINAL_RANKS, SORTED_SET, Layout
from .ranking import Ranking

NANOSECONDS: Final = 1000000000
NEEDS_QUOTES = re.compile(r'[",;\t\r\n]|^\s|\s$')
PLAIN_BYTES = declare(
    Buffer, Buffer(bytes([chr(byte).isalnum() or byte in b"_.:-" for byte in range(128)]) + bytes(128))
)


@final
@cclass
class Walk:
    """Merges the entries that have not changed with those that were replaced. Call `close` after it."""

    remaining = declare(i64, visibility="readonly")
    _ranking: Ranking
    _earlier: Earlier
    _numbering: i64
    _passed: Buffer  # the last place looked at
    _last: Buffer  # the last entry given
    _position: i64
    _rank: i64

    def __init__(self, ranking: Ranking) -> None:
        self.remaining = ranking.count
        self._ranking = ranking
        self._earlier = Earlier()
        self._numbering = ranking.layout.numbering
        self._passed = Buffer()
        self._last = Buffer()
        self._position = self._rank = 0
        ranking.earlier = [*(ranking.earlier or ()), self._earlier]

    def close(self) -> None:
        self._ranking.earlier = [each for each in self._ranking.earlier or () if each is not self._earlier] or None

    def take(self, most: i64) -> list[tuple[int, bytes]]:
        """Looks at the next `most` places, and returns those of the walk's version: ranks and packed entries."""
        ranking: Ranking = self._ranking
        replaced: Index = self._earlier.replaced
        start: i64 = ranking.count_before(self._passed, 0, WHOLE_ORDER, True) if self._passed.size else 0
        old: i64 = replaced.count_before(1, self._passed, 0, WHOLE_ORDER, True) if self._passed.size else 0
        offsets: Buffer = ranking.offsets(start, min(start + most, ranking.count))
        found: list[tuple[int, bytes]] = []
        item: i64 = 0
        _: i64
        for _ in range(most):
            source: Buffer = ranking.memory
            at: i64 = offsets.word(item) if item < offsets.size else 0
            old_at: i64 = replaced.entry_at(old) if old < len(replaced) else 0
            if old_at and (at == 0 or compare_entries(replaced.entries, old_at, source, at, WHOLE_ORDER) <= 0):
                source, at = replaced.entries, old_at
                old += 1
                found.append(self._ranked(source, at))
            elif at:
                item += 8
                if not self._earlier.is_newer(source, at):
                    found.append(self._ranked(source, at))
            else:
                break
            self._passed.size = 0
            append_bare(self._passed, source, at)
        return found

    @cfunc
    def _ranked(self, source: Buffer, at: i64) -> tuple[int, bytes]:
        self._position += 1
        self.remaining -= 1
        if self._numbering == ORDINAL_RANKS:
            self._rank = self._position
        elif self._last.size == 0 or compare_entries(self._last, 0, source, at, result_depth(source, at)):
            self._rank = self._rank + 1 if self._numbering == DENSE_RANKS else self._position
            self._last.size = 0
            append_bare(self._last, source, at)
        return self._rank, source.read(at, entry_size(source, at))


def csv_cell(text: str) -> bytes:
    text = escaped(text)
    return ('"' + text.replace('"', '""') + '"' if NEEDS_QUOTES.search(text) else text).encode()


@cfunc
def has_plain_player(source: Buffer) -> bint:
    """Whether the id can stand as it is in both formats."""
    at: i64
    for at in range(PLAYER_AT, PLAYER_AT + player_length(source, 0)):
        if not PLAIN_BYTES.u8(source.u8(at)):
            return False
    return player_length(source, 0) > 0 and source.u8(PLAYER_AT) != ord("-")


@final
@cclass
class Sheet:
    """The rows of an export. Times have all nine digits, because ties are broken by them."""

    _layout: Layout
    _is_csv: bint
    _text: Buffer
    _minutes: dict[int, bytes]

    def __init__(self, layout: Layout, is_csv: bint) -> None:
        self._layout = layout
        self._is_csv = is_csv
        self._text = Buffer()
        self._minutes = {}

    def header(self) -> bytes:
        rules = self._layout.rules
        names = ["rank", "player", "score", *[f"subscore_{place + 1}" for place in range(len(rules.subscores))]]
        names += ["achieved_at", "metadata", *[f"segment_{name}" for name in rules.segments]]
        names += ["league"] * bool(rules.leagues) + ["player_hex"] * (self._layout.kind == SORTED_SET)
        return b",".join(map(csv_cell, names)) + b"\n" if self._is_csv else b""

    def rows(self, entries: list[tuple[int, bytes]]) -> bytes:
        source: Buffer = Buffer()
        self._text.size = 0
        if len(self._minutes) > 10000:
            self._minutes.clear()
        for rank, packed in entries:
            source.size = 0
            source.append(packed)
            self._row(rank, source)
        return self._text.read(0, self._text.size)

    @cfunc
    def _row(self, rank: i64, source: Buffer) -> None:
        text: Buffer = self._text
        layout: Layout = self._layout
        is_csv: bint = self._is_csv
        text.append(b"" if is_csv else b'{"rank":')
        text.append_digits(rank)
        text.append(b"," if is_csv else b',"player":')
        player_hex: bytes = self._player(source)
        text.append(b"," if is_csv else b',"score":')
        self._number(layout.score_of(layout.value_in(source, 0)))
        place: i64
        for place in range(layout.subscore_count):
            text.append(b"," if is_csv or place else b',"subscores":[')
            self._number(source.word(subscores_at(source, 0) + 8 * place) ^ layout.subscore_inversion(place))
        text.append(b"," if is_csv else b'],"achieved_at":"' if layout.subscore_count else b',"achieved_at":"')
        self._time(source.word(STAMP_AT))
        text.append(b"Z," if is_csv else b'Z"')
        extra: bytes = extra_of(source, 0)
        if extra:
            text.append(b'"' + extra.replace(b'"', b'""') + b'"' if is_csv else b',"metadata":' + extra)
        if layout.is_tagged or source.u8(0) & HAS_TAGS:
            self._groups(layout.unpack(source, 0, 0))
        if is_csv and layout.kind == SORTED_SET:
            text.append(b"," + player_hex)
        elif player_hex:
            text.append(b',"player_hex":"' + player_hex + b'"')
        text.append(b"\n" if is_csv else b"}\n")

    @cfunc
    def _player(self, source: Buffer) -> bytes:
        """Returns the id in hexadecimal if text cannot hold it, as with some that came over the Redis protocol."""
        if has_plain_player(source):
            self._text.append(b"" if self._is_csv else b'"')
            self._text.append_from(source, PLAYER_AT, player_length(source, 0))
            self._text.append(b"" if self._is_csv else b'"')
            return b""
        player: bytes = player_of(source, 0)
        shown = codec.text_of(player)
        self._text.append(csv_cell(shown) if self._is_csv else codec.encode(shown))
        return b"" if player and shown.encode() == player else b"0x" + player.hex().encode()

    @cfunc
    def _number(self, number: Any) -> None:
        if type(number) is int or type(number) is float:
            self._text.append(codec.encode(number))
        elif type(number) is str:
            self._text.append(number.encode() if self._is_csv else codec.encode(number))
        else:
            self._text.append(format(number, "f").encode())

    @cfunc
    def _time(self, stamp: i64) -> None:
        minute: i64 = stamp // NANOSECONDS // 60
        start: bytes | None = self._minutes.get(minute)
        if start is None:
            start = self._minutes[minute] = time.strftime("%Y-%m-%dT%H:%M", time.gmtime(60 * minute)).encode()
        self._text.append(start)
        self._digits(ord(":"), stamp // NANOSECONDS % 60, 100)
        self._digits(ord("."), stamp % NANOSECONDS, NANOSECONDS)

    @cfunc
    def _digits(self, mark: i64, number: i64, limit: i64) -> None:
        """The mark, then the number with leading zeros."""
        at: i64 = self._text.size
        self._text.append_digits(limit + number)
        self._text.set_u8(at, mark)

    @cfunc
    def _groups(self, entry: Any) -> None:
        rules = self._layout.rules
        league = f"{entry.league.tier}:{entry.league.number}" if entry.league else ""
        if self._is_csv:
            cells = [(entry.segments or {}).get(name, "") for name in rules.segments] + [league] * bool(rules.leagues)
            self._text.append(b"".join([b"," + csv_cell(cell) for cell in cells]))
            return
        if entry.segments:
            self._text.append(b',"segments":' + codec.encode(dict(sorted(entry.segments.items()))))
        if league:
            self._text.append(b',"league":' + codec.encode(league))
