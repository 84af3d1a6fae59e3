"""Pages as JSON, and the cache that holds them until a rank that they cover changes."""

from dataclasses import dataclass

from cachetools import TTLCache
from msgspec import Struct
from xxhash import xxh3_64_hexdigest

from leaderboard import codec
from leaderboard.core.ranking import Ranking
from leaderboard.metrics import Metrics

from .cursors import cursor_at
from .readable import Readable

LIFETIME_SECONDS = 300
ITEM_OVERHEAD_BYTES = 512


class Span(Struct, frozen=True, gc=False):
    """A page's positions, and whether its list goes on at either end."""

    start: int
    stop: int
    more_before: bool
    more_after: bool


@dataclass(slots=True)
class Rendered:
    """All of a page but its total, which changes far more often than its entries do."""

    opening: bytes
    digest: bytes
    tick: int

    def body(self, total: int) -> bytes:
        return b"%b%d}" % (self.opening, total)

    def etag(self, total: int) -> bytes:
        return b'"%b-%d"' % (self.digest, total)


def render(ranking: Readable, span: Span, tick: int = 0) -> Rendered:
    filled = span.start < span.stop
    opening = b'{"entries":%b,"next_cursor":%b,"previous_cursor":%b,"total":' % (
        codec.encode(ranking.entries(span.start, span.stop)),
        b'"%b"' % cursor_at(ranking, span.stop - 1, True) if filled and span.more_after else b"null",
        b'"%b"' % cursor_at(ranking, span.start, False) if filled and span.more_before else b"null",
    )
    return Rendered(opening, xxh3_64_hexdigest(opening).encode(), tick)


class PageCache:
    def __init__(self, metrics: Metrics, size_bytes: int) -> None:
        self._metrics = metrics
        self._pages: TTLCache[tuple[int, Span], Rendered] = TTLCache(
            size_bytes, LIFETIME_SECONDS, getsizeof=lambda page: len(page.opening) + ITEM_OVERHEAD_BYTES
        )

    def page(self, ranking: Readable, span: Span) -> Rendered:
        if not isinstance(ranking, Ranking) or ranking.count == 0:
            return render(ranking, span)
        key = (ranking.serial, span)
        try:
            page = self._pages[key]  # `get` would look it up twice
        except KeyError:
            page = None
        if page is not None and ranking.first_change_since(page.tick) >= span.stop:
            self._metrics.cache_hits.count += 1
            page.tick = ranking.tick()
            return page
        self._metrics.cache_misses.count += 1
        page = render(ranking, span, ranking.tick())
        if len(page.opening) + ITEM_OVERHEAD_BYTES <= self._pages.maxsize:
            self._pages[key] = page
        return page
