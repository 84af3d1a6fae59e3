"""A request's scores: checked against their boards' rules and packed, then applied together."""

from typing import Any, Final

import cython
from cython import bint, ccall, cclass, cfunc, declare, final, longlong as i64

from leaderboard import codec, limits
from leaderboard.errors import Conflict, Invalid, NotFound, Problem
from leaderboard.model import OMITTED
from leaderboard.schedule import time_at

from .board import OVER, Board
from .buffer import Buffer
from .entry import append_entry, append_extra, entry_size, hash_entry, player_of, rehash
from .layout import HASH, OPERATOR_MODES, RULED, Layout
from .lookahead import LOOKAHEAD_ITEMS, Lookahead
from .periods import settle
from .scoring import apply_rules, attempts_used, trim
from .shards import Shard
from .state import State
from .windows import current_step
from .writer import CORRECTION, KEEP_RESULT, ONLY_EXISTING, SET_EXTRA, Overflow, Writer

MAX_ID_BYTES = declare(i64, limits.ID_BYTES)
FED: Final = 65536  # beside a mode: this item follows from the one before

# The board's id and layout, the packed entry that a write left, what it did, and whether the entry is ranked.
Outcome = tuple[int, Layout, bytes, int, bool]


@ccall
def board_named(state: State, name: str) -> Board:
    board: Board | None = state.board(name.encode())
    if board is None or board.layout.kind == HASH:
        codec.checked_id("board", name)
        raise NotFound("board_not_found", f"board: There is no board {name!r:.100}. Make it with PUT first.")
    return board


def name_item(problem: Problem, item: int) -> Problem:
    return type(problem)(problem.code, f"scores[{item}].{problem.detail}")


@ccall
def check_period(board: Board, wanted: Any) -> None:
    is_over = board.layout.kind == RULED and board.period.phase == OVER
    number = board.period.number if board.layout.kind == RULED else 1
    if wanted is not None and (is_over or wanted not in (number, str(number), "current")):
        raise Conflict(
            "period_closed", f"period: {wanted!s:.40} is not the board's open period, so this does not count."
        )


@cfunc
def why_shut(board: Board, now: i64) -> Any:
    if board.period.phase == OVER:
        return Conflict("board_ended", "board: It has ended, and takes no more scores.")
    if now < board.period.starts_at:
        return Conflict("board_not_started", f"board: It takes scores from {time_at(board.period.starts_at)}.")
    return None


