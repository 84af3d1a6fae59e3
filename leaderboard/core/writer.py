"""Decides what each write does, logs the result and applies it to the player's shard.

A request's writes are applied one by one, each seeing those before it. If one is refused, the
others are undone before anything else can run, so a request changes all that it names or nothing.
"""

from typing import Final

from cython import bint, ccall, cclass, cfunc, declare, double, final, inline, longlong as i64

from leaderboard import limits
from leaderboard.changes import BoardDropped

from .board import NAMED, SHADOW, STEP, Board
from .buffer import Buffer
from .entry import (
    HAS_EXTRA,
    HAS_TAGS,
    SCORE_AT,
    STAMP_AT,
    append_bare,
    append_entry,
    append_extra,
    bare_size,
    compare_entries,
    entry_size,
    extra_of,
    hash_entry,
    player_of,
    rehash,
    result_depth,
    subscores_at,
    tags_of,
)
from .layout import (
    ADD as ADD,
    HASH,
    LARGEST,
    ONLY_BETTER as ONLY_BETTER,
    RULED,
    SORTED_SET,
    Layout,
    double_of_value,
    value_of_double,
)
from .records import AMENDED, IGNORED, KEPT, REMOVED, SUBMITTED, SUMMED, TOMBSTONE, begin_record
from .rows import MIXED
from .shards import Shard, Shards

