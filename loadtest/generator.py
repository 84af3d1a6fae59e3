"""Sends prepared bytes and counts the replies.

The generator shares its cores with the server, so it encodes nothing and parses no more than it must to
find the end of a reply and to notice a refusal. A connection has one volley under way at a time.
"""

import re
import select
import selectors
import socket
import time
from array import array
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Literal

from .dialects import Volley, command
from .errors import Failed, Skipped

Protocol = Literal["resp", "http"]

PATIENCE_SECONDS = 30.0
READ_BYTES = 64 * 1024
OVERRUN_SECONDS = 2.0  # how long after the end of a turn its only volley may be due
PLANNED_AT_MOST = 20_000_000  # an open loop holds its whole schedule in memory

_MINUS = ord("-")
_WEBDIS_REFUSAL = re.compile(rb'\{"[A-Z]+":(?:null|\[false)')  # it comes with the status 200


@dataclass(frozen=True)
class Endpoint:
    protocol: Protocol
    host: str
    port: int
    password: str | None = None

    def connect(self) -> socket.socket:
        connection = socket.create_connection((self.host, self.port), PATIENCE_SECONDS)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        if self.password:
            connection.sendall(command(b"AUTH", self.password.encode()))
            if not (reply := connection.recv(READ_BYTES)).startswith(b"+OK"):
                connection.close()
                raise _refused(reply)
        return connection


class Client:
    __slots__ = ("awaited", "head", "since", "socket")

    def __init__(self, connection: socket.socket) -> None:
        connection.setblocking(False)
        self.socket = connection
        self.awaited = 0  # lines of RESP, or bytes of an HTTP reply whose head has come
        self.head = b""
        self.since = 0.0

    def send(self, data: bytes, lines: int, since: float) -> None:
        self.awaited = lines
        self.since = since
        sent = self.socket.send(data)
        if sent < len(data):
            self.socket.settimeout(PATIENCE_SECONDS)
            self.socket.sendall(data[sent:])
            self.socket.setblocking(False)

    def receive(self) -> bool:
        """Whether the volley is now answered in full."""
        raise NotImplementedError


class RespClient(Client):
    __slots__ = ()

    def receive(self) -> bool:
        data = self.socket.recv(READ_BYTES)
        # Errors and nils have a minus. The scores and ids that workloads read have none.
        if _MINUS in data or not data:
            raise _refused(data[max(data.find(b"-") - 1, 0) :])
        self.awaited = awaited = self.awaited - data.count(b"\n")
        return not awaited or _unfinished(awaited)


class HttpClient(Client):
    __slots__ = ()

    def receive(self) -> bool:
        data = self.socket.recv(READ_BYTES)
        if not data:
            raise _refused(data)
        if self.awaited:
            self.awaited -= len(data)
            return not self.awaited or _unfinished(self.awaited)
        if self.head:
            data, self.head = self.head + data, b""
        body = data.find(b"\r\n\r\n") + 4
        if body == 3:
            self.head = data
            return False
        length = data.find(b"ength: ", 0, body) + 7
        if not data.startswith(b"HTTP/1.1 2") or length == 6 or _WEBDIS_REFUSAL.match(data, body):
            if data.startswith(b"HTTP/1.1 204"):
                return True
            raise _refused(data[: data.find(b"\r")] + b" " + data[body:])
        self.awaited = awaited = body + int(data[length : data.find(b"\r", length)]) - len(data)
        return not awaited or _unfinished(awaited)


def _unfinished(awaited: int) -> bool:
    if awaited < 0:
        raise Failed("The server sent more than it was asked for.")
    return False


def _refused(reply: bytes) -> Failed:
    return Failed(f"The server answered {reply[:300]!r}." if reply else "The server closed the connection.")


def _silent() -> Failed:
    return Failed(f"No reply came for {PATIENCE_SECONDS:.0f} seconds.")


@contextmanager
def connected(endpoint: Endpoint, count: int) -> Iterator[list[Client]]:
    kind = RespClient if endpoint.protocol == "resp" else HttpClient
    with ExitStack() as stack:
        yield [kind(stack.enter_context(endpoint.connect())) for _ in range(count)]


