"""Copies, repairs and compares two keyspaces while both take writes.

One rule makes them converge without a lock: whoever writes a value to the target reads the source again
afterwards, and writes again if it has changed. The last write to a member is then always followed by a read that
found it current, and any later change at the source brings a write of its own. docs/migrating.md gives applications
the same rule.
"""

import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from leaderboard import limits

from .redis_keyspace import ABSENT, EXPIRY, HASH, SORTED_SET, VERBS, Key, Keyspace, Part, batches

EXAMPLES = 10
SHOWN_BYTES = 60
WRITE_ROUNDS = 20
SUSPECT_ENTRIES = 10_000
MOST_DIFFERENCES = 10_000
# A write in flight has this long to reach both sides. A repair can be hasty, since a needless one is harmless.
VERIFY_PAUSES_SECONDS = (0, 0.01, 0.02, 0.05, *[0.1] * 19)
REPAIR_PAUSES_SECONDS = (0, 0.05)

# Told of each batch: how many keys it amounts to, and how many entries it has.
Advance = Callable[[float, int], None]


def shown(text: bytes) -> str:
    """Any bytes, on one line and safe for a terminal."""
    cut = text[:SHOWN_BYTES]
    try:
        quoted = repr(cut.decode())
    except UnicodeDecodeError:
        quoted = repr(cut)[1:]
    return quoted if cut == text else f"{quoted}... ({len(text):,} bytes)"


@dataclass
class Findings:
    count: int = 0
    examples: list[str] = field(default_factory=list)

    def add(self, key: bytes, text: str) -> None:
        self.count += 1
        if len(self.examples) < EXAMPLES:
            self.examples.append(f"{shown(key)}: {text}")


@dataclass
class Survey:
    """What one walk over the source met."""

    advance: Advance
    # Called for every key or entry that cannot be copied, so that all are named and none is kept in memory.
    name_unfit: Callable[[str], None] = lambda line: None
    keys: Counter[bytes] = field(default_factory=Counter)
    entries: int = 0
    unfit: int = 0
    negative_zeros: int = 0
    differences: Findings = field(default_factory=Findings)
    only_here: Findings = field(default_factory=Findings)

    def leave_out(self, key: bytes, reason: str) -> None:
        self.unfit += 1
        self.name_unfit(f"{shown(key)}: {reason}")


