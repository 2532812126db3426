"""Dates as people write them. A spelling with two readings is refused."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime

import numpy as np

from calibkit.arrays import Floats, Ints
from calibkit.errors import InputError
from calibkit.observations.calendars import DAY, HOUR, Axis, month_bounds, month_of, month_start

_CLOCK = re.compile(
    r"(?:[\s,_]+|T)(\d{1,2}):(\d\d)(?::(\d\d(?:\.\d+)?))?\s*(?:([ap])\.?m\.?)?"
    r"\s*(z|utc|gmt|[+-]\d\d(?::?\d\d)?)?$",
    re.IGNORECASE,
)
_WHOLE_NUMBER = re.compile(r"\d+(\.0+)?")
_DECORATION = re.compile(r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*|(?<=\d)(?:st|nd|rd|th)\b|\bof\b")
_MONTH_NAME = re.compile(r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*")
_NAMED_MONTH = ("%d %b %Y", "%b %d %Y", "%Y %b %d", "%d%b%Y", "%d %b %y", "%b %d %y")
_MONTH_ONLY = ("%Y %m", "%m %Y", "%b %Y", "%Y %b", "%b %y")
_UNAMBIGUOUS = ("%Y %m %d", "%Y%m%d", *_NAMED_MONTH, *_MONTH_ONLY)
_DAY_FIRST, _MONTH_FIRST = ("%d %m %Y", "%d %m %y"), ("%m %d %Y", "%m %d %y")
# The format of a whole number with this many digits, by the fields that follow the year.
_DIGITS = {4: (), 6: ("month",), 8: ("month", "day"), 10: ("month", "day", "hour")}
_DIGITS |= {12: (*_DIGITS[10], "minute"), 14: (*_DIGITS[10], "minute", "second")}
_CLOCK_FIELDS = {"hour": (HOUR, 24), "minute": (60.0, 59), "second": (1.0, 60)}


class DateError(InputError):
    """A time that cannot be read, at `position` among those given."""

    def __init__(self, position: int, message: str) -> None:
        super().__init__(message)
        self.position = position


def parse_dates(texts: Sequence[str], date_format: str | None = None) -> Axis:
    """Dates, with bounds where the spelling names a whole month or year."""
    if date_format:
        return _parse_with_format(texts, date_format)
    if all(_WHOLE_NUMBER.fullmatch(text) for text in texts):
        return parse_digits(np.array(texts, dtype=float))
    # A long record repeats its dates and its times of day, so each is read once.
    days: dict[str, int] = {}
    clocks: dict[tuple[str, ...], int] = {}
    day_of, clock_of = np.empty((2, len(texts)), dtype=int)
    for i, text in enumerate(texts):
        clock = _CLOCK.search(text, 6)
        day_of[i] = days.setdefault(text[: clock.start()] if clock else text, len(days))
        clock_of[i] = clocks.setdefault(clock.groups("") if clock else (), len(clocks))
    try:
        dates, monthly = _parse_days(list(days))
    except DateError as error:
        raise DateError(int(np.argmax(day_of == error.position)), str(error)) from None
    time = dates[day_of] + np.array([_clock_seconds(*clock) for clock in clocks])[clock_of]
    zoned = np.array([bool(clock and clock[-1]) for clock in clocks])[clock_of]
    if (faulty := np.isnan(time) | (zoned != zoned[0])).any():
        i = int(faulty.argmax())
        raise DateError(i, f"{texts[i]!r} has an impossible time, or a time zone unlike the first")
    bounds = month_bounds(month_of(time, "standard"), "standard") if monthly else None
    return Axis(time, bounds, utc=bool(zoned[0]))


def parse_digits(numbers: Floats) -> Axis:
    """Whole numbers from YYYY to YYYYMMDDHHMMSS."""
    digits = len(f"{numbers[0]:.0f}")
    fits = (numbers % 1 == 0) & (numbers >= 10 ** (digits - 1)) & (numbers < 10**digits)
    if digits not in _DIGITS or not fits.all():
        i = int(fits.argmin())
        raise DateError(i, f"{numbers[i]:.15g} is not a date like YYYYMMDD or YYYYMMDDHHMM")
    rest, fields = numbers, {}
    for name in reversed(_DIGITS[digits]):
        rest, fields[name] = np.divmod(rest, 100)
    return compose_dates({"year": rest, **fields})


def compose_dates(fields: Mapping[str, Floats]) -> Axis:
    """Dates from year, and perhaps month, day or day of the year, hour, minute and second."""
    year, month = fields["year"], fields.get("month", 1.0)
    valid = (year % 1 == 0) & (year >= 1) & (year <= 9999) & np.isin(month, np.arange(1, 13))
    months: Ints = np.where(valid, 12 * (year - 1970) + month - 1, 0).astype(np.int64)
    bounds = month_bounds(months, "standard", 1 if "month" in fields else 12)
    time = month_start(months, "standard") + DAY * (fields.get("day", 1.0) - 1)
    valid &= (time >= bounds[:, 0]) & (time < bounds[:, 1])
    for name, (seconds, highest) in _CLOCK_FIELDS.items():
        if name in fields:
            valid &= (fields[name] >= 0) & (fields[name] <= highest)
            time = time + seconds * fields[name]
    if not valid.all():
        i = int(valid.argmin())
        parts = ", ".join(f"{name} {values[i]:g}" for name, values in fields.items())
        raise DateError(i, f"there is no such date ({parts})")
    return Axis(np.round(time), None if "day" in fields else bounds)


def _clock_seconds(
    hour: str = "0", minute: str = "0", second: str = "", half: str = "", zone: str = ""
) -> float:
    hours = int(hour) % 12 + 12 * (half.lower() == "p") if half else int(hour)
    if hours > 24 or int(minute) > 59:
        return np.nan
    ahead = 0.0
    if zone[:1] in ("+", "-"):
        ahead = float(f"{zone[0]}1") * (HOUR * int(zone[1:3]) + 60 * int(zone[3:].strip(":") or 0))
    return HOUR * hours + 60 * int(minute) + float(second or 0) - ahead


def _strptime(text: str, formats: Sequence[str]) -> tuple[float, str]:
    """Seconds by the first format that fits, and that format; NaN if none does."""
    for layout in formats:
        with suppress(ValueError, re.error):
            date = datetime.strptime(text, layout)
            return date.replace(tzinfo=date.tzinfo or UTC).timestamp(), layout
    return np.nan, ""


def _parse_days(texts: list[str]) -> tuple[Floats, bool]:
    """Seconds at the start of each date, and whether all name only a month."""
    plain = [_MONTH_NAME.sub(r"\1", _DECORATION.sub("", text.lower())) for text in texts]
    plain = [" ".join(re.split(r"[\s,./'-]+", text)).strip() for text in plain]
    seconds, formats = zip(*(_strptime(text, _UNAMBIGUOUS) for text in plain), strict=True)
    dates = np.array(seconds)
    if (unread := np.flatnonzero(np.isnan(dates))).size:
        first = texts[unread[0]]
        # With dots the day always comes first; with dashes a two-digit year may.
        orders = (
            [_DAY_FIRST] + [_MONTH_FIRST] * ("." not in first) + [("%y %m %d",)] * ("-" in first)
        )
        readings = np.array([[_strptime(plain[i], order)[0] for i in unread] for order in orders])
        failures = np.isnan(readings).sum(axis=1)
        best = readings[failures.argmin()]
        if failures.min():
            i = unread[np.isnan(best).argmax()]
            raise DateError(i, f"{texts[i]!r} is not a date; correct it, or set date_format")
        if (differs := (readings[failures == 0] != best).any(axis=0)).any():
            i = unread[differs.argmax()]
            mark = "-" if "-" in first else "/"
            raise DateError(
                i,
                f"{texts[i]!r} can be read with the day or the month first; set date_format, such "
                f'as "%d{mark}%m{mark}%Y" or "%m{mark}%d{mark}%Y"',
            )
        dates[unread] = best
    return dates, set(formats) <= set(_MONTH_ONLY)


def _parse_with_format(texts: Sequence[str], date_format: str) -> Axis:
    clocks = [""] if "%H" in date_format or "%M" in date_format else ["", " %H:%M", " %H:%M:%S"]
    formats = [date_format + clock for clock in clocks]
    time = np.array([_strptime(text, formats)[0] for text in texts])
    if np.isnan(time).any():
        i = int(np.isnan(time).argmax())
        raise DateError(i, f"{texts[i]!r} does not fit date_format = {date_format!r}")
    if re.search("%[djcx]", date_format):
        return Axis(time, utc="%z" in date_format)
    count = 1 if re.search("%[mbB]", date_format) else 12
    return Axis(time, month_bounds(month_of(time, "standard"), "standard", count))
