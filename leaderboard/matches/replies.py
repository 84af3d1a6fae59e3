"""The shapes of the matches' replies."""

from datetime import datetime
from typing import Any, Literal

from msgspec import Struct

from leaderboard.money.replies import Transferred

from .claims import State


class Match(Struct):
    id: str
    node: str
    address: str
    state: State
    sequence: int | None
    expires_at: datetime
    pot: dict[str, int]


class Held(Struct):
    token: int
    expires_at: datetime


class Claimed(Held):
    snapshot: Any
    sequence: int | None
    pot: dict[str, int]


class Saved(Struct):
    sequence: int


class Staked(Transferred):
    pot: dict[str, int]


class RefusedScore(Struct):
    index: int
    code: str
    detail: str


class Ended(Struct):
    state: Literal["finished", "voided"]
    accepted: int
    refused: list[RefusedScore]
    version: int
