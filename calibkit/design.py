"""Space-filling designs under the prior."""

import numpy as np
from numpy.typing import ArrayLike

from calibkit.arrays import Floats
from calibkit.errors import InputError
from calibkit.parameters import ParameterSpace, SpaceLike
from calibkit.seeds import resolve_seed, stream

METHODS = {"sobol": "scrambled Sobol", "halton": "scrambled Halton", "lhs": "Latin hypercube"}


def qmc_design(
    space: SpaceLike,
    n: int,
    *,
    method: str = "sobol",
    existing: ArrayLike | None = None,
    seed: int | None = None,
) -> Floats:
    """`n` well-spaced points under the prior, (n, d), in physical units.

    Parameters
    ----------
    method
        Scrambled "sobol" or "halton", Latin hypercube "lhs", or a chaospy rule such as
        "chaospy.korobov".
    existing
        Points already run, which stay as the first rows. With the same seed, Sobol and Halton
        continue their sequence; a Latin hypercube fills the strata that are still empty.
    """
    space = ParameterSpace.of(space)
    first = np.empty((0, len(space))) if existing is None else space.as_points(existing)
    if not isinstance(n, int | np.integer) or n < max(1, len(first)):
        raise InputError(f"a design needs a whole number of runs, {max(1, len(first))} or more")
    rng = stream(resolve_seed(seed), "design")
    if method == "lhs":
        unit = _fill_strata(space.to_unit(first), n, rng)
    else:
        unit = _sequence(method, n, len(space), rng)[len(first) :]
    # An unbounded prior has no quantile at 0 or 1.
    return np.vstack([first, space.from_unit(np.clip(unit, 1e-12, 1 - 1e-12))])


def _sequence(method: str, n: int, dimension: int, rng: np.random.Generator) -> Floats:
    from scipy.stats import qmc

    if method == "sobol":
        return qmc.Sobol(dimension, rng=rng).random_base2(int(n - 1).bit_length())[:n]
    if method == "halton":
        return qmc.Halton(dimension, rng=rng).random(n)
    if method.startswith("chaospy."):
        from calibkit.surrogates import chaospy_design

        return chaospy_design(method.removeprefix("chaospy."), n, dimension, rng)
    raise InputError(f"unknown design {method!r}; use {', '.join(METHODS)} or chaospy.RULE")


def _fill_strata(taken: Floats, n: int, rng: np.random.Generator) -> Floats:
    """Points that bring `taken` to `n`, each in a stratum of its own along every axis."""
    count = n - len(taken)
    strata = [
        rng.choice(np.setdiff1d(np.arange(n), (column * n).astype(int)), count, replace=False)
        for column in taken.T
    ]
    return (np.transpose(strata) + rng.random((count, len(strata)))) / n
