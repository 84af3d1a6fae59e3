"""Decides what each write does, logs the result and applies it to the player's shard.

A request's writes are applied one by one, each seeing those before it. If one is refused, the
others are undone before anything else can run, so a request changes all that it names or nothing.
"""

from typing import Final

from cython import bint, ccall, cclass, cfunc, declare, double, final, inline, longlong as i64

from leaderboard import limits

from .buffer import Buffer
from .entry import (
    HAS_EXTRA,
    SCORE_AT,
    STAMP_AT,
    append_bare,
    append_entry,
    append_extra,
    bare_size,
    compare_entries,
    entry_size,
    hash_entry,
    result_depth,
    subscores_at,
)
from .layout import LARGEST, RULED, SORTED_SET, Layout, double_of_value, value_of_double
from .records import AMENDED, RECORD_HEAD_BYTES, REMOVED, SUBMITTED, SUMMED, begin_record
from .shards import Shard, Shards
from .state import Board

# How to combine a submission with the player's entry. With none of these, it replaces the result.
ADD: Final = 1
ONLY_BETTER: Final = 2
ONLY_WORSE: Final = 4
ONLY_NEW: Final = 8
ONLY_EXISTING: Final = 16
SET_EXTRA: Final = 32
KEEP_RESULT: Final = 64

# What a submission did.
SKIPPED: Final = 0  # a condition did not hold
UNCHANGED: Final = 1
UPDATED: Final = 2
CREATED: Final = 3


class Overflow(ArithmeticError):
    """A sum does not fit. The argument is the field."""


@cfunc
@inline
def exact_sum(field: str, first: i64, second: i64) -> i64:
    if first > LARGEST - second if second > 0 else first < ~LARGEST - second:
        raise Overflow(field)
    return first + second


@cfunc
@inline
def add_results(layout: Layout, target: Buffer, at: i64, entries: Buffer, found: i64) -> None:
    added: i64 = target.word(at + SCORE_AT) ^ layout.inversion
    value: i64 = entries.word(found + SCORE_AT) ^ layout.inversion
    if layout.floating:
        total: double = double_of_value(value) + double_of_value(added)
        if total != total or (total - total != 0 and layout.kind != SORTED_SET):
            raise Overflow("score")
        value = value_of_double(total)
    else:
        value = exact_sum("score", value, added)
    target.set_word(at + SCORE_AT, value ^ layout.inversion)
    place: i64
    for place in range(layout.subscore_count):
        if layout.summed_subscores >> place & 1:
            inversion: i64 = layout.subscore_inversion(place)
            value = entries.word(subscores_at(entries, found) + 8 * place) ^ inversion
            added = target.word(subscores_at(target, at) + 8 * place) ^ inversion
            target.set_word(subscores_at(target, at) + 8 * place, exact_sum("subscores", value, added) ^ inversion)


