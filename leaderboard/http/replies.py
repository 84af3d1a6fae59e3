"""The shapes of the replies that are put together as dicts or bytes. A field with a default may be absent."""

from datetime import datetime
from typing import Any, Literal

from msgspec import Raw, Struct, defstruct

from leaderboard.model import Entry, League, Number
from leaderboard.replies import JobState
from leaderboard.rules import Rules


def list_of(name: str, item: type[Struct]) -> type[Struct]:
    """What `listed` answers."""
    return defstruct(f"{item.__name__}List", [(name, list[item]), ("next_cursor", str | None)])  # type: ignore[valid-type]


class Problem(Struct):
    type: str
    title: str
    status: int
    code: str
    detail: str
    outcome: Literal["refused", "unknown"] | None = None


# The server


class Health(Struct):
    status: Literal["live", "ready"]
    resp_port: int | None = None


class GameInfo(Struct):
    id: str
    version: int | None = None


class Checkpoint(Struct):
    version: int


class Node(Struct):
    id: str
    url: str | None
    role: Literal["auto", "reader"]
    takes_games: bool
    games: int
    lag_versions: int


class Nodes(Struct):
    nodes: list[Node]
    answered_by: str


class Placement(Struct):
    game: str
    node: str | None
    url: str | None


class Ownership(Placement):
    epoch: int
    version: int
    lag_versions: int


# Boards and players


class Board(Rules, frozen=True, kw_only=True):
    id: str
    period: int | None = None
    total: int | None = None


class Page(Struct):
    entries: list[Entry]
    total: int
    next_cursor: str | None
    previous_cursor: str | None


class Standing(Struct):
    board: str
    period: int
    rank: int | None
    score: Number
    achieved_at: datetime
    subscores: tuple[int, ...]
    metadata: Raw
    total: int
    top_percent: float | None
    attempts: int | None = None
    segments: dict[str, str] | None = None
    league: League | None = None


class Standings(Struct):
    player: str
    hidden: bool
    boards: list[Standing]
    next_cursor: str | None


# Events and jobs


class Event(Struct):
    """Each type adds fields of its own."""

    id: int
    type: str
    created_at: datetime


class Events(Struct):
    events: list[Event]
    next_after: int


class Job(Struct):
    id: int
    kind: str
    subject: str
    state: JobState
    attempts: int
    created_at: datetime
    due_at: datetime | None
    last_error: str | None
    payload: Any


class Delivery(Job):
    pass
