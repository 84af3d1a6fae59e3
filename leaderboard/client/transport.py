"""How a request reaches a node. A transport sends once, and never retries."""

from collections.abc import AsyncGenerator, Mapping
from typing import NamedTuple, Protocol


class Unreachable(Exception):
    """Nothing was sent."""


class Interrupted(Exception):
    """The request may have arrived, but its reply did not."""


class Reply(NamedTuple):
    status: int
    headers: Mapping[str, str]  # found by their names in lower case
    pieces: AsyncGenerator[bytes]  # to be read at once, to their end or until closed


class Transport(Protocol):
    blocks: bool

    async def send(self, url: str, method: str, target: str, headers: dict[str, str], body: bytes) -> Reply: ...

    async def sleep(self, seconds: float) -> None: ...

    async def close(self) -> None: ...
