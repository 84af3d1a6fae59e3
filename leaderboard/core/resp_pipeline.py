"""One connection's Redis commands, run in order.

A write runs on the shards at once, and its reply is held until the commit. A read that follows a
write cannot use the view yet, so it notes its place among the commit's records, and is answered
when the view reaches that very place. It then sees the writes before it and none after, and a whole
pipeline or MULTI shares one commit.
"""

from typing import Final

from cython import bint, ccall, cclass, cfunc, declare, final, inline, longlong as i64

from leaderboard import limits

from .buffer import Buffer
from .lookahead import Lookahead
from .resp_call import ALONE, LOCAL, READS, TRANSACTS, WRITES_BY_ORDER, Call, Command
from .resp_parser import Parser
from .resp_placed import MOST_PLACED_REPLY_BYTES, TOO_MANY_REPLIES, Replies, advance_to_command, copy_command
from .resp_reply import Reply
from .shards import Shards, Watch
from .state import State
from .view import View
from .writer import Writer

# Why a run stopped.
RAN_ALL: Final = 0
RAN_ENOUGH: Final = 1  # there is more, after the replies are sent and others have had a turn
NEEDS_VIEW: Final = 2
NEEDS_WRITER: Final = 3
NEEDS_ORDER: Final = 4
NEEDS_ALONE: Final = 5
GO_ON: Final = 6

RUN_REPLY_BYTES: Final = 32768
RUN_COMMANDS: Final = 4096
SORTED_IN_PLACE_ENTRIES: Final = 20000


shared_lookahead = declare(Lookahead, Lookahead())