@dataclass
class Tally:
    """All of it was acknowledged: a run ends only when its last volley is answered."""

    operations: int
    points: int
    started: float
    latencies: Sequence[float]


def closed_loop(clients: Sequence[Client], source: Iterator[Volley], seconds: float) -> Tally:
    """Each client sends again as soon as it is answered, until the time or the source runs out."""
    clock = time.perf_counter
    latencies = array("d")
    operations = points = waiting = 0
    with selectors.DefaultSelector() as selector:
        started = clock()
        deadline = started + seconds
        for client, (data, lines, count, worth) in zip(clients, source, strict=False):
            selector.register(client.socket, selectors.EVENT_READ, client)
            client.send(data, lines, clock())
            operations += count
            points += worth
            waiting += 1
        while waiting:
            if not (ready := selector.select(PATIENCE_SECONDS)):
                raise _silent()
            for key, _ in ready:
                client = key.data
                if not client.receive():
                    continue
                now = clock()
                latencies.append(now - client.since)
                if now < deadline and (volley := next(source, None)):
                    data, lines, count, worth = volley
                    client.send(data, lines, now)
                    operations += count
                    points += worth
                else:
                    waiting -= 1
    return Tally(operations, points, started, latencies)


@dataclass
class Stream:
    """Volleys that are due at set times, whether or not the server keeps up."""

    clients: list[Client]
    source: Iterator[Volley]
    due: Sequence[float]  # seconds from the start, rising
    sent: int = 0
    operations: int = 0
    points: int = 0
    answers: list[tuple[float, float]] = field(default_factory=list)  # when each was due, and when it was answered

    def latencies(self) -> list[float]:
        return [answered - due for due, answered in self.answers]


def open_loop(streams: Sequence[Stream]) -> float:
    """Latency counts from when a volley was due, so a wait for a free connection is part of it. Returns the start.

    What is still unsent long after the end is dropped. This uses select, because epoll sleeps in whole milliseconds.
    """
    clock = time.perf_counter
    lanes = [(stream, deque(stream.clients)) for stream in streams]
    busy: dict[int, tuple[Client, Stream, deque[Client]]] = {}
    give_up = max(stream.due[-1] for stream in streams) + PATIENCE_SECONDS
    started = clock()
    while True:
        now = clock() - started
        wake = None
        for stream, free in lanes:
            while free and stream.sent < len(stream.due) and now < give_up:
                due = stream.due[stream.sent]
                if due > now:
                    wake = due if wake is None else min(wake, due)
                    break
                data, lines, count, worth = next(stream.source)
                client = free.pop()
                client.send(data, lines, due)
                busy[client.socket.fileno()] = client, stream, free
                stream.sent += 1
                stream.operations += count
                stream.points += worth
        if wake is None and not busy:
            return started
        ready, _, _ = select.select(
            busy, (), (), PATIENCE_SECONDS if wake is None else max(wake + started - clock(), 0)
        )
        if wake is None and not ready:
            raise _silent()
        for descriptor in ready:
            client, stream, free = busy[descriptor]
            if client.receive():
                stream.answers.append((client.since, clock() - started))
                del busy[descriptor]
                free.append(client)


def check_plan_size(count: float) -> None:
    if count > PLANNED_AT_MOST:
        raise Skipped(f"It would plan {count:,.0f} requests; {PLANNED_AT_MOST:,} fit. Lower --rate or --duration.")


def check_pace(volleys_per_second: float, seconds: float) -> None:
    if (apart := 1 / volleys_per_second) > seconds + OVERRUN_SECONDS:
        raise Skipped(f"At this rate a batch or a pipeline takes {apart:,.0f} s to fill. Raise --rate or --duration.")


def paced(clients: list[Client], source: Iterator[Volley], seconds: float, volleys_per_second: float) -> Tally:
    count = max(round(seconds * volleys_per_second), 1)
    check_plan_size(count)
    check_pace(volleys_per_second, seconds)
    stream = Stream(clients, source, [(number + 1) / volleys_per_second for number in range(count)])
    started = open_loop([stream])
    return Tally(stream.operations, stream.points, started, stream.latencies())
