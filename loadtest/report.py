"""results.json, and report.html, which needs no other file and no script."""

import dataclasses
import os
import platform
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime
from html import escape
from importlib.metadata import version
from pathlib import Path

import msgspec
import psutil

from . import charts
from .bench import Options
from .peers import Installed
from .results import Moment, Outcome, median_run
from .stats import PERCENTS
from .tables import Table, number, targets_table, turns_table

STYLE = """
:root { color-scheme: light dark; font: 15px/1.45 system-ui, sans-serif }
body { max-width: 1120px; margin: 2rem auto; padding: 0 1rem }
h2 { margin-top: 2.2rem; font-size: 1.15rem }
.wide { overflow-x: auto }
table { border-collapse: collapse; width: 100%; font-size: 14px; font-variant-numeric: tabular-nums }
th, td { padding: 4px 10px 4px 0; text-align: left; white-space: pre; border-bottom: 1px solid #8884 }
.met { color: #1a8a3c; font-weight: 600 }
.missed, .failed { color: #d1442a; font-weight: 600 }
.charts { display: grid; grid-template-columns: repeat(auto-fill, minmax(320px, 1fr)); gap: 1.5rem }
figure { margin: 0 }
figcaption { font-size: 14px; font-weight: 600; margin-bottom: 6px }
svg text { font-size: 14px; fill: currentColor }
.legend { text-align: center; font-size: 13px }
.legend i { display: inline-block; width: 14px; height: 4px; margin: 0 5px 3px 12px }
"""


def describe_setup(options: Options, installed: Sequence[Installed], url: str | None) -> dict[str, str]:
    memory_gigabytes = psutil.virtual_memory().total / 2**30
    return {
        "Time": datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ"),
        "Machine": f"{os.cpu_count()} cores, {memory_gigabytes:.0f} GB, {platform.platform()}",
        "Server": url or f"leaderboard-engine {version('leaderboard-engine')} on Python {platform.python_version()}",
        "Peers": ", ".join(f"{each.name} {each.version}" for each in installed) or "none",
        "Options": " ".join(
            f"--{name} {value}" for name, value in dataclasses.asdict(options).items() if value is not None
        ),
    }


def write_report(directory: Path, setup: Mapping[str, str], outcomes: Sequence[Outcome], notes: Sequence[str]) -> None:
    scenarios = [
        msgspec.to_builtins(outcome)
        | {"rows": [msgspec.to_builtins(row) | {"ratio": row.ratio, "verdict": row.verdict} for row in outcome.rows]}
        for outcome in outcomes
    ]
    document = msgspec.json.encode({"setup": setup, "scenarios": scenarios, "notes": notes})
    (directory / "results.json").write_bytes(msgspec.json.format(document))
    parts = [
        '<!doctype html><html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">',
        f"<title>Load test</title><style>{STYLE}</style><h1>Load test</h1>",
        _list([f"{name}: {value}" for name, value in setup.items()]),
        _table(targets_table(outcomes)),
        _list(notes),
        *_charts(outcomes),
        _table(turns_table(outcomes)),
    ]
    (directory / "report.html").write_text("\n".join(parts), encoding="utf-8")


def _list(items: Sequence[str]) -> str:
    return f"<ul>{''.join(f'<li>{escape(item)}</li>' for item in items)}</ul>"


def _table(table: Table) -> str:
    def cell(text: str) -> str:
        return f'<td class="{text}">{text}</td>' if text in ("met", "missed", "failed") else f"<td>{escape(text)}</td>"

    head = "".join(f"<th>{escape(text)}</th>" for text in table.heads)
    body = "".join(f"<tr>{''.join(map(cell, cells))}</tr>" for cells in table.rows)
    return body and f'<h2>{escape(table.title)}</h2><div class="wide"><table><tr>{head}</tr>{body}</table></div>'


def _section(title: str, figures: Sequence[str]) -> str:
    return f'<h2>{escape(title)}</h2><div class="charts">{"".join(figures)}</div>' if figures else ""


def _charts(outcomes: Sequence[Outcome]) -> Iterator[str]:
    rates, latencies = [], []
    labels = {float(at): "max" if percent == 100 else f"p{percent:g}" for at, percent in enumerate(PERCENTS)}
    for outcome in outcomes:
        if runs := {name: median_run(each) for name, each in outcome.runs.items()}:
            row = outcome.rows[0]
            compared = {row.other_name: row.other} if row.other else {}
            title = "; ".join(each.label for each in outcome.rows if each.other_name in runs) or row.label
            rates.append(charts.bars(title, {name: run.per_second for name, run in runs.items()} | compared))
            curves = {name: list(enumerate(run.latency_ms.values())) for name, run in runs.items()}
            latencies.append(charts.lines(title, curves, labels, logarithmic=True))
    yield _section("Throughput, in operations a second", rates)
    yield _section("Latency of a request, a batch or a whole pipeline, in ms", latencies)
    for outcome in outcomes:
        if outcome.timelines:
            yield _section(f"The {outcome.scenario} over time", list(_timelines(outcome.timelines)))


def _timelines(timelines: Mapping[str, Sequence[Moment]]) -> Iterator[str]:
    end = max(moments[0].seconds + moments[-1].seconds for moments in timelines.values())
    labels = {end * at / 4: number(round(end * at / 4, 2), "s") for at in range(5)}
    for title, figure, logarithmic in (
        ("Writes acknowledged a second", "writes_per_second", False),
        ("Read p99, in ms", "read_p99_ms", True),
        ("Write p99, in ms", "write_p99_ms", True),
    ):
        series = {
            name: [(moment.seconds, value) for moment in moments if (value := getattr(moment, figure)) is not None]
            for name, moments in timelines.items()
        }
        if any(series.values()):
            yield charts.lines(title, series, labels, logarithmic)
