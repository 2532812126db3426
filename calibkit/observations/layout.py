"""Where the header and the data lie in a text table, judged from its first lines."""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

from calibkit.errors import InputError
from calibkit.observations.cells import decimal_marks, is_value, tidy
from calibkit.observations.names import find_names
from calibkit.observations.settings import FileFormat
from calibkit.observations.units import looks_like_units

WHITESPACE = " "
_DELIMITERS = ("\t", ";", "|", ",", WHITESPACE)
_JUDGED_ROWS, _JUDGED_COLUMNS = 40, 60

Rows = list[list[str]]


@dataclass(frozen=True)
class Layout:
    delimiter: str
    names: list[str]
    units: list[str]
    """From a row under the header, if there is one."""
    first_row: int
    """The number of lines before the data."""
    n_fields: int
    """The most fields in a line, counting empty ones at its end."""
    decimal: str | None
    empty_is_missing: bool = False
    """Whether empty lines count as rows, as in a lone column that has "" for a missing value."""


def is_comment(line: str) -> bool:
    start = line.lstrip(' \t"')
    return start.startswith(("#", "!", "%")) and not re.match(r"#(N/A|\w+[!/])", start)


def find_layout(lines: list[str], form: FileFormat, wanted: Sequence[str], headed: bool) -> Layout:
    """The layout; a table without a header gets the names 1, 2, ...

    `wanted` names columns that help to find the header. A `headed` table has one even if its
    names are numbers.
    """
    form = _with_geo_eas_names(lines, form)
    lines = [""] * form.skip_rows + lines[form.skip_rows :]
    body = [i for i, line in enumerate(lines) if line.strip(' \t\r\n,;"') and not is_comment(line)]
    if not body:
        raise InputError("the file holds no data")
    headerless, misfit = None, ""
    for delimiter in _DELIMITERS:
        judged = body[-_JUDGED_ROWS:]
        if delimiter != WHITESPACE and 2 * sum(delimiter in lines[i] for i in judged) < len(judged):
            continue
        rows = [_split(line, delimiter) for line in lines]
        header, first = _find_header(rows, body, delimiter, () if form.names else wanted, headed)
        if header is None:
            misfit = misfit or _misfit(rows, body, wanted)
        if first is None:
            continue
        layout = _describe(rows, body, delimiter, header, first, form)
        if header is not None:
            lone = len(layout.names) == 1 and any(line.strip() == '""' for line in lines[header:])
            return replace(layout, first_row=header + 1, empty_is_missing=True) if lone else layout
        headerless = headerless or layout
    if misfit and not form.names:
        raise InputError(misfit)
    if headerless is None:
        raise InputError("the file holds no rows of numbers under a header")
    return headerless


def _split(line: str, delimiter: str) -> list[str]:
    line = line.lstrip("#!% ") if is_comment(line) else line
    if delimiter == WHITESPACE:
        line = " ".join(line.split())
    try:
        cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    except csv.Error:
        # The cell is too long for the module, so this is not the delimiter.
        return [line]
    return [cell.strip() for cell in cells]


def _filled(row: list[str]) -> int:
    """The width of a row without the empty cells at its end."""
    width = len(row)
    while width and not row[width - 1]:
        width -= 1
    return width


def _usual_width(rows: Rows, body: list[int]) -> int:
    widths = Counter(_filled(rows[i]) for i in reversed(body[-_JUDGED_ROWS:]))
    return widths.most_common(1)[0][0]


def _find_header(
    rows: Rows, body: list[int], delimiter: str, wanted: Sequence[str], headed: bool
) -> tuple[int | None, int | None]:
    """The header's line and the first line of data, where there are such."""
    width, spaced = _usual_width(rows, body), delimiter == WHITESPACE
    judged = [rows[i] for i in body[-_JUDGED_ROWS:] if _filled(rows[i]) == width]
    numeric = [
        j
        for j in range(min(width, _JUDGED_COLUMNS))
        if 2 * sum(bool(row[j]) and is_value(row[j]) for row in judged) >= len(judged)
    ]

    def fits(i: int) -> bool:
        return _filled(rows[i]) == width if spaced and width > 1 else _filled(rows[i]) >= width

    def holds_values(i: int) -> bool:
        cells = [rows[i][j] for j in numeric if j < len(rows[i]) and rows[i][j]]
        return bool(cells) and all(map(is_value, cells)) and (not spaced or len(rows[i]) == width)

    # Comments may describe the columns; they hold the header only if no other line does.
    candidates = filter(fits, sorted(range(len(rows)), key=lambda i: i not in body))
    header = next((i for i in candidates if wanted and find_names(rows[i], wanted)), None)
    first = next((i for i in body if fits(i) and holds_values(i)), None)
    if header is None and first is not None:
        above = [i for i in body if i < first and fits(i)]
        titles = [i for i in above if not looks_like_units(rows[i])] or above
        if titles:
            header = titles[-1]
        elif first and fits(first - 1):
            header = first - 1
        elif headed or (not rows[first][0] and all(row[0] for row in judged[1:])):
            header = first
    if header is None:
        return None, next(filter(holds_values, body), None)
    following = [i for i in body if i > header]
    for i in following[:1]:
        dashes = width > 1 and set(rows[i]) <= {"", "-"}
        if dashes or (looks_like_units(rows[i]) and not holds_values(i)):
            following = following[1:]
    return header, next(iter(following), None)


def _misfit(rows: Rows, body: list[int], wanted: Sequence[str]) -> str:
    """Why a line that has the wanted names cannot be the header."""
    for i in body:
        if wanted and not any(map(is_value, rows[i][:1])) and find_names(rows[i], wanted):
            return (
                f"line {i + 1} names {_filled(rows[i])} columns, but the rows have "
                f"{_usual_width(rows, body)} cells; name every column, and put quotes around "
                "cells that hold the delimiter"
            )
    return ""


def _describe(
    rows: Rows, body: list[int], delimiter: str, header: int | None, first: int, form: FileFormat
) -> Layout:
    data = [rows[i] for i in body if i >= first]
    width = _usual_width(rows, body)
    units: list[str] = []
    if header is None:
        names = [str(j + 1) for j in range(width)]
    elif delimiter == WHITESPACE and width == 1:
        names = [" ".join(rows[header])]
    else:
        names = rows[header][: _filled(rows[header])]
        units = next((rows[i] for i in body if header < i < first), [])
    if form.names:
        if len(form.names) != len(names):
            raise InputError(f"`names` lists {len(form.names)} columns, but there are {len(names)}")
        names = list(form.names)
    marks = decimal_marks(tidy(cell) for row in data for cell in row[:_JUDGED_COLUMNS])
    decimal = form.decimal or ("".join(marks) if len(marks) == 1 else None)
    return Layout(delimiter, names, units, first, max(len(names), *map(len, data)), decimal)


def _with_geo_eas_names(lines: list[str], form: FileFormat) -> FileFormat:
    """GSLIB's layout has a title, the number of columns, and then their names, one a line."""
    count = int(lines[1]) if len(lines) > 1 and lines[1].strip().isdecimal() else 0
    names = tuple(line.strip() for line in lines[2 : 2 + count])
    if not 0 < count < len(lines) - 2 or any(map(is_value, names)) or form.skip_rows:
        return form
    return form.model_copy(update={"skip_rows": 2 + count, "names": form.names or names})
