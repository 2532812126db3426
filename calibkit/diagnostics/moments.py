"""The older diagnostics, which compare means and variances: Gelman–Rubin and Geweke."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import linalg, special

from calibkit.arrays import Floats
from calibkit.diagnostics.chains import as_series
from calibkit.errors import InputError


@dataclass(frozen=True)
class ShrinkFactors:
    """By how much longer chains could narrow the posterior; near 1 when they agree."""

    point: Floats
    upper: Floats
    """The upper end of a 95% interval."""
    multivariate: float
    """For the worst linear combination of the parameters; NaN if they are collinear."""


def gelman_rubin(draws: ArrayLike) -> ShrinkFactors:
    """The factors of Brooks and Gelman (1998), from all the draws given: remove warm-up first."""
    series = as_series(draws, 2)
    m, n = series.shape[-2:]
    if m < 2:
        raise InputError("Gelman–Rubin compares chains, and needs two or more; use rhat for one")
    # Unit scales, so that fourth powers cannot overflow.
    series = series - series.mean(axis=(-2, -1), keepdims=True)
    series /= np.maximum(np.abs(series).max(axis=(-2, -1), keepdims=True), 1e-300)
    means, variances = series.mean(axis=-1), series.var(axis=-1, ddof=1)
    within, between = variances.mean(axis=-1), n * means.var(axis=-1, ddof=1)
    inflation = 1 + 1 / m
    pooled = (n - 1) / n * within + inflation * between / n

    within_error = variances.var(axis=-1, ddof=1) / m
    together = n / m * ((variances - within[..., None]) * means**2).sum(axis=-1) / (m - 1)
    pooled_error = (
        (n - 1) ** 2 * within_error
        + inflation**2 * 2 * between**2 / (m - 1)
        + 2 * (n - 1) * inflation * together
    ) / n**2
    with np.errstate(divide="ignore", invalid="ignore"):
        correction = 1 + 2 / (2 * pooled**2 / pooled_error + 1)
        excess = inflation * between / (n * within)
        quantile = special.fdtri(m - 1, 2 * within**2 / within_error, 0.975)
    return ShrinkFactors(
        np.sqrt(correction * ((n - 1) / n + excess)),
        np.sqrt(correction * ((n - 1) / n + quantile * excess)),
        math.sqrt((n - 1) / n + inflation * _worst_ratio(series.reshape(-1, m, n))),
    )


def _worst_ratio(series: Floats) -> float:
    """The largest ratio, over directions, of the variance of chain means to that within."""
    d, m, n = series.shape
    means = series.mean(axis=2)
    centred = (series - means[..., None]).reshape(d, -1)
    within = centred @ centred.T / (m * (n - 1))
    try:
        return float(linalg.eigvalsh(np.atleast_2d(np.cov(means)), within)[-1])
    except linalg.LinAlgError:
        return math.nan


def geweke(draws: ArrayLike, first: float = 0.1, last: float = 0.5) -> Floats:
    """z-scores of the mean of each chain's `first` share against its `last`, (chain, parameter)."""
    if not (first > 0 and last > 0 and first + last <= 1):
        raise InputError(f"first and last must be shares that do not overlap; got {first}, {last}")
    series = as_series(draws, math.ceil(4 / min(first, last)))
    n = series.shape[-1]
    early = series[..., : math.ceil(1 + first * (n - 1))]
    late = series[..., math.floor(n - last * (n - 1)) - 1 :]
    variance = sum(np.apply_along_axis(_variance_of_mean, -1, part) for part in (early, late))
    with np.errstate(divide="ignore", invalid="ignore"):
        return ((early.mean(axis=-1) - late.mean(axis=-1)) / np.sqrt(variance)).T


def _variance_of_mean(chain: Floats) -> float:
    """From the zero-frequency spectrum of an autoregression, with its order chosen by AIC."""
    n, centred = len(chain), chain - chain.mean()
    lags = range(min(n - 2, int(10 * math.log10(n))) + 1)
    covariance = np.array([centred[lag:] @ centred[: n - lag] for lag in lags]) / n
    if not covariance[0]:
        return 0.0
    fits = [(covariance[0], 0.0)]
    for order in lags[1:]:
        coefficients = linalg.solve_toeplitz(covariance[:order], covariance[1 : order + 1])
        fits.append((covariance[0] - coefficients @ covariance[1 : order + 1], coefficients.sum()))
    order = min(lags, key=lambda order: n * math.log(fits[order][0]) + 2 * order)
    noise, total = fits[order]
    return float(noise / (n - order - 1) / (1 - total) ** 2)
