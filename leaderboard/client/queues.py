"""Webhooks, and the durable queue that delivers them and pays out."""

from collections.abc import AsyncGenerator, Sequence
from types import NoneType

from leaderboard.replies import JobState, Replayed, Webhook

from .modes import Handle, Mode, iteration, operation
from .session import given, segment
from .types import Json


class Webhooks(Handle[Mode]):
    @operation
    async def add(self, url: str, types: Sequence[str] | None = None) -> Webhook:
        return await self._session.write("POST", self._path, Webhook, given(url=url, types=types))

    @iteration
    def all(self) -> AsyncGenerator[Webhook]:
        return self._session.listed(self._path, "webhooks", Webhook)

    @operation
    async def remove(self, webhook_id: str) -> None:
        await self._session.write("DELETE", f"{self._path}/{segment(webhook_id)}", NoneType)

    @iteration
    def deliveries(self, webhook_id: str, state: JobState | None = None) -> AsyncGenerator[Json]:
        """Those that have not succeeded."""
        path = f"{self._path}/{segment(webhook_id)}/deliveries"
        return self._session.listed(path, "deliveries", Json, {"state": state})

    @operation
    async def replay(self, webhook_id: str, delivery_id: int | None = None) -> int:
        """Try failed deliveries again. Returns how many."""
        path = f"{self._path}/{segment(webhook_id)}/replay"
        return (await self._session.write("POST", path, Replayed, given(id=delivery_id))).replayed


class Jobs(Handle[Mode]):
    @iteration
    def all(
        self, *, kind: str | None = None, subject: str | None = None, state: JobState | None = None
    ) -> AsyncGenerator[Json]:
        return self._session.listed(self._path, "jobs", Json, {"kind": kind, "subject": subject, "state": state})

    @operation
    async def replay(self, job_id: int | None = None, *, kind: str | None = None, subject: str | None = None) -> int:
        """Try failed jobs again. Returns how many."""
        body = given(id=job_id, kind=kind, subject=subject)
        return (await self._session.write("POST", f"{self._path}/replay", Replayed, body)).replayed
