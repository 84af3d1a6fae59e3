"""Reads a CSV or JSON Lines file into whole entries. Whether they fit the board is for the server to say."""

import codecs
import csv
import io
import itertools
import operator
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import msgspec

from leaderboard import limits
from leaderboard.client.types import BoardInfo
from leaderboard.model import OMITTED, WholeEntry
from leaderboard.spreadsheet import unescaped

from .remote import CommandFailed
from .score_numbers import BadNumber, Numbers

DELIMITERS = ",;\t|"
TOTALS = ("total", "totals", "grand_total", "sum")
HEADER_WITHIN_LINES = 100

_check_json = msgspec.json.Decoder(msgspec.Raw).decode


class Slice(NamedTuple):
    entries: list[WholeEntry]
    lines: Sequence[int]


class BadRow(CommandFailed):
    def __init__(self, line: int, field: str, value: object, why: str) -> None:
        shown = bytes(value).decode(errors="replace") if isinstance(value, msgspec.Raw) else value
        shown = str(shown) if isinstance(shown, int) else shown
        super().__init__(f"Line {line}, {field} {shown!r:.80}: {why}")


@dataclass(frozen=True, kw_only=True)
class Reading:
    """What the user may say about a file."""

    player_column: str
    score_column: str
    decimal_mark: str | None
    encoding: str
    is_named_jsonl: bool  # an empty board's export has nothing else to show its format by


def _plain_name(name: str) -> str:
    return re.sub(r"[\s_-]+", "_", name.strip().casefold())


