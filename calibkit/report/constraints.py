"""What the data say about each parameter, beyond what the prior said."""

import numpy as np

from calibkit.arrays import Bools, Floats
from calibkit.results import Calibration

QUANTILES = (0.05, 0.5, 0.95)
MAX_DRAWS = 20_000
WIDE = 0.8
UNMOVED = 0.15


def thinned(count: int, limit: int) -> np.ndarray:
    """At most `limit` evenly spaced positions among `count`."""
    return np.linspace(0, count - 1, min(count, limit)).round().astype(int)


def posterior_draws(calibration: Calibration) -> Floats:
    """Enough draws for a figure, (n, parameter)."""
    pooled = calibration.draws.pooled
    return pooled[thinned(len(pooled), MAX_DRAWS)]


def posterior_quantiles(calibration: Calibration) -> Floats:
    """(3, parameter)"""
    return np.quantile(calibration.draws.pooled, QUANTILES, axis=0)


def on_prior_scale(values: Floats, log: Bools) -> Floats:
    """Values (n, parameter), with logarithms where the prior is on a log scale."""
    return np.log10(values, where=log, out=np.array(values))


def relative_quantiles(calibration: Calibration) -> tuple[Floats, Floats]:
    """Posterior and prior quantiles (3, parameter); the prior's 90% interval is 0 to 1."""
    table = calibration.parameters
    prior = on_prior_scale(np.quantile(table.prior_draws, QUANTILES, axis=0), table.log)
    posterior = on_prior_scale(posterior_quantiles(calibration), table.log)
    width = prior[2] - prior[0]
    return (posterior - prior[0]) / width, (prior - prior[0]) / width


def width_left(calibration: Calibration) -> Floats:
    """The posterior's 90% interval as a share of the prior's."""
    return np.ptp(relative_quantiles(calibration)[0], axis=0)


def unconstrained(calibration: Calibration) -> Bools:
    """Parameters whose posterior is about as wide as the prior, and in the same place."""
    posterior, prior = relative_quantiles(calibration)
    return (np.ptp(posterior, axis=0) > WIDE) & (np.abs(posterior[1] - prior[1]) < UNMOVED)


def correlated_pairs(calibration: Calibration) -> list[tuple[int, int, float]]:
    """Every pair of parameters with its posterior correlation, strongest first."""
    draws = on_prior_scale(posterior_draws(calibration), calibration.parameters.log)
    with np.errstate(invalid="ignore", divide="ignore"):  # a chain that never moved
        correlation = np.nan_to_num(np.atleast_2d(np.corrcoef(draws.T)))
    rows, columns = np.triu_indices_from(correlation, 1)
    values = correlation[rows, columns]
    return [(int(rows[k]), int(columns[k]), float(values[k])) for k in np.argsort(-np.abs(values))]
