"""HTTP for `AsyncClient`."""

import asyncio
import ssl
from collections.abc import AsyncGenerator

import aiohttp
from yarl import URL

from .transport import Interrupted, Reply, Unreachable


class AwaitedTransport:
    blocks = False

    def __init__(self, timeout_seconds: float, tls: ssl.SSLContext | None) -> None:
        self._timeout = aiohttp.ClientTimeout(sock_connect=timeout_seconds, sock_read=timeout_seconds)
        self._tls = tls
        self._session: aiohttp.ClientSession | None = None  # it can be made only inside a loop

    async def send(self, url: str, method: str, target: str, headers: dict[str, str], body: bytes) -> Reply:
        self._session = self._session or aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(ssl=self._tls or True, limit=0),
            timeout=self._timeout,
            cookie_jar=aiohttp.DummyCookieJar(),
        )
        try:
            response = await self._session.request(
                method, URL(url + target, encoded=True), headers=headers, data=body or None, allow_redirects=False
            )
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
            # aiohttp sends these again by itself, so this may not have been the first attempt.
            raise (Interrupted if method in ("PUT", "DELETE") else Unreachable)(error) from None
        except (aiohttp.ClientError, TimeoutError) as error:
            raise Interrupted(error) from None
        return Reply(response.status, response.headers, _pieces(response))

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    async def close(self) -> None:
        session, self._session = self._session, None
        if session is not None:
            await session.close()


async def _pieces(response: aiohttp.ClientResponse) -> AsyncGenerator[bytes]:
    try:
        async with response:
            async for piece in response.content.iter_any():
                yield piece
    except (aiohttp.ClientError, TimeoutError) as error:
        raise Interrupted(error) from None
