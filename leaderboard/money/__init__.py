"""Wallets on a double-entry ledger, and payouts from the queue. The rules are in migrations/006_money.sql."""

from leaderboard.storage.database import load_statements

load_statements(__name__)
