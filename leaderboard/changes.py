"""The log records that are not entries. Each holds the resulting state, so replaying it twice is harmless.

They are stored as MessagePack arrays: add fields only at the end, with a default.
"""

import msgspec
from msgspec import Struct

from .model import Scope


class _Change(Struct, array_like=True, frozen=True, gc=False):
    pass


class Period(Struct, array_like=True, frozen=True, gc=False):
    series: int
    number: int
    starts_at: int  # Unix milliseconds
    ends_at: int  # or 0
    phase: int
    frozen_stamp: int = 0
    next_rules: bytes = b""  # where they differ from the present ones


class BoardState(_Change, frozen=True, tag=1):
    id: int
    name: bytes
    rules: bytes  # JSON
    kind: int = 0
    expires_at: int = 0  # Unix milliseconds
    period: Period | None = None
    place: tuple[int, int, int] = (0, 0, 0)  # role, parent and number
    size: int = 0  # roughly how many entries a checkpoint holds, to allocate once


class BoardDropped(_Change, frozen=True, tag=2):
    id: int


class Totals(_Change, frozen=True, tag=3):
    """Opens a checkpoint."""

    last_board_id: int
    entries: int  # roughly, to allocate once


class KeyState(_Change, frozen=True, tag=4):
    id: str
    digest: bytes
    scopes: list[Scope]
    name: str


class KeyRevoked(_Change, frozen=True, tag=5):
    id: str


Change = BoardState | BoardDropped | Totals | KeyState | KeyRevoked

encode_change = msgspec.msgpack.Encoder().encode
decode_change = msgspec.msgpack.Decoder(Change).decode
