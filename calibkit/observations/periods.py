"""Calibration, validation, excluded and spin-up periods."""

from collections.abc import Sequence

import numpy as np

from calibkit.arrays import Bools, Floats
from calibkit.errors import InputError
from calibkit.observations import calendars
from calibkit.observations.calendars import DAY, HOUR, PLAIN, format_span
from calibkit.observations.dates import parse_dates
from calibkit.observations.intervals import intervals
from calibkit.observations.settings import SPIN_UP, ObservationSettings
from calibkit.series import Output


def split_periods(data: Output, settings: ObservationSettings) -> tuple[Bools, Bools, Bools]:
    """The rows outside both periods, those excluded, and those held out, by their middles."""
    keys = ("calibration", "validation", "exclude")
    if data.time is None:
        for key in (*keys, "average", "spin_up"):
            if getattr(settings, key):
                raise InputError(f'{key} needs times; name their column, such as time = "date"')
        nothing = np.full(len(data.values), False)
        return nothing, nothing, nothing
    middles = intervals(data, settings.stamp).mean(axis=1)
    calibrated, held_out, excluded = (
        _within(middles, data.calendar, getattr(settings, key), key) for key in keys
    )
    if (calibrated & held_out).any():
        both = format_span(middles[calibrated & held_out], data.calendar)
        raise InputError(f"calibration and validation overlap ({both}); keep them apart")
    return ~(calibrated | held_out) & bool(settings.calibration), excluded, held_out


def _within(times: Floats, calendar: str, periods: Sequence[tuple[str, str]], key: str) -> Bools:
    inside = np.full(len(times), False)
    for period in periods:
        try:
            start, end = _limits(period[0], calendar)[0], _limits(period[1], calendar)[1]
        except ValueError as error:
            kind = "plain numbers" if calendar == PLAIN else 'dates such as "2005-01-31"'
            raise InputError(f"{key}: the times are {kind}, but {error}") from None
        if start >= end:
            raise InputError(f"{key}: the period {list(period)} is reversed; put its start first")
        chosen = (times >= start) & (times < end)
        if key != "exclude" and not chosen.any():
            raise InputError(
                f"{key}: no observation lies in {list(period)}; they run from "
                + format_span(times, calendar)
            )
        inside |= chosen
    return inside


def _limits(text: str, calendar: str) -> Floats:
    """The start and end of the year, month, day or instant that the text names."""
    if calendar == PLAIN:
        return np.array([float(text), np.nextafter(float(text), np.inf)])
    axis = parse_dates([text])
    instant = ":" in text or (text.isdigit() and len(text) > len("YYYYMMDD"))
    own = axis.time[:, None] + [0, 1.0 if instant else DAY]
    return calendars.convert_bounds(
        own if axis.bounds is None else axis.bounds, "standard", calendar
    )[0]


def end_of_spin_up(start: float, calendar: str, duration: str) -> float:
    """A bare number is in days, or in the times' own units if they are not dates."""
    number, unit = SPIN_UP.findall(duration)[0]
    count, kind = float(number), unit[:1].lower()
    if calendar == PLAIN:
        if unit:
            raise InputError("the times are plain numbers, so give spin_up as a number too")
        return start + count
    if kind not in ("m", "y"):
        return start + count * (HOUR if kind == "h" else DAY)
    # CLM starts its first interval a time step early, which belongs to the month that follows.
    first = calendars.month_of(np.array(start + DAY / 2), calendar)
    later = first + round(count * (12 if kind == "y" else 1))
    return start + float(
        calendars.month_start(later, calendar) - calendars.month_start(first, calendar)
    )
