"""Columns read from a file, and their meaning as numbers, text or times."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from calibkit.arrays import Bools, Floats
from calibkit.errors import InputError
from calibkit.observations import cells
from calibkit.observations.calendars import Axis
from calibkit.observations.markers import UndeclaredMarkerError, without_markers
from calibkit.observations.names import BRACKETED, label_positions, locate
from calibkit.observations.settings import FileFormat


@dataclass(frozen=True)
class Table:
    """Some columns of a file. `frame` has their positions in `names` as its column labels."""

    frame: pd.DataFrame
    """Indexed by line number, for a text file."""
    names: Sequence[str]
    form: FileFormat
    units: Sequence[str] = ()
    decimal: str | None = None
    axis: Axis | None = None
    """The times of a NetCDF file."""
    labels: tuple[str, ...] | None = field(default=None, repr=False)
    """Names of the cells of a NetCDF grid."""

    def __len__(self) -> int:
        return len(self.frame)

    def position(self, column: str | int) -> int:
        return column if isinstance(column, int) else locate(self.names, column)

    @cached_property
    def fluxnet(self) -> bool:
        """Whether this is a FLUXNET or AmeriFlux file, in which -9999 is missing."""
        names = [name.upper().replace(" ", "_") for name in self.names]
        if "TIMESTAMP" not in names:
            return "TIMESTAMP_START" in names or "TIMESTAMP_END" in names
        stamps = names.index("TIMESTAMP")
        compact = stamps in self.frame and self.first_cell(stamps).isdigit()
        return compact or any(re.search(r"_(F|MDS|QC|CORR|REF)$", name) for name in names)

    def fault(self, row: int, column: str | int, problem: str) -> InputError:
        place = self.frame.index.name or "line"
        name = self.names[self.position(column)]
        return InputError(f"{place} {self.frame.index[row]}, column {name!r}: {problem}")

    def units_of(self, column: str) -> str:
        position = self.position(column)
        if position < len(self.units) and self.units[position] not in ("", "-"):
            return BRACKETED.sub(r"\1", self.units[position])
        found = BRACKETED.search(self.names[position])
        return found[1] if found else ""

    def first_cell(self, position: int) -> str:
        return str(self.frame[position].iloc[0]).strip()

    def text(self, column: str | int) -> list[str]:
        return as_text(self.frame[self.position(column)])

    def numbers(self, column: str | int) -> Floats:
        """A column's values, with NaN where they are missing."""
        position = self.position(column)
        return self._without_markers(self._parsed(position)[:, None], [position])[:, 0]

    def matrix(self, positions: Sequence[int]) -> Floats:
        """Many columns' values, with NaN where they are missing or overflowed their field."""
        numeric = np.array([dtype.kind in "fiu" for dtype in self.frame.dtypes])[positions]
        values = np.empty((len(self), len(positions)))
        values[:, numeric] = self.frame[np.array(positions)[numeric]].to_numpy(dtype=float)
        for j in np.flatnonzero(~numeric).tolist():
            values[:, j] = self._parsed(positions[j], overflow=np.nan)
        return self._without_markers(values, positions)

    def holds_text(self, position: int) -> bool:
        """Whether most of a column's first cells are neither numbers nor missing."""
        if self.frame[position].dtype.kind in "fiu":
            return False
        first = [str(cell) for cell in self.frame[position].dropna().iloc[:100]]
        words = [cell for cell in first if not cells.is_value(cell)]
        return 2 * len(words) > len(first)

    def _without_markers(self, values: Floats, positions: Sequence[int]) -> Floats:
        try:
            return without_markers(values, self.form, self.fluxnet)
        except UndeclaredMarkerError as error:
            raise self.fault(error.row, positions[error.column], str(error)) from None

    def _parsed(self, position: int, overflow: float | None = None) -> Floats:
        column = self.frame[position]
        if column.dtype.kind in "fiub":
            return column.to_numpy(dtype=float)
        if self.decimal != ",":
            with suppress(ValueError):
                return column.to_numpy(dtype=float)
        codes, distinct = pd.factorize(column, use_na_sentinel=False)
        texts = ["" if isinstance(cell, float) else cells.tidy(str(cell)) for cell in distinct]
        try:
            decimal = self.form.decimal or cells.choose_decimal(texts, self.decimal)
        except InputError as error:
            raise InputError(f"column {self.names[position]!r}: {error}") from None
        words = cells.MISSING_WORDS | {cells.tidy(str(word)) for word in self.form.missing or ()}
        values = np.full(len(texts), np.nan)
        for i, (cell, text) in enumerate(zip(distinct.tolist(), texts, strict=True)):
            # pandas has already read the numbers in some chunks of a long file.
            value = cell if isinstance(cell, float) else cells.parse_number(text, decimal)
            if value is None and cells.is_overflow(text):
                if (value := overflow) is None:
                    problem = "asterisks stand for a number too wide for its Fortran format"
                    raise self.fault(int(np.argmax(codes == i)), position, problem)
            elif value is None and text not in words:
                problem = f"{cell!r} is not a number; correct it, or list it in `missing`"
                raise self.fault(int(np.argmax(codes == i)), position, problem)
            values[i] = np.nan if value is None else value
        return values[codes]

    def selected(self) -> Self:
        """The rows that `select` asks for."""
        keep: Bools = np.full(len(self), True)
        for column, value in self.form.select.items():
            if isinstance(value, str):
                codes, distinct = pd.factorize(np.array(self.text(column), dtype=object))
                keep &= codes == label_positions(distinct.tolist(), [value])[0]
            else:
                keep &= self.numbers(column) == value
            if not keep.any():
                raise InputError(f"no row has {column} = {value!r}; change `select`")
        return replace(self, frame=self.frame[keep]) if self.form.select else self


def as_text(column: pd.Series) -> list[str]:
    """A column's cells without padding; "" where they are empty."""
    empty = column.isna().tolist()
    return [
        "" if gap else str(cell).strip() for cell, gap in zip(column.tolist(), empty, strict=True)
    ]