@final
@cclass
class Writer:
    shards = declare(Shards, visibility="readonly")
    # The player's entry after the last `submit`, or 0. It stays put until the next write.
    result_entries = declare(Buffer, visibility="readonly")
    result_at = declare(i64, visibility="readonly")
    _undoable: bint
    _undo: Buffer  # for each write: the entry as it was, then its offset here, the board and the buffer's size
    _probe: Buffer

    def __init__(self, shards: Shards) -> None:
        self.shards = shards
        self.result_entries = Buffer()
        self.result_at = 0
        self._undoable = False
        self._undo = Buffer()
        self._probe = Buffer()

    @cfunc
    def submit(self, board: Board, mode: i64, shard: Shard, hashed: i64, source: Buffer, at: i64) -> i64:
        """Apply a submission, which is packed as an entry. If this raises, it changed nothing."""
        entries: Buffer = shard.index.entries
        found: i64 = shard.index.find_entry(hashed, board.id, source, at)
        self.result_entries = entries
        self.result_at = found
        if mode & (ONLY_NEW if found else ONLY_EXISTING):
            return SKIPPED

        # The result is worked out in place in the log, and stays there only if it is a change.
        log: Buffer = shard.buffer
        start: i64 = log.size
        kind: i64 = AMENDED if mode & KEEP_RESULT else SUMMED if mode & ADD else SUBMITTED
        begin_record(log, self.shards.buffered_records, kind, board.id)
        result: i64 = append_bare(log, entries, found) if mode & KEEP_RESULT else append_bare(log, source, at)
        order: i64 = -1
        if found:
            if mode & ADD:
                try:
                    add_results(board.layout, log, result, entries, found)
                except Overflow:
                    log.size = start
                    raise
            order = compare_entries(log, result, entries, found, result_depth(log, result))
            if (mode & ONLY_BETTER and order >= 0) or (mode & ONLY_WORSE and order <= 0):
                log.size = start
                return SKIPPED
        log.set_word(result + STAMP_AT, self.shards.stamp + 1 if order else entries.word(found + STAMP_AT))
        if mode & SET_EXTRA:
            copy_extra(log, result, source, at)
        elif found:
            copy_extra(log, result, entries, found)
        size: i64 = log.size - result
        if order == 0 and size == entry_size(entries, found) and log.same(result, entries, found, size):
            log.size = start
            return UNCHANGED
        if kind == SUMMED:
            log.append_word(source.word(at + SCORE_AT))

        self._remember(board, shard, start, found, source, at)
        self.shards.logged(log.size - start)
        self.shards.touch(board)
        self.result_at = self.shards.store(board, shard.index, found, hashed, log, result)
        return UPDATED if found else CREATED

    @ccall
    def put(self, board: Board, mode: i64, player: bytes, value: i64, extra: bytes) -> i64:
        """`submit`, for a board without subscores."""
        self._probe.size = 0
        append_entry(self._probe, board.layout.flags, value ^ board.layout.inversion, 0, player)
        append_extra(self._probe, 0, extra)
        hashed: i64 = hash_entry(board.id, self._probe, 0)
        return self.submit(board, mode, self.shards.shard_for(self._probe, 0), hashed, self._probe, 0)

    @ccall
    def remove(self, board: Board, player: bytes) -> bint:
        if len(player) > limits.ID_BYTES:
            return False
        self._probe.size = 0
        append_entry(self._probe, 0, 0, self.shards.stamp + 1, player)
        hashed: i64 = hash_entry(board.id, self._probe, 0)
        shard: Shard = self.shards.shard_for(self._probe, 0)
        found: i64 = shard.index.find_entry(hashed, board.id, self._probe, 0)
        if found == 0:
            return False
        begin_record(shard.buffer, self.shards.buffered_records, REMOVED, board.id)
        shard.buffer.append_from(self._probe, 0, self._probe.size)
        self.shards.logged(RECORD_HEAD_BYTES + self._probe.size)
        self.shards.touch(board)
        self.shards.remove(board, hashed, self._probe, 0)
        if board.count == 0 and board.layout.kind != RULED:
            self.shards.drop(board)
        return True

    # Undoing

    @ccall
    def begin(self) -> None:
        self._undoable = True

    @ccall
    def end(self) -> None:
        self._undoable = False
        self._undo.clear(1048576)

    @cfunc
    @inline
    def _remember(self, board: Board, shard: Shard, log_size: i64, found: i64, source: Buffer, at: i64) -> None:
        if self._undoable:
            start: i64 = self._undo.size
            if found:
                self._undo.append_from(shard.index.entries, found, entry_size(shard.index.entries, found))
            else:
                append_bare(self._undo, source, at)
            self._undo.append_word(start if found else ~start)
            self._undo.append_word(board.id)
            self._undo.append_word(log_size)

    @ccall
    def undo(self) -> None:
        """Take back every write since `begin`."""
        undo: Buffer = self._undo
        while undo.size:
            at: i64 = undo.word(undo.size - 24)
            existed: bint = at >= 0
            at = at if existed else ~at
            board: Board = self.shards._boards[undo.word(undo.size - 16)]
            if existed:
                self.shards.put(board, hash_entry(board.id, undo, at), undo, at)
            else:
                self.shards.remove(board, hash_entry(board.id, undo, at), undo, at)
            log: Buffer = self.shards.shard_for(undo, at).buffer
            self.shards.buffered_records -= 1
            self.shards.buffered_bytes -= log.size - undo.word(undo.size - 8)
            log.size = undo.word(undo.size - 8)
            undo.size = at


@cfunc
@inline
def copy_extra(target: Buffer, target_at: i64, source: Buffer, at: i64) -> None:
    if source.u8(at) & HAS_EXTRA:
        target.set_u8(target_at, target.u8(target_at) | HAS_EXTRA)
        target.append_from(source, at + bare_size(source, at), entry_size(source, at) - bare_size(source, at))
