"""What a scenario can ask of any server, be it this one or a peer."""

import math
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator

from . import dialects
from .dialects import Dialect, Volley, command
from .errors import Failed
from .generator import READ_BYTES, Endpoint, Protocol, closed_loop, connected
from .processes import Program
from .stats import Scrape
from .workloads import Population

LOADING_CLIENTS = 4
BATCH_SCORES = 1_000
READ_BACK_ENTRIES = 10_000

_MEMBER_AND_SCORE = re.compile(rb"\$\d+\r\n([^\r]+)\r\n\$\d+\r\n([^\r]+)\r\n")
_END_OF_REPLIES = b"end of replies"


class Side(ABC):
    name: str
    program: Program | None = None  # None if the load test did not start it
    held: tuple[Population, Protocol] | None = None
    points = 0  # the sum of all acknowledged writes

    @abstractmethod
    def endpoint(self, protocol: Protocol) -> Endpoint:
        """Raises Skipped if it does not speak the protocol."""

    @abstractmethod
    def dialect(self, protocol: Protocol) -> Dialect: ...

    @abstractmethod
    def pids(self) -> dict[str, int]:
        """The processes whose CPU time counts, by their part."""

    @abstractmethod
    def clear(self, protocol: Protocol) -> None:
        """Removes all entries, and gets ready to take new ones over the protocol."""

    @abstractmethod
    def checkpoint(self) -> None:
        """Returns once it is written."""

    @abstractmethod
    def checkpoint_volley(self) -> Volley:
        """Starts one from within the generator's loop."""

    @abstractmethod
    def catch_up(self) -> None:
        """Returns once reads show every acknowledged write."""

    def scrape(self) -> Scrape | None:
        return None

    def hold(self, population: Population, protocol: Protocol) -> None:
        """Loads the population, unless the last scenario left it there."""
        if self.held != (population, protocol):
            self.held = None
            self.clear(protocol)
            self.load(population, protocol)

    def load(self, population: Population, protocol: Protocol) -> None:
        self.fill(population, protocol)
        self.held = population, protocol

    def fill(self, population: Population, protocol: Protocol, dialect: Dialect | None = None) -> None:
        """Loads it without offering it to later scenarios."""
        with connected(self.endpoint(protocol), LOADING_CLIENTS) as clients:
            source = dialects.volleys(dialect or self.dialect(protocol), population.loading(), BATCH_SCORES)
            self.points = closed_loop(clients, source, math.inf).points
        self.catch_up()

    def read_back(self, population: Population, protocol: Protocol) -> Iterator[tuple[bytes, float]]:
        """Every player and score."""
        size = population.board_size
        spans = [
            command(b"ZRANGE", population.board(entry), b"%d" % at, b"%d" % (at + READ_BACK_ENTRIES - 1), b"WITHSCORES")
            for entry in range(0, population.entries, size)
            for at in range(0, size + 1, READ_BACK_ENTRIES)
        ]
        step = max(READ_BACK_ENTRIES // size, 1)
        with self.endpoint("resp").connect() as connection:
            for first in range(0, len(spans), step):
                connection.sendall(b"".join(spans[first : first + step]) + command(b"ECHO", _END_OF_REPLIES))
                replies = bytearray()
                while not replies.endswith(_END_OF_REPLIES + b"\r\n"):
                    if not (data := connection.recv(READ_BYTES)):
                        raise Failed(f"{self.name} closed the connection.")
                    replies += data
                yield from [(player, float(score)) for player, score in _MEMBER_AND_SCORE.findall(bytes(replies))]

    def check_totals(self) -> None:
        assert self.held is not None
        self.check_board(*self.held, self.points)

    def check_board(self, population: Population, protocol: Protocol, points: int) -> None:
        scores = [score for _, score in self.read_back(population, protocol)]
        if (len(scores), sum(scores)) != (population.entries, points):
            raise Failed(
                f"{self.name} holds {sum(scores):,.0f} points in {len(scores):,} entries, "
                f"but acknowledged {points:,} in {population.entries:,}."
            )
