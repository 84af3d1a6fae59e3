"""Entries as the columns that analysts read."""

from datetime import datetime

from leaderboard import codec, limits
from leaderboard.model import Entry
from leaderboard.rules import NULL


def sql_text(name: str | bytes) -> str:
    """Postgres's text cannot hold NUL, or bytes that are not UTF-8. Their escapes are cut to fit an index."""
    return (codec.text_of(name) if isinstance(name, bytes) else name).replace("\0", "\\x00")[: limits.ID_BYTES]


def entry_columns(entry: Entry) -> tuple[str, str, str, datetime, str | None]:
    """Player, score, subscores, time and metadata."""
    subscores = "{" + ",".join(map(str, entry.subscores)) + "}" if entry.subscores else "{}"
    metadata = None if entry.metadata is NULL else bytes(entry.metadata).decode()
    return sql_text(entry.player), str(entry.score), subscores, entry.achieved_at, metadata
