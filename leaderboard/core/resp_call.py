"""Runs one Redis command against shards or view. The commands on the per-score path are written here."""

from collections.abc import Callable
from typing import Any, Final

import cython
from cython import bint, ccall, cclass, cfunc, declare, final, inline, longlong as i64

from leaderboard import limits
from leaderboard.errors import Problem
from leaderboard.model import Submission

from .board import Board
from .buffer import Buffer
from .entry import begin_entry, hash_player, shard_of
from .layout import HASH, RULED, SORTED_SET, SORTED_SET_LAYOUT, Layout, value_of_double
from .lookahead import Lookahead
from .ranking import Ranking
from .resp_numbers import NOT_A_FLOAT, double_in
from .resp_parser import Parser
from .resp_reply import CommandError, Reply
from .shards import Shards
from .state import State
from .submissions import Submissions
from .writer import ADD, CREATED, ONLY_BETTER, ONLY_EXISTING, ONLY_NEW, ONLY_WORSE, SKIPPED, UPDATED, Overflow, Writer

# What a command needs in order to run.
READS: Final = 0  # the view
WRITES: Final = 1  # the shards
WRITES_BY_ORDER: Final = 2  # the shards, sorted
LOCAL: Final = 3  # nothing
ALONE: Final = 4  # every earlier reply sent, and perhaps a wait
TRANSACTS: Final = 5

# The commands below, in place of a handler.
ZADD: Final = 1
ZINCRBY: Final = 2
ZSCORE: Final = 3
ZRANK: Final = 4
ZREVRANK: Final = 5

WRONG_TYPE = b"WRONGTYPE Operation against a key holding the wrong kind of value"
SYNTAX_ERROR = b"ERR syntax error"
ZADD_OPTIONS = {b"nx", b"xx", b"gt", b"lt", b"ch", b"incr"}
LONGEST_ID = declare(i64, limits.ID_BYTES)


@final
@cython.no_gc
@cclass
class Command:
    name = declare(bytes, visibility="readonly")
    arity = declare(i64, visibility="readonly")  # as Redis counts: the name included, negative for "at least"
    needs = declare(i64, visibility="readonly")
    scope = declare(i64, visibility="readonly")  # a bit, or 0 if it needs no key
    handler = declare(object, visibility="readonly")
    calls = declare(i64, visibility="readonly")
    builtin: i64
    member: i64  # the argument that it looks up in its key, -1 for the last, or 0

    def __init__(
        self, name: bytes, arity: i64, needs: i64, scope: i64, handler: Callable[..., Any] | int, member: i64
    ) -> None:
        self.name = name
        self.member = member
        self.arity = arity
        self.needs = needs
        self.scope = scope
        self.handler = handler
        self.builtin = handler if isinstance(handler, int) else 0
        self.calls = 0


@ccall
def check_length(what: bytes, length: i64) -> None:
    if length > LONGEST_ID:
        raise CommandError(b"ERR %b is longer than %d bytes" % (what, LONGEST_ID))


