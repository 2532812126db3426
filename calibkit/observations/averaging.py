"""Averages of observations. The model is averaged with the same weights, over the same times."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from calibkit.arrays import Bools, Floats, Ints
from calibkit.errors import InputError
from calibkit.observations.calendars import (
    DAY,
    HOUR,
    PLAIN,
    convert_bounds,
    month_bounds,
    month_of,
)
from calibkit.observations.intervals import typical_length
from calibkit.observations.matching import Match

_MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
_UNITS = {"hour": HOUR, "day": DAY, "month": 30 * DAY, "climatology": 30 * DAY, "year": 365 * DAY}
# Months differ in length by a tenth; any real difference of step is larger than this.
_COARSER = 1.2


@dataclass(frozen=True)
class Averages:
    """The values of a series, as weighted means of rows of observations."""

    weights: sparse.csr_array
    """(values, rows)"""
    held_out: Bools
    time: Floats | None = None
    """Days, as in `Series`."""
    dated: bool = False
    labels: tuple[str, ...] | None = None
    notes: tuple[str, ...] = ()


def average(match: Match) -> Averages:
    """The usable rows in order of time: averaged as asked, or to a coarser model's intervals."""
    observed, bounds = match.observed, match.bounds
    rows, unit = np.flatnonzero(observed.usable), observed.settings.average
    if bounds is not None:
        rows = rows[np.argsort(bounds[rows, 0])]
        own = typical_length(bounds[rows])
        step = 0.0 if match.steps is None else typical_length(match.steps)
        if unit:
            bins = _calendar_bins(bounds[rows], observed.data.calendar, unit, max(own, step))
            means = _means(
                match, rows, bounds[rows], bins, f"means by {unit}".replace("climatology", "month")
            )
            return _climatology(means) if unit == "climatology" else means
        if match.steps is not None and own and step > _COARSER * own:
            return _means(match, rows, bounds[rows], match.steps, "means over the model's steps")
    weights = _weights(np.arange(len(rows)), rows, np.ones(len(rows)), len(observed.usable))
    labels = observed.data.labels or (observed.row_names if match.by == "label" else None)
    time, dated = (None, False) if bounds is None else _days(bounds[rows], observed.data.calendar)
    labels = labels and tuple(labels[row] for row in rows)
    return Averages(weights, observed.held_out[rows], time, dated, labels)


def _days(bounds: Floats, calendar: str) -> tuple[Floats, bool]:
    if calendar == PLAIN:
        return bounds.mean(axis=1), False
    return convert_bounds(bounds, calendar, "standard").mean(axis=1) / DAY, True


def _weights(groups: Ints, members: Ints, sizes: Floats, n_members: int) -> sparse.csr_array:
    shares = sizes / np.bincount(groups, sizes)[groups]
    return sparse.csr_array((shares, (groups, members)), shape=(groups.max() + 1, n_members))


def _calendar_bins(bounds: Floats, calendar: str, unit: str, step: float) -> Floats:
    if calendar == PLAIN:
        raise InputError('average needs dates; set time_units, such as "days since 2005-01-01"')
    if step > _COARSER * _UNITS[unit]:
        raise InputError(
            f'average = "{unit}" is finer than the observations or the model, one of which has a '
            f"step of {step / DAY:.3g} days; choose a longer period"
        )
    middles = bounds.mean(axis=1)
    if unit in ("hour", "day"):
        return (np.unique(middles // _UNITS[unit])[:, None] + [0, 1]) * _UNITS[unit]
    count = 12 if unit == "year" else 1
    return month_bounds(np.unique(month_of(middles, calendar) // count) * count, calendar, count)


def _means(match: Match, rows: Ints, bounds: Floats, bins: Floats, description: str) -> Averages:
    """Means of the rows, which have these bounds, by the bin that holds their middle."""
    observed, least = match.observed, match.observed.settings.min_coverage
    bin_of = np.searchsorted(bins[:, 0], bounds.mean(axis=1), side="right") - 1
    held_out = np.bincount(bin_of, observed.held_out[rows], len(bins)) > 0
    # A bin that straddles the two periods is a test, and so leaves out what is calibrated on.
    belongs = observed.held_out[rows] == held_out[bin_of]
    lengths = np.diff(bounds)[:, 0]
    if lengths.any():
        coverage = np.bincount(bin_of, lengths * belongs, len(bins)) / _reach(bins, match)
    else:
        lengths, coverage = np.ones(len(rows)), np.ones(len(bins))
    members = belongs & (coverage[bin_of] >= least - 1e-9)
    if not members.any():
        raise InputError(
            f"none of the {description} has data for {least:.0%} of its time (the best has "
            f"{coverage.max():.0%}); lower min_coverage"
        )
    kept, groups = np.unique(bin_of[members], return_inverse=True)
    notes = [f"{members.sum():,} averaged to {len(kept):,} {description}"]
    if sparse_bins := len(np.unique(bin_of)) - len(kept):
        notes.append(f"{sparse_bins:,} {description} dropped for coverage below {least:.0%}")
    weights = _weights(groups, rows[members], lengths[members], len(observed.usable))
    time, dated = _days(bins[kept], observed.data.calendar)
    return Averages(weights, held_out[kept], time, dated, notes=tuple(notes))


def _reach(bins: Floats, match: Match) -> Floats:
    """The bins' lengths, without any day that the model's calendar lacks."""
    calendar = match.observed.data.calendar
    shared = match.calendar if match.calendar == "noleap" else calendar
    return np.maximum(np.diff(convert_bounds(bins, calendar, shared))[:, 0], 1e-300)


def _climatology(monthly: Averages) -> Averages:
    """The mean of each calendar month: for the calibration years, then for those held out."""
    slots = month_of(np.asarray(monthly.time) * DAY, "standard") % 12 + 12 * monthly.held_out
    kept, groups = np.unique(slots, return_inverse=True)
    across_years = _weights(groups, np.arange(len(slots)), np.ones(len(slots)), len(slots))
    return Averages(
        across_years @ monthly.weights,
        kept >= 12,
        month_bounds(kept, "noleap").mean(axis=1) / DAY,
        labels=tuple(_MONTHS[slot % 12] for slot in kept),
        notes=(*monthly.notes, f"the months averaged across years to {len(kept)} values"),
    )
