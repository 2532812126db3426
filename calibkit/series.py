"""Observations once they are read and matched, and model outputs before they are."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from calibkit.arrays import Bools, Floats


@dataclass(frozen=True)
class Output:
    """One variable of one run, as the simulator gave it."""

    values: Floats
    """(k,)"""
    time: Floats | None = None
    """Stamps in seconds since 1970-01-01 of `calendar`, (k,)."""
    bounds: Floats | None = None
    """The interval that each value covers, in the same units, (k, 2)."""
    calendar: str = "standard"
    """A CF calendar, or "" if the times are plain numbers."""
    labels: tuple[str, ...] | None = None
    units: str = ""
    utc: bool = False
    """Whether the times are known to be in UTC."""
    bare_stamps: bool = False
    """Whether even a stamp at midnight may be the end of its interval, as in NetCDF files."""


Outputs = dict[str, Output]
"""Everything that one run gave, by variable. A lone unnamed variable has the name ""."""


@dataclass(frozen=True)
class Series:
    """The usable observations of one variable at one site; masked values are gone.

    Where a study has several, a model's m outputs are the series one after another, held-out
    values included.
    """

    name: str
    values: Floats
    held_out: Bools
    """Values kept out of the likelihood, to test predictions on."""
    time: Floats | None = None
    """Middle of each value's interval in days, ascending; since 1970-01-01 if `dated`."""
    dated: bool = False
    labels: tuple[str, ...] | None = None
    coordinates: Floats | None = None
    """(k, dimensions); latitude and longitude in degrees if `geographic`."""
    geographic: bool = False
    sd: Floats | None = None
    """Each value's stated standard deviation."""
    units: str = ""
    site: str = ""
    notes: tuple[str, ...] = ()
    """What was masked, dropped or averaged, in plain words."""
    covariance: Floats | None = None
    """The stated covariance of the values' errors, (k, k)."""


def observed_values(series: Sequence[Series]) -> Floats:
    return np.concatenate([one.values for one in series])


def held_out_mask(series: Sequence[Series]) -> Bools:
    return np.concatenate([one.held_out for one in series])


def series_slices(series: Sequence[Series]) -> list[slice]:
    """Where each series lies among a model's outputs."""
    ends = np.cumsum([len(one.values) for one in series]).tolist()
    return [slice(end - len(one.values), end) for one, end in zip(series, ends, strict=True)]
