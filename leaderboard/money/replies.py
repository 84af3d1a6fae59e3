"""The shapes of the wallets' replies. A field with a default may be absent."""

from datetime import datetime

from msgspec import Struct


class Wallet(Struct):
    balances: dict[str, int]


class Transferred(Struct):
    transfer_id: str
    player: str
    currency: str
    balance: int


class LedgerRow(Struct):
    id: int
    kind: str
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
