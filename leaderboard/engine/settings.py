"""What an operator can choose about a node."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True, kw_only=True)
class Settings:
    role: Literal["auto", "reader"] = "auto"
    advertise_url: str | None = None  # where other nodes reach this one
    retention_days: int | None = None  # it is kept in the database, for all nodes
    idempotency_hours: float = 24
    standings_top: int = 1000
    memory_megabytes: int | None = None  # by default, a share of the machine's or the container's
    cache_megabytes: int = 32
    standby_megabytes: int = 16
    checkpoint_seconds: float = 600
    max_clock_skew_seconds: float = 10
    webhook_private_targets: bool = False
    clock: Callable[[], int] = time.time_ns
