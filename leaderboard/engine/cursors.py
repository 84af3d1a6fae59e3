"""Opaque cursors. One for a page names a place in a board's order, or a position once ranks are final."""

import base64
import struct
from typing import Any

from xxhash import xxh32_digest

from leaderboard.core.buffer import Buffer
from leaderboard.core.entry import WHOLE_ORDER, entry_size
from leaderboard.errors import Invalid

from .readable import Readable

_PAGE_CURSOR = struct.Struct("<?I")  # whether it leads forward, and the board
_POSITION = struct.Struct("<I")


def _bad_cursor() -> Invalid:
    return Invalid("invalid_cursor", "cursor: It is not one that this list gave. Start again without it.")


def seal(content: bytes) -> bytes:
    return base64.urlsafe_b64encode(content + xxh32_digest(content)).rstrip(b"=")


def unseal(cursor: str) -> bytes:
    try:
        content = base64.b64decode(cursor + "=" * (-len(cursor) % 4), b"-_", validate=True)
    except ValueError:
        raise _bad_cursor() from None
    if xxh32_digest(content[:-4]) != content[-4:]:
        raise _bad_cursor()
    return content[:-4]


def unpack(cursor: str, shape: struct.Struct) -> tuple[Any, ...]:
    try:
        return shape.unpack(unseal(cursor))
    except struct.error:
        raise _bad_cursor() from None


def cursor_at(ranking: Readable, position: int, forward: bool) -> bytes:
    place = ranking.place_at(position) or _POSITION.pack(position + forward)
    return seal(_PAGE_CURSOR.pack(forward, ranking.board_id) + place)


def follow(ranking: Readable, cursor: str) -> tuple[int, bool]:
    """The position where the next page starts or the one before ends, and whether the cursor leads forward."""
    content = unseal(cursor)
    place = content[_PAGE_CURSOR.size :]
    try:
        forward, board_id = _PAGE_CURSOR.unpack_from(content)
        if board_id == ranking.board_id and len(place) == _POSITION.size:
            return _POSITION.unpack(place)[0], forward
        sound = place[0] == ranking.layout.flags and entry_size(Buffer(place), 0) == len(place)
    except (IndexError, struct.error):
        raise _bad_cursor() from None
    if board_id != ranking.board_id or not sound:
        raise _bad_cursor()
    return ranking.count_before(Buffer(place), 0, WHOLE_ORDER, forward), forward
