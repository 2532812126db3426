"""Reading delimited text and workbooks, a block of rows at a time."""

import io
import itertools
import math
import re
import warnings
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TextIO

import pandas as pd

from calibkit.errors import InputError
from calibkit.observations import limits
from calibkit.observations.cells import MISSING_WORDS
from calibkit.observations.layout import WHITESPACE, Layout, find_layout, is_comment
from calibkit.observations.names import find_names, listed, locate
from calibkit.observations.settings import FileFormat
from calibkit.observations.table import Table, as_text
from calibkit.observations.time_columns import interval_columns

_SAMPLE_LINES, _SAMPLE_CHARACTERS = 400, 2_000_000
_CELLS_AT_ONCE = 4_000_000
_WORKBOOK = b"PK\x03\x04"
_TOTAL = re.compile(r"(?i)(grand )?(total|sum|mean|average):? *")
_FOOTNOTE = re.compile(r"\w+: .*|(\S+ ){3}.*|\*+ ?\w.*")


def load_table(
    path: Path, form: FileFormat, numbers: Sequence[str] | None, texts: Sequence[str] = ()
) -> Table:
    """The first column and those named; all of them if `numbers` is None."""
    blocks = list(table_blocks(path, form, numbers, texts))
    return replace(blocks[0], frame=pd.concat([block.frame for block in blocks])).selected()


def table_blocks(
    path: Path,
    form: FileFormat,
    numbers: Sequence[str] | None,
    texts: Sequence[str] = (),
    by_run: bool = False,
) -> Iterator[Table]:
    """Successive rows. A table `by_run` has ids in its first column, and may be very wide."""
    wanted = [*(numbers or ()), *texts, *form.select]
    with _open(path, form, wanted) as file:
        lines = _first_lines(file, form.skip_rows)
        layout = find_layout(lines, form, wanted, headed=by_run)
        _check_size(file, lines[layout.first_row :], len(layout.names))
        textual = {locate(layout.names, name) for name in (*texts, *form.select)}
        textual |= {0, *interval_columns(layout.names, texts)}
        kept = {*textual, *(locate(layout.names, name) for name in numbers or ())}
        columns = list(range(len(layout.names))) if numbers is None else sorted(kept)
        n_rows = 0
        for frame in _frames(file, layout, textual, by_run):
            limits.check_table(n_rows := n_rows + len(frame), len(layout.names))
            if len(frame):
                yield Table(frame[columns], layout.names, form, layout.units, layout.decimal)
        if not n_rows:
            raise InputError("the file holds no data")


def _open(path: Path, form: FileFormat, wanted: Sequence[str]) -> TextIO:
    with path.open("rb") as file:
        start = file.read(1024)
    if start.startswith(_WORKBOOK):
        return io.StringIO(_sheet_as_text(path, form, wanted))
    if b"\0" in start:
        raise InputError("this is not UTF-8 text, xlsx or NetCDF; save it as one of those")
    return path.open(encoding="utf-8-sig", errors="replace")


def _sheet_as_text(path: Path, form: FileFormat, wanted: Sequence[str]) -> str:
    limits.check_workbook(path.stat().st_size)
    try:
        book = pd.ExcelFile(path, engine="openpyxl")
    except (zipfile.BadZipFile, KeyError, OSError, ValueError):
        raise InputError("this is not an xlsx workbook; unzip it, or save it as CSV") from None

    def tabulated(sheet: str, n_rows: int | None = None) -> str:
        frame = pd.read_excel(
            book, sheet, header=None, dtype=object, keep_default_na=False, nrows=n_rows
        )
        filled = frame.loc[:, (frame != "").any()]
        return filled.to_csv(header=False, index=False, sep="\t", lineterminator="\t\n")

    with book:
        sheets = [str(name) for name in book.sheet_names]
        if form.sheet is not None:
            return tabulated(sheets[locate(sheets, form.sheet, "sheet")])
        suitable = []
        for sheet in sheets if len(sheets) > 1 else ():
            with suppress(InputError):
                lines = tabulated(sheet, _SAMPLE_LINES).splitlines()
                if find_names(find_layout(lines, form, wanted, headed=False).names, wanted):
                    suitable.append(sheet)
        if len(suitable) > 1:
            raise InputError(f"set `sheet` to one of {listed(suitable)}")
        return tabulated((suitable or sheets)[0])


