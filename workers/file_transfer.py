"""`leaderboard import BOARD FILE` and `leaderboard export BOARD`."""

import codecs
import gc
import itertools
import re
import shutil
import sys
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from operator import attrgetter
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, Any, Literal

import click
import msgspec

from leaderboard import Client, codec
from leaderboard.client.boards import Board
from leaderboard.client.modes import Blocking
from leaderboard.client.types import BoardInfo
from leaderboard.errors import Invalid, Problem

from .display import harmless, print_json, progress_bar, warn_if_stale
from .options import client_options, option, selection_options
from .remote import CommandFailed
from .score_files import BadRow, Reading, ScoreFile, Slice

_NAMED_ENTRY = re.compile(r"entries\[([0-9]+)\]\.(\w+)[^:]*: (.*)", re.DOTALL)
REQUEST_BYTES = 512 * 1024  # which the server gets through in a few milliseconds
SWITCH_SECONDS = 0.0001


@dataclass
class Checked:
    bodies: list[msgspec.Raw] = field(default_factory=list)  # one for each request
    rows: int = 0
    has_all_times: bool = True


def import_file(
    board: Board[Blocking],
    info: BoardInfo,
    content: bytes,
    reading: Reading,
    *,
    if_absent: bool,
    dry_run: bool,
    as_json: bool,
) -> None:
    file = ScoreFile(content, reading, info)
    try:
        with _tuned_for_rows():
            checked = _check(board, file)
    except CommandFailed as failure:
        raise CommandFailed(f"{failure.message} Nothing was imported.") from None
    if file.ignored:
        click.echo(harmless(f"Ignored the columns {', '.join(map(repr, file.ignored))}."), err=True)
    if file.padded_line:
        click.echo(f"Spaces around a player are kept as part of the id, as on line {file.padded_line}.", err=True)
    changed = 0 if dry_run else _write(board, info, checked, if_absent)
    if as_json:
        print_json({"rows": checked.rows, "changed": changed})
    else:
        outcome = "Nothing was written." if dry_run else f"Entries set: {changed:,}."
        click.echo(f"Rows checked: {checked.rows:,}. {outcome}")


@contextmanager
def _tuned_for_rows() -> Iterator[None]:
    """Rows make no cycles to collect, and the thread that talks to the server must not wait for the one that reads."""
    interval = sys.getswitchinterval()
    gc.disable()
    sys.setswitchinterval(SWITCH_SECONDS)
    try:
        yield
    finally:
        sys.setswitchinterval(interval)
        gc.enable()


def _check(board: Board[Blocking], file: ScoreFile) -> Checked:
    """The server checks one slice while the next is read."""
    checked = Checked()
    players: set[str] = set()
    checking: Future[None] | None = None
    with ThreadPoolExecutor(1) as thread, progress_bar("Checking", file.line_count) as show:
        try:
            for body, part in itertools.chain.from_iterable(map(_bodies, file.slices())):
                checked.bodies.append(body)
                checked.rows += len(part.entries)
                checked.has_all_times &= all(map(attrgetter("achieved_at"), part.entries))
                if checking is not None:
                    checking.result()
                checking = thread.submit(_check_on_server, board, body, part)
                players.update(_ids(part))
                if len(players) != checked.rows:
                    _name_repeat(file)
                show(part.lines[-1])
        finally:
            if checking is not None:
                checking.result()  # its fault, if it has one, is on an earlier line
    return checked


def _bodies(part: Slice) -> Iterator[tuple[msgspec.Raw, Slice]]:
    body, half = codec.encode(part.entries), len(part.entries) // 2
    if len(body) <= REQUEST_BYTES or half == 0:
        yield msgspec.Raw(body), part
    else:
        yield from _bodies(Slice(part.entries[:half], part.lines[:half]))
        yield from _bodies(Slice(part.entries[half:], part.lines[half:]))


def _ids(part: Slice) -> list[str]:
    return [entry.player_hex or entry.player for entry in part.entries]


def _name_repeat(file: ScoreFile) -> None:
    first_lines: dict[str, int] = {}
    for part in file.slices():
        for player, line in zip(_ids(part), part.lines, strict=True):
            if (first := first_lines.setdefault(player, line)) != line:
                raise BadRow(line, "player", player, f"Line {first} has them too. Keep one row each.")


def _write(board: Board[Blocking], info: BoardInfo, checked: Checked, if_absent: bool) -> int:
    """Returns how many entries changed. Requests overlap unless their order decides ties or seats."""
    send = partial(board.import_entries, if_absent=if_absent, period=info["period"])
    threads = ThreadPoolExecutor(2 if checked.has_all_times and not info["leagues"] else 1)
    done = changed = 0
    try:
        with progress_bar("Importing", checked.rows) as show:
            for imported in threads.map(send, checked.bodies):
                changed += imported.changed
                show(done := done + imported.accepted)
    except Problem as problem:
        raise CommandFailed(
            f"Stopped after about {done:,} of {checked.rows:,} rows: {problem.detail} It is safe to run it again."
        ) from None
    finally:
        threads.shutdown(cancel_futures=True)
    return changed


def _check_on_server(board: Board[Blocking], body: msgspec.Raw, part: Slice) -> None:
    try:
        board.import_entries(body, dry_run=True)
    except Invalid as problem:
        if (named := _NAMED_ENTRY.match(problem.detail)) is None:
            raise
        place, name = int(named[1]), named[2]
        raise BadRow(part.lines[place], name, getattr(part.entries[place], name), named[3]) from None


@click.command()
@click.argument("board")
@option("--format", "By default CSV, unless --output ends in .jsonl.", type=click.Choice(["csv", "jsonl"]))
@option("--output", "Write this file instead of standard output.", type=click.Path(dir_okay=False, path_type=Path))
@selection_options
@client_options
def export(
    client: Client, board: str, format: Literal["csv", "jsonl"] | None, output: Path | None, **selection: Any
) -> None:
    """Write every entry of BOARD, as of one version."""
    format = format or ("jsonl" if output and output.suffix == ".jsonl" else "csv")
    first = client.board(board).page(1, **selection)
    warn_if_stale(first.stale)
    decode = codecs.getincrementaldecoder("utf-8")().decode
    with _destination(output) as file, progress_bar("Exporting", first.total, not file.isatty()) as show:
        lines = 0
        for piece in client.board(board).export(format, **selection):
            file.write(harmless(decode(piece), kept="\n").encode() if file.isatty() else piece)
            show(lines := lines + piece.count(b"\n"))
        file.flush()


@contextmanager
def _destination(path: Path | None) -> Iterator[IO[bytes]]:
    """A failed export leaves an earlier file as it was."""
    try:
        if path is None:
            yield sys.stdout.buffer
        elif path.exists() and not path.is_file():
            with path.open("wb") as device:
                yield device
        else:
            with TemporaryDirectory(dir=path.resolve().parent, prefix=".export-") as directory:
                draft = Path(directory, "draft")
                with draft.open("wb") as file:
                    yield file
                if path.exists():
                    shutil.copymode(path, draft)
                draft.replace(path.resolve())
    except BrokenPipeError:
        raise
    except OSError as error:
        raise CommandFailed(f"Cannot write {path or 'the output'}: {error.strerror}.") from None
