"""The two factors of the posterior: the prior, and the one call of a user's log-likelihood."""

from collections.abc import Callable
from typing import Any

import numpy as np

from calibkit.arrays import Floats
from calibkit.errors import InputError
from calibkit.parameters import ParameterSpace


def log_prior(space: ParameterSpace, x: Floats) -> Floats:
    """Of scaled points; -inf also where the physical value overflows, or rounds onto a bound."""
    with np.errstate(over="ignore"):
        physical = space.from_scaled(x)
    inside = (physical > space.bounds[0]) & (physical < space.bounds[1])
    if inside.all():
        return space.log_prior_scaled(x)
    return space.log_prior_scaled(np.where(inside, x, np.nan))


def evaluate(log_likelihood: Callable[[Floats], Any], points: Floats, vectorized: bool) -> Floats:
    """The log-likelihoods of points (n, d), as (n,)."""
    returned = log_likelihood(points) if vectorized else [log_likelihood(x) for x in points]
    values = np.asarray(returned)
    if values.dtype.kind not in "fiu" or values.size != len(points):
        got = f"shape {values.shape}" if values.dtype.kind in "fiu" else f"type {values.dtype}"
        raise InputError(
            f"log_likelihood must return one number for each point, but {len(points)} points gave "
            f"{got}; with vectorized={vectorized} it is passed "
            + ("an array (n, d) and returns (n,)" if vectorized else "one point (d,) at a time")
        )
    return values.astype(float).ravel()
