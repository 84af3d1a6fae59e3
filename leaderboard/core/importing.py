"""Whole entries from outside: checked against a board's rules and packed, then set. They feed nothing."""

import re
from datetime import UTC, datetime
from typing import Any, Final

from cython import bint, cclass, cfunc, final, longlong as i64

from leaderboard import codec, limits
from leaderboard.errors import Invalid, Problem
from leaderboard.model import OMITTED

from .board import SEATS, Board
from .buffer import Buffer
from .entry import (
    STAMP_AT,
    append_bare,
    append_entry,
    append_extra,
    compare_entries,
    entry_size,
    extra_of,
    hash_entry,
    player_of,
    result_depth,
)
from .layout import COUNTER_LAYOUT, SORTED_SET, UNIX_EPOCH, Layout, value_of_double
from .leagues import leagues_of, set_tier, take_seat
from .lookahead import LOOKAHEAD_ITEMS, Lookahead
from .periods import settle
from .scoring import attempts_used, find_at_home, trim
from .shards import Shard
from .submissions import why_shut
from .tags import encode_tags, league_group, league_of, tier_and_number
from .windows import check_summable, restart_window
from .writer import ONLY_BETTER, QUIET, Overflow, Writer

UNSTAMPED: Final = 0x7FFFFFFFFFFFFFFF
LAST_SECOND: Final = 9000000000
FINEST_DIGITS = re.compile(r"[.,][0-9]{6}([0-9]{1,3})")


@cfunc
def stamp_of_text(text: str) -> i64:
    """Unix nanoseconds. A time without a zone is in UTC."""
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        raise Invalid("invalid_field", "achieved_at: Write it like 2030-01-31T18:00:00Z.") from None
    since = (moment if moment.tzinfo else moment.replace(tzinfo=UTC)) - UNIX_EPOCH
    seconds: i64 = since.days
    seconds = 86400 * seconds + since.seconds
    if not 0 <= seconds < LAST_SECOND:
        raise Invalid("invalid_field", "achieved_at: It must be between the years 1970 and 2254.")
    microseconds: i64 = since.microseconds
    finest: i64 = 0
    if len(text) == 30 and text[19] == "." and text[29] == "Z" and text.isascii() and text[26:29].isdigit():
        finest = 100 * ord(text[26]) + 10 * ord(text[27]) + ord(text[28]) - 111 * ord("0")
    elif digits := FINEST_DIGITS.search(text):
        finest = int(digits[1].ljust(3, "0"))
    return (seconds * 1000000 + microseconds) * 1000 + finest


@cfunc
def player_of_row(layout: Layout, row: Any) -> bytes:
    if row.player_hex is None:
        return codec.checked_id("player", row.player)
    if layout.kind == SORTED_SET and re.fullmatch(f"0x([0-9a-f]{{2}}){{0,{limits.ID_BYTES}}}", row.player_hex):
        return bytes.fromhex(row.player_hex[2:])
    raise Invalid("invalid_field", "player_hex: It is for boards made over the Redis protocol, and looks like 0xff00.")


@cfunc
def groups_of_row(layout: Layout, row: Any) -> list[bytes]:
    """The league, if there is one, comes last."""
    rules = layout.rules
    segments = row.segments or {}
    for name in segments:
        if name not in rules.segments:
            raise Invalid("invalid_field", f"segments: The board has no segment {name!r:.100}.")
    groups = [f"{name}:{segments[name]}".encode() for name in rules.segments if segments.get(name)]
    if row.league is not None:
        tier, _, number = row.league.rpartition(":")
        if not (rules.leagues and tier in rules.leagues.tiers and re.fullmatch("[1-9][0-9]{0,8}", number)):
            raise Invalid("invalid_field", "league: Give one of the board's tiers and a number, like gold:1.")
        groups.append(league_group(tier, int(number)))
    return groups


