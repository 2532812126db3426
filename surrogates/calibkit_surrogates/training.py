"""Runs as they come, made fit for training: failures, repeats, constant and missing outputs."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import linalg

from calibkit_surrogates.arrays import Floats, Ints
from calibkit_surrogates.errors import SurrogateError
from calibkit_surrogates.hyperparameters import cold_kernel, fit_kernel
from calibkit_surrogates.process import Process

MIN_RUNS = 5
_GAP_FILLING_RUNS = 2000


@dataclass(frozen=True)
class Training:
    """Distinct successful runs in random order, with the outputs that vary."""

    x: Floats
    y: Floats
    """The mean over repeats; NaN where an output is missing."""
    rows: Ints
    """The given rows that succeeded."""
    run_of_row: Ints
    """Where each of them went."""
    y_of_row: Floats
    varying: Ints
    """The given columns that `y` holds."""
    constants: Floats
    """The value of each given column, if it has one only; NaN if it has none."""

    @classmethod
    def prepare(cls, x: Floats, y: Floats, rng: np.random.Generator) -> Self:
        present = np.isfinite(y)
        rows = np.flatnonzero(present.any(axis=1))
        # Sorting first makes the result independent of the order of the rows.
        distinct, run_of_row = np.unique(x[rows], axis=0, return_inverse=True)
        if len(distinct) < MIN_RUNS:
            raise SurrogateError(
                f"a surrogate needs at least {MIN_RUNS} distinct successful runs, but there are "
                f"{len(distinct)} among the {len(x)} given; make more runs"
            )
        order = rng.permutation(len(distinct))
        run_of_row = np.argsort(order)[run_of_row.ravel()]
        y = np.where(present, y, np.nan)[rows]
        merged = _average_repeats(y, run_of_row, len(distinct))
        low, high = np.fmin.reduce(merged), np.fmax.reduce(merged)
        varying = np.flatnonzero(high - low > 1e-14 * np.abs(high))
        counts = np.isfinite(merged[:, varying]).sum(axis=0)
        if (counts < MIN_RUNS).any():
            raise SurrogateError(
                f"output {varying[counts.argmin()]} (counting from 0) has a value in only "
                f"{counts.min()} runs, and needs {MIN_RUNS}; leave it out or make more runs"
            )
        x = distinct[order]
        return cls(x, merged[:, varying], rows, run_of_row, y[:, varying], varying, low)


def widen(values: Floats, columns: Ints, others: Floats) -> Floats:
    """Rows of `others`, with `values` in the given columns."""
    if len(columns) == len(others):
        return values
    whole = np.tile(others, (len(values), 1))
    whole[:, columns] = values
    return whole


def _average_repeats(y: Floats, run_of_row: Ints, n_runs: int) -> Floats:
    """Repeats would otherwise validate each other."""
    merged = np.empty((n_runs, y.shape[1]))
    merged[run_of_row] = y
    for run in np.flatnonzero(np.bincount(run_of_row) > 1):
        repeats = np.ma.masked_invalid(y[run_of_row == run])
        lowest = repeats.min(axis=0)
        merged[run] = (lowest + (repeats - lowest).mean(axis=0)).filled(np.nan)
    return merged


def fill_gaps(x: Floats, t: Floats, known: Ints) -> Floats:
    """Centred outputs `t` with each NaN predicted from that output in the `known` runs."""
    gaps = np.isnan(t)
    if not gaps.any():
        return t
    known = known[:_GAP_FILLING_RUNS]
    x = (x - x.mean(axis=0)) / x.std(axis=0) / 2
    unknown, values = gaps[known], np.nan_to_num(t[known])
    patterns, pattern_of = np.unique(unknown, axis=1, return_inverse=True)
    kernel = cold_kernel(x.shape[1], warps=True)
    for _ in range(3):
        precision = Process(kernel, x[known], values[:, :1]).precision()
        precision += np.tril(precision, -1).T
        for number, missing in enumerate(patterns.T):
            if missing.any() and not missing.all():
                columns = np.flatnonzero(pattern_of.ravel() == number)
                values[np.ix_(missing, columns)] -= linalg.lstsq(
                    precision[np.ix_(missing, missing)], precision[missing] @ values[:, columns]
                )[0]
        kernel = fit_kernel(kernel, x[known[:300]], values[:300], common_scale=True, sparse=True)
    return np.where(gaps, Process(kernel, x[known], values).mean(x), t)
