"""What commands print. Ids come from players, so nothing in one may act on the terminal."""

import re
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from decimal import Decimal
from typing import Any

import click
import msgspec

from leaderboard import codec

# Control characters, line separators, and the marks that reverse the direction of text.
_ACTIVE = re.compile("[\x00-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def harmless(text: str, kept: str = "") -> str:
    """The escapes are also valid in JSON."""
    return _ACTIVE.sub(lambda found: found[0] if found[0] in kept else f"\\u{ord(found[0]):04x}", text)


def warn_if_stale(is_stale: bool) -> None:
    if is_stale:
        click.echo("The server cannot vouch for this answer, so it may be out of date.", err=True)


def print_json(value: Any) -> None:
    click.echo(harmless(_json_text(value)))


def _json_text(value: Any) -> str:
    return codec.encode(_finite(msgspec.to_builtins(value, builtin_types=(Decimal,)))).decode()


def _finite(value: Any) -> Any:
    """JSON has no infinities, so they are text, as the server sends them."""
    if isinstance(value, dict):
        return {name: _finite(each) for name, each in value.items()}
    if isinstance(value, list):
        return [_finite(each) for each in value]
    return str(float(value)) if isinstance(value, Decimal) and value.is_infinite() else value


def cell_text(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, datetime):
        return f"{value:%Y-%m-%d %H:%M:%S}"
    if isinstance(value, list | tuple):
        return ", ".join(map(cell_text, value)) or "-"
    return harmless("-" if value is None else _json_text(value) if isinstance(value, dict) else str(value))


def print_table(heads: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    """One line a row however narrow the terminal, so that ids can be copied."""
    from rich.cells import cell_len, set_cell_size

    lines = [list(map(cell_text, row)) for row in (heads, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        click.echo("  ".join(map(set_cell_size, line, widths)).rstrip())


@contextmanager
def progress_bar(title: str, total: int, is_wanted: bool = True) -> Iterator[Callable[[int], None]]:
    """Yields a function that takes how much is done. Only a terminal gets the bar."""
    if not (is_wanted and sys.stderr.isatty()):
        yield lambda done: None
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), redirect_stdout=False, transient=True) as progress:
        task = progress.add_task(title, total=total)
        yield lambda done: progress.update(task, completed=done)
