"""The one check of the draws that diagnostics are given."""

import numpy as np
from numpy.typing import ArrayLike

from calibkit.arrays import Floats
from calibkit.errors import InputError


def as_series(draws: ArrayLike, min_draws: int) -> Floats:
    """(chain, draw, parameter) as (parameter, chain, draw); (chain, draw) as it is."""
    values = np.asarray(draws, dtype=float)
    if values.ndim not in (2, 3):
        raise InputError(
            "draws must have the shape (chain, draw, parameter) or (chain, draw), but have "
            f"{values.shape}; for a single chain, pass draws[None]"
        )
    if values.shape[1] < min_draws:
        raise InputError(
            f"this diagnostic needs at least {min_draws} draws in each chain, but the shape "
            f"{values.shape} has {values.shape[1]}; the axes are (chain, draw, parameter)"
        )
    if not np.isfinite(values).all():
        raise InputError("the draws hold NaN or infinite values")
    return np.ascontiguousarray(np.moveaxis(values, 2, 0)) if values.ndim == 3 else values
