"""Matches that outlive their game node. Every write is fenced by a token, in migrations/006_money.sql."""

from leaderboard.storage.database import load_statements

load_statements(__name__)
