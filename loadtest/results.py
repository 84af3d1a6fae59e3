"""What scenarios find, and whether it meets their targets."""

import statistics
from dataclasses import dataclass, field
from typing import Literal


@dataclass(frozen=True)
class Target:
    bound: Literal["at least", "at most"]
    value: float
    relative: bool = True  # to the figure that the row is compared with


@dataclass(frozen=True)
class Row:
    label: str
    unit: str
    ours: float
    target: Target | None = None
    other: float | None = None
    other_name: str = ""

    @property
    def ratio(self) -> float | None:
        return self.ours / self.other if self.other else None

    @property
    def verdict(self) -> Literal["met", "missed", "no peer", ""]:
        if self.target is None:
            return ""
        figure = self.ratio if self.target.relative else self.ours
        if figure is None:
            return "no peer"
        met = figure >= self.target.value if self.target.bound == "at least" else figure <= self.target.value
        return "met" if met else "missed"


def against_best(label: str, unit: str, ours: float, target: Target | None, others: dict[str, float]) -> Row:
    """Compares with whichever of the others is hardest to beat. With no target, less is better, unless it is a rate."""
    if not others:
        return Row(label, unit, ours, target)
    more_is_better = target.bound == "at least" if target else unit == "/s"
    name = (max if more_is_better else min)(others, key=others.__getitem__)
    return Row(label, unit, ours, target, others[name], name)


@dataclass(frozen=True)
class Run:
    """One side's turn under load."""

    per_second: float
    latency_ms: dict[float, float]  # by percentile, for a whole volley
    cpu_microseconds: dict[str, float]  # for an operation, by process
    view_lag_p99_ms: float | None


def median_run(runs: list[Run]) -> Run:
    rate = statistics.median_low(run.per_second for run in runs)
    return next(run for run in runs if run.per_second == rate)


@dataclass(frozen=True)
class Moment:
    seconds: float
    writes_per_second: float
    read_p99_ms: float | None
    write_p99_ms: float | None


@dataclass
class Outcome:
    scenario: str
    rows: list[Row] = field(default_factory=list)
    runs: dict[str, list[Run]] = field(default_factory=dict)
    timelines: dict[str, list[Moment]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    failed: str | None = None
    skipped: str | None = None
