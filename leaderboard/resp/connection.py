"""A Redis client's connection: feeds its pipeline, waits for what that needs, and sends replies in order."""

import asyncio
import itertools
from collections import deque
from collections.abc import Awaitable, Callable
from typing import Any, cast

from leaderboard import limits
from leaderboard.core.resp_pipeline import (
    NEEDS_ALONE,
    NEEDS_ORDER,
    NEEDS_VIEW,
    NEEDS_WRITER,
    RAN_ALL,
    Pipeline,
)
from leaderboard.core.resp_placed import Replies
from leaderboard.core.resp_reply import CommandError
from leaderboard.door import DOOR
from leaderboard.engine.access import ADMIN, Access, Caller
from leaderboard.engine.committer import VIEW_SECONDS, outcome_unknown
from leaderboard.engine.context import log
from leaderboard.engine.game import Game
from leaderboard.engine.games import DEFAULT_GAME, Games
from leaderboard.errors import OutcomeUnknown, Problem, Unavailable

from .parting import Parting
from .table import COMMANDS, scope_bits
from .unsupported import UNSUPPORTED

WAITING_INPUT_BYTES = 1024 * 1024
WAITING_RUNS = 64
UNREAD_SECONDS = 10
PLACED_READ_SECONDS = 10
VIEW_WAIT_SECONDS = 10
STRANGER_SECONDS = 60
STRANGER_REPLY_BYTES = 64 * 1024
DRAIN_SECONDS = 10


def error_line(problem: Problem) -> bytes:
    if problem.code == "not_owner":
        return b"READONLY You can't write against a read only replica."
    if isinstance(problem, OutcomeUnknown):
        return b"UNCONFIRMED Postgres did not confirm the commit, so this may or may not count."
    return b"%b %b" % (b"TRYAGAIN" if isinstance(problem, Unavailable) else b"ERR", problem.detail.encode())


class RespServer:
    def __init__(self, games: Games, access: Access) -> None:
        self.games = games
        self.access = access
        self.connections: set[Connection] = set()
        self.ids = itertools.count(1)
        self.seconds = 0  # a coarse clock, so that no command needs a timer
        self.outbox = games.context.outbox
        self.closing = False
        self.watched: set[Connection | Parting] = set()  # those with a deadline
        self._tick()

    def pass_second(self) -> None:
        self.seconds += 1
        for connection in list(self.watched):
            connection.check_deadlines()

    def _tick(self) -> None:
        self.pass_second()
        self._timer = asyncio.get_running_loop().call_later(1, self._tick)

    async def drain(self) -> None:
        """Answer the commands under way, then close every connection."""
        self.closing = True
        until = self.seconds + DRAIN_SECONDS
        while self.seconds < until and any(connection.held for connection in self.connections):
            await asyncio.sleep(0.01)
        self._timer.cancel()
        self.outbox.flush()
        for connection in self.connections | self.watched:
            connection.transport.close()


class Held:
    """A run's replies, until its commit is confirmed and its reads are filled in."""

    __slots__ = ("committed", "connection", "deadline", "replies")

    def __init__(self, connection: "Connection", replies: Replies, committed: bool) -> None:
        self.connection = connection
        self.replies = replies
        self.committed = committed
        self.deadline = 0

    def on_commit(self, outcome: int | Unavailable) -> None:
        if not isinstance(outcome, int):
            self.fail()
            return
        self.committed = True
        connection = self.connection
        connection.floor = max(connection.floor, outcome)
        if self.replies.has_gaps:
            self.deadline = connection.server.seconds + PLACED_READ_SECONDS
            connection.server.watched.add(connection)
        connection.send_held()

    def on_reads(self) -> None:
        if self.replies.has_gaps:
            self.fail()
        else:
            self.connection.send_held()

    def fail(self) -> None:
        count = self.replies.count
        self.replies = Replies(False)
        self.replies.content = b"-%b\r\n" % error_line(outcome_unknown()) * count
        self.committed = True
        self.connection.send_held()