def _first_lines(file: TextIO, skipped: int) -> list[str]:
    lines, size = [], 0
    for line in itertools.islice(
        iter(lambda: file.readline(limits.MAX_LINE), ""), skipped + _SAMPLE_LINES
    ):
        if len(line) == limits.MAX_LINE:
            raise InputError(f"a line is longer than the limit of {limits.MAX_LINE:,} characters")
        lines.append(line)
        if (size := size + len(line)) > _SAMPLE_CHARACTERS and len(lines) > skipped + 10:
            break
    return lines


def _check_size(file: TextIO, sample: list[str], n_columns: int) -> None:
    """Refuse a file that is clearly too large without reading it."""
    n_rows = file.seek(0, io.SEEK_END) // max(map(len, sample))
    limits.check_table(int(0.9 * n_rows), n_columns)
    file.seek(0)


def _frames(
    file: TextIO, layout: Layout, textual: set[int], by_run: bool
) -> Iterator[pd.DataFrame]:
    for _ in range(layout.first_row):
        file.readline()
    spaced = layout.delimiter == WHITESPACE
    complete = spaced and not (by_run or layout.empty_is_missing)
    # In a wide table one word for "missing" would turn every column into text.
    words = {form(word) for word in MISSING_WORDS for form in (str, str.upper)} | {"NaN", "None"}
    try:
        reader = pd.read_csv(
            file,
            sep=r"\s+" if spaced else layout.delimiter,
            names=range(layout.n_fields + 1),
            index_col=False,
            converters=dict.fromkeys(textual, lambda cell: cell.strip() or math.nan),
            decimal=layout.decimal or ".",
            na_values=sorted(words) if by_run else [""],
            keep_default_na=False,
            skip_blank_lines=False,
            skipinitialspace=True,
            comment="#" if spaced else None,
            chunksize=max(_CELLS_AT_ONCE // layout.n_fields, 1),
            low_memory=False,
        )
        while (frame := _next_frame(reader)) is not None:
            frame.index += layout.first_row + 1
            yield _data_rows(frame, layout, complete)
    except pd.errors.ParserError as error:
        if line := re.search(r"fields in line (\d+)", str(error)):
            raise _ragged(int(line[1]) + layout.first_row, "more", layout) from None
        raise InputError(
            f"the table cannot be read; look for an unclosed quote ({error})"
        ) from None


def _next_frame(reader: Iterator[pd.DataFrame]) -> pd.DataFrame | None:
    with warnings.catch_warnings():
        # pandas warns as it drops surplus fields; the spare last column shows them as a fault.
        warnings.simplefilter("ignore", pd.errors.ParserWarning)
        frame = next(reader, None)
    # A copy gathers the columns into blocks, without which a wide table is slow.
    return None if frame is None else frame.copy()


def _data_rows(frame: pd.DataFrame, layout: Layout, complete: bool) -> pd.DataFrame:
    """Rows without empty ones, comments, footnotes, totals and repeated headers."""
    filled = frame.notna().to_numpy()
    counts, keep = filled.sum(axis=1), filled.any(axis=1) | layout.empty_is_missing
    first = as_text(frame[0])
    # Among labels, "total" may name a value like any other.
    numbered = first[0][:1].isdigit()
    for i, cell in enumerate(first):
        if not cell[:1].isdigit():
            footnote = counts[i] == 1 < len(layout.names) and _FOOTNOTE.fullmatch(cell)
            header = cell == layout.names[0] != ""
            total = numbered and _TOTAL.fullmatch(cell)
            keep[i] &= not (footnote or header or total or is_comment(cell))
    if (surplus := keep & filled[:, len(layout.names) :].any(axis=1)).any():
        raise _ragged(frame.index[surplus.argmax()], "more", layout)
    # Between spaces an empty cell leaves no trace, and the cells after it move left.
    if complete and (short := keep & (counts < len(layout.names))).any():
        raise _ragged(frame.index[short.argmax()], "fewer", layout)
    return frame if keep.all() else frame[keep]


def _ragged(line: int, comparison: str, layout: Layout) -> InputError:
    return InputError(
        f"line {line} has {comparison} cells than the {len(layout.names)} columns; give every "
        f"row one cell for each, in quotes if it holds the delimiter {layout.delimiter!r}"
    )
