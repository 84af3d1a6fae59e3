"""Reads and writes the sorted sets and hashes on either side of an import, a bounded batch at a time.

The unit of work is a part: some of one key's members or fields. A batch holds parts of many small keys, or one
part of a large key, and costs one round trip. The key's expiry travels in each part as one more value, under the
name EXPIRY, so that it is copied, compared and repaired by the same code as a member.
"""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

from redis import exceptions

from .redis_link import Command, Link

Item = TypeVar("Item")

BATCH_BYTES = 4 * 1024 * 1024
LEAST_ENTRY_BYTES = 1024
UNMEASURED_FIELD_BYTES = 8 * 1024
SCANNED_KEYS = 1000
EXPIRY_TOLERANCE_MILLISECONDS = 2000  # a dual-written EXPIRE starts at two different moments

SORTED_SET = b"zset"
HASH = b"hash"
ABSENT = b"none"
EXPIRY = None

# Scores stay the text that Redis sent, which names one double exactly. None stands for "not there".
Values = dict[bytes | None, Any]


class Verbs(NamedTuple):
    size: bytes
    scan: bytes
    get: bytes
    remove: bytes


VERBS = {SORTED_SET: Verbs(b"ZCARD", b"ZSCAN", b"ZMSCORE", b"ZREM"), HASH: Verbs(b"HLEN", b"HSCAN", b"HMGET", b"HDEL")}


