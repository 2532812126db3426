"""Times from the columns of a table."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from calibkit.observations.calendars import PLAIN, Axis, decode_axis
from calibkit.observations.cells import is_number
from calibkit.observations.dates import DateError, compose_dates, parse_dates, parse_digits
from calibkit.observations.names import loose, matching_names
from calibkit.observations.table import Table

_DATE_FIELDS = {
    "year": "year yr yyyy",
    "month": "month mon mo mm",
    "day": "day dd dy doy dayofyear",
    "hour": "hour hr hh",
    "minute": "minute min",
    "second": "second sec",
}
_FIELD_OF = {word: name for name, words in _DATE_FIELDS.items() for word in words.split()}
_SPREADSHEET_DAYS = (10_000, 80_000)


def read_times(table: Table, columns: Sequence[str]) -> Axis | None:
    """The times in one column, or in several: a start and an end, or the parts of a date."""
    if table.axis is not None or not columns:
        return table.axis
    try:
        if ends := interval_columns(table.names, columns):
            start, end = (_times(table, [position]) for position in ends)
            return replace(start, bounds=np.column_stack([start.time, end.time]))
        return _times(table, [table.position(column) for column in columns])
    except DateError as error:
        raise table.fault(error.position, columns[0], str(error)) from None


def interval_columns(names: Sequence[str], columns: Sequence[str]) -> list[int]:
    """The positions of a pair such as TIMESTAMP_START and TIMESTAMP_END, if either is named."""
    if not columns or not (found := re.fullmatch(r"(?i)(.*?)(start|end)", columns[0])):
        return []
    ends = [matching_names(names, found[1] + end) for end in ("start", "end")]
    return [*ends[0], *ends[1]] if len(ends[0]) == len(ends[1]) == 1 else []


def _times(table: Table, positions: list[int]) -> Axis:
    date_format = table.form.date_format
    fields = [_FIELD_OF.get(loose(table.names[position]), "") for position in positions]
    if len(fields) > 1 and "year" in fields and all(fields) and not date_format:
        return compose_dates(dict(zip(fields, map(table.numbers, positions), strict=True)))
    if len(positions) == 1 and not date_format and is_number(table.first_cell(positions[0])):
        return _numeric_times(table, positions[0], years=fields == ["year"])
    texts = [" ".join(parts) for parts in zip(*map(table.text, positions), strict=True)]
    if "" in texts:
        raise DateError(texts.index(""), "the time is empty; fill it in, or delete the row")
    return parse_dates(texts, date_format)


def _numeric_times(table: Table, position: int, years: bool) -> Axis:
    numbers, form = table.numbers(position), table.form
    if not np.isfinite(numbers).all():
        raise DateError(int(np.isfinite(numbers).argmin()), "the time is missing")
    if form.time_units:
        return decode_axis(numbers, form.time_units, form.calendar)
    named = years or bool(re.search("(?i)date|stamp", table.names[position]))
    if named and _SPREADSHEET_DAYS[0] < numbers[0] < _SPREADSHEET_DAYS[1] and not years:
        raise DateError(
            0,
            f"{numbers[0]:g} looks like a spreadsheet's count of days; format the column as dates, "
            'or set time_units = "days since 1899-12-30"',
        )
    # Four digits are years only in a column that says so; six may also be a count of seconds.
    digits = re.fullmatch(r"[12]\d{3}((?:\d\d){0,5})", f"{numbers[0]:.15g}")
    if digits and (named or digits[1]) and not (numbers % 1).any():
        try:
            return parse_digits(numbers)
        except DateError:
            if named or len(digits[1]) > len("MM"):
                raise
    return Axis(numbers, calendar=PLAIN)