@final
@cclass
class Imports:
    """Making it checks the rows and changes nothing. After that, `apply` can fail only for want of memory."""

    _board: Board
    _packed: Buffer
    _offsets: Buffer
    _groups: list[list[bytes]]

    def __init__(self, board: Board, rows: list[Any], now: i64) -> None:
        self._board = board
        self._packed = Buffer()
        self._offsets = Buffer()
        self._groups = []
        if board.layout.is_timed and (refusal := why_shut(board, now)):
            raise refusal
        for row in rows:
            try:
                self._pack(board.layout, row)
            except Problem as problem:
                raise Invalid(problem.code, f"entries[{self._offsets.size // 8}].{problem.detail}") from None

    @cfunc
    def _pack(self, layout: Layout, row: Any) -> None:
        score = row.score
        value: i64
        if layout.kind == SORTED_SET and score in ("inf", "-inf"):
            value = value_of_double(float(score))
        else:
            value = layout.submitted_value(score)
        stamp: i64 = UNSTAMPED if row.achieved_at is None else stamp_of_text(row.achieved_at)
        at: i64 = append_entry(self._packed, layout.flags, value ^ layout.inversion, stamp, player_of_row(layout, row))
        layout.append_subscores(self._packed, row.subscores)
        if row.metadata is not OMITTED:
            append_extra(self._packed, at, codec.checked_metadata(row.metadata))
        if layout.is_tagged or row.segments is not None or row.league is not None:
            self._groups.append(groups_of_row(layout, row))
        if layout.steps and layout.rules.operator == "sum":
            try:
                check_summable(layout, self._packed, at)
            except Overflow as error:
                raise Invalid("score_overflow", f"{error}: It is too large for a window's sum.") from None
        self._offsets.append_word(at)

    def apply(self, writer: Writer, if_absent: bint) -> int:
        """Returns how many entries changed."""
        count: i64 = self._offsets.size // 8
        lookahead: Lookahead = Lookahead()
        changed: i64 = 0
        item: i64
        ahead: i64
        for item in range(count if writer.shards.is_full else 0):
            writer.shards.check_room(self._board, player_of(self._packed, self._offsets.word(8 * item)))
        if self._board.layout.rules.leagues:
            settle(writer.shards, self._board.period.series)  # a seat may depend on it
        for item in range(count):
            if item % LOOKAHEAD_ITEMS == 0:
                for ahead in range(item, min(item + LOOKAHEAD_ITEMS, count)):
                    at: i64 = self._offsets.word(8 * ahead)
                    shard: Shard = writer.shards.shard_for(self._packed, at)
                    lookahead.expect(shard.index, hash_entry(self._board.id, self._packed, at))
                lookahead.warm()
            changed += self._set(writer, item, if_absent)
        return changed

    @cfunc
    def _set(self, writer: Writer, item: i64, if_absent: bint) -> bint:
        board: Board = self._board
        source: Buffer = self._packed
        at: i64 = self._offsets.word(8 * item)
        shard: Shard = writer.shards.shard_for(source, at)
        entries: Buffer = shard.index.entries
        hashed: i64 = hash_entry(board.id, source, at)
        found: i64
        if writer.shards.hidden is None:
            found = shard.index.find_entry(hashed, board.id, source, at)
        else:
            found = find_at_home(writer, board, shard, hashed, source, at)
        if found and if_absent:
            return False
        if source.word(at + STAMP_AT) == UNSTAMPED:  # the same result keeps its place, so a second run changes nothing
            is_same: bint = found != 0 and compare_entries(entries, found, source, at, result_depth(source, at)) == 0
            source.set_word(at + STAMP_AT, entries.word(found + STAMP_AT) if is_same else writer.shards.stamp + 1)
        if board.layout.is_tagged:
            source = self._tagged(writer, at, self._groups[item], league_of(entries, found) if found else None)
            at = 0
        size: i64 = entry_size(source, at)
        if found and size == entry_size(entries, found) and source.same(at, entries, found, size):
            return False
        writer.restore(board if writer.shards.hidden is None else writer.home_of(board, source, at), source, at)
        if board.layout.steps:
            restart_window(writer, board, source, at)
        if board.layout.max_entries:
            trim(writer, board)
        return True

    @cfunc
    def _tagged(self, writer: Writer, at: i64, groups: list[bytes], seat: bytes | None) -> Buffer:
        """A copy of the entry with its groups, and with the attempts that the player has already used."""
        player: bytes = player_of(self._packed, at)
        if self._board.layout.rules.leagues:
            wanted = groups.pop() if groups and groups[-1].startswith(b":") else seat
            if wanted is None or (wanted != seat and not self._take_seat_in(writer, wanted, player)):
                wanted = seat or take_seat(writer, self._board, player)
            groups.append(wanted)
        tagged: Buffer = Buffer()
        tags: bytes = encode_tags((attempts_used(writer, self._board, player), groups))
        append_extra(tagged, append_bare(tagged, self._packed, at), extra_of(self._packed, at), tags)
        return tagged

    @cfunc
    def _take_seat_in(self, writer: Writer, league: bytes, player: bytes) -> bint:
        """False if the league is full. Newcomers then go on from the highest seat taken."""
        board: Board = self._board
        size = leagues_of(board).size
        seated = board.groups.ranking(league).count
        if seated >= size:
            return False
        tier, number = tier_and_number(league)
        seats: Board = writer.inner(SEATS, board.id, COUNTER_LAYOUT)
        writer.put(seats, ONLY_BETTER | QUIET, tier.encode(), (number - 1) * size + seated + 1, b"")
        set_tier(writer, board.period.series, player, tier, writer.shards.stamp + 1)
        return True
