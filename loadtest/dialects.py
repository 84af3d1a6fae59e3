"""Operations as the bytes that each kind of server takes."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from .workloads import Operation

# What a client sends before it waits: the bytes, the lines of their RESP replies, the operations, the points written.
Volley = tuple[bytes, int, int, int]
Dialect = Callable[[Sequence[Operation]], Volley]

TOP_SIZES = {"top10": 10, "top100": 100}
AROUND_SIZE = 11


def volleys(dialect: Dialect, operations: Iterable[Operation], size: int) -> Iterator[Volley]:
    remaining = iter(operations)
    while group := list(itertools.islice(remaining, size)):
        yield dialect(group)


def command(*words: bytes) -> bytes:
    return b"*%d\r\n" % len(words) + b"".join([b"$%d\r\n%b\r\n" % (len(word), word) for word in words])


def resp(operations: Sequence[Operation]) -> Volley:
    """For this server, Redis and Valkey alike."""
    parts = []
    lines = points = 0
    for kind, board, player, number in operations:
        if kind == "add" or kind == "set":
            name, score = b"$7\r\nZINCRBY" if kind == "add" else b"$4\r\nZADD", b"%d" % number
            parts.append(
                b"*4\r\n%b\r\n$%d\r\n%b\r\n$%d\r\n%b\r\n$%d\r\n%b\r\n"
                % (name, len(board), board, len(score), score, len(player), player)
            )
            lines += 2 if kind == "add" else 1
            points += number
            continue
        if kind == "rank" or kind == "around":
            parts.append(
                b"*3\r\n$8\r\nZREVRANK\r\n$%d\r\n%b\r\n$%d\r\n%b\r\n" % (len(board), board, len(player), player)
            )
            lines += 1
        if kind != "rank":
            # A real client would wait for the rank before it asks for the page. Redis is spared that round trip.
            first, size = (number, AROUND_SIZE) if kind == "around" else (0, TOP_SIZES[kind])
            parts.append(command(b"ZREVRANGE", board, b"%d" % first, b"%d" % (first + size - 1), b"WITHSCORES"))
            lines += 1 + 4 * size
    return b"".join(parts), lines, len(operations), points


def webdis(operations: Sequence[Operation]) -> Volley:
    [(kind, board, player, number)] = operations
    if kind == "add":
        path = b"ZINCRBY/%b/%d/%b" % (board, number, player)
    elif kind == "rank":
        path = b"ZREVRANK/%b/%b" % (board, player)
    else:
        path = b"ZREVRANGE/%b/0/%d/WITHSCORES" % (board, TOP_SIZES[kind] - 1)
    return b"GET /%b HTTP/1.1\r\nHost: 127.0.0.1\r\n\r\n" % path, 0, 1, number if kind == "add" else 0


@dataclass(frozen=True)
class Api:
    """This server's HTTP. Boards sum their scores, so the first one sets it. Several writes go as one batch."""

    game_path: bytes
    headers: bytes

    def __call__(self, operations: Sequence[Operation]) -> Volley:
        kind, board, player, number = operations[0]
        if len(operations) > 1:
            items = b",".join([b'{"player":"%b","score":%d}' % each[2:] for each in operations])
            request = self.post(b"scores", b'{"board":"%b","scores":[%b]}' % (board, items))
            return request, 0, len(operations), sum([each[3] for each in operations])
        if kind == "add" or kind == "set":
            return (
                self.post(b"boards/%b/scores" % board, b'{"player":"%b","score":%d}' % (player, number)),
                0,
                1,
                number,
            )
        if kind == "rank":
            rest = b"/" + player
        elif kind == "around":
            rest = b"/%b/around?limit=%d" % (player, AROUND_SIZE)
        else:
            rest = b"?limit=%d" % TOP_SIZES[kind]
        return self.get(b"boards/%b/entries%b" % (board, rest))

    def get(self, path: bytes) -> Volley:
        return b"GET %b/%b HTTP/1.1\r\n%b\r\n" % (self.game_path, path, self.headers), 0, 1, 0

    def post(self, path: bytes, body: bytes, method: bytes = b"POST") -> bytes:
        head = b"%b %b/%b HTTP/1.1\r\n%b" % (method, self.game_path, path, self.headers)
        return b"%bContent-Length: %d\r\n\r\n%b" % (head, len(body), body)


def with_idempotency_keys(requests: Iterator[Volley]) -> Iterator[Volley]:
    """Added while sending, because the pool repeats and a key must not."""
    for number, (data, lines, operations, points) in enumerate(requests):
        yield data.replace(b"\r\n", b"\r\nIdempotency-Key: %036d\r\n" % number, 1), lines, operations, points
