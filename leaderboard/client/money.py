"""Matches and wallets."""

from collections.abc import AsyncGenerator, Sequence
from datetime import datetime
from types import NoneType
from typing import Any, Literal, TypedDict

from msgspec import Struct

from .modes import Handle, Mode, iteration, operation
from .session import given
from .types import Json, Submission

MatchState = Literal["active", "expired", "finishing", "finished", "voided"]


class Rake(TypedDict):
    currency: str
    amount: int


class Payout(Rake):
    player: str


class Claim(Struct):
    token: int
    snapshot: Any
    sequence: int
    pot: dict[str, int]
    expires_at: datetime


class MatchInfo(Struct):
    id: str
    node: str
    address: str
    state: MatchState
    sequence: int
    expires_at: datetime | None
    pot: dict[str, int]


class Staked(Struct):
    balance: int
    pot: dict[str, int]


class Ending(Struct):
    state: MatchState
    accepted: int
    refused: list[Json]  # the scores that their boards did not take
    version: int


class Transfer(Struct):
    id: int
    kind: Literal["transfer", "buy_in", "cash_out", "payout", "refund", "reward"]
    currency: str
    amount: int
    balance: int
    created_at: datetime
    transfer_id: str | None = None
    match: str | None = None
    board: str | None = None
    period: int | None = None


class Match(Handle[Mode]):
    """Once another node has claimed it, a call with the old token is a `Conflict` with the code `stale_token`."""

    @operation
    async def claim(self, node: str, address: str = "", ttl_seconds: float | None = None) -> Claim:
        body = given(node=node, address=address, ttl_seconds=ttl_seconds)
        return await self._session.write("POST", f"{self._path}/claim", Claim, body)

    @operation
    async def renew(self, token: int, ttl_seconds: float | None = None) -> None:
        await self._session.write("POST", f"{self._path}/renew", NoneType, given(token=token, ttl_seconds=ttl_seconds))

    @operation
    async def save(self, token: int, sequence: int, snapshot: Any) -> None:
        body = {"token": token, "sequence": sequence, "snapshot": snapshot}
        await self._session.write("PUT", f"{self._path}/snapshot", NoneType, body)

    @operation
    async def info(self) -> MatchInfo:
        return await self._session.read(self._path, MatchInfo)

    @operation
    async def buy_in(self, token: int, player: str, currency: str, amount: int, *, transfer_id: str) -> Staked:
        return await self._stake("buy-ins", token, player, currency, amount, transfer_id)

    @operation
    async def cash_out(self, token: int, player: str, currency: str, amount: int, *, transfer_id: str) -> Staked:
        return await self._stake("cash-outs", token, player, currency, amount, transfer_id)

    async def _stake(self, way: str, token: int, player: str, currency: str, amount: int, transfer_id: str) -> Staked:
        body = given(token=token, player=player, currency=currency, amount=amount, transfer_id=transfer_id)
        return await self._session.write("POST", f"{self._path}/{way}", Staked, body)

    @operation
    async def finish(
        self,
        token: int,
        *,
        scores: Sequence[Submission] = (),
        board: str | None = None,
        payouts: Sequence[Payout] = (),
        rake: Sequence[Rake] = (),
    ) -> Ending:
        """`board` is for the scores that name none. `payouts` and `rake` must add up to the pot."""
        body = given(token=token, scores=scores, board=board, payouts=payouts, rake=rake)
        return await self._session.write("POST", f"{self._path}/finish", Ending, body)

    @operation
    async def void(self, token: int) -> Ending:
        return await self._session.write("POST", f"{self._path}/void", Ending, {"token": token})


class Wallet(Handle[Mode]):
    @operation
    async def balances(self) -> dict[str, int]:
        balances: dict[str, int] = (await self._session.read(self._path, Json))["balances"]
        return balances

    @operation
    async def transfer(self, currency: str, amount: int, *, transfer_id: str) -> int:
        """A credit, or a debit if negative. Returns the balance. A `transfer_id` counts once for ever."""
        body = {"transfer_id": transfer_id, "currency": currency, "amount": amount}
        return int((await self._session.write("POST", f"{self._path}/transfers", Json, body))["balance"])

    @iteration
    def transfers(self) -> AsyncGenerator[Transfer]:
        """Newest first."""
        return self._session.listed(f"{self._path}/transfers", "transfers", Transfer)
