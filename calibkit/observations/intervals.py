"""The interval that each value covers, and the weights that carry values between intervals."""

import numpy as np
from scipy import sparse

from calibkit.arrays import Bools, Floats
from calibkit.errors import InputError
from calibkit.observations.calendars import (
    DAY,
    PLAIN,
    format_time,
    month_bounds,
    month_of,
    month_start,
)
from calibkit.observations.settings import Stamp
from calibkit.series import Output

_SHARE_BEFORE = {"start": 0.0, "middle": 0.5, "end": 1.0}
_MONTH = 365.25 / 12 * DAY
_WORDS_FOR_STEPS = {"year": 12 * _MONTH, "month": _MONTH, "day": DAY, "minute": 60.0}
# A model that skips 29 February still covers 28/29 of the month.
_MIN_COVERAGE = 0.95


def check_times(output: Output) -> Bools:
    """Which records count: all but those of no length. Times that repeat are an error."""
    time = np.asarray(output.time)
    bounds = np.column_stack([time, time]) if output.bounds is None else output.bounds
    if not np.isfinite(bounds).all():
        raise InputError("some times are missing")
    lengths = bounds[:, 1] - bounds[:, 0]
    if (lengths < 0).any():
        start = format_time(bounds[lengths.argmin(), 0], output.calendar)
        raise InputError(f"the interval that starts at {start} ends before it starts")
    keep = lengths > 0 if lengths.any() else np.full(len(time), True)
    starts, ends = np.sort(bounds[keep], axis=0).T
    # CLM starts its first interval a time step early, so a slight overlap is no repeat.
    if (repeats := starts[1:] <= (starts[:-1] + ends[:-1]) / 2).any():
        raise InputError(
            f"the time {format_time(starts[1:][repeats][0], output.calendar)} comes twice; delete "
            "the repeat, or choose one site or level with `select`"
        )
    return keep


def is_sub_daily(output: Output) -> bool:
    if output.bounds is not None and (lengths := np.diff(output.bounds)).any():
        return bool(np.median(lengths[lengths > 0]) < DAY)
    gaps = np.diff(np.unique(np.asarray(output.time)))
    return output.calendar != PLAIN and gaps.size > 0 and bool(np.median(gaps) < DAY)


def needs_stamp(output: Output) -> bool:
    """Whether the stamps leave open which interval each value covers."""
    if output.bounds is not None or output.calendar == PLAIN:
        return False
    return output.bare_stamps or is_sub_daily(output)


def intervals(output: Output, stamp: Stamp | None) -> Floats:
    """The start and end of each value's interval, (k, 2).

    They are equal for an instant, and for a stamp whose convention is not known.
    """
    time, calendar = np.asarray(output.time), output.calendar
    if output.bounds is not None and stamp != "instant":
        return output.bounds
    if stamp is None and calendar != PLAIN and not needs_stamp(output):
        return _named_periods(time, calendar)
    if stamp is None or stamp == "instant":
        return np.column_stack([time, time])
    if len(time) < 2:
        raise InputError("one time gives no step to infer its interval from; give it bounds")
    return _stepped(time, calendar, _SHARE_BEFORE[stamp])


