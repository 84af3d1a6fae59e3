"""One game's presence on one node.

A heartbeat only overwrites a record, and reads compare it with the clock, so nothing is kept in order of expiry.
A timer frees what has expired. Records are spread over many small dicts, so neither it nor a resize holds the loop.
"""

import asyncio
from collections import defaultdict
from collections.abc import Callable
from datetime import datetime
from typing import Annotated

from msgspec import Meta, Raw, Struct

from leaderboard import codec, limits
from leaderboard.errors import MemoryFull
from leaderboard.model import OMITTED, Body
from leaderboard.rules import NULL
from leaderboard.schedule import time_at

PARTS = 256
SWEEP_EVERY_SECONDS = 0.1  # one part each time
RECORD_BYTES = 200  # besides its id and data


class Heartbeat(Body, frozen=True):
    ttl_seconds: Annotated[float, Meta(gt=0, le=limits.PRESENCE_TTL_SECONDS)] = 60
    data: Raw = OMITTED


class Online(Struct, gc=False):
    player: str
    online: bool
    expires_at: datetime | None
    data: Raw


class Attendance(Struct):
    online: list[Online]
    offline: list[str]


class _Record(Struct, gc=False):
    expires_at: int  # in Unix milliseconds
    data: bytes

    def shown(self, player: str) -> Online:
        return Online(player, True, time_at(self.expires_at), Raw(self.data) if self.data else NULL)


class Presence:
    def __init__(self, clock: Callable[[], int]) -> None:
        self.used_bytes = 0
        self._clock = clock
        self._parts: defaultdict[int, dict[bytes, _Record]] = defaultdict(dict)
        self._sweeper: asyncio.TimerHandle | None = None

    def beat(self, player: str, heartbeat: Heartbeat, may_grow: bool) -> Online:
        key = codec.checked_id("player", player)
        data = codec.checked_metadata(heartbeat.data, "data") if heartbeat.data else b""
        part = self._parts[hash(key) % PARTS]
        old = part.get(key)
        growth = len(data) - len(old.data) if old is not None else RECORD_BYTES + len(key) + len(data)
        if growth > 0 and (not may_grow or self.used_bytes + growth > limits.PRESENCE_BYTES):
            raise MemoryFull("memory_full", "presence: There is no room for more. Send less data or shorter TTLs.")
        self.used_bytes += growth
        part[key] = record = _Record(self._now() + int(heartbeat.ttl_seconds * 1000), data)
        if self._sweeper is None:
            self._sweep_later(0)
        return record.shown(player)

    def find(self, player: str, field: str = "player") -> Online | None:
        key = codec.checked_id(field, player)
        record = self._parts[hash(key) % PARTS].get(key)
        return record.shown(player) if record is not None and record.expires_at > self._now() else None

    def look_up(self, players: list[str]) -> Attendance:
        found = {player: self.find(player, f"players[{number}]") for number, player in enumerate(players)}
        return Attendance([each for each in found.values() if each], [name for name in found if not found[name]])

    def remove(self, player: str) -> None:
        self._drop(codec.checked_id("player", player))

    def clear(self) -> None:
        self._parts.clear()
        self.used_bytes = 0

    def _now(self) -> int:
        return self._clock() // 1_000_000

    def _drop(self, key: bytes) -> None:
        if (record := self._parts[hash(key) % PARTS].pop(key, None)) is not None:
            self.used_bytes -= RECORD_BYTES + len(key) + len(record.data)

    def _sweep_later(self, number: int) -> None:
        self._sweeper = asyncio.get_running_loop().call_later(SWEEP_EVERY_SECONDS, self._sweep, number)

    def _sweep(self, number: int) -> None:
        now = self._now()
        for key in [key for key, record in self._parts[number].items() if record.expires_at <= now]:
            self._drop(key)
        if self.used_bytes:
            self._sweep_later((number + 1) % PARTS)
        else:
            self._sweeper = None
            self.clear()
