"""Replies that wait for a commit, and the reads among them that are answered at their place in it."""

import logging
from collections.abc import Callable

from cython import bint, cclass, cfunc, declare, final, inline, longlong as i64

from leaderboard import limits

from .buffer import Buffer
from .replay import Replay
from .resp_call import Call, Command
from .resp_parser import Parser
from .resp_reply import Reply
from .view import View

MOST_PLACED_REPLY_BYTES = declare(i64, limits.GATHERED_REPLY_BYTES)
TOO_MANY_REPLIES = b"ERR the replies before this one are too large: send fewer reads at once"


@cfunc
def copy_command(parser: Parser, target: Reply) -> None:
    target.array(parser.count)
    argument: i64
    for argument in range(parser.count):
        target.bulk_from(parser.source, parser.at(argument), parser.length(argument))


@cfunc
@inline
def advance_to_command(parser: Parser) -> None:
    if parser.current == parser.commands:
        parser.fill()
    parser.select(parser.current)


@final
@cclass
class Replies:
    """The replies of one run. Those of reads that follow writes are filled in later."""

    content = declare(bytes, visibility="public")
    count = declare(i64, visibility="readonly")
    has_gaps = declare(bint, visibility="readonly")
    on_finish: Callable[[], None] | None
    _resp3: bint
    _commands: list[Command] | None
    _arguments: Reply
    _places: Buffer  # for each read: its ordinal in the commit, and its offset in `content`

    def __init__(self, resp3: bint) -> None:
        self.content = b""
        self.count = 0
        self.has_gaps = False
        self.on_finish = None
        self._resp3 = resp3
        self._commands = None

    @cfunc
    def leave_gap(self, command: Command, parser: Parser, ordinal: i64, offset: i64) -> None:
        if self._commands is None:
            self._commands = []
            self._arguments = Reply()
            self._places = Buffer()
            self.has_gaps = True
        self._commands.append(command)
        copy_command(parser, self._arguments)
        self._places.append_word(ordinal)
        self._places.append_word(offset)

    def when_finished(self, callback: Callable[[], None]) -> None:
        self.on_finish = callback

    def run(self, view: View, replay: Replay | None) -> None:
        known: Buffer = Buffer(self.content)
        parser: Parser = Parser(self._arguments.take())
        call: Call = Call(Reply(self._resp3))
        whole: Buffer = call.reply.buffer
        copied: i64 = 0
        item: i64 = 0
        command: Command
        for command in self._commands or ():
            if replay is not None:
                replay.advance(self._places.word(item))
            whole.append_from(known, copied, self._places.word(item + 8) - copied)
            copied = self._places.word(item + 8)
            advance_to_command(parser)
            try:
                if whole.size > MOST_PLACED_REPLY_BYTES:
                    call.reply.error(TOO_MANY_REPLIES)
                else:
                    call.run(command, parser, view, None)
            except Exception:  # a read has harmed nothing, and the view must go on
                logging.getLogger("leaderboard").exception("Internal error in a Redis command")
                return
            parser.current += 1
            item += 16
        whole.append_from(known, copied, known.size - copied)
        self.content = call.reply.take()
        self.has_gaps = False

    def finish(self) -> None:
        callback, self.on_finish = self.on_finish, None
        if callback is not None:
            callback()
