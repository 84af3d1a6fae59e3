"""`leaderboard import BOARD FILE` and `leaderboard export BOARD`."""

import codecs
import gc
import re
import sys
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import IO, Any, Literal

import click
import msgspec

from leaderboard import Client, codec
from leaderboard.client.boards import Board
from leaderboard.client.modes import Blocking
from leaderboard.client.types import BoardInfo
from leaderboard.errors import Invalid, Problem

from .display import harmless, print_json, progress_bar
from .options import client_options, option, selection_options
from .remote import CommandFailed
from .score_files import BadRow, Reading, ScoreFile, Slice

_NAMED_ENTRY = re.compile(r"entries\[([0-9]+)\]\.(\w+)[^:]*: (.*)", re.DOTALL)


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
    gc.disable()  # rows make no cycles, and looking for some would double the time
    try:
        bodies, rows = _check(board, file)
    except CommandFailed as failure:
        raise CommandFailed(f"{failure.message} Nothing was imported.") from None
    finally:
        gc.enable()
    if file.ignored:
        click.echo(harmless(f"Ignored the columns {', '.join(map(repr, file.ignored))}."), err=True)
    done = changed = 0
    with progress_bar("Importing", rows) as show:
        for body in [] if dry_run else bodies:
            try:
                imported = board.import_entries(body, if_absent=if_absent, period=info["period"])
            except Problem as problem:
                raise CommandFailed(
                    f"Stopped after {done:,} of {rows:,} rows: {problem.detail} It is safe to run it again."
                ) from None
            done += imported.accepted
            changed += imported.changed
            show(done)
    if as_json:
        print_json({"rows": rows, "changed": changed})
    else:
        click.echo(f"Rows checked: {rows:,}. " + ("Nothing was written." if dry_run else f"Entries set: {changed:,}."))


def _check(board: Board[Blocking], file: ScoreFile) -> tuple[list[msgspec.Raw], int]:
    """The requests to send, and how many rows they hold. The server checks one while the next is read."""
    bodies: list[msgspec.Raw] = []
    first_lines: dict[str, int] = {}
    checking: Future[None] | None = None
    with ThreadPoolExecutor(1) as thread, progress_bar("Checking", file.line_count) as show:
        try:
            for part in file.slices():
                bodies.append(msgspec.Raw(codec.encode(part.entries)))
                if checking is not None:
                    checking.result()
                checking = thread.submit(_check_on_server, board, bodies[-1], part)
                for entry, line in zip(part.entries, part.lines, strict=True):
                    if (first := first_lines.setdefault(str(entry.player_hex or entry.player), line)) != line:
                        raise BadRow(line, "player", entry.player, f"Line {first} has them too. Keep one row each.")
                show(part.lines[-1])
        finally:
            if checking is not None:
                checking.result()  # its fault, if it has one, is on an earlier line
    return bodies, len(first_lines)


def _check_on_server(board: Board[Blocking], body: msgspec.Raw, part: Slice) -> None:
    try:
        board.import_entries(body, dry_run=True)
    except Invalid as problem:
        if (named := _NAMED_ENTRY.match(problem.detail)) is None:
            raise
        place, field = int(named[1]), named[2]
        raise BadRow(part.lines[place], field, getattr(part.entries[place], field), named[3]) from None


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
    total = client.board(board).page(1, **selection).total
    decode = codecs.getincrementaldecoder("utf-8")().decode
    with _destination(output) as file, progress_bar("Exporting", total, not file.isatty()) as show:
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
            with NamedTemporaryFile(dir=path.resolve().parent, prefix=".export-", delete=False) as file:
                try:
                    yield file
                    Path(file.name).replace(path.resolve())
                finally:
                    Path(file.name).unlink(missing_ok=True)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise CommandFailed(f"Cannot write {path or 'the output'}: {error.strerror}.") from None
