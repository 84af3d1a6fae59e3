"""Numbers as spreadsheets write them: with decimal commas, and with marks between the thousands."""

import re
from collections.abc import Callable, Iterable, Sequence

_WHOLE_COLUMN = re.compile(r"(?:-?[0-9]{1,19}\n)*")
_SPACES = re.compile("(?<=[0-9])[ '\u2019\u00a0\u202f\u2009](?=[0-9]{3}(?![0-9]))")
_EITHER_WAY = re.compile(r"[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}")
_SHAPES = {
    point: re.compile(
        rf"([+-]?)([0-9]*|[1-9][0-9]{{0,2}}(?:[{group}][0-9]{{2,3}})*[{group}][0-9]{{3}})"
        rf"(?:[{point}]([0-9]*))?([eE][+-]?[0-9]+)?"
    )
    for point, group in (".,", ",.")
}
_WITH_POINTS = re.compile(r"(?:-?[0-9]+(?:\.[0-9]+)?\n)*")


class BadNumber(ValueError):
    place = 0  # in its column


class Numbers:
    """One file has one decimal mark. It is given, or is the first that can be read only one way."""

    def __init__(self, mark: str | None, all_cells: Callable[[], Iterable[str]], point_is_usual: bool) -> None:
        self._mark = mark
        self._all_cells = all_cells
        self._point_is_usual = point_is_usual
        self._has_looked = mark is not None

    def column(self, cells: Sequence[str], is_exact: bool) -> Sequence[int | str]:
        """What the server takes. Text that is no number at all is left for it to refuse."""
        joined = "\n".join(cells) + "\n"
        if joined.count("\n") == len(cells):
            if _WHOLE_COLUMN.fullmatch(joined):
                return list(map(int, cells))
            if self._mark == "." and _WITH_POINTS.fullmatch(joined):
                return cells
            if self._mark == "," and "." not in joined and _WITH_POINTS.fullmatch(pointed := joined.replace(",", ".")):
                return pointed.split()
        found: list[str] = []
        try:
            found.extend(self._number(_tidy(cell), is_exact) for cell in cells)
        except BadNumber as error:
            error.place = len(found)
            raise
        return found

    def _number(self, text: str, is_exact: bool) -> str:
        if not self._has_looked and ("." in text or "," in text):
            self._mark = next(filter(None, map(_only_mark, map(_tidy, self._all_cells()))), None)
            self._has_looked = True
        if self._mark is None and _EITHER_WAY.fullmatch(text):
            if "," in text or not self._point_is_usual:
                raise BadNumber(
                    f"{text[-4]!r} may mark decimals or thousands. Say which with --decimal-mark . or --decimal-mark ,"
                )
            self._mark = "."
        parts = _SHAPES[self._mark or "."].fullmatch(text)
        if parts is None and _only_mark(text):
            raise BadNumber(f"The file's decimal mark is {self._mark!r}. Use the same one throughout.")
        if parts is None or not (parts[2] or parts[3]):
            return text
        sign, whole, fraction, exponent = parts.groups("")
        if is_exact and len(fraction) < int(exponent[1:5] or 0) > 10:
            raise BadNumber("A spreadsheet has shortened it. Format the column as a number, and save the file again.")
        return f"{sign}{re.sub('[.,]', '', whole) or 0}.{fraction}".removesuffix(".") + exponent


def _tidy(cell: str) -> str:
    return _SPACES.sub("", cell.strip().replace("\u2212", "-"))


def _only_mark(text: str) -> str | None:
    marks = [mark for mark, shape in _SHAPES.items() if shape.fullmatch(text)]
    return marks[0] if len(marks) == 1 else None