@dataclass(slots=True)
class Key:
    name: bytes
    kind: bytes
    size: int = 0
    entry_bytes: int = LEAST_ENTRY_BYTES

    @property
    def page_entries(self) -> int:
        return max(BATCH_BYTES // self.entry_bytes, 1)

    @property
    def is_large(self) -> bool:
        return self.size > self.page_entries

    def page_bytes(self) -> int:
        return min(self.size + 1, self.page_entries) * self.entry_bytes

    def agrees(self, name: bytes | None, one: Any, other: Any) -> bool:
        if one == other or one is None or other is None:
            return bool(one == other)
        if name is EXPIRY:
            return bool(abs(one - other) <= EXPIRY_TOLERANCE_MILLISECONDS)
        return self.kind == SORTED_SET and float(one) == float(other)


class Part(NamedTuple):
    key: Key
    values: Values

    def names(self) -> list[bytes]:
        return [name for name in self.values if name is not EXPIRY]

    def weight_bytes(self) -> int:
        return len(self.values) * self.key.entry_bytes


def batches(items: Iterable[Item], weight_bytes: Callable[[Item], int]) -> Iterator[list[Item]]:
    batch: list[Item] = []
    total = 0
    for item in items:
        weight = weight_bytes(item)
        if batch and total + weight > BATCH_BYTES:
            yield batch
            batch, total = [], 0
        batch.append(item)
        total += weight
    if batch:
        yield batch


class Keyspace:
    def __init__(self, link: Link) -> None:
        self.link = link

    def names(self, pattern: bytes) -> Iterator[list[bytes]]:
        cursor = b"0"
        while True:
            [(cursor, names)] = self.link.read([(b"SCAN", cursor, b"MATCH", pattern, b"COUNT", SCANNED_KEYS)])
            yield names
            if cursor == b"0":
                return

    def kinds(self, names: Iterable[bytes]) -> list[bytes]:
        return self.link.read([(b"TYPE", name) for name in names])

    def sizes(self, keys: Iterable[Key]) -> list[int]:
        return [size or 0 for size in self.link.read([(VERBS[key.kind].size, key.name) for key in keys])]

    def measure(self, keys: Sequence[Key]) -> None:
        for key, size in zip(keys, self.sizes(keys), strict=True):
            key.size = size
        hashes = [key for key in keys if key.kind == HASH]
        for key, usage in zip(hashes, self.link.run([(b"MEMORY", b"USAGE", key.name) for key in hashes]), strict=True):
            # Hosted services often forbid MEMORY.
            field_bytes = usage // max(key.size, 1) if isinstance(usage, int) else UNMEASURED_FIELD_BYTES
            key.entry_bytes = max(field_bytes, LEAST_ENTRY_BYTES)

    def pages(self, keys: Iterable[Key]) -> Iterator[list[Part]]:
        """Meets every entry that stays for the whole walk, now and then twice."""
        for group in batches(keys, Key.page_bytes):
            unfinished = [(key, b"0") for key in group]
            while unfinished:
                # The expiry comes first, or a key that ran out between the two reads would seem to have none.
                expiries = self._expiries([key for key, _ in unfinished])
                scans = self.link.read(
                    [(VERBS[key.kind].scan, key.name, cursor, b"COUNT", key.page_entries) for key, cursor in unfinished]
                )
                found: list[tuple[Key, Any]] = [
                    (key, scan or (b"0", [])) for (key, _), scan in zip(unfinished, scans, strict=True)
                ]
                yield [
                    Part(key, dict(zip([*flat[::2], EXPIRY], [*flat[1::2], expiry], strict=True)))
                    for (key, (_, flat)), expiry in zip(found, expiries, strict=True)
                    if flat
                ]
                unfinished = [(key, cursor) for key, (cursor, _) in found if cursor != b"0"]

    def look_up(self, parts: Sequence[Part]) -> list[Values]:
        """What this side now holds under the names in each part."""
        expiries = iter(self._expiries([part.key for part in parts if EXPIRY in part.values]))
        asked = [(part, part.names()) for part in parts]
        replies = iter(self.link.read([(VERBS[key.kind].get, key.name, *names) for (key, _), names in asked if names]))
        found = []
        for part, names in asked:
            values: Values = dict(zip(names, (names and next(replies)) or itertools.repeat(None), strict=False))
            if EXPIRY in part.values:
                values[EXPIRY] = next(expiries)
            found.append(values)
        return found

    def write(self, parts: Sequence[Part], only_new: bool) -> list[tuple[Key, str]]:
        """Sets each value, and removes those that are None. Returns what the keys' own types and rules refused."""
        commands = [(part.key, command) for part in parts for command in _writes(part, only_new)]
        refusals = []
        for (key, command), reply in zip(commands, self.link.run([command for _, command in commands]), strict=True):
            if isinstance(reply, Exception):
                text = str(reply)
                concerns_the_key = type(reply) is exceptions.ResponseError or "made over HTTP" in text
                if not concerns_the_key or text.startswith("UNCONFIRMED"):
                    raise self.link.failure(text)
                if command[0] != b"PERSIST":  # sent to every key, though few have an expiry to lose
                    refusals.append((key, text))
        return refusals

    @cached_property
    def _tells_deadlines(self) -> bool:
        """PEXPIRETIME came with Redis 7."""
        return isinstance(self.link.run([(b"PEXPIRETIME", b"")])[0], int)

    def _expiries(self, keys: Sequence[Key]) -> list[int | None]:
        """In milliseconds since 1970."""
        if self._tells_deadlines:
            now, times = 0, self.link.read([(b"PEXPIRETIME", key.name) for key in keys])
        else:
            (seconds, microseconds), *times = self.link.read([(b"TIME",), *((b"PTTL", key.name) for key in keys)])
            now = int(seconds) * 1000 + int(microseconds) // 1000
        return [now + time if time >= 0 else None for time in times]


def _writes(part: Part, only_new: bool) -> Iterator[Command]:
    key, values = part
    condition = (b"NX",) if only_new else ()
    present = [(name, value) for name, value in values.items() if name is not EXPIRY and value is not None]
    if present and key.kind == SORTED_SET:
        yield (b"ZADD", key.name, *condition, *[each for name, score in present for each in (score, name)])
    elif only_new:
        yield from ((b"HSETNX", key.name, *pair) for pair in present)
    elif present:
        yield (b"HSET", key.name, *itertools.chain.from_iterable(present))
    if gone := [name for name, value in values.items() if value is None and name is not EXPIRY]:
        yield (VERBS[key.kind].remove, key.name, *gone)
    if EXPIRY in values:
        expiry = values[EXPIRY]
        yield (b"PERSIST", key.name) if expiry is None else (b"PEXPIREAT", key.name, expiry, *condition)