class ScoreFile:
    def __init__(self, content: bytes, reading: Reading, board: BoardInfo) -> None:
        if reading.encoding == "utf-8-sig" and content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            reading = replace(reading, encoding="utf-16")
        self.ignored: list[str] = []  # the columns that mean nothing here
        self.padded_line = 0  # the first whose player starts or ends with a space
        self._content = content
        self._reading = reading
        self._board = board
        self._subscores = [f"subscore_{place + 1}" for place in range(len(board["subscores"]))]
        try:
            text = content.decode(reading.encoding)
        except UnicodeDecodeError as error:
            line = content.count(b"\n", 0, error.start) + 1
            raise CommandFailed(
                f"Line {line} is not text in {reading.encoding.removesuffix('-sig')}. Save the file as CSV UTF-8, "
                "or name its encoding with --encoding, such as cp1252."
            ) from None
        except LookupError:
            raise CommandFailed(f"--encoding: There is no encoding {reading.encoding!r}.") from None
        self.line_count = text.count("\n") + 1
        self._start = text[:4096].lstrip("\ufeff \t\r\n")

    def slices(self) -> Iterator[Slice]:
        if re.match(r"\[\s*[{\]]", self._start):
            raise CommandFailed("This is one JSON array. Write an object on each line instead, as `jq -c '.[]'` does.")
        if self._reading.is_named_jsonl and not self._content:
            return iter(())
        return self._from_json_lines() if re.search(r'\A\{|^\{\s*"\w', self._start, re.M) else self._from_csv()

    def _lines(self) -> io.TextIOWrapper:
        return io.TextIOWrapper(io.BytesIO(self._content), self._reading.encoding, newline="")

    def _fields(self, names: Iterable[str], optional: Iterable[str]) -> dict[str, str]:
        """For each field that the file has, the file's name for it."""
        wanted = {field: field for field in optional}
        wanted |= {"player": self._reading.player_column, "score": self._reading.score_column}
        found: dict[str, str] = {}
        for field, name in wanted.items():
            like = [each for each in names if _plain_name(each) == _plain_name(name)]
            like = [each for each in like if each == name] or like
            if len(like) > 1:
                raise CommandFailed(f"Two columns are named {like[0]!r}. Rename or remove one.")
            if like:
                found[field] = like[0]
        return found

    def _no_columns(self, names: Iterable[str]) -> CommandFailed:
        return CommandFailed(
            f"Found no header with the columns {self._reading.player_column!r} and {self._reading.score_column!r}. "
            f"The file has: {', '.join(map(repr, names)) or 'nothing':.300}. "
            "Name them with --player-column and --score-column."
        )

    # JSON Lines

    def _from_json_lines(self) -> Iterator[Slice]:
        rows = ((number, line) for number, line in enumerate(self._lines(), 1) if not line.isspace())
        decode = None
        for lines, texts in _cut(rows):
            entries = []
            for line, text in zip(lines, texts, strict=True):
                try:
                    decode = decode or self._json_decoder(text)
                    entry = decode(text)
                except (msgspec.DecodeError, RecursionError) as error:
                    raise BadRow(line, "text", text.strip(), f"{error}.") from None
                if type(entry.player) is int:
                    msgspec.structs.force_setattr(entry, "player", str(entry.player))
                entries.append(entry)
            yield Slice(entries, lines)

    def _json_decoder(self, first: str) -> Any:
        """Its entries take the file's names for fields, but must be sent under the server's."""
        names = msgspec.json.decode(first, type=dict[str, msgspec.Raw])
        known = [field for field in WholeEntry.__struct_fields__ if field != "rank"]
        fields = self._fields(names, known)
        if not {"player", "score"} <= fields.keys():
            raise self._no_columns(names)
        self.ignored = [name for name in names if name not in fields.values() and _plain_name(name) != "rank"]
        # In the order of a whole entry's fields. The server checks the types that are left open.
        loose: list[Any] = [("player", str | int), ("score", Any), ("achieved_at", Any, None)]
        loose += [("metadata", msgspec.Raw, OMITTED), ("subscores", Any, ()), ("segments", Any, None)]
        loose += [("league", Any, None), ("player_hex", str | None, None)]
        kind = msgspec.defstruct("Line", loose, rename=fields, gc=False)
        decode, values = msgspec.json.Decoder(kind, float_hook=str).decode, msgspec.structs.astuple
        return lambda text: WholeEntry(*values(decode(text)))

    # CSV

    def _find_header(self) -> tuple[int, str, list[str]]:
        """Its line, the delimiter, and the names. Whatever comes before it is a title."""
        wanted = {_plain_name(self._reading.player_column), _plain_name(self._reading.score_column)}
        widest: list[str] = []
        for line, text in enumerate(itertools.islice(self._lines(), HEADER_WITHIN_LINES), 1):
            for delimiter in DELIMITERS:
                names = next(
                    csv.reader([text[:65536].lstrip("\ufeff")], delimiter=delimiter, skipinitialspace=True), []
                )
                if wanted <= set(map(_plain_name, names)):
                    return line, delimiter, names if f"{delimiter} " not in text else [f" {name}" for name in names]
                widest = max(widest, names, key=lambda cells: sum(map(bool, cells)))
        raise self._no_columns(widest)

    def _rows(self, header_line: int, delimiter: str, names: list[str]) -> Iterator[tuple[int, list[str]]]:
        """Each is as wide as the header. Cells are trimmed only in a file that pads its header too."""
        width, is_padded = len(names), all(name != name.strip() for name in names)
        lines = itertools.islice(self._lines(), header_line, None)
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=is_padded, strict=not is_padded)
        line = header_line + 1
        try:
            for row in reader:
                if (row and row[0].strip()) or "".join(row).strip():
                    if len(row) != width:
                        if "".join(row[width:]).strip():
                            why = f"It has {len(row)} cells and the header {width}. Quote a cell with {delimiter!r}."
                            raise BadRow(line, "row", delimiter.join(row), why)
                        row = (row + [""] * width)[:width]
                    yield line, list(map(str.strip, row)) if is_padded else row
                line = header_line + reader.line_num + 1
        except csv.Error as error:
            text = next(itertools.islice(self._lines(), line - 1, None), "").strip()
            raise BadRow(line, "row", text, f"Its quotes do not match: {error}.") from None

    def _from_csv(self) -> Iterator[Slice]:
        header = _, delimiter, names = self._find_header()
        segments = [f"segment_{name}" for name in self._board["segments"]]
        fields = self._fields(names, ["achieved_at", "metadata", "league", "player_hex", *self._subscores, *segments])
        if missing := [name for name in self._subscores if name not in fields]:
            raise CommandFailed(f"The board has subscores, so the file needs the column {missing[0]!r}.")
        self.ignored = [name for name in names if name not in fields.values() and _plain_name(name) not in ("rank", "")]
        places = {field: names.index(name) for field, name in fields.items()}
        numeric = [places[field] for field in ("score", *self._subscores)]
        numbers = Numbers(
            self._reading.decimal_mark,
            lambda: (row[place] for _, row in self._rows(*header) for place in numeric),
            point_is_usual=delimiter == "," and self._board["score_type"] != "int",
        )
        count = 0
        for lines, rows in _cut(self._rows(*header)):
            cells = list(zip(*rows, strict=True))
            if (after := places["score"] + 1) < len(names) and not names[after].strip():
                for line, cell in zip(lines, cells[after], strict=True):
                    if cell.strip():
                        raise BadRow(line, "cell", cell, "It has no header. If it is part of the score, quote that.")
            entries = self._entries({field: cells[place] for field, place in places.items()}, lines, numbers)
            yield Slice(entries, lines)
            count, last, last_line = count + len(entries), entries[-1], lines[-1]
        if count > 1 and last.achieved_at is None and _plain_name(last.player).rstrip(":") in TOTALS:
            raise BadRow(last_line, "player", last.player, "It looks like a total. Remove it, or move a player up.")

    def _entries(self, columns: dict[str, Sequence[str]], lines: Sequence[int], numbers: Numbers) -> list[WholeEntry]:
        """Works a column at a time, which keeps the usual row out of Python's own loops."""

        def numeric(field: str) -> Sequence[int | str]:
            try:
                return numbers.column(columns[field], field != "score" or self._board["score_type"] != "float")
            except BadNumber as error:
                raise BadRow(lines[error.place], field, columns[field][error.place], str(error)) from None

        def optional(field: str) -> Iterable[Any]:
            return [unescaped(cell) or None for cell in columns[field]] if field in columns else itertools.repeat(None)

        players: Iterable[str] = columns["player"]
        if not self.padded_line and tuple(map(str.strip, players)) != players:
            self.padded_line = next(line for line, each in zip(lines, players, strict=True) if each != each.strip())
        if "'" in "".join(players):
            players = map(unescaped, players)
        times = [cell.strip() or None for cell in columns["achieved_at"]] if "achieved_at" in columns else optional("")
        metadata = map(_metadata, lines, columns["metadata"]) if any(columns.get("metadata", ())) else None
        subscores = zip(*map(numeric, self._subscores), strict=True) if self._subscores else itertools.repeat(())
        segments: Iterable[Any] = itertools.repeat(None)
        if names := self._board["segments"]:
            cells = zip(lines, *[optional(f"segment_{name}") for name in names], strict=False)
            segments = [dict(zip(names, values, strict=True)) for _, *values in cells]
        details = (metadata or itertools.repeat(OMITTED), subscores, segments, *map(optional, ("league", "player_hex")))
        return list(map(WholeEntry, players, numeric("score"), times, *details))


def _metadata(line: int, cell: str) -> msgspec.Raw:
    try:
        return _check_json(cell) if cell.strip() else OMITTED
    except (msgspec.DecodeError, RecursionError) as error:
        raise BadRow(line, "metadata", cell, f"It must be a JSON object. {error}.") from None


def _cut(rows: Iterator[tuple[int, Any]]) -> Iterator[tuple[Sequence[int], Sequence[Any]]]:
    """Lines and their rows, as many at a time as one request takes."""
    while some := list(itertools.islice(rows, limits.IMPORT_ENTRIES)):
        yield list(map(operator.itemgetter(0), some)), list(map(operator.itemgetter(1), some))