class Transfer:
    def __init__(self, source: Keyspace, target: Keyspace, pattern: bytes) -> None:
        self.source = source
        self.target = target
        self.pattern = pattern
        self.refusals = Findings()

    def overwrite(self, survey: Survey) -> None:
        for keys in self._keys(survey):
            for parts in self._pages(keys, survey):
                self._write(parts, only_new=False)

    def add_missing(self, survey: Survey) -> None:
        """Also takes back what was deleted from both sides between being read and being added."""
        for keys in self._keys(survey):
            for page in self._pages(keys, survey):
                parts = _where(page, [part.values for part in page], lambda key, name, value, _: value is not None)
                for _ in range(WRITE_ROUNDS):
                    self._write(parts, only_new=True)
                    moved = _where(parts, self.source.look_up(parts), _came_or_went)
                    untouched = _where(moved, self.target.look_up(moved), Key.agrees)
                    if not (parts := self._current(untouched)):
                        break

    def repair(self, survey: Survey) -> int:
        """Returns how many values it set right."""
        repaired = 0
        for suspects in self._suspects(survey):
            for parts in batches(self._lasting(suspects, REPAIR_PAUSES_SECONDS), Part.weight_bytes):
                repaired += sum(len(part.values) for part in parts)
                for _ in range(WRITE_ROUNDS):
                    parts = _fitting(self._current(parts))
                    self._write(parts, only_new=False)
                    if not (parts := _where(parts, self.source.look_up(parts), _differs)):
                        break
        return repaired

    def verify(self, survey: Survey) -> None:
        for suspects in self._suspects(survey):
            for parts in batches(self._lasting(suspects, VERIFY_PAUSES_SECONDS), Part.weight_bytes):
                for (key, there), here in zip(self._current(parts), self.target.look_up(parts), strict=True):
                    for name, value in there.items():
                        if not key.agrees(name, value, here[name]):
                            survey.differences.add(key.name, _difference(name, value, here[name]))
            if survey.differences.count >= MOST_DIFFERENCES:
                return
        self._find_keys_only_here(survey.only_here)

    def _write(self, parts: Sequence[Part], only_new: bool) -> None:
        for key, text in self.target.write(parts, only_new):
            self.refusals.add(key.name, text)

    def _current(self, parts: Sequence[Part]) -> list[Part]:
        return [Part(part.key, values) for part, values in zip(parts, self.source.look_up(parts), strict=True)]

    def _keys(self, survey: Survey) -> Iterator[list[Key]]:
        """The source's keys that can be copied."""
        for names in self.source.names(self.pattern):
            keys = []
            for name, kind, kind_here in zip(names, self.source.kinds(names), self.target.kinds(names), strict=True):
                if kind not in VERBS:
                    survey.keys[kind] += 1
                elif len(name) > limits.ID_BYTES:
                    survey.leave_out(name, f"the name is longer than {limits.ID_BYTES:,} bytes")
                elif kind_here not in (kind, ABSENT):
                    survey.leave_out(name, f"a {kind.decode()} in Redis, but a {kind_here.decode()} here")
                else:
                    survey.keys[kind] += 1
                    keys.append(Key(name, kind))
            survey.advance(len(names) - len(keys), 0)
            self.source.measure(keys)
            yield keys

    def _pages(self, keys: list[Key], survey: Survey, walks: int = 1) -> Iterator[list[Part]]:
        for page in self.source.pages(keys):
            share = _share(page, walks)
            parts = _fitting(page, survey.leave_out)
            entries = sum(len(values) - 1 for _, values in parts)
            survey.entries += entries
            survey.negative_zeros += sum([*each.values()].count(b"-0") for key, each in parts if key.kind == SORTED_SET)
            yield parts
            survey.advance(share, entries)

    def _suspects(self, survey: Survey) -> Iterator[list[Part]]:
        """Names that differed at first sight, gathered so that many share each pause."""
        suspects: list[Part] = []
        count = 0
        for parts in self._first_sight(survey):
            suspects += [Part(key, dict.fromkeys(values)) for key, values in parts]
            count += sum(len(part.values) for part in parts)
            if count >= SUSPECT_ENTRIES:
                yield suspects
                suspects, count = [], 0
        yield suspects

    def _first_sight(self, survey: Survey) -> Iterator[list[Part]]:
        for keys in self._keys(survey):
            accounted_for: dict[bytes, int] = {}
            for parts in self._pages(keys, survey, walks=2):
                found = self.target.look_up(parts)
                yield _where(parts, found, _differs)
                for part, values in zip(parts, found, strict=True):
                    held = sum(value is not None for name, value in values.items() if name is not EXPIRY)
                    accounted_for[part.key.name] = held
            # Unless one page covered all that the key holds here, it may have entries that the source lacks.
            sizes = zip(keys, self.target.sizes(keys), strict=True)
            larger = [
                Key(key.name, key.kind, size, key.entry_bytes)
                for key, size in sizes
                if size > accounted_for.get(key.name, 0)
            ]
            for parts in self.target.pages(larger):
                yield _where(parts, self.source.look_up(parts), _is_extra)
                survey.advance(_share([part for part in parts if part.key.is_large], walks=2), 0)

    def _lasting(self, suspects: list[Part], pauses: Sequence[float]) -> list[Part]:
        """Those that agree at no reading. A write in flight agrees as soon as its second half lands."""
        for pause in pauses:
            if not suspects:
                break
            time.sleep(pause)
            remaining = []
            for batch in batches(suspects, Part.weight_bytes):
                parts = self._current(batch)
                differing = _where(parts, self.target.look_up(parts), _differs)
                remaining += [Part(key, dict.fromkeys(values)) for key, values in differing]
            suspects = remaining
        return suspects

    def _find_keys_only_here(self, findings: Findings) -> None:
        def only_here(names: list[bytes]) -> list[bytes]:
            lacking = [name for name, kind in zip(names, self.source.kinds(names), strict=True) if kind not in VERBS]
            return [name for name, kind in zip(lacking, self.target.kinds(lacking), strict=True) if kind in VERBS]

        for names in self.target.names(self.pattern):
            # Once there are examples that have lasted, the rest are counted without waiting.
            for pause in VERIFY_PAUSES_SECONDS if findings.count < EXAMPLES else (0,):
                time.sleep(pause)
                if not (names := only_here(names)):
                    break
            for name in names:
                findings.add(name, "no such sorted set or hash in Redis")


def _share(parts: list[Part], walks: int) -> float:
    """How many keys' worth of progress this is, when each large key is walked that many times."""
    return sum((len(values) - 1) / max(key.size, 1) / (walks if key.is_large else 1) for key, values in parts)


def _where(
    parts: Sequence[Part], others: Sequence[dict[Any, Any]], test: Callable[[Key, bytes | None, Any, Any], bool]
) -> list[Part]:
    """The parts, cut down to the values that pass a test beside their counterparts."""
    cut = (
        Part(key, {name: value for name, value in values.items() if test(key, name, value, other[name])})
        for (key, values), other in zip(parts, others, strict=True)
    )
    return [part for part in cut if part.values]


def _differs(key: Key, name: bytes | None, value: Any, other: Any) -> bool:
    return value != other and not key.agrees(name, value, other)


def _came_or_went(key: Key, name: bytes | None, value: Any, other: Any) -> bool:
    return (value is None) != (other is None)


def _is_extra(key: Key, name: bytes | None, value: Any, other: Any) -> bool:
    return other is None and name is not EXPIRY


def _fitting(parts: list[Part], leave_out: Callable[[bytes, str], None] = lambda key, reason: None) -> list[Part]:
    """Removes the entries that are past the server's limits."""
    for part in parts:
        key, values = part
        for name in part.names():
            if len(name) > limits.ID_BYTES:
                leave_out(key.name, f"{shown(name)} is longer than {limits.ID_BYTES:,} bytes")
                del values[name]
            elif key.kind == HASH and len(values[name] or b"") > limits.HASH_VALUE_BYTES:
                leave_out(key.name, f"the value of {shown(name)} is longer than {limits.HASH_VALUE_BYTES:,} bytes")
                del values[name]
    return parts


def _difference(name: bytes | None, there: Any, here: Any) -> str:
    if name is EXPIRY:
        return f"the expiry (Unix milliseconds) is {there or 'none'} in Redis and {here or 'none'} here"
    in_redis, in_target = ("absent" if value is None else shown(value) for value in (there, here))
    return f"{shown(name)} is {in_redis} in Redis and {in_target} here"
