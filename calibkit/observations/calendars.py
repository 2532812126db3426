"""Times as seconds since 1970-01-01 of a calendar, and months as a count from January 1970."""

import re
from dataclasses import dataclass, replace

import numpy as np

from calibkit.arrays import Floats, Ints
from calibkit.errors import InputError
from calibkit.series import Output

HOUR, DAY = 3600.0, 86400.0
PLAIN = ""
"""The calendar of times that are plain numbers."""

_COMMON_YEAR = np.array([31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31])
_MONTH_DAYS = {
    "noleap": _COMMON_YEAR,
    "all_leap": _COMMON_YEAR + (np.arange(12) == 1),
    "360_day": np.full(12, 30),
}
_MONTH_STARTS = {name: DAY * np.append(0, days.cumsum()) for name, days in _MONTH_DAYS.items()}
_SYNONYMS = {
    **dict.fromkeys(["standard", "gregorian", "proleptic_gregorian", "julian"], "standard"),
    **dict.fromkeys(["noleap", "no_leap", "365_day"], "noleap"),
    **dict.fromkeys(["all_leap", "366_day"], "all_leap"),
    "360_day": "360_day",
}
_SECONDS = {"s": 1.0, "sec": 1.0, "second": 1.0, "min": 60.0, "minute": 60.0}
_SECONDS |= {"h": HOUR, "hr": HOUR, "hour": HOUR, "d": DAY, "day": DAY}
EPOCH = "seconds since 1970-01-01"


@dataclass(frozen=True)
class Axis:
    """The fields of an `Output` that say when its values are."""

    time: Floats
    bounds: Floats | None = None
    calendar: str = "standard"
    utc: bool = False
    bare_stamps: bool = False


def on_axis(output: Output, axis: Axis | None) -> Output:
    return output if axis is None else replace(output, **vars(axis))


def calendar_name(given: str) -> str:
    if (name := given.strip().lower()) not in _SYNONYMS:
        raise InputError(f"the calendar {given!r} is not one of {', '.join(_SYNONYMS)}")
    return _SYNONYMS[name]


def month_of(seconds: Floats, calendar: str) -> Ints:
    if calendar == "standard":
        stamps = np.floor(seconds).astype(np.int64).astype("datetime64[s]")
        return stamps.astype("datetime64[M]").astype(np.int64)
    starts = _MONTH_STARTS[calendar]
    years, within = np.divmod(seconds, starts[-1])
    return 12 * years.astype(np.int64) + np.searchsorted(starts, within, side="right") - 1


def month_start(months: Ints, calendar: str) -> Floats:
    if calendar == "standard":
        return months.astype("datetime64[M]").astype("datetime64[s]").astype(float)
    starts = _MONTH_STARTS[calendar]
    return months // 12 * starts[-1] + starts[months % 12]


def month_bounds(months: Ints, calendar: str, count: int = 1) -> Floats:
    return month_start(months[:, None] + np.array([0, count]), calendar)


def convert_bounds(bounds: Floats, source: str, target: str) -> Floats:
    """The same dates in another calendar, (k, 2). A day that it lacks gets no length.

    Months are stretched to or from the 360-day calendar, which has no dates in common with others.
    """
    if source == target:
        return bounds
    # The end of an interval belongs to the month that it closes.
    months = month_of(bounds - np.outer(bounds[:, 1] > bounds[:, 0], [0, 0.5]), source)
    within = bounds - month_start(months, source)
    start = month_start(months, target)
    length = month_start(months + 1, target) - start
    if "360_day" in (source, target):
        within = within * length / (month_start(months + 1, source) - month_start(months, source))
    return start + np.minimum(within, length)


def decode(numbers: Floats, units: str, calendar: str) -> Floats:
    """CF times, such as "days since 2005-01-01", to whole seconds."""
    import cftime

    found = re.fullmatch(r"\s*([a-z]+?)s? +since +(.+)", units, re.IGNORECASE)
    if not found or (unit := found[1].lower()) not in (*_SECONDS, "month", "year"):
        raise InputError(f'the time units {units!r} are not like "days since 2005-01-01"')
    name = calendar_name(calendar)
    # Julian dates are taken as they are written, which keeps their leap days from 1901 to 2099.
    exact = "proleptic_gregorian" if calendar.lower() in ("proleptic_gregorian", "julian") else name
    try:
        origin = cftime.num2date(0, f"seconds since {found[2]}", exact)
        start = np.array(cftime.date2num(origin, EPOCH, exact), dtype=float)
    except (ValueError, TypeError) as error:
        raise InputError(f"the time units {units!r} cannot be read: {error}") from None
    if unit in _SECONDS:
        return np.round(start + numbers * _SECONDS[unit])
    first = month_of(start, name)
    whole, part = np.divmod(np.round(numbers * (12 if unit == "year" else 1), 6), 1)
    months = first + whole.astype(np.int64)
    begin, end = month_start(months, name), month_start(months + 1, name)
    return np.round(begin + part * (end - begin) + start - month_start(first, name))


def decode_axis(numbers: Floats, units: str, calendar: str | None) -> Axis:
    calendar = calendar or "standard"
    return Axis(decode(numbers, units, calendar), None, calendar_name(calendar), bare_stamps=True)


def format_time(seconds: float, calendar: str) -> str:
    if calendar == PLAIN:
        return f"{seconds:g}"
    month = month_of(np.array(seconds), calendar)
    days, clock = divmod(int(seconds - month_start(month, calendar)), int(DAY))
    date = f"{1970 + month // 12:04d}-{month % 12 + 1:02d}-{days + 1:02d}"
    return f"{date} {clock // 3600:02d}:{clock // 60 % 60:02d}" if clock else date


def format_span(times: Floats, calendar: str) -> str:
    return f"{format_time(times.min(), calendar)} to {format_time(times.max(), calendar)}"
