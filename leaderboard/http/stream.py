"""The top of a board as Server-Sent Events.

All who ask the same of a board share one feed, which renders once and writes the same bytes to each.
An event is the whole page, so any may be skipped: a listener that has yet to take the last one gets
nothing more, and no connection ever holds more than one.
"""

import asyncio
import time
from dataclasses import dataclass
from functools import partial
from typing import cast

from leaderboard import limits
from leaderboard.core.submissions import board_named
from leaderboard.engine import reads, selection
from leaderboard.engine.access import Caller, bad_key
from leaderboard.engine.claims import deleted
from leaderboard.engine.context import log
from leaderboard.engine.game import Game
from leaderboard.engine.readable import Readable
from leaderboard.errors import Problem, Unavailable

from .answers import B
from .board_routes import ranking_route
from .messages import Response, problem_response
from .routing import Call, Media

PAUSE_SECONDS = 0.05  # the least between two events
# How often a feed looks when nothing is written, and how often a new total alone is worth an event.
IDLE_SECONDS = 1.0
KEEP_ALIVE_SECONDS = 15.0
LISTENERS_PER_SLICE = 100

HEADERS = b"content-type: text/event-stream\r\ncache-control: no-store\r\nx-accel-buffering: no\r\n"


class StreamQuery(selection.Selection, frozen=True):
    limit: reads.Limit = 100


@dataclass(frozen=True, slots=True)
class Event:
    content: bytes
    gist: bytes  # stands for all of it but the total and the version
    total: int


@dataclass(frozen=True, slots=True)
class Topic:
    game: Game
    board: str
    query: StreamQuery

    def render(self, ranking: Readable) -> Event:
        game, view, version = self.game, self.game.replica.view, self.game.replica.version
        board = board_named(view, self.board)
        page = game.pages.page(ranking, reads.page_span(ranking, reads.PageQuery(limit=self.query.limit)))
        is_stale = not game.can_vouch() or view.is_behind_clock(board)
        period = selection.period_number(board, self.query.period)
        state = b'"period":%d,"stale":%b' % (period, b"true" if is_stale else b"false")
        content = b'id: %d\ndata: %b%d,"version":%d,%b}\n\n' % (version, page.opening, ranking.count, version, state)
        return Event(content, page.digest + state, ranking.count)


@dataclass(eq=False, slots=True)
class Listener:
    transport: asyncio.Transport
    caller: Caller
    gist: bytes = b""
    total: int = 0
    written_at: float = 0.0

    def send(self, event: Event, now: float) -> None:
        self.transport.write(event.content)
        self.gist, self.total, self.written_at = event.gist, event.total, now

    def end(self, problem: Problem) -> None:
        if self.transport.get_write_buffer_size():
            self.transport.abort()
        elif not self.transport.is_closing():
            self.transport.write(b"event: end\ndata: %b\n\n" % problem_response(problem)[2])
            self.transport.close()


class Feed:
    """It lives as long as it has listeners."""

    def __init__(self, topic: Topic) -> None:
        self._topic = topic
        self._metrics = topic.game.context.metrics
        self._listeners: set[Listener] = set()
        topic.game.context.spawn(self._run(), "stream")

    def add(self, listener: Listener) -> None:
        self._listeners.add(listener)
        self._metrics.stream_listeners.inc()

    def _remove(self, listener: Listener) -> None:
        self._listeners.remove(listener)
        self._metrics.stream_listeners.dec()

    async def _run(self) -> None:
        replica = self._topic.game.replica
        ending: Problem = Unavailable("not_ready", "This node is stopping. Connect again.")
        try:
            while self._listeners:
                version = replica.version
                await asyncio.sleep(await self._publish())
                await replica.reach(version + 1, IDLE_SECONDS)
        except Problem as problem:
            ending = problem
        except Exception:
            log.exception("Internal error in a stream")
            ending = Problem("internal_error", "The server failed. Its log has the cause.")
        finally:
            del FEEDS[self._topic]
            for listener in list(self._listeners):
                self._remove(listener)
                listener.end(ending)

    async def _publish(self) -> float:
        """Returns how long to rest: as long as it worked, so that a crowd leaves time for requests."""
        topic, started = self._topic, time.monotonic()
        if topic.game.closed:
            raise deleted()
        listeners = list(self._listeners)  # whoever comes later has seen something newer
        found = selection.read(topic.game, topic.board, topic.query, topic.render)
        event = found if isinstance(found, Event) else await found
        for start in range(0, len(listeners), LISTENERS_PER_SLICE):
            now = time.monotonic()
            for listener in listeners[start : start + LISTENERS_PER_SLICE]:
                if not self._serve(listener, event, now):
                    self._remove(listener)
            await asyncio.sleep(0)
        # A closed period is read from Postgres, and hardly ever changes.
        return max(time.monotonic() - started, PAUSE_SECONDS if event is found else IDLE_SECONDS)

    def _serve(self, listener: Listener, event: Event, now: float) -> bool:
        """False once the listener is gone."""
        transport, silence = listener.transport, now - listener.written_at
        if transport.is_closing():
            return False
        if listener.caller.is_revoked():
            listener.end(bad_key())
            return False
        if transport.get_write_buffer_size():
            if silence > limits.SLOW_LISTENER_SECONDS:
                self._metrics.stream_dropped.inc()
                transport.abort()
                return False
        elif event.gist != listener.gist or (event.total != listener.total and silence >= IDLE_SECONDS):
            listener.send(event, now)
        elif silence >= KEEP_ALIVE_SECONDS:
            transport.write(b": keep-alive\n\n")
            listener.written_at = now
        return True


FEEDS: dict[Topic, Feed] = {}


def _subscribe(topic: Topic, caller: Caller, first: Event, transport: asyncio.Transport) -> None:
    listener = Listener(transport, caller)
    listener.send(first, time.monotonic())
    if topic not in FEEDS:
        FEEDS[topic] = Feed(topic)
    FEEDS[topic].add(listener)


@ranking_route(f"GET {B}/stream", StreamQuery, reply=Media("text/event-stream"))
def stream_top(call: Call, ranking: Readable) -> Response:
    topic = Topic(call.game, call.names[1], call.query)
    return cast(Response, (200, HEADERS, partial(_subscribe, topic, call.caller, topic.render(ranking))))