@final
@cclass
class Call:
    """What a handler is given. For a write, `state` is the shards; for a read, the view."""

    state = declare(State, visibility="readonly")
    writer = declare(Writer, visibility="readonly")
    reply = declare(Reply, visibility="readonly")
    connection = declare(object, visibility="public")
    is_admin = declare(bint, visibility="public")
    _parser: Parser
    _probe: Buffer
    _values: Buffer
    # The last key looked up, which is nearly always the next one too.
    _key: Buffer
    _board: Board | None
    _board_state: State | None
    _board_changes: i64
    # From `expect`, for each command of the window: the board's id with the member's place, and its hash.
    _hashes: Buffer

    def __init__(self, reply: Reply) -> None:
        self.reply = reply
        self.connection = None
        self.is_admin = False
        self._probe = Buffer()
        self._values = Buffer()
        self._key = Buffer()
        self._hashes = Buffer()
        self.let_go()

    @cfunc
    def let_go(self) -> None:
        """An idle connection must not keep a dropped board or an old view in memory."""
        self.state = self.writer = None  # type: ignore[assignment]
        self._board = self._board_state = None

    @cfunc
    @inline
    def run(self, command: Command, parser: Parser, state: State | None, writer: Writer | None) -> None:
        self.state = state  # type: ignore[assignment]
        self.writer = writer  # type: ignore[assignment]
        self._parser = parser
        try:
            if command.builtin == ZINCRBY:
                self._add(ADD, 2, False)
            elif command.builtin == ZADD:
                self._zadd()
            elif command.builtin:
                self._score_or_rank(command)
            else:
                self.reply.value(command.handler(self, *parser.arguments(1)))  # type: ignore[operator]
        except CommandError as error:
            self.reply.error(error.args[0])
        except Problem as problem:
            self.reply.error((b"OOM " if problem.status == 507 else b"ERR ") + problem.detail.encode())

    # For handlers

    @ccall
    def key(self, name: bytes, hashed: bint) -> Board | None:
        """The sorted set or board of that name, or else the hash."""
        return check_kind(self.state.board(name), hashed)

    @ccall
    def shards(self) -> Shards:
        return self.writer.shards

    @ccall
    def create(self, name: bytes, layout: Layout) -> Board:
        check_length(b"key", len(name))
        return self.writer.shards.create(name, layout)

    @ccall
    def check_correction(self, board: Board | None) -> None:
        if board is not None and board.layout.kind == RULED and not self.is_admin:
            raise CommandError(b"NOPERM this key is a board made over HTTP, and correcting it needs the admin scope")

    @ccall
    def changeable(self, name: bytes) -> Board | None:
        """Whatever has that name, if the caller may correct it."""
        board: Board | None = self.state.board(name)
        self.check_correction(board)
        return board

    # The per-score path

    @cfunc
    @inline
    def _keyed_board(self, parser: Parser, state: State) -> Board | None:
        return state.as_of_now(self._listed_board(parser, state))

    @cfunc
    @inline
    def _listed_board(self, parser: Parser, state: State) -> Board | None:
        """Whatever the clock says: on the shards, heeding it can log an expiry."""
        if not (
            self._board_state is state and self._board_changes == state.changes and parser.is_argument(1, self._key)
        ):
            self._board = state.directory.named_in(parser.source, parser.at(1), parser.length(1))
            self._board_changes = state.changes
            self._board_state = None
            if self._board is not None:
                self._board_state = state
                self._key.size = 0
                self._key.append_from(parser.source, parser.at(1), parser.length(1))
        return self._board

    @cfunc
    @inline
    def begin_window(self) -> None:
        self._hashes.size = 0

    @cfunc
    def expect(self, command: Command | None, parser: Parser, state: State | None, lookahead: Lookahead) -> None:
        """Start loading what the selected command will touch. Call it for each of a window in turn."""
        at: i64 = self._hashes.extend(16)
        self._hashes.set_word(at, 0)
        if command is None or state is None or command.member == 0 or parser.count < 3:
            return
        member: i64 = command.member if command.member > 0 else parser.count - 1
        board: Board | None = self._listed_board(parser, state)
        if board is not None:
            hashed: i64 = hash_player(board.id, parser.source, parser.at(member), parser.length(member))
            self._hashes.set_word(at, board.id << 24 | member)
            self._hashes.set_word(at + 8, hashed)
            if command.needs == WRITES:
                shards: Shards = state  # type: ignore[assignment]
                lookahead.expect(
                    shards.shard(shard_of(parser.source, parser.at(member), parser.length(member))).index, hashed
                )
            elif board.ranking.index is None:
                lookahead.expect_list(board.ranking)
            else:
                lookahead.expect(board.ranking.index, hashed)

    @cfunc
    @inline
    def _hash(self, board: Board, member: i64) -> i64:
        parser: Parser = self._parser
        if (
            16 * parser.current < self._hashes.size
            and self._hashes.word(16 * parser.current) == board.id << 24 | member
        ):
            return self._hashes.word(16 * parser.current + 8)
        return hash_player(board.id, parser.source, parser.at(member), parser.length(member))

    @cfunc
    def _score_or_rank(self, command: Command) -> None:
        parser: Parser = self._parser
        with_score: bint = parser.count > 3
        if parser.count > 4:
            raise CommandError(b"ERR wrong number of arguments for '%b' command" % command.name)
        if with_score and parser.argument(3).lower() != b"withscore":
            raise CommandError(SYNTAX_ERROR)
        board: Board | None = check_kind(self._keyed_board(parser, self.state), False)
        if board is None:
            self.reply.null(with_score)
            return
        ranking: Ranking = board.ranking
        at: i64 = ranking.find_name(self._hash(board, 2), parser.source, parser.at(2), parser.length(2))
        if at == 0:
            self.reply.null(with_score)
            return
        if with_score:
            self.reply.array(2)
        if command.builtin != ZSCORE:
            position: i64 = ranking.position_of(at)
            best_first: bint = (command.builtin == ZREVRANK) == (board.layout.inversion != 0)
            self.reply.integer(position if best_first else ranking.count - 1 - position)
        if command.builtin == ZSCORE or with_score:
            self.reply.score(board.layout, board.layout.value_in(ranking.memory, at))

    @cfunc
    def _zadd(self) -> None:
        parser: Parser = self._parser
        first: i64 = 2
        if parser.length(2) and parser.source.u8(parser.at(2)) < 65 and parser.count % 2 == 0:  # a number
            self._add(0, first, False)
            return
        options: set[bytes] = set()
        while first < parser.count and parser.argument(first).lower() in ZADD_OPTIONS:
            options.add(parser.argument(first).lower())
            first += 1
        if first == parser.count or (parser.count - first) % 2:
            raise CommandError(SYNTAX_ERROR)
        if b"nx" in options and b"xx" in options:
            raise CommandError(b"ERR XX and NX options at the same time are not compatible")
        if len(options & {b"nx", b"gt", b"lt"}) > 1:
            raise CommandError(b"ERR GT, LT, and/or NX options at the same time are not compatible")
        if b"incr" in options and parser.count - first > 2:
            raise CommandError(b"ERR INCR option supports a single increment-element pair")
        mode: i64 = (ONLY_NEW if b"nx" in options else 0) | (ONLY_EXISTING if b"xx" in options else 0)
        mode |= (ONLY_BETTER if b"gt" in options else 0) | (ONLY_WORSE if b"lt" in options else 0)
        self._add(mode | (ADD if b"incr" in options else 0), first, b"ch" in options)

    @cfunc
    def _add(self, mode: i64, first: i64, counts_updates: bint) -> None:
        """Score and member pairs from `first` on. The mode takes higher for better."""
        parser: Parser = self._parser
        board: Board | None = self._keyed_board(parser, self.state)
        ruled: bint = board is not None and board.layout.kind == RULED
        if board is not None and ruled:
            mode = mode_under_rules(board.layout, mode)
            if not board.layout.is_plain or board.layout.is_timed or board.layout.feeds:
                self._add_by_rules(board, mode, first, counts_updates)
                return
        self._values.clear(4096)
        argument: i64
        for argument in range(first, parser.count, 2):
            if board is not None and ruled:
                self._values.append_word(board.layout.submitted_value(parser.argument(argument).decode("latin-1")))
            else:
                self._values.append_word(
                    value_of_double(
                        double_in(parser.source, parser.at(argument), parser.length(argument), NOT_A_FLOAT, False)
                    )
                )
            check_length(b"member", parser.length(argument + 1))
            if self.writer.shards.is_full and not mode & ONLY_EXISTING:
                self.writer.shards.check_room(board, parser.argument(argument + 1))
        if check_kind(board, False) is None and not mode & ONLY_EXISTING:
            board = self.create(parser.argument(1), SORTED_SET_LAYOUT)

        counted: i64 = 0
        outcome: i64 = SKIPPED
        if board is not None:
            for argument in range(first + 1, parser.count, 2):
                outcome = self._submit(board, mode, self._values.word(4 * (argument - first - 1)), argument)
                counted += outcome == CREATED or (counts_updates and outcome == UPDATED)
        if not mode & ADD:
            self.reply.integer(counted)
        elif board is None or outcome == SKIPPED:
            self.reply.null(False)
        else:
            self.reply.score(board.layout, board.layout.value_in(self.writer.result_entries, self.writer.result_at))

    @cfunc
    def _add_by_rules(self, board: Board, mode: i64, first: i64, counts_updates: bint) -> None:
        submissions: Submissions = Submissions(self.writer)
        arguments: list[bytes] = self._parser.arguments(first)
        for score, member in zip(arguments[::2], arguments[1::2], strict=True):
            check_length(b"member", len(member))
            submissions.add_played(board, mode, member, Submission("", score.decode("latin-1")))
        outcomes = submissions.apply(True)
        if not mode & ADD:
            self.reply.integer(
                sum([each[3] == CREATED or (counts_updates and each[3] == UPDATED) for each in outcomes])
            )
        elif outcomes[0][3] == SKIPPED:
            self.reply.null(False)
        else:
            self.reply.score(board.layout, board.layout.value_in(Buffer(outcomes[0][2]), 0))

    @cfunc
    @inline
    def _submit(self, board: Board, mode: i64, value: i64, member: i64) -> i64:
        parser: Parser = self._parser
        self._probe.size = 0
        begin_entry(self._probe, board.layout.flags, value ^ board.layout.inversion, 0, parser.length(member))
        self._probe.append_from(parser.source, parser.at(member), parser.length(member))
        try:
            return self.writer.submit(
                board, mode, self.writer.shards.shard_for(self._probe, 0), self._hash(board, member), self._probe, 0
            )
        except Overflow:
            if board.layout.kind == SORTED_SET:
                raise CommandError(b"ERR resulting score is not a number (NaN)") from None
            raise CommandError(b"ERR score: The sum would not fit the board's type.") from None


@cfunc
@inline
def check_kind(board: Board | None, hashed: bint) -> Board | None:
    if board is not None and (board.layout.kind == HASH) != hashed:
        raise CommandError(WRONG_TYPE)
    return board


@cfunc
def mode_under_rules(layout: Layout, mode: i64) -> i64:
    operator = layout.rules.operator
    if layout.inversion == 0 and mode & (ONLY_BETTER | ONLY_WORSE):
        mode ^= ONLY_BETTER | ONLY_WORSE
    if layout.subscore_count:
        raise CommandError(b"ERR this board takes subscores, which only HTTP can send")
    if (operator == "sum") != (mode & ADD != 0):
        advice = b"ZINCRBY" if operator == "sum" else b"ZADD"
        raise CommandError(b"ERR this board's operator is `%b`: use %b" % (operator.encode(), advice))
    if operator == "best" and mode & ONLY_WORSE:
        raise CommandError(b"ERR this board's operator is `best`, so it never takes a worse score")
    return mode | ONLY_BETTER if operator == "best" else mode