def _named_periods(time: Floats, calendar: str) -> Floats:
    """Each date's own day; its month or year if the dates can only be naming those."""
    if (time % DAY).any() and np.ptp(time % DAY):
        return np.column_stack([time, time])
    months = month_of(time, calendar)
    steps = np.diff(np.sort(months))
    if steps.size and steps.min() > 0:
        day = (time - month_start(months, calendar)) // DAY + 1
        last = month_of(time + DAY, calendar) > months
        first = (day == 1).all()
        if (first and (months % 12 == 0).all()) or (last & (months % 12 == 11)).all():
            return month_bounds(months // 12 * 12, calendar, 12)
        if first or last.all() or (steps.min() == 1 and ((day >= 14) & (day <= 16)).all()):
            return month_bounds(months, calendar)
    return (time // DAY * DAY)[:, None] + [0, DAY]


def _stepped(time: Floats, calendar: str, before: float) -> Floats:
    """Intervals one step long, with the share `before` of each ahead of its stamp."""
    order = np.argsort(time)
    gaps, counts = np.unique(np.diff(time[order]), return_counts=True)
    # The shortest gap is the step if the others are its multiples; otherwise the commonest is.
    multiples = np.abs(gaps / gaps[0] - np.round(gaps / gaps[0])) < 1e-6
    step = gaps[0] if multiples.all() else gaps[counts.argmax()]
    if calendar != PLAIN and gaps[0] >= 28 * DAY:
        count = round(gaps[0] / _MONTH)
        first = month_of(time - before * count * _MONTH + _MONTH / 2, calendar)
        bounds = month_bounds(first, calendar, count)
        if (np.abs(bounds @ [1 - before, before] - time) <= 2 * DAY).all():
            return bounds
    bounds = time[:, None] + step * np.array([-before, 1 - before])
    # Composites, such as those of eight days, are cut short at the end of a year.
    meet = time[order][:-1] + (1 - before) * np.diff(time[order])
    bounds[order[:-1], 1] = np.minimum(bounds[order[:-1], 1], meet)
    bounds[order[1:], 0] = np.maximum(bounds[order[1:], 0], meet)
    return bounds


def typical_length(bounds: Floats) -> float:
    return float(np.median(bounds[:, 1] - bounds[:, 0]))


def describe_step(bounds: Floats, calendar: str) -> str:
    """Such as ", each for 30 minutes"; nothing for instants and plain numbers."""
    length = typical_length(bounds)
    for unit, size in _WORDS_FOR_STEPS.items():
        if calendar != PLAIN and length > 0.9 * size:
            count = round(length / size)
            return f", each for {count} {unit}{'s' * (count > 1)}"
    return ""


def resampling(source: Floats, target: Floats) -> tuple[sparse.csr_array, Bools]:
    """Weights (targets, sources) that give each target's mean, and the targets that are covered.

    The sources are in order. Between instants, values are interpolated linearly.
    """
    starts, ends = source.T
    if not np.diff(target).any():
        return _at_instants(starts, ends, target[:, 0])
    if not np.diff(source).any() and len(source) > 1:
        # Each instant stands for the time that is nearest to it, as in the trapezoid rule.
        reach = np.minimum(np.diff(starts), 1.5 * np.median(np.diff(starts))) / 2
        starts, ends = starts - np.append(reach[0], reach), ends + np.append(reach, reach[-1])
    first = np.searchsorted(ends, target[:, 0], side="right")
    counts = np.maximum(np.searchsorted(starts, target[:, 1], side="left") - first, 0)
    rows = np.repeat(np.arange(len(target)), counts)
    columns = np.arange(len(rows)) + np.repeat(first - (counts.cumsum() - counts), counts)
    overlap = np.minimum(ends[columns], target[rows, 1]) - np.maximum(
        starts[columns], target[rows, 0]
    )
    total = np.bincount(rows, overlap, len(target))
    covered = (total > 0) & (total >= _MIN_COVERAGE * (target[:, 1] - target[:, 0]))
    used = covered[rows]
    entries = overlap[used] / total[rows[used]], (rows[used], columns[used])
    return sparse.csr_array(entries, shape=(len(target), len(source))), covered


def _at_instants(starts: Floats, ends: Floats, time: Floats) -> tuple[sparse.csr_array, Bools]:
    # Times that were written as text, or summed from steps, differ in their last digits.
    spacing = np.diff(starts).min() if len(starts) > 1 else 1.0
    slack = 1e-6 * spacing
    left = np.maximum(np.searchsorted(starts, time + slack, side="right") - 1, 0)
    right = np.minimum(left + 1, len(starts) - 1)
    covered = (time >= starts[left] - slack) & (time <= ends[left] + slack)
    share = np.zeros(len(time))
    if (starts == ends).all():
        between = ~covered & (time > starts[left]) & (time < starts[right])
        share[between] = (time - starts[left])[between] / (starts[right] - starts[left])[between]
        covered |= between
    rows = np.tile(np.arange(len(time)), 2)
    entries = np.append((1 - share) * covered, share), (rows, np.append(left, right))
    weights = sparse.csr_array(entries, shape=(len(time), len(starts)))
    weights.eliminate_zeros()
    return weights, covered
