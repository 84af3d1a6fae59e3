"""What the routes share: their paths' stems, and the shapes of writes and lists."""

import struct
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

from leaderboard import codec
from leaderboard.engine import cursors, reads
from leaderboard.engine.owner import Written
from leaderboard.model import Body

from .messages import JSON, Response, json_response

Item = TypeVar("Item")

G = "/v1/games/{game}"
B = G + "/boards/{board}"

_SERIAL = struct.Struct("<q")


class ListQuery(Body, frozen=True):
    limit: reads.Limit = 100
    cursor: str | None = None

    def after(self) -> bytes | None:
        return None if self.cursor is None else cursors.unseal(self.cursor)

    def serial(self, first: int) -> int:
        """Where a list goes on, if its items have a numeric `id`."""
        return first if self.cursor is None else int(cursors.unpack(self.cursor, _SERIAL)[0])


def serial_key(item: Mapping[str, Any]) -> bytes:
    return _SERIAL.pack(item["id"])


def written(done: Written[Any], value: Any = None, status: int = 200) -> Response:
    headers = b"leaderboard-version: %d\r\n" % done.version
    if done.replayed:
        headers += b"idempotent-replayed: true\r\n"
    value = done.value if value is None else value
    return (204, headers, b"") if value is None else (status, JSON + headers, codec.encode(value))


def listed(
    name: str,
    items: Sequence[Item],
    limit: int,
    key: Callable[[Item], bytes],
    show: Callable[[Item], Any],
    about: dict[str, Any] | None = None,
) -> Response:
    """`items` has one more than the limit if the list goes on."""
    cursor = cursors.seal(key(items[limit - 1])).decode() if len(items) > limit else None
    return json_response({**(about or {}), name: [show(item) for item in items[:limit]], "next_cursor": cursor})
