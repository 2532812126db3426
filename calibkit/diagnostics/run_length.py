"""How many draws a quantile needs: Raftery–Lewis for one chain, MCgibbsit for several."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from calibkit.arrays import Bools, Floats
from calibkit.diagnostics.chains import as_series
from calibkit.errors import InputError


@dataclass(frozen=True)
class RunLength:
    """Counts of draws; NaN where a chain never crosses the quantile both ways."""

    burn_in: Floats
    total: Floats
    """Burn-in included."""
    independent: int
    """What independent draws would need."""
    dependence: Floats
    """The factor by which autocorrelation raises that."""


def raftery_lewis(
    draws: ArrayLike, quantile: float = 0.025, accuracy: float = 0.005, probability: float = 0.95
) -> RunLength:
    """Draws needed to place `quantile` within ± `accuracy` in probability, (chain, parameter)."""
    series = as_series(draws, 3)
    independent = _independent(quantile, accuracy, probability, series.shape[-1])
    marks = series <= np.quantile(series, quantile, axis=-1, keepdims=True)
    burn_in, total = np.empty((2, *marks.shape[:-1]))
    for index in np.ndindex(total.shape):
        thin = _thinning(marks[index][None])
        burn, keep = _lengths(_counts(marks[index][None, ::thin], 2), accuracy, probability)
        burn_in[index], total[index] = thin * burn, thin * (burn + np.ceil(keep))
    return RunLength(burn_in.T, total.T, independent, total.T / independent)


def mcgibbsit(
    draws: ArrayLike, quantile: float = 0.025, accuracy: float = 0.0125, probability: float = 0.95
) -> RunLength:
    """The same for all chains together, which may be correlated; one count for each parameter.

    It does not notice a chain that is displaced from the rest, so check `rhat` too.
    """
    series = as_series(draws, 3)
    m, n = series.shape[-2:]
    independent = _independent(quantile, accuracy, probability, m * n)
    marks = series <= np.quantile(series, quantile, axis=(-2, -1), keepdims=True)
    burn_in, total, dependence = np.empty((3, *marks.shape[:-2]))
    for index in np.ndindex(total.shape):
        thin = _thinning(marks[index])
        pairs = _counts(marks[index][:, ::thin], 3).sum(axis=2)
        burn, keep = _lengths(pairs, accuracy, probability)
        burn, keep = thin * burn, np.ceil(thin * keep)
        covariance = np.atleast_2d(np.cov(marks[index]))
        coupling = covariance.sum() / max(np.trace(covariance), 1e-300)
        burn_in[index], total[index] = m * burn, m * burn + np.ceil(keep * coupling)
        dependence[index] = (burn + keep) / independent
    return RunLength(burn_in, total, independent, dependence)


def _independent(quantile: float, accuracy: float, probability: float, available: int) -> int:
    if not (0 < quantile < 1 and 0 < accuracy < 1 and 0 < probability < 1):
        raise InputError("quantile, accuracy and probability must each lie between 0 and 1")
    needed = math.ceil(quantile * (1 - quantile) * _precision(accuracy, probability))
    if available < needed:
        raise InputError(
            f"an accuracy of {accuracy:g} needs a pilot of {needed} draws, but there are "
            f"{available}; run longer or ask for less"
        )
    return needed


def _precision(accuracy: float, probability: float) -> float:
    return float(special.ndtri((1 + probability) / 2) / accuracy) ** 2


def _counts(marks: Bools, length: int) -> Floats:
    """How often each run of `length` marks occurs within the chains, (2,) * length."""
    runs = np.lib.stride_tricks.sliding_window_view(marks, length, axis=1)
    codes = runs @ 2 ** np.arange(length)[::-1]
    return np.bincount(codes.ravel(), minlength=2**length).reshape((2,) * length).astype(float)


def _thinning(marks: Bools) -> int:
    """The least at which BIC prefers a first-order Markov chain to a second-order one."""
    most = marks.shape[1] // 3
    for thin in range(1, most):
        triples = _counts(marks[:, ::thin], 3)
        middles = np.maximum(triples.sum(axis=(0, 2), keepdims=True), 1)
        expected = triples.sum(axis=2, keepdims=True) * triples.sum(axis=0) / middles
        if special.rel_entr(triples, expected).sum() < np.log(triples.sum()):
            return thin
    return most


def _lengths(pairs: Floats, accuracy: float, probability: float) -> tuple[float, float]:
    """Burn-in and length for the two-state chain with these counts of transitions."""
    if not (pairs[0, 1] and pairs[1, 0]):
        return math.nan, math.nan
    up, down = pairs[0, 1] / pairs[0].sum(), pairs[1, 0] / pairs[1].sum()
    with np.errstate(divide="ignore"):
        burn = np.ceil(np.log(0.001 * (up + down) / max(up, down)) / np.log(abs(1 - up - down)))
    return burn, (2 - up - down) * up * down / (up + down) ** 3 * _precision(accuracy, probability)
