"""The results as rows of text, for the terminal and the HTML report alike."""

from collections.abc import Sequence
from dataclasses import dataclass

from .results import Outcome, Row, median_run


@dataclass(frozen=True)
class Table:
    title: str
    heads: Sequence[str]
    rows: list[Sequence[str]]


def number(value: float | None, unit: str = "") -> str:
    if value is None:
        return ""
    digits = f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
    return f"{digits} {unit}" if unit[:1].isalpha() else digits + unit


def _cells(row: Row) -> list[str]:
    target = ""
    if row.target:
        value = f"{row.target.value:g}x" if row.target.relative else number(row.target.value, row.unit)
        target = f"{'≥' if row.target.bound == 'at least' else '≤'} {value}"
    other = "" if row.other is None else f"{number(row.other, row.unit)} {row.other_name}"
    return [row.label, number(row.ours, row.unit), other, f"{row.ratio:.2f}x" if row.ratio else "", target, row.verdict]


def targets_table(outcomes: Sequence[Outcome]) -> Table:
    rows: list[Sequence[str]] = []
    for outcome in outcomes:
        rows += [[outcome.scenario if at == 0 else "", *_cells(row)] for at, row in enumerate(outcome.rows)]
        if not outcome.rows:
            rows.append([outcome.scenario, "", "", "", "", "", "failed" if outcome.failed else "skipped"])
    return Table("Results", ("Scenario", "Work", "Ours", "Compared with", "Ratio", "Target", "Verdict"), rows)


def turns_table(outcomes: Sequence[Outcome]) -> Table:
    rows: list[Sequence[str]] = []
    for outcome in outcomes:
        for at, (side, runs) in enumerate(outcome.runs.items()):
            run = median_run(runs)
            rows.append(
                [
                    outcome.scenario if at == 0 else "",
                    side,
                    "  ".join(number(each.per_second) for each in runs),
                    *(number(run.latency_ms[percent]) for percent in (50, 99)),
                    number(run.view_lag_p99_ms),
                    *(number(run.cpu_microseconds.get(part)) for part in ("server", "Postgres", "Webdis", "generator")),
                ]
            )
    heads = ("Scenario", "Server", "Each turn, /s", "p50 ms", "p99 ms", "Lag ms", "CPU µs", "Postgres", "Webdis")
    return Table("The median turn: latency, view lag p99, and CPU time per operation", (*heads, "Generator"), rows)


def remarks(outcomes: Sequence[Outcome]) -> list[str]:
    lines = [
        f"{outcome.scenario}: {text}"
        for outcome in outcomes
        for text in (outcome.failed, outcome.skipped, *outcome.notes)
        if text
    ]
    if any(outcome.runs or outcome.timelines for outcome in outcomes):
        lines.append("View lag, GC pauses and loop stalls come from /metrics: each is the upper edge of its bucket.")
    return lines
