"""Observations as read, before they meet a model."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from calibkit.arrays import Bools, Floats
from calibkit.errors import InputError
from calibkit.noise.settings import NoiseSettings
from calibkit.observations.calendars import PLAIN, Axis, on_axis
from calibkit.observations.conversion import as_outputs, dates_axis
from calibkit.observations.intervals import check_times, describe_step, intervals
from calibkit.observations.periods import split_periods
from calibkit.observations.settings import ObservationSettings
from calibkit.series import Output


@dataclass(frozen=True)
class Observed:
    """Every row of a file, in its order, so that a model's array can be matched by position."""

    name: str
    settings: ObservationSettings
    data: Output
    usable: Bools
    held_out: Bools
    sd: Floats | None = None
    covariance: Floats | None = None
    coordinates: Floats | None = None
    geographic: bool = False
    row_names: tuple[str, ...] | None = None
    """A table's first column, which serves as labels if the model has the same ones."""
    notes: tuple[str, ...] = ()

    @property
    def noise(self) -> NoiseSettings:
        return self.settings.noise

    def masked(self, unwanted: Bools, reason: str) -> "Observed":
        """These observations without some rows, which are counted in a note."""
        count = int((self.usable & unwanted).sum())
        if not count:
            return self
        notes = (*self.notes, f"{count:,} {reason}")
        if count == self.usable.sum():
            raise InputError(f"no observation is left: {'; '.join(notes)}")
        return replace(self, usable=self.usable & ~unwanted, notes=notes)


def start_observed(name: str, settings: ObservationSettings, data: Output) -> Observed:
    """Observations with missing values masked, and the periods applied."""
    n = len(data.values)
    if not n:
        raise InputError("there are no observations")
    everything = np.full(n, True)
    observed = Observed(
        name, settings, data, everything, ~everything, notes=(f"{n:,} values read",)
    )
    if data.time is not None:
        lasting = check_times(data)
        covers = describe_step(intervals(data, settings.stamp), data.calendar)
        observed = replace(observed, notes=(observed.notes[0] + covers,))
        observed = observed.masked(~lasting, "dropped for covering no time")
    outside, excluded, held_out = split_periods(data, settings)
    observed = observed.masked(outside, "outside the calibration and validation periods")
    observed = observed.masked(excluded, "in excluded periods")
    observed = observed.masked(~np.isfinite(data.values), "masked as missing")
    return replace(observed, held_out=held_out)


def with_sd(observed: Observed, sd: Floats) -> Observed:
    if (invalid := observed.usable & ((sd <= 0) | np.isinf(sd))).any():
        i = int(invalid.argmax())
        raise InputError(f"value {i + 1} has the sd {sd[i]:g}; correct it, or mark it as missing")
    return replace(observed.masked(np.isnan(sd), "masked for having no sd"), sd=sd)


def observe_values(
    observed: Any,
    *,
    time: ArrayLike | None = None,
    sd: ArrayLike | None = None,
    held_out: ArrayLike | None = None,
    coordinates: ArrayLike | None = None,
    covariance: ArrayLike | None = None,
    **options: Any,
) -> Observed:
    """Observations from an array or a pandas Series, with NaN where a value is missing.

    `time` (numbers or dates), `sd`, `held_out` and `coordinates` have an entry for each value.
    `options` are keys of an `[[observations]]` table, such as `noise` or `validation`.
    """
    try:
        (data,) = as_outputs(observed).values()
    except ValueError:
        raise InputError("observed must be one array or pandas Series of real numbers") from None
    n = len(data.values)

    def each(name: str, given: ArrayLike, dtype: type | None = float) -> np.ndarray:
        array = np.asarray(given, dtype=dtype)
        if array.size != n:
            raise InputError(f"{name} has {array.size} entries, but there are {n} observations")
        return array.ravel()

    if time is not None:
        times = each("time", time, None)
        plain = times.dtype.kind in "fiu"
        axis = Axis(times.astype(float), calendar=PLAIN) if plain else dates_axis(times)
        data = on_axis(data, axis)
    settings = ObservationSettings(**{"file": Path(), "column": "observed", **options})
    made = start_observed(settings.name or settings.column, settings, data)
    if sd is not None:
        made = with_sd(made, each("sd", sd))
    if held_out is not None:
        made = replace(made, held_out=made.held_out | each("held_out", held_out, bool))
    if coordinates is not None:
        columns = np.atleast_2d(np.transpose(coordinates))
        made = with_coordinates(made, np.column_stack([each("coordinates", c) for c in columns]))
    if covariance is not None:
        made = with_covariance(made, np.asarray(covariance, dtype=float))
    return made


def with_coordinates(observed: Observed, coordinates: Floats, geographic: bool = False) -> Observed:
    placed = observed.masked(~np.isfinite(coordinates.sum(axis=1)), "masked for having no place")
    if geographic and (np.abs(coordinates[placed.usable, 0]) > 90).any():
        raise InputError("latitudes must lie from -90 to 90 degrees; check `coordinates`")
    return replace(placed, coordinates=coordinates, geographic=geographic)


def with_covariance(observed: Observed, covariance: Floats) -> Observed:
    n = len(observed.usable)
    if covariance.shape != (n, n):
        raise InputError(
            f"the covariance matrix has shape {covariance.shape}, but needs a row and a column for "
            f"each of the {n} observations, missing ones included"
        )
    used = covariance[np.ix_(observed.usable, observed.usable)]
    if not (np.isfinite(used).all() and (np.diag(used) > 0).all()):
        raise InputError("the covariance matrix must be complete, with a positive diagonal")
    sd = np.sqrt(np.diag(used))
    if (np.abs(used - used.T) > 1e-5 * np.outer(sd, sd)).any():
        raise InputError("the covariance matrix is not symmetric; give both of its triangles")
    return replace(observed, covariance=covariance)
