"""The report's diagnostics on chains pooled generation by generation (§7.1, §7.4)."""

import math
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from calibkit.arrays import Floats, Ints
from calibkit.diagnostics.chains import as_series
from calibkit.diagnostics.ranks import MIN_DRAWS, ess_bulk
from calibkit.seeds import resolve_seed, stream


def interquartile_range(points: Floats) -> Floats:
    return np.ptp(np.quantile(points, [0.25, 0.75], axis=0), axis=0)


def bootstrap_metric(
    draws: ArrayLike,
    statistic: Callable[[Floats], Floats] = interquartile_range,
    *,
    n_resamples: int = 500,
    seed: int | None = None,
) -> Floats:
    """The Monte Carlo error of a statistic of each parameter, in posterior sds (Eq. 6).

    `statistic` takes pooled points (n, parameter). The report resamples single draws, which
    understates the error severalfold; here all chains are resampled together, in blocks of ten
    autocorrelation times. It also divides by the statistic, which may be near zero.
    """
    by_generation = as_series(draws, MIN_DRAWS).T
    n, m = by_generation.shape[:2]
    block = min(math.ceil(10 * m * n / ess_bulk(draws).min()), n // 4)
    starts = stream(resolve_seed(seed), "bootstrap").integers(n, size=(n_resamples, -(-n // block)))
    pooled_shape = (n * m, *by_generation.shape[2:])
    values = [
        statistic(
            by_generation[(first[:, None] + np.arange(block)).ravel()[:n] % n].reshape(pooled_shape)
        )
        for first in starts
    ]
    return np.std(values, axis=0, ddof=1) / by_generation.std(axis=(0, 1))


def quantile_trace(
    draws: ArrayLike, probabilities: Sequence[float] = (0.05, 0.5, 0.95), n_points: int = 50
) -> tuple[Ints, Floats]:
    """Log-spaced counts of generations, and the quantiles of all draws up to each.

    The quantiles have the shape (count, probability, parameter).
    """
    by_generation = as_series(draws, 1).T
    counts = np.unique(np.geomspace(1, len(by_generation), n_points).round().astype(np.int64))
    quantiles = [np.quantile(by_generation[:count], probabilities, axis=(0, 1)) for count in counts]
    return counts, np.array(quantiles)
