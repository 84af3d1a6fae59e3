"""Who is online."""

from collections.abc import Iterable, Mapping
from datetime import datetime
from types import NoneType
from typing import Any

from msgspec import Struct

from leaderboard.errors import NotFound

from .modes import Handle, Mode, operation
from .session import given, segment
from .types import Json


class Online(Struct):
    player: str
    expires_at: datetime | None
    data: Json | None


class Attendance(Struct):
    online: list[Online]
    offline: list[str]


class Presence(Handle[Mode]):
    @operation
    async def beat(
        self, player: str, ttl_seconds: float | None = None, data: Mapping[str, Any] | None = None
    ) -> Online:
        body = given(ttl_seconds=ttl_seconds, data=data)
        return await self._session.write("PUT", f"{self._path}/{segment(player)}", Online, body)

    @operation
    async def get(self, player: str) -> Online | None:
        try:
            return await self._session.ask(f"{self._path}/{segment(player)}", Online)
        except NotFound as problem:
            if problem.code != "not_online":
                raise
            return None

    @operation
    async def remove(self, player: str) -> None:
        await self._session.write("DELETE", f"{self._path}/{segment(player)}", NoneType)

    @operation
    async def lookup(self, players: Iterable[str]) -> Attendance:
        return await self._session.ask(f"{self._path}/lookup", Attendance, body={"players": list(players)})
