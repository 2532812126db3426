"""Which of a model's values stand for each observation: by time, by label or by position."""

from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from calibkit.arrays import Bools, Floats
from calibkit.errors import InputError
from calibkit.observations.calendars import (
    DAY,
    PLAIN,
    convert_bounds,
    format_span,
    on_axis,
)
from calibkit.observations.conventions import clock_shift, open_clocks, open_stamps
from calibkit.observations.dates import parse_dates, parse_digits
from calibkit.observations.intervals import (
    check_times,
    intervals,
    resampling,
    typical_length,
)
from calibkit.observations.names import label_positions, listed
from calibkit.observations.observed import Observed
from calibkit.observations.periods import end_of_spin_up
from calibkit.series import Output


@dataclass(frozen=True)
class Match:
    """A model's output set against every row of observations."""

    observed: Observed
    """With the rows that the model does not reach masked."""
    weights: sparse.csr_array
    """(rows, the model's values)"""
    by: str
    """What the two were matched by: time, label or position."""
    bounds: Floats | None = None
    """The rows' intervals on the clock that averages are taken by."""
    steps: Floats | None = None
    """The model's intervals, in order, on the same clock and calendar."""
    calendar: str = PLAIN
    """The model's calendar."""


def match(observed: Observed, output: Output) -> Match:
    data = observed.data
    if data.time is not None and (timed := _with_times(output, observed)) is not None:
        return _by_time(observed, timed)
    labels = output.labels
    if labels is None and output.time is not None and output.calendar == PLAIN:
        labels = tuple(f"{time:.15g}" for time in output.time)
    if labels is not None and data.labels is not None:
        return _by_label(observed, data.labels, labels)
    if output.labels is not None and observed.row_names is not None:
        with suppress(InputError):
            return _by_label(observed, observed.row_names, output.labels)
    if len(output.values) != len(data.values):
        raise InputError(
            f"the model gives {len(output.values):,} values but there are {len(data.values):,} "
            "observations, missing ones included; give one value for each, or match them by time "
            "or label (set `time` or `label`, and have the model give the same)"
        )
    return _untimed(observed, sparse.eye_array(len(data.values), format="csr"), "position")


def _with_times(output: Output, observed: Observed) -> Output | None:
    """The output with the kind of times that the observations have, if it has any."""
    calendar = observed.data.calendar
    if output.time is not None and (output.calendar == PLAIN) == (calendar == PLAIN):
        return output
    if output.labels is not None:
        with suppress(ValueError):
            if calendar != PLAIN:
                return on_axis(output, parse_dates(output.labels))
            time = np.array(output.labels, dtype=float)
            # Columns named 0, 1, 2, ... may only be counting, so they are not interpolated.
            wanted = np.asarray(observed.data.time)[observed.usable]
            if np.isin(wanted.astype(np.float32), time.astype(np.float32)).all():
                return replace(output, time=time, bounds=None, calendar=PLAIN)
    if output.time is None:
        return None
    # Four digits are more often row numbers than years, unless years are what is compared.
    if output.calendar == PLAIN and (output.time[0] > 9999 or _yearly(observed)):
        with suppress(InputError):
            return on_axis(output, parse_digits(output.time))
    sides = ("observations'", "model's") if calendar == PLAIN else ("model's", "observations'")
    raise InputError(
        f"the {sides[0]} times are plain numbers but the {sides[1]} are dates; give dates on both "
        'sides (in a file, with a key such as time_units = "days since 2005-01-01"), or have the '
        "model give an array with a value for each observation"
    )


def _yearly(observed: Observed) -> bool:
    step = typical_length(intervals(observed.data, observed.settings.stamp))
    return observed.settings.average == "year" or step >= 360 * DAY


def _by_label(observed: Observed, wanted: tuple[str, ...], labels: tuple[str, ...]) -> Match:
    rows = np.flatnonzero(observed.usable)
    positions = label_positions(labels, [wanted[row] for row in rows])
    if absent := [wanted[row] for row, at in zip(rows, positions, strict=True) if at is None]:
        raise InputError(
            f"the model has no value for {listed(absent, 5)}; its labels are {listed(labels, 5)}. "
            "Correct the labels, or mark those observations as missing"
        )
    entries = np.ones(len(rows)), (rows, np.array(positions))
    return _untimed(observed, sparse.csr_array(entries, shape=(len(wanted), len(labels))), "label")


def _untimed(observed: Observed, weights: sparse.csr_array, by: str) -> Match:
    data, settings = observed.data, observed.settings
    if data.time is None:
        return Match(observed, weights, by)
    if settings.average and (open_points := open_stamps(observed)):
        raise InputError(open_points[0])
    bounds = intervals(data, settings.stamp)
    spin_up = _in_spin_up(bounds, bounds.min(), data.calendar, settings.spin_up)
    return Match(observed.masked(spin_up, "dropped as spin-up"), weights, by, bounds)


def _in_spin_up(bounds: Floats, start: float, calendar: str, duration: str | None) -> Bools:
    return bounds[:, 0] < (end_of_spin_up(start, calendar, duration) if duration else -np.inf)


def _by_time(observed: Observed, output: Output) -> Match:
    data, settings = observed.data, observed.settings
    try:
        kept = np.flatnonzero(check_times(output))
    except InputError as error:
        raise InputError(f"in the model's output, {error}") from None
    if dropped := len(output.values) - len(kept):
        note = f"{dropped:,} of the model's records dropped for covering no time"
        observed = replace(observed, notes=(*observed.notes, note))
    if open_points := [*open_stamps(observed, output), *open_clocks(observed, output)]:
        raise InputError(". Also, ".join(open_points))
    bounds, steps = intervals(data, settings.stamp), intervals(output, settings.model_stamp)
    kept = kept[np.argsort(steps[kept, 0])]
    steps = steps[kept]
    shift = clock_shift(observed, output)
    if typical_length(steps) >= DAY:
        # The model's days and months are those of its own clock, so averages must be too.
        bounds, shift = bounds + shift, 0.0
    wanted = convert_bounds(bounds + shift, data.calendar, output.calendar)
    if data.calendar != output.calendar:
        # An instant on a day that the model lacks is known by the second that follows it.
        lengths = np.diff(convert_bounds(bounds + shift + [0, 1], data.calendar, output.calendar))
        lacking = (lengths[:, 0] <= 1) & (np.diff(bounds)[:, 0] > 0) | (lengths[:, 0] == 0)
        observed = observed.masked(lacking, "dropped for a leap day that the model lacks")
    weights, covered = resampling(steps, wanted)
    if not (covered & observed.usable).any():
        raise InputError(
            f"the model's times ({format_span(steps, output.calendar)}) do not cover any of the "
            f"observations' ({format_span(bounds[observed.usable], data.calendar)}); check the "
            "dates on both sides"
        )
    observed = observed.masked(~covered, "dropped for lying outside the model's times")
    spin_up = _in_spin_up(wanted, steps[0, 0], output.calendar, settings.spin_up)
    entries = weights.data, kept[weights.indices], weights.indptr
    return Match(
        observed.masked(spin_up, "dropped as spin-up"),
        sparse.csr_array(entries, shape=(len(bounds), len(output.values))),
        "time",
        bounds,
        convert_bounds(steps, output.calendar, data.calendar) - shift,
        output.calendar,
    )
