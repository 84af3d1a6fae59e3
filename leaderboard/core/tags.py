"""An entry's tags: the attempts that it has used and the groups that it is in, as MessagePack.

A segment's group is `name:value`. A league's is `:tier:number`.
"""

from typing import Any

import msgspec
from cython import ccall, longlong as i64

from .buffer import Buffer
from .entry import tags_of

encode_tags = msgspec.msgpack.Encoder().encode
decode_tags = msgspec.msgpack.Decoder(tuple[int, list[bytes]]).decode


@ccall
def read_tags(source: Buffer, at: i64) -> Any:
    tags: bytes = tags_of(source, at)
    return decode_tags(tags) if tags else (0, [])


@ccall
def groups_of(source: Buffer, at: i64) -> list[bytes]:
    groups: list[bytes] = read_tags(source, at)[1]
    return groups


@ccall
def league_of(source: Buffer, at: i64) -> bytes | None:
    for group in groups_of(source, at):
        if group.startswith(b":"):
            return group
    return None


def league_group(tier: str, number: int) -> bytes:
    return b":%b:%d" % (tier.encode(), number)


def tier_and_number(league: bytes) -> tuple[str, int]:
    tier, _, number = league[1:].rpartition(b":")
    return tier.decode(), int(number)