# How to combine a submission with the player's entry. With none of these, nor ADD or ONLY_BETTER,
# it replaces the result.
ONLY_WORSE: Final = 4
ONLY_NEW: Final = 8
ONLY_EXISTING: Final = 16
SET_EXTRA: Final = 32
KEEP_RESULT: Final = 64
QUIET: Final = 128  # it is no part of the player's history
CORRECTION: Final = 256  # it uses no attempt and feeds no other board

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
    def submit(
        self, board: Board, mode: i64, shard: Shard, hashed: i64, source: Buffer, at: i64, tags: bytes | None = None
    ) -> i64:
        """Apply a submission, which is packed as an entry. If this raises, it changed nothing."""
        entries: Buffer = shard.index.entries
        found: i64 = shard.index.find_entry(hashed, board.id, source, at)
        if found == 0 and self.shards.hidden is not None:
            home: Board = self.home_of(board, source, at)
            if home is not board:
                return self.submit(home, mode, shard, rehash(hashed, board.id, home.id), source, at, tags)
        self.result_entries = entries
        self.result_at = found
        if mode & (ONLY_NEW if found else ONLY_EXISTING):
            return SKIPPED

        # The result is worked out in place in the log.
        log: Buffer = shard.buffer
        start: i64 = log.size
        kind: i64 = AMENDED if mode & (QUIET | KEEP_RESULT) else SUMMED if mode & ADD else SUBMITTED
        begin_record(log, self.shards.buffered_records, kind, board.id)
        result: i64 = append_bare(log, source, at)
        log.set_word(result + STAMP_AT, self.shards.stamp + 1)
        if kind == SUMMED:
            log.set_word(start + 4, source.word(at + SCORE_AT))
        outcome: i64 = UPDATED if found else CREATED
        if mode & KEEP_RESULT:
            outcome = UNCHANGED
        elif found:
            if mode & ADD:
                try:
                    add_results(board.layout, log, result, entries, found)
                except Overflow:
                    log.size = start
                    raise
            order: i64 = compare_entries(log, result, entries, found, result_depth(log, result))
            if (mode & ONLY_BETTER and order >= 0) or (mode & ONLY_WORSE and order <= 0):
                outcome = SKIPPED
            elif order == 0:
                outcome = UNCHANGED
        if outcome < UPDATED:
            log.size = start
            return self._keep_result(board, mode, outcome, shard, hashed, source, at, tags)

        if tags is not None or (found and entries.u8(found) & HAS_TAGS):
            extra = extra_of(source, at) if mode & SET_EXTRA or found == 0 else extra_of(entries, found)
            append_extra(log, result, extra, tags_of(entries, found) if tags is None else tags)
        elif mode & SET_EXTRA:
            copy_extra(log, result, source, at)
        elif found:
            copy_extra(log, result, entries, found)
        self._store(board, shard, hashed, found, start, result)
        return outcome

    @cfunc
    def _keep_result(
        self,
        board: Board,
        mode: i64,
        outcome: i64,
        shard: Shard,
        hashed: i64,
        source: Buffer,
        at: i64,
        tags: bytes | None,
    ) -> i64:
        """The result stays, and so its place, but its metadata or tags may not."""
        entries: Buffer = shard.index.entries
        found: i64 = self.result_at
        extra: bytes = extra_of(entries, found)
        if mode & SET_EXTRA and outcome == UNCHANGED and extra_of(source, at) != extra:
            extra = extra_of(source, at)
            outcome = UPDATED
        is_change: bint = outcome == UPDATED or (tags is not None and tags != tags_of(entries, found))
        has_history: bint = board.layout.kind == RULED and not mode & (QUIET | KEEP_RESULT)
        if not (is_change or has_history):
            return outcome
        log: Buffer = shard.buffer
        kind: i64 = AMENDED if not has_history else KEPT if is_change else IGNORED
        start: i64 = begin_record(log, self.shards.buffered_records, kind, board.id)
        if has_history:
            log.set_word(start + 4, source.word(at + SCORE_AT))
            log.set_word(start + 12, self.shards.stamp + 1)
        result: i64 = append_bare(log, entries, found)
        if is_change:
            append_extra(log, result, extra, tags_of(entries, found) if tags is None else tags)
            self._store(board, shard, hashed, found, start, result)
        else:
            self._remember(board, shard, start, found, log, result)
            self.shards.logged(log.size - start)
        return outcome

    @cfunc
    @inline
    def _store(self, board: Board, shard: Shard, hashed: i64, found: i64, start: i64, result: i64) -> None:
        """Apply the record that was just written to the shard's buffer."""
        self._remember(board, shard, start, found, shard.buffer, result)
        self.shards.logged(shard.buffer.size - start)
        self.shards.touch(board)
        self.result_at = self.shards.store(board, shard.index, found, hashed, shard.buffer, result)

    @cfunc
    def home_of(self, board: Board, source: Buffer, at: i64) -> Board:
        """The board, or its shadow if the player is hidden."""
        if board.role != NAMED or board.layout.kind == HASH or not self.shards.is_hidden(player_of(source, at)):
            return board
        return self.inner(SHADOW, board.id, board.layout)

    @ccall
    def restore(self, board: Board, source: Buffer, at: i64) -> None:
        """Set a whole entry, stamp and all."""
        shard: Shard = self.shards.shard_for(source, at)
        hashed: i64 = hash_entry(board.id, source, at)
        found: i64 = shard.index.find_entry(hashed, board.id, source, at)
        size: i64 = entry_size(source, at)
        if (
            found
            and size == entry_size(shard.index.entries, found)
            and source.same(at, shard.index.entries, found, size)
        ):
            return
        start: i64 = begin_record(shard.buffer, self.shards.buffered_records, AMENDED, board.id)
        shard.buffer.append_from(source, at, size)
        self._store(board, shard, hashed, found, start, shard.buffer.size - size)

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
        """Remove a player from a named board, and from all that would bring their entry back."""
        removed: bint = self.discard(board, player)
        if self.shards.hidden is not None and (shadow := self.shards.inner_board(SHADOW, board.id)) is not None:
            removed |= self.discard(shadow, player)
        if board.layout.steps:
            for step in self.shards.inner_boards(STEP, board.id).values():
                self.discard(step, player)
        self.drop_if_empty(board)
        return removed

    @ccall
    def drop_if_empty(self, board: Board | None) -> None:
        if board is not None and board.count == 0 and board.role == NAMED and board.layout.kind != RULED:
            shadow: Board | None = self.shards.inner_board(SHADOW, board.id)
            if (shadow is None or shadow.count == 0) and self.shards.board_by_id(board.id) is board:
                self.shards.drop(board)

    @ccall
    def discard(self, board: Board, player: bytes) -> bint:
        if len(player) > limits.ID_BYTES:
            return False
        shard: Shard = self._name(player)
        hashed: i64 = hash_entry(board.id, self._probe, 0)
        found: i64 = shard.index.find_entry(hashed, board.id, self._probe, 0)
        if found == 0:
            return False
        self._remember(board, shard, shard.buffer.size, found, self._probe, 0)
        self._log_name(shard, REMOVED, board.id)
        self.shards.touch(board)
        self.shards.remove(board, hashed, self._probe, 0)
        return True

    def end_history(self, player: bytes) -> None:
        self._log_name(self._name(player), TOMBSTONE, 0)

    @cfunc
    def _name(self, player: bytes) -> Shard:
        self._probe.size = 0
        append_entry(self._probe, 0, 0, self.shards.stamp + 1, player)
        return self.shards.shard_for(self._probe, 0)

    @cfunc
    def _log_name(self, shard: Shard, kind: i64, board_id: i64) -> None:
        start: i64 = begin_record(shard.buffer, self.shards.buffered_records, kind, board_id)
        shard.buffer.append_from(self._probe, 0, self._probe.size)
        self.shards.logged(shard.buffer.size - start)

    @ccall
    def inner(self, role: i64, parent: i64, layout: Layout) -> Board:
        """The inner board, which is made when first needed."""
        board: Board | None = self.shards.inner_board(role, parent)
        return self.make_inner(role, parent, 0, layout, 0) if board is None else board

    @cfunc
    def make_inner(self, role: i64, parent: i64, number: i64, layout: Layout, expires_at: i64) -> Board:
        log_size: i64 = self.shards.shard(MIXED).buffer.size
        board: Board = self.shards.create_inner(role, parent, number, layout, expires_at)
        if self._undoable:
            self._undo.append_word(self._undo.size)
            self._undo.append_word(-board.id)
            self._undo.append_word(log_size)
        return board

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
            board_id: i64 = undo.word(undo.size - 16)
            log: Buffer = (self.shards.shard(MIXED) if board_id < 0 else self.shards.shard_for(undo, at)).buffer
            if board_id < 0:  # a board was made
                self.shards.apply_change(BoardDropped(-board_id))
            elif existed:
                self.shards.put(self.shards.directory.boards[board_id], hash_entry(board_id, undo, at), undo, at)
            else:
                self.shards.remove(self.shards.directory.boards[board_id], hash_entry(board_id, undo, at), undo, at)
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
