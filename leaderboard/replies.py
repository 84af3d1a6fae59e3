"""Replies that the clients decode just as the OpenAPI document describes them. A field with a default may be absent."""

from datetime import datetime
from typing import Any, Literal

from msgspec import Struct

MatchState = Literal["active", "expired", "finishing", "finished", "voided"]
JobState = Literal["pending", "failed"]


class Webhook(Struct, omit_defaults=True):
    id: str
    url: str
    types: list[str] | None
    created_at: datetime
    secret: str | None = None  # shown once, when made


class Replayed(Struct):
    replayed: int


# Wallets


class Balances(Struct):
    balances: dict[str, int]


class Transferred(Struct):
    transfer_id: str
    player: str
    currency: str
    balance: int


class LedgerRow(Struct):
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


class Totals(Struct):
    credited: int
    rewarded: int
    wallets: int
    pots: int
    rake: int
    transfers: int


class Audit(Struct):
    balanced: bool
    currencies: dict[str, Totals]
    faults: list[str]


# Matches


class MatchInfo(Struct):
    id: str
    node: str
    address: str
    state: MatchState
    sequence: int
    expires_at: datetime
    pot: dict[str, int]


class Held(Struct):
    token: int
    expires_at: datetime


class Claimed(Held):
    snapshot: Any
    sequence: int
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
