"""The two clients, which differ only in their transport."""

import os
import ssl
from collections.abc import Sequence
from typing import Self
from urllib.parse import urlsplit

from leaderboard.addresses import DEFAULT_URL

from .blocking import BlockingTransport
from .games import Game
from .modes import Awaited, Blocking, Mode, operation
from .session import Session
from .transport import Transport


class _OverHttp(Game[Mode]):
    def __init__(
        self,
        url: str | Sequence[str] | None = None,
        key: str | None = None,
        *,
        game: str = "default",
        retry_seconds: float = 15,
        timeout_seconds: float = 30,
        tls: ssl.SSLContext | None = None,
    ) -> None:
        """`url` and `key` default to LEADERBOARD_URL and LEADERBOARD_KEY. Of several URLs, a retry takes the next."""
        url = url or os.environ.get("LEADERBOARD_URL") or DEFAULT_URL
        urls = [_checked_url(each) for each in ([url] if isinstance(url, str) else url)]
        key = (os.environ.get("LEADERBOARD_KEY", "") if key is None else key).strip()
        if not key.isprintable():
            raise ValueError("The key has a line break or a control character in it.")
        super().__init__(Session(self._transport(timeout_seconds, tls), urls, key, retry_seconds), game)

    def _transport(self, timeout_seconds: float, tls: ssl.SSLContext | None) -> Transport:
        raise NotImplementedError

    @operation
    async def close(self) -> None:
        await self._session.transport.close()


class Client(_OverHttp[Blocking]):
    """Threads may share one."""

    def _transport(self, timeout_seconds: float, tls: ssl.SSLContext | None) -> Transport:
        return BlockingTransport(timeout_seconds, tls)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class AsyncClient(_OverHttp[Awaited]):
    """The tasks of one event loop may share one."""

    def _transport(self, timeout_seconds: float, tls: ssl.SSLContext | None) -> Transport:
        from .awaited import AwaitedTransport  # so that the command line starts without asyncio

        return AwaitedTransport(timeout_seconds, tls)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()


def _checked_url(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or "@" in url or parts.query or parts.port == 0:
        raise ValueError("The URL must look like http://host:8080 or https://host, with the key given apart from it.")
    return url.rstrip("/")
