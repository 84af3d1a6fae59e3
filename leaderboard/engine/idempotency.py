"""Idempotency keys. A receipt is committed with its write, and the recent ones are also in memory."""

import hashlib
import struct
from datetime import date

from msgspec import Struct

from leaderboard import limits
from leaderboard.errors import Invalid
from leaderboard.storage.database import day_of

from .batching import Batcher
from .committer import COMMIT_SECONDS, Committer
from .context import Context

GENERATION_RECEIPTS = 16_384

# The request's fingerprint and the time. Whatever a replay needs to know follows them.
_RECEIPT = struct.Struct("<16sq")

Wanted = tuple[int, bytes]  # a game's id and a key's digest


class Attempt(Struct, frozen=True, gc=False):
    """One sending of a request that carries a key."""

    digest: bytes
    fingerprint: bytes


def attempt_of(key: bytes, request: bytes) -> Attempt:
    if not 0 < len(key) <= limits.IDEMPOTENCY_KEY_BYTES:
        raise Invalid("invalid_field", f"Idempotency-Key: Use 1 to {limits.IDEMPOTENCY_KEY_BYTES} bytes.")
    return Attempt(hashlib.sha256(key).digest()[:16], hashlib.sha256(request).digest()[:16])


def _lifetime(context: Context) -> int:
    return int(context.settings.idempotency_hours * 3600e9)


def sql_attempt(context: Context, attempt: Attempt | None) -> tuple[bytes, bytes, date, date, int] | None:
    """As the type `leaderboard.attempt`, for a write that checks and keeps its receipt in SQL."""
    if attempt is None:
        return None
    now = context.settings.clock()
    oldest = now - _lifetime(context)
    return attempt.digest, _RECEIPT.pack(attempt.fingerprint, now), day_of(now), day_of(oldest), oldest


def _shared_lookups(context: Context) -> Batcher[Wanted, dict[Wanted, bytes]]:
    async def look_up(wanted: list[Wanted]) -> dict[Wanted, bytes]:
        since = day_of(context.settings.clock() - _lifetime(context))
        rows = await context.database.fetch("find_receipts", *zip(*wanted, strict=True), since, seconds=COMMIT_SECONDS)
        # A key may have been used again after it expired. The newest receipt counts.
        rows.sort(key=lambda row: _RECEIPT.unpack_from(row["receipt"])[1])
        return {(game_id, digest): receipt for game_id, digest, receipt in rows}

    return Batcher(context, look_up)


class Receipts:
    def __init__(self, context: Context, game_id: int, committer: Committer) -> None:
        self._context = context
        self._game_id = game_id
        self._committer = committer
        self._lifetime = _lifetime(context)
        self._recent: dict[bytes, bytes] = {}
        self._older: dict[bytes, bytes] = {}
        self._generation = 0
        self._lookups = context.part(_shared_lookups)
        committer.on_receipts = self._remember

    async def find(self, attempt: Attempt) -> bytes | None:
        """The note of an earlier attempt, which may not be committed yet.

        With none, the committer has room, and the write must be applied before the next await.
        """
        while (receipt := self._in_memory(attempt.digest)) is None:
            generation = self._generation
            stored = await self._lookups.ask(wanted := (self._game_id, attempt.digest))
            if not self._committer.has_room():
                await self._committer.room()
            # One committed during the lookup is still in memory, unless two generations have passed.
            receipt = self._in_memory(attempt.digest) or self._unexpired(stored.get(wanted))
            if receipt is not None:
                break
            if self._generation - generation < 2:
                return None
        if _RECEIPT.unpack_from(receipt)[0] != attempt.fingerprint:
            raise Invalid(
                "idempotency_key_reused",
                "Idempotency-Key: It was used with another path or body. Send a new key.",
            )
        return receipt[_RECEIPT.size :]

    def add(self, attempt: Attempt, note: bytes) -> None:
        now = self._context.settings.clock()
        self._committer.open.receipts[attempt.digest] = _RECEIPT.pack(attempt.fingerprint, now) + note

    def _in_memory(self, digest: bytes) -> bytes | None:
        return self._unexpired(
            self._committer.open.receipts.get(digest)
            or self._committer.in_flight.receipts.get(digest)
            or self._recent.get(digest)
            or self._older.get(digest)
        )

    def _unexpired(self, receipt: bytes | None) -> bytes | None:
        if receipt is None or _RECEIPT.unpack_from(receipt)[1] + self._lifetime <= self._context.settings.clock():
            return None
        return receipt

    def _remember(self, receipts: dict[bytes, bytes]) -> None:
        self._recent.update(receipts)
        if len(self._recent) >= GENERATION_RECEIPTS:
            self._recent, self._older = {}, self._recent
            self._generation += 1
