"""Other optima of the surrogate, which no run has yet ruled out as modes of the posterior.

Far from the runs, a second mode shows only as a shallow basin that holds next to no mass, so no
sample leads there. A run or two at its bottom tell a mode from a phantom.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from calibkit.arrays import Bools, Floats
from calibkit.parameters import ParameterSpace
from calibkit.posterior import LogLikelihood
from calibkit.refinement.pilot import pilot_settings
from calibkit.saches.cloud import covariance_factor
from calibkit.saches.sampler import Sampler

_REACH = 3.0
"""An optimum is ruled out once its misfit is this many times the surrogate's error there."""
_SAME_PLACE = 0.05


def find_rivals(
    likelihood: LogLikelihood,
    draws: Floats,
    theta: Floats,
    floor: float,
    error_size: Callable[[Floats], Floats],
    seed: int,
) -> Floats:
    """Optima (k, d) away from `draws` that could reach the log-likelihood `floor`, likeliest first.

    `error_size` gives the length of the surrogate's error at points, in units of the noise.
    """
    space = likelihood.problem.space
    face_value = replace(likelihood, model_error=None).given(theta)
    scaled = _optima(face_value, space, seed)
    scaled = scaled[_beyond(scaled, space.to_scaled(likelihood.problem.split(draws)[0]))]
    if not len(x := space.from_scaled(scaled)):
        return x
    misfit, error = np.sqrt(2 * np.maximum(floor - face_value(x), 0)), error_size(x)
    # Where the error is below the noise, the posterior already gives an optimum its due.
    rows = np.flatnonzero((error > 1) & (misfit < _REACH * error))
    rows = rows[np.argsort(misfit[rows] / error[rows])]
    gaps = np.abs(scaled[rows, None] - scaled[rows]).max(axis=2)
    return x[rows[~np.tril(gaps < _SAME_PLACE, -1).any(axis=1)]]


def _optima(log_likelihood: Callable[[Floats], Floats], space: ParameterSpace, seed: int) -> Floats:
    """The peaks that the sampler's survey finds, however low, in scaled coordinates."""
    sampler = Sampler(space, pilot_settings(space), seed, vectorized=True)
    sampler.run(log_likelihood, until=lambda state: state.phase != "survey")
    assert sampler.state.survey is not None
    return np.reshape([mode.x for mode in sampler.state.survey.modes], (-1, len(space)))


def _beyond(points: Floats, draws: Floats) -> Bools:
    """Which points lie outside the ellipsoid that holds all draws."""
    whiten, centre = np.linalg.inv(covariance_factor(draws)).T, draws.mean(axis=0)
    own, others = (np.linalg.norm((x - centre) @ whiten, axis=1) for x in (draws, points))
    return others > own.max()
