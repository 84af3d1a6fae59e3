"""Opaque cursors. One for a page names a place in a board's order, not a position."""

import base64
import struct

from xxhash import xxh32_digest

from leaderboard.core.buffer import Buffer
from leaderboard.core.entry import WHOLE_ORDER, entry_size
from leaderboard.core.ranking import Ranking
from leaderboard.errors import Invalid

_PAGE_CURSOR = struct.Struct("<?I")  # whether it leads forward, and the board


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


def cursor_at(ranking: Ranking, position: int, forward: bool) -> bytes:
    return seal(_PAGE_CURSOR.pack(forward, ranking.id) + ranking.place_at(position))


def follow(ranking: Ranking, cursor: str) -> tuple[int, bool]:
    """Whether the cursor leads forward, and the position where that page starts or the one before ends."""
    content = unseal(cursor)
    place = Buffer(content[_PAGE_CURSOR.size :])
    try:
        forward, ranking_id = _PAGE_CURSOR.unpack_from(content)
        sound = content[_PAGE_CURSOR.size] == ranking.layout.flags and entry_size(place, 0) == place.size
    except (IndexError, struct.error):
        raise _bad_cursor() from None
    if ranking_id != ranking.id or not sound:
        raise _bad_cursor()
    return ranking.count_before(place, 0, WHOLE_ORDER, forward), forward