class Connection(asyncio.Protocol):
    def __init__(self, server: RespServer) -> None:
        self.server = server
        self.id = next(server.ids)
        self.pipeline = Pipeline(COMMANDS, UNSUPPORTED, self)
        self.caller: Caller | None = None
        self.game: Game | None = None
        self.database = 0
        self.labels: dict[bytes, bytes] = {}  # what the client says of itself
        self.held: deque[Held] = deque()
        self.floor = 0  # the version that the next read must see
        self.connected_at = server.seconds
        self._key = b""
        self._key_checked_at = (0, 0)
        self._waiting: asyncio.Task[None] | None = None
        self._stalled = False  # until the held replies are sent
        self._unread: tuple[int, int] | None = None  # bytes that the client has not taken, and since when
        self._paused = False
        self._input_ended = False
        self._ended = False

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        self.server.connections.add(self)
        has_room = DOOR.enter(self.transport)
        self.start_afresh()
        if not has_room:
            self.close_with(b"ERR max number of clients reached")

    def connection_lost(self, error: Exception | None) -> None:
        self._ended = True
        DOOR.leave(self.transport)
        self.server.connections.discard(self)
        self.server.watched.discard(self)
        self.pipeline.end_transaction()
        self.pipeline.call.connection = None

    def eof_received(self) -> bool:
        self._input_ended = True
        self._advance()
        return True

    def pause_writing(self) -> None:
        self._unread = (self.transport.get_write_buffer_size(), self.server.seconds)
        self.server.watched.add(self)

    def resume_writing(self) -> None:
        self._unread = None
        asyncio.get_running_loop().call_soon(self._advance)

    def check_deadlines(self) -> None:
        now = self.server.seconds
        if self.held:
            if self.held[0].replies.has_gaps and 0 < self.held[0].deadline < now:
                self.held[0].fail()
        elif self._waiting:
            pass
        elif self._unread is not None:
            if (size := self.transport.get_write_buffer_size()) < self._unread[0]:
                self._unread = (size, now)
            elif now - self._unread[1] > UNREAD_SECONDS:
                log.warning("Closing Redis client %d, which has left %d bytes of replies unread", self.id, size)
                self.close_with(b"ERR too many replies were left unread, so no later command has run")
        elif self.caller is not None:
            self.server.watched.discard(self)
        elif now - self.connected_at > STRANGER_SECONDS:
            self.close_with(b"NOAUTH Authentication required.")

    def close_with(self, error: bytes) -> None:
        """No reply may be held. Nothing more runs."""
        if error:
            self._say(CommandError(error))
        self.server.outbox.flush()
        self._pause(False)
        self.connection_lost(None)
        if not self.transport.is_closing():
            self.server.watched.add(Parting(self.transport, self._input_ended, self.server.watched.discard))

    def _abort(self) -> None:
        self._ended = True
        self.transport.abort()

    # Who is calling

    def start_afresh(self) -> None:
        self.pipeline.end_transaction()
        self.pipeline.call.reply.resp3 = False
        self.labels.pop(b"name", None)
        self.connected_at = self.server.seconds
        self.server.watched.add(self)
        self.admit(ADMIN if self.server.access.open_to_all else None, b"")
        self.select(0, self.server.games.loaded(DEFAULT_GAME))

    def admit(self, caller: Caller | None, key: bytes) -> None:
        self.caller, self._key = caller, key
        self._key_checked_at = (0, 0)
        if caller is not None:
            DOOR.recognise(self.transport)
        # Some clients send a whole pipeline before they read, so replies may pile up this far.
        most = limits.UNREAD_REPLY_BYTES if caller else STRANGER_REPLY_BYTES
        self.transport.set_write_buffer_limits(most, most // 2)
        self.pipeline.scopes = scope_bits(caller.scopes) if caller else 0
        self.pipeline.parser.trusted = caller is not None
        self.pipeline.call.is_admin = caller is not None and "admin" in caller.scopes

    def select(self, database: int, game: Game | None) -> None:
        self.database, self.game = database, game
        self.floor = game.acknowledged_version() if game else 0

    def game_name(self) -> str:
        if self.caller is not None and self.caller.game is not None:
            return self.caller.game.name
        return f"db{self.database}" if self.database else DEFAULT_GAME

    def _check_key(self, game: Game) -> None:
        """A key that is revoked stops working on open connections too."""
        state = (game.replica.generation, game.replica.view.changes)
        if state != self._key_checked_at or game.closed:
            self._key_checked_at = state
            if self.server.access.recognise(self._key) is None:
                self.admit(None, b"")

    # Running

    def data_received(self, data: bytes) -> None:
        self.pipeline.parser.feed(data)
        if self.game is not None:
            self.floor = self.game.acknowledged_version()
        self._advance()

    def _advance(self, refusal: bytes | None = None) -> None:
        pipeline, game = self.pipeline, self.game
        if self._waiting or self._stalled or self._unread or self.server.closing or self._ended:
            self._pause(pipeline.parser.unread_bytes() > WAITING_INPUT_BYTES)
            return
        if self.caller is not ADMIN and self.caller is not None and self.caller.game is not None:
            self._check_key(self.caller.game)
        owner = None
        try:
            if game is None or game.closed:
                stop = pipeline.run(None, False, None, 0, refusal)
            else:
                owner = game.owner
                writer = owner.writer if owner is not None and owner.committer.has_room() else None
                is_current = game.replica.version >= self.floor and not self.held
                stop = pipeline.run(
                    game.replica.view, is_current, writer, owner.committer.room_bytes if owner else 0, refusal
                )
        except Exception as error:
            if pipeline.wrote:
                self.server.games.context.on_broken_invariant("a Redis command", error)
            log.error("Internal error in a Redis command", exc_info=error)
            self._abort()
            return
        if pipeline.wrote and owner is not None:
            held = Held(self, pipeline.take_replies(), False)
            self.held.append(held)
            owner.committer.join(held.on_commit)
            self._stalled = len(self.held) >= WAITING_RUNS
            if held.replies.has_gaps:
                held.replies.when_finished(held.on_reads)
                owner.committer.open.reads.append(held.replies)
                self._stalled = True  # nobody knows yet how large these replies are
        elif self.held:
            self.held.append(Held(self, pipeline.take_replies(), True))
            self._stalled = len(self.held) >= WAITING_RUNS
        else:
            self.server.outbox.send(self.transport, pipeline.take_bytes())
        if stop != RAN_ALL or self._input_ended or pipeline.parser.failure is not None:
            self._get_past(stop)
        elif self._paused:
            self._pause(False)

    def _pause(self, paused: bool) -> None:
        if paused != self._paused and not (self._ended or self.transport.is_closing() or self._input_ended):
            self._paused = paused
            (self.transport.pause_reading if paused else self.transport.resume_reading)()

    def send_held(self) -> None:
        held = self.held
        while held and held[0].committed and not held[0].replies.has_gaps:
            self.server.outbox.send(self.transport, held.popleft().replies.content)
        if self._stalled and not held:
            self._stalled = False
            asyncio.get_running_loop().call_soon(self._advance)

    def _get_past(self, stop: int) -> None:
        if self.held and stop in (RAN_ALL, NEEDS_VIEW, NEEDS_ALONE):
            self._stalled = True
        elif stop == RAN_ALL:
            self.close_with(self.pipeline.parser.failure or b"")
        else:
            self._waiting = asyncio.create_task(self._wait_for(stop))

    async def _wait_for(self, stop: int) -> None:
        refusal = None
        try:
            if stop == NEEDS_ALONE:
                await self._answer_alone()
            elif stop == NEEDS_VIEW:
                await self._wait_for_view(await self.open_game())
            elif stop in (NEEDS_WRITER, NEEDS_ORDER):
                owner = await (await self.open_game()).require_owner()
                await (owner.order_shards() if stop == NEEDS_ORDER else owner.committer.room())
        except Problem as problem:
            refusal = error_line(problem)
            if stop == NEEDS_VIEW:
                self.pipeline.take_command()
                self.pipeline.end_transaction()
                self._say(CommandError(refusal))
        except Exception as error:
            log.error("Internal error in a Redis command", exc_info=error)
            self._abort()
        self._waiting = None
        self._advance(refusal)

    async def _wait_for_view(self, game: Game) -> None:
        """A reply cannot say that it is stale, so only the loss of Postgres excuses an old one."""
        until = self.server.seconds + VIEW_WAIT_SECONDS
        while game.replica.version < self.floor:
            if game.closed or not game.context.lease.is_held():
                self.floor = 0
            elif self.server.seconds > until:
                raise Unavailable("not_current", "This node has not yet applied the writes before this read.")
            else:
                await game.replica.reach(self.floor, VIEW_SECONDS)

    async def open_game(self) -> Game:
        """The selected game, which is made if this is its first use."""
        if self.game is not None and not self.game.closed:
            return self.game
        games, name = self.server.games, self.game_name()
        if games.loaded(name) is None and self.caller is ADMIN and self.database:
            await games.create(name)
        game = await games.named(name)
        self.select(self.database, game)
        return game

    async def _answer_alone(self) -> None:
        command, arguments = self.pipeline.take_command()
        handler = cast(Callable[..., Awaitable[Any]], command.handler)
        try:
            self._say(await handler(self, *arguments))
        except CommandError as error:
            self._say(error)
        except Problem as problem:
            self._say(CommandError(error_line(problem)))
        if command.name == b"quit":
            self.close_with(b"")

    def _say(self, value: Any) -> None:
        reply = self.pipeline.call.reply
        if isinstance(value, CommandError):
            reply.error(value.args[0])
        else:
            reply.value(value)
        self.server.outbox.send(self.transport, reply.take())
