"""Reading an `[[observations]]` table's files."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from calibkit.arrays import Bools, Floats
from calibkit.errors import InputError
from calibkit.observations import limits
from calibkit.observations.calendars import DAY
from calibkit.observations.cells import tidy
from calibkit.observations.files import faults_of, open_variable
from calibkit.observations.intervals import intervals
from calibkit.observations.names import label_positions, listed
from calibkit.observations.observed import (
    Observed,
    start_observed,
    with_coordinates,
    with_covariance,
    with_sd,
)
from calibkit.observations.settings import FileFormat, ObservationSettings, QualitySettings
from calibkit.observations.table import Table
from calibkit.observations.text_files import load_table

_GOOD_FRACTION, _GOOD_CLASS = 0.8, 1
_TRUE = {"1", "1.0", "true", "t", "yes", "y", "x", "validation", "test"}
_FALSE = {"0", "0.0", "false", "f", "no", "n", "", "calibration", "train"}


def read_observations(settings: ObservationSettings) -> Observed:
    """Read and check observations. No model is run."""
    flag = settings.quality.column if settings.quality else None
    numbers = [name for name in (settings.sd_column, flag, *settings.coordinates) if name]
    texts = [settings.held_out] if settings.held_out else []
    with faults_of(settings.file):
        data, table = open_variable(settings.file, settings, numbers, texts)
        if data.labels is not None and data.time is None:
            label_positions(data.labels, ())
        name = settings.name or " ".join(filter(None, [settings.site, settings.column]))
        observed = start_observed(name, settings, data)
        if data.labels is None and table.position(settings.column) != 0:
            observed = replace(observed, row_names=tuple(table.text(0)))
        if settings.quality:
            observed = _filter_quality(observed, table, settings.quality)
        if settings.sd_column:
            observed = with_sd(observed, table.numbers(settings.sd_column) * abs(settings.scale))
        if settings.coordinates:
            observed = with_coordinates(observed, *_coordinates(table, settings.coordinates))
        if settings.held_out:
            held_out = observed.held_out | _flags(table, settings.held_out)
            observed = replace(observed, held_out=held_out)
    if path := settings.noise.covariance:
        with faults_of(path):
            limits.check_covariance(len(table))
            observed = with_covariance(observed, _matrix(path, len(table)) * settings.scale**2)
    return observed


def _filter_quality(observed: Observed, table: Table, quality: QualitySettings) -> Observed:
    flags = table.numbers(quality.column)
    kind = _kind_of_flag(observed, table, flags[~np.isnan(flags)], quality.column)
    low, high = quality.min, quality.max
    if low is None and high is None:
        if kind is None:
            raise InputError(f"quality: give the `min` or `max` of {quality.column} that passes")
        low, high = (_GOOD_FRACTION, None) if kind == "fraction" else (None, _GOOD_CLASS)
    if kind == "fraction" and low is None and (table.fluxnet or high == _GOOD_CLASS):
        raise InputError(
            f"quality: {quality.column} is the fraction of good data (1 is best), not a class; "
            f"set min = {_GOOD_FRACTION} in place of max"
        )
    if kind == "class" and high is None:
        raise InputError(
            f"quality: {quality.column} is a class (0 is best), not a fraction; "
            f"set max = {_GOOD_CLASS} in place of min"
        )
    observed = observed.masked(np.isnan(flags), f"masked for having no {quality.column}")
    if low is not None:
        observed = observed.masked(flags < low, f"masked for {quality.column} below {low:g}")
    if high is not None:
        observed = observed.masked(flags > high, f"masked for {quality.column} above {high:g}")
    return observed


def _kind_of_flag(observed: Observed, table: Table, flags: Floats, column: str) -> str | None:
    if ((flags > 0) & (flags < 1)).any() and flags.max() <= 1:
        return "fraction"
    if not (table.fluxnet and observed.data.time is not None and column.upper().endswith("_QC")):
        return None
    # FLUXNET gives classes for half-hours and hours, and fractions for days and longer.
    lengths = np.diff(intervals(observed.data, observed.settings.stamp))
    return "fraction" if np.median(lengths) >= DAY and (flags <= 1).all() else "class"


def _coordinates(table: Table, names: tuple[str, ...]) -> tuple[Floats, bool]:
    """The columns, with latitude first if they are latitude and longitude; and whether they are."""
    kinds = [re.search("(?:^|[^a-z])(lat|lon|lng)", name.lower()) for name in names]
    starts = [found[1].replace("lng", "lon") if found else "" for found in kinds]
    geographic = sorted(starts) == ["lat", "lon"]
    ordered = names[::-1] if starts == ["lon", "lat"] else names
    return np.column_stack([table.numbers(name) for name in ordered]), geographic


def _flags(table: Table, column: str) -> Bools:
    words = [tidy(cell) for cell in table.text(column)]
    if unknown := [i for i, word in enumerate(words) if word not in _TRUE | _FALSE]:
        problem = f"{words[unknown[0]]!r} is neither true nor false; write 1 or 0"
        raise table.fault(unknown[0], column, problem)
    return np.array([word in _TRUE for word in words])


def _matrix(path: Path, n: int) -> Floats:
    """From NumPy's or MATLAB's format, or a table, which may have a first column of names."""
    if path.suffix.lower() not in (".npy", ".mat"):
        table = load_table(path, FileFormat(), None)
        columns = list(table.frame.columns)
        return np.column_stack([table.numbers(j) for j in columns[len(columns) == n + 1 :]])
    from scipy.io import loadmat, matlab

    try:
        if path.suffix.lower() == ".npy":
            return np.load(path).astype(float)
        square = {name: a for name, a in loadmat(path).items() if np.shape(a) == (n, n)}
    except (ValueError, EOFError, NotImplementedError, matlab.MatReadError) as error:
        raise InputError(f"the matrix cannot be read; save it as CSV ({error})") from None
    if len(square) != 1:
        raise InputError(f"it must hold one {n} × {n} matrix, but holds {listed(square) or 'none'}")
    return square.popitem()[1].astype(float)