@final
@cython.no_gc
@cclass
class Submissions:
    """Can be used again after `clear`."""

    count = declare(i64, visibility="readonly")  # of submissions added, and later of those applied
    _skipped: set[bytes]
    _writer: Writer
    _boards: list[Board]
    _packed: Buffer
    _items: Buffer  # for each: offset in `_packed`, mode, hash
    _segments: dict[int, list[bytes]]
    _lookahead: Lookahead

    def __init__(self, writer: Writer) -> None:
        self.count = 0
        self._skipped = set()
        self._writer = writer
        self._boards = []
        self._packed = Buffer()
        self._items = Buffer()
        self._segments = {}
        self._lookahead = Lookahead()

    @ccall
    def clear(self) -> None:
        self.count = 0
        self._skipped.clear()
        self._boards.clear()
        self._segments.clear()
        self._packed.clear(1048576)
        self._items.clear(1048576)

    @ccall
    def add(self, board: Board, submission: Any) -> None:
        text: str = submission.player
        player: bytes = text.encode()
        if not 0 < len(player) <= MAX_ID_BYTES:
            codec.checked_id("player", text)
        operator = submission.operator
        if submission.period is not None:
            check_period(board, submission.period)
        if operator is None:
            self.add_played(board, board.layout.operator_mode, player, submission)
        else:
            self.add_played(board, OPERATOR_MODES[operator] | CORRECTION, player, submission)

    @ccall
    def add_played(self, board: Board, mode: i64, player: bytes, submission: Any) -> None:
        """Takes the score, subscores, metadata and segments from `submission`."""
        if board.layout.is_timed and (refusal := why_shut(board, self._writer.shards.now)):
            raise refusal
        metadata = submission.metadata
        extra: bytes | None = None if metadata is OMITTED else codec.checked_metadata(metadata)
        segments = submission.segments
        for name in segments or ():
            if name not in board.layout.rules.segments and not self._is_fed_segment(board, name):
                raise Invalid("invalid_field", f"segments: The board has no segment {name!r:.100}.")
        self._pack(board, mode, player, submission, extra, segments)
        if not mode & CORRECTION:
            for name in board.layout.feeds:
                self._feed(name, player, submission, extra, segments)
        self.count += 1

    @cfunc
    def _is_fed_segment(self, board: Board, name: str) -> bint:
        for fed_name in board.layout.feeds:
            fed: Board | None = self._writer.shards.board(fed_name)
            if fed is None or name in fed.layout.rules.segments:
                return True
        return False

    @cfunc
    def _feed(self, name: bytes, player: bytes, submission: Any, extra: bytes | None, segments: Any) -> None:
        fed: Board | None = self._writer.shards.board(name)
        if fed is None or fed.layout.kind != RULED or (fed.layout.is_timed and why_shut(fed, self._writer.shards.now)):
            self._skipped.add(name)
            return
        try:
            self._pack(fed, fed.layout.operator_mode | FED, player, submission, extra, segments)
        except Problem as problem:
            raise on_fed_board(problem, fed) from None

    @cfunc
    def _pack(
        self, board: Board, mode: i64, player: bytes, submission: Any, extra: bytes | None, segments: Any
    ) -> None:
        layout: Layout = board.layout
        value: i64 = layout.submitted_value(submission.score)
        self._writer.shards.check_room(board, player)
        at: i64 = append_entry(self._packed, layout.flags, value ^ layout.inversion, 0, player)
        layout.append_subscores(self._packed, submission.subscores)
        if extra is not None:
            append_extra(self._packed, at, extra)
            mode |= SET_EXTRA
        if layout.is_tagged:
            if segments:
                self._segments[len(self._boards)] = [
                    f"{name}:{segments[name] or ''}".encode() for name in layout.rules.segments if name in segments
                ]
            if layout.rules.leagues:
                settle(self._writer.shards, board.period.series)  # a seat may depend on it
        self._add(board, at, mode)

    @cfunc
    def _add(self, board: Board, at: i64, mode: i64) -> None:
        self._boards.append(board)
        self._items.append_word(at)
        self._items.append_word(mode)
        self._items.append_word(hash_entry(board.id, self._packed, at))

    @ccall
    def add_batch(self, batch: Any) -> None:
        default: Board | None = None
        if batch.board is not None and (batch.period is not None or batch.scores[0].board is None):
            default = board_named(self._writer.shards, batch.board)
            check_period(default, batch.period)
        elif batch.period is not None:
            raise Invalid("invalid_field", "period: It belongs to a board, so name one for the batch too.")
        board: Board | None = None
        name: str | None = None
        for item in batch.scores:
            try:
                wanted: str | None = item.board
                if wanted is None and default is not None:
                    self.add(default, item)
                    continue
                wanted = batch.board if wanted is None else wanted
                if wanted is None:
                    raise Invalid("invalid_field", "board: Name a board here, or one for the whole batch.")
                if board is None or wanted != name:
                    board = board_named(self._writer.shards, wanted)
                    name = wanted
                self.add(board, item)
            except Problem as problem:
                raise name_item(problem, self.count) from None

    @ccall
    def apply_one(self, name: str, submission: Any) -> Any:
        self.clear()
        self.add(board_named(self._writer.shards, name), submission)
        return self.apply(True)[0], self.skipped()

    @ccall
    def skipped(self) -> list[str] | None:
        """The fed boards that did not take a submission."""
        return sorted(map(codec.text_of, self._skipped)) if self._skipped else None

    @ccall
    def add_metadata(self, board: Board, player: bytes, metadata: bytes) -> None:
        at: i64 = append_entry(self._packed, 0, 0, 0, player)
        append_extra(self._packed, at, metadata)
        self._add(board, at, ONLY_EXISTING | KEEP_RESULT | SET_EXTRA)

    @ccall
    def apply(self, with_outcomes: bint) -> list[Outcome]:
        """Apply all or none. An outcome's entry is empty if a condition left the player without one."""
        writer: Writer = self._writer
        outcomes: list[Outcome] = []
        item: i64 = 0
        self.count = 0
        writer.begin()
        try:
            for item in range(len(self._boards)):
                if item % LOOKAHEAD_ITEMS == 0 and len(self._boards) > 1:
                    self._warm(item, min(item + LOOKAHEAD_ITEMS, len(self._boards)))
                self._apply_item(item, outcomes if with_outcomes else None)
        except (Overflow, Problem) as error:
            writer.undo()
            self.count -= 1
            problem = error
            if not isinstance(problem, Problem):
                problem = Invalid("score_overflow", f"{error}: The sum would not fit the board's type.")
            raise (
                on_fed_board(problem, self._boards[item]) if self._items.word(24 * item + 8) & FED else problem
            ) from None
        finally:
            writer.end()
        return outcomes

    @cfunc
    def _apply_item(self, item: i64, outcomes: list[Outcome] | None) -> None:
        writer: Writer = self._writer
        board: Board = self._boards[item]
        layout: Layout = board.layout
        at: i64 = self._items.word(24 * item)
        mode: i64 = self._items.word(24 * item + 8)
        hashed: i64 = self._items.word(24 * item + 16)
        self.count += not mode & FED
        done: i64
        if layout.is_plain:
            done = writer.submit(board, mode, writer.shards.shard_for(self._packed, at), hashed, self._packed, at)
        elif mode & FED and 0 < layout.max_attempts <= attempts_used(writer, board, player_of(self._packed, at)):
            self._skipped.add(board.name)
            return
        else:
            segments = self._segments.get(item) if self._segments else None
            done = apply_rules(writer, board, mode, hashed, self._packed, at, segments)
        entry: bytes = b""
        if outcomes is not None and writer.result_at and not mode & FED:
            entry = writer.result_entries.read(writer.result_at, entry_size(writer.result_entries, writer.result_at))
        if layout.max_entries:
            trim(writer, board)
        if outcomes is not None and not mode & FED:
            is_ranked: bint = (layout.max_entries == 0 and writer.shards.hidden is None) or (
                writer.shards.shard_for(self._packed, at).index.find_entry(hashed, board.id, self._packed, at) != 0
            )
            outcomes.append((board.id, layout, entry, done, is_ranked))

    @cfunc
    def _warm(self, start: i64, stop: i64) -> None:
        item: i64
        for item in range(start, stop):
            board: Board = self._boards[item]
            shard: Shard = self._writer.shards.shard_for(self._packed, self._items.word(24 * item))
            hashed: i64 = self._items.word(24 * item + 16)
            self._lookahead.expect(shard.index, hashed)
            if board.layout.steps:
                self._lookahead.expect(shard.index, rehash(hashed, board.id, current_step(self._writer, board).id))
        self._lookahead.warm()


def on_fed_board(problem: Problem, fed: Board) -> Problem:
    return type(problem)(problem.code, f"{problem.detail} That is on the fed board {codec.text_of(fed.name)!r:.100}.")
