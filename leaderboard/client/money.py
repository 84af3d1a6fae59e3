"""Matches and wallets."""

from collections.abc import AsyncGenerator, Sequence
from types import NoneType
from typing import Any, TypedDict

from leaderboard.replies import Balances, Claimed, Ended, LedgerRow, MatchInfo, Staked, Transferred

from .modes import Handle, Mode, iteration, operation
from .session import given
from .types import Submission


class Rake(TypedDict):
    currency: str
    amount: int


class Payout(Rake):
    player: str


class Match(Handle[Mode]):
    """Once another node has claimed it, a call with the old token is a `Conflict` with the code `stale_token`."""

    @operation
    async def claim(self, node: str, address: str = "", ttl_seconds: float | None = None) -> Claimed:
        body = given(node=node, address=address, ttl_seconds=ttl_seconds)
        return await self._session.write("POST", f"{self._path}/claim", Claimed, body)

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
    ) -> Ended:
        """`board` is for the scores that name none. `payouts` and `rake` must add up to the pot."""
        body = given(token=token, scores=scores, board=board, payouts=payouts, rake=rake)
        return await self._session.write("POST", f"{self._path}/finish", Ended, body)

    @operation
    async def void(self, token: int) -> Ended:
        return await self._session.write("POST", f"{self._path}/void", Ended, {"token": token})


class Wallet(Handle[Mode]):
    @operation
    async def balances(self) -> dict[str, int]:
        return (await self._session.read(self._path, Balances)).balances

    @operation
    async def transfer(self, currency: str, amount: int, *, transfer_id: str) -> int:
        """A credit, or a debit if negative. Returns the balance. A `transfer_id` counts once for ever."""
        body = {"transfer_id": transfer_id, "currency": currency, "amount": amount}
        return (await self._session.write("POST", f"{self._path}/transfers", Transferred, body)).balance

    @iteration
    def transfers(self) -> AsyncGenerator[LedgerRow]:
        """Newest first."""
        return self._session.listed(f"{self._path}/transfers", "transfers", LedgerRow)