@final
@cclass
class Pipeline:
    parser = declare(Parser, visibility="readonly")
    call = declare(Call, visibility="readonly")
    scopes = declare(i64, visibility="public")  # bits; none before a key is shown
    wrote = declare(bint, visibility="readonly")  # whether the last run must wait for a commit
    _table: dict[bytes, Command]
    _unsupported: frozenset[bytes]
    _reply: Reply
    _replies: Replies | None
    _count: i64
    _name: Buffer  # of the last command looked up
    _command: Command | None
    # For one run.
    _view: View | None
    _view_is_current: bint
    _writer: Writer | None
    _room_bytes: i64
    _refusal: bytes | None
    # Between MULTI and EXEC.
    _queued: list[Command] | None
    _queued_arguments: Reply | None
    _doomed: bint
    _watch: Watch | None
    _watched_shards: Shards | None

    def __init__(self, table: dict[bytes, Command], unsupported: frozenset[bytes], connection: object) -> None:
        self.parser = Parser(b"", False)
        self._reply = Reply()
        self.call = Call(self._reply)
        self.call.connection = connection
        self.scopes = self._count = 0
        self.wrote = self._doomed = False
        self._table = table
        self._unsupported = unsupported
        self._name = Buffer()
        self._command = self._replies = self._queued = self._queued_arguments = None
        self._watch = self._watched_shards = None

    @ccall
    def run(self, view: View | None, is_current: bint, writer: Writer | None, room: i64, refusal: bytes | None) -> i64:
        """Run what can be run now, and say what stopped it. Without a writer, writes get `refusal`, if any."""
        self._view, self._view_is_current = view, is_current
        self._writer, self._room_bytes, self._refusal = writer, room, refusal
        self.wrote = False
        parser: Parser = self.parser
        stop: i64 = GO_ON
        while stop == GO_ON:
            if parser.current == parser.commands:
                if not parser.fill():
                    stop = RAN_ALL
                    break
                self._warm()
            parser.select(parser.current)
            stop = self._step(self._look_up())
            if stop == GO_ON:
                parser.current += 1
                self._count += 1
                if self._reply.buffer.size > RUN_REPLY_BYTES or self._count >= RUN_COMMANDS:
                    stop = RAN_ENOUGH
        self._view = self._writer = None
        self.call.let_go()
        return stop

    @ccall
    def take_bytes(self) -> bytes:
        """The last run's replies, if it did not write."""
        self._count = 0
        return self._reply.take()

    @ccall
    def take_replies(self) -> Replies:
        replies: Replies = self._replies or Replies(self._reply.resp3)
        self._replies = None
        replies.count = self._count
        replies.content = self.take_bytes()
        return replies

    def unfinished_bytes(self) -> int:
        """Of commands that have not run yet."""
        return self.parser.unread_bytes() + (
            0 if self._queued_arguments is None else self._queued_arguments.buffer.size
        )

    def take_command(self) -> tuple[Command, list[bytes]]:
        """The command that stopped the last run, for the caller to answer."""
        self.parser.select(self.parser.current)
        self.parser.current += 1
        command: Command | None = self._look_up()
        assert command is not None
        command.calls += 1
        return command, self.parser.arguments(1)

    @cfunc
    @inline
    def _look_up(self) -> Command | None:
        if not self.parser.is_argument(0, self._name):
            name: bytes = self.parser.argument(0)
            self._name.wrap(name if len(name) < 64 else b"")
            self._command = self._table.get(name) or self._table.get(name.lower())
        return self._command

    @cfunc
    def _warm(self) -> None:
        parser: Parser = self.parser
        self.call.begin_window()
        if parser.commands == 1 or self._queued is not None or self._view is None:
            return
        number: i64
        command: Command | None
        if self._view.directory.is_large():
            for number in range(parser.commands):
                parser.select(number)
                state: State | None = self._state_for(self._look_up())
                if state is not None and parser.count > 1:
                    state.directory.expect_name(parser.source, parser.at(1), parser.length(1))
            self._view.directory.warm_names()
            if self._writer is not None:
                self._writer.shards.directory.warm_names()
        for number in range(parser.commands):
            parser.select(number)
            command = self._look_up()
            self.call.expect(command, parser, self._state_for(command), shared_lookahead)
        shared_lookahead.warm()

    @cfunc
    @inline
    def _state_for(self, command: Command | None) -> State | None:
        """What it would run on now."""
        if command is not None and command.needs == READS:
            return None if self.wrote else self._view
        return None if self._writer is None else self._writer.shards

    @cfunc
    @inline
    def _step(self, command: Command | None) -> i64:
        count: i64 = self.parser.count
        if command is None:
            return self._reject(unknown_command(self.parser.arguments(), self._unsupported))
        if count != command.arity and not 0 < -command.arity <= count:
            return self._reject_arity(command)
        if command.scope & ~self.scopes:
            if self.scopes == 0:
                return self._reject(b"NOAUTH Authentication required.")
            return self._reject(b"NOPERM this key has no permissions to run the '%b' command" % command.name)
        if command.needs == TRANSACTS:
            return self._transact(command)
        if self._queued is not None and command.name not in (b"quit", b"reset"):
            return self._enqueue(command)
        stop: i64 = self._ready_for(command.needs)
        if stop == GO_ON:
            self._execute(command, self.parser)
        return stop

    @cfunc
    @inline
    def _ready_for(self, needs: i64) -> i64:
        if needs == READS:
            return GO_ON if self.wrote or self._view_is_current else NEEDS_VIEW
        if needs == LOCAL or needs == ALONE:
            return GO_ON if needs == LOCAL else NEEDS_ALONE
        if self._writer is None:
            return NEEDS_WRITER if self._refusal is None else GO_ON
        if self._writer.shards.buffered_bytes >= self._room_bytes:
            return NEEDS_WRITER
        if needs == WRITES_BY_ORDER and self._writer.shards.unordered_entries() > SORTED_IN_PLACE_ENTRIES:
            return NEEDS_ORDER
        return GO_ON

    @cfunc
    @inline
    def _execute(self, command: Command, parser: Parser) -> None:
        command.calls += 1
        if command.needs == LOCAL or (command.needs == READS and not self.wrote):
            self.call.run(command, parser, self._view, None)
        elif self._writer is None:
            self._reply.error(self._refusal or b"")
        elif command.needs == READS:
            if self._replies is None:
                self._replies = Replies(self._reply.resp3)
            self._replies.leave_gap(command, parser, self._writer.shards.buffered_records, self._reply.buffer.size)
        else:
            self._start_writing(self._writer)
            self.call.run(command, parser, self._writer.shards, self._writer)

    @cfunc
    @inline
    def _start_writing(self, writer: Writer) -> None:
        if not self.wrote:
            self.wrote = True
            writer.shards.advance_time(writer.shards._clock())

    @cfunc
    def _reject(self, error: bytes) -> i64:
        self._doomed = self._queued is not None
        self._reply.error(error)
        return GO_ON

    @cfunc
    def _reject_arity(self, command: Command) -> i64:
        complaint: bytes = b"wrong number of arguments for '%b' command" % command.name
        if command.name != b"exec":
            return self._reject(b"ERR " + complaint)
        self.end_transaction()
        return self._reject(b"EXECABORT Transaction discarded because of: " + complaint)

    # Transactions

    @cfunc
    def _enqueue(self, command: Command) -> i64:
        assert self._queued is not None and self._queued_arguments is not None
        if command.needs == ALONE:
            return self._reject(b"ERR '%b' is not supported inside MULTI" % command.name)
        if self._queued_arguments.buffer.size > limits.TRANSACTION_BYTES:
            return self._reject(b"ERR a transaction may have %d bytes at most" % limits.TRANSACTION_BYTES)
        if not self._doomed:
            self._queued.append(command)
            copy_command(self.parser, self._queued_arguments)
        self._reply.buffer.append(b"+QUEUED\r\n")
        return GO_ON

    @cfunc
    def _transact(self, command: Command) -> i64:
        if command.name == b"watch":
            return self._start_watching(command)
        if command.name == b"multi" and self._queued is not None:
            self._reply.error(b"ERR MULTI calls can not be nested")
        elif command.name == b"multi":
            self._queued, self._queued_arguments = [], Reply()
            self._reply.value("OK")
        elif self._queued is None:
            self._reply.error(b"ERR %b without MULTI" % command.name.upper())
        elif command.name == b"discard":
            self.end_transaction()
            self._reply.value("OK")
        elif self._doomed:
            self.end_transaction()
            self._reply.error(b"EXECABORT Transaction discarded because of previous errors.")
        else:
            return self._run_transaction(command)
        command.calls += 1
        return GO_ON

    @cfunc
    def _start_watching(self, command: Command) -> i64:
        """It counts as a write, so that the reads after it see all that the shards hold."""
        stop: i64 = self._ready_for(TRANSACTS)
        if self._queued is not None:
            self._reply.error(b"ERR WATCH inside MULTI is not allowed")
        elif stop != GO_ON:
            return stop
        elif self._writer is None:
            self._reply.error(self._refusal or b"")
        else:
            if self._watch is None or self._watched_shards is None:
                self._watch, self._watched_shards = Watch(), self._writer.shards
            names: list[bytes] = self.parser.arguments(1)
            if len(self._watch.names) + len(names) > limits.WATCHED_KEYS:
                self._reply.error(b"ERR a connection may watch %d keys at most" % limits.WATCHED_KEYS)
                return GO_ON
            self._start_writing(self._writer)
            if self._watched_shards is self._writer.shards:
                for name in names:
                    self._watched_shards.watch(self._watch, name[: limits.ID_BYTES + 1])
            self._reply.value("OK")
        command.calls += 1
        return GO_ON

    @cfunc
    def _run_transaction(self, command: Command) -> i64:
        assert self._queued is not None and self._queued_arguments is not None
        queued: list[Command] = self._queued
        needs: i64 = TRANSACTS if self._watch is not None else READS
        each: Command
        for each in queued:
            if each.needs != READS and each.needs != LOCAL and needs != WRITES_BY_ORDER:
                needs = each.needs
        stop: i64 = self._ready_for(needs)
        if stop != GO_ON:
            return stop
        command.calls += 1
        parser: Parser = Parser(self._queued_arguments.take())
        if needs != READS and self._writer is not None:
            self._start_writing(self._writer)
        tripped: bint = self._is_tripped()
        self.end_transaction()
        if needs != READS and self._writer is None:
            self._reply.error(self._refusal or b"")
        elif tripped:
            self._reply.null(True)
        else:
            self.call.begin_window()
            self._reply.array(len(queued))
            for each in queued:
                advance_to_command(parser)
                if self._reply.buffer.size > MOST_PLACED_REPLY_BYTES and each.needs in (READS, LOCAL):
                    self._reply.error(TOO_MANY_REPLIES)
                else:
                    self._execute(each, parser)
                parser.current += 1
        return GO_ON

    @cfunc
    def _is_tripped(self) -> bint:
        if self._watch is None or self._writer is None:
            return False
        for name in self._watch.names:
            self._writer.shards.board(name)  # an expiry that is due trips it too
        return self._watch.tripped or self._watched_shards is not self._writer.shards

    @ccall
    def unwatch(self) -> None:
        if self._watch is not None and self._watched_shards is not None:
            self._watched_shards.unwatch(self._watch)
        self._watch = self._watched_shards = None

    @ccall
    def end_transaction(self) -> None:
        self.unwatch()
        self._queued = self._queued_arguments = None
        self._doomed = False


@cfunc
def unknown_command(arguments: list[bytes], unsupported: frozenset[bytes]) -> bytes:
    if arguments[0].lower() in unsupported:
        return b"ERR unknown command '%b': this Redis command is not supported by leaderboard-engine" % arguments[0]
    arguments = [argument[:128].partition(b"\0")[0] for argument in arguments[:129]]  # Redis prints C strings
    shown: bytes = b""
    for argument in arguments[1:]:
        if len(shown) < 128:
            shown += b"'%b' " % argument[: 128 - len(shown)]
    if not shown:
        return b"ERR unknown command '%b'" % arguments[0]
    return b"ERR unknown command '%b', with args beginning with: %b" % (arguments[0], shown)
