"""How a surrogate's error enters the likelihood, and how far it could move the posterior."""

import numpy as np
from scipy.special import softmax

from calibkit.arrays import Floats
from calibkit.posterior import LogLikelihood, ModelError
from calibkit.refinement.ranking import Ranking
from calibkit.refinement.stand_in import StandIn

_LIKELIHOOD_MODES = 12
_PLAUSIBLE_SIMULATORS = 24
_NORMAL_90 = 1.28


def error_modes(ranking: Ranking, stand_in: StandIn) -> Floats:
    """Patterns of error near the posterior, largest against the noise first, (r, m).

    The error's covariance between outputs is modesᵀ modes, times the field's variance.
    """
    near = ranking.nearest(stand_in.rows)
    samples = stand_in.residuals[near] / stand_in.residual_scale[near, None] / np.sqrt(len(near))
    whitened = ranking.whiten(samples)
    mixtures = np.linalg.eigh(whitened @ whitened.T)[1][:, ::-1]
    return mixtures.T[: whitened.shape[1]] @ samples


def model_error(ranking: Ranking, stand_in: StandIn, inflation: float = 1.0) -> ModelError:
    """The leading modes, enlarged to stand for the rest."""
    modes = error_modes(ranking, stand_in)
    variances = (ranking.whiten(modes) ** 2).sum(axis=1) + np.finfo(float).tiny
    share = np.cumsum(variances) / variances.sum()
    count = min(_LIKELIHOOD_MODES, int(np.searchsorted(share, 0.97)) + 1)
    return ModelError(modes[:count] * inflation / np.sqrt(share[count - 1]), stand_in.error_scale)


def error_field(stand_in: StandIn, x: Floats) -> Floats:
    """A square root F of the field's covariance among points: F Fᵀ, with F of shape (n, rank)."""
    variances, directions = np.linalg.eigh(stand_in.error_covariance(x))
    # A very accurate process leaves only rounding error, which can be negative.
    used = variances >= min(1e-5 * variances[-1], variances[-1])
    return directions[:, used] * np.sqrt(np.abs(variances[used]))


def possible_shift(
    likelihood: LogLikelihood,
    draws: Floats,
    field: Floats,
    modes: Floats,
    rng: np.random.Generator,
) -> float:
    """A 90% bound on how far the simulator's posterior is from that of `draws`, in its sds.

    Each trial adds one realisation of the error to the surrogate, which gives a simulator that
    the runs cannot rule out, and reweights the draws to that simulator's posterior.
    """
    problem = likelihood.problem
    x, theta = problem.split(draws)
    amplitudes = field @ rng.standard_normal((_PLAUSIBLE_SIMULATORS, field.shape[1], len(modes)))
    plausible = np.empty((_PLAUSIBLE_SIMULATORS, len(draws)))
    for rows in problem.chunks(np.arange(len(draws))):
        outputs = likelihood.model(x[rows])
        for trial, amplitude in enumerate(amplitudes):
            perturbed = outputs + amplitude[rows] @ modes
            plausible[trial, rows] = problem.error_model.log_likelihood(perturbed, theta[rows])
    scaled = problem.joint_space.to_scaled(draws)
    shifts = [reweighting_shift(scaled, weights) for weights in plausible - likelihood(draws)]
    return float(np.mean(shifts) + _NORMAL_90 * np.std(shifts))


def reweighting_shift(points: Floats, log_weights: Floats) -> float:
    """The largest 1-D Wasserstein distance by which weights move a sample, in its sds."""
    weights = softmax(np.nan_to_num(log_weights, nan=-1e300, neginf=-1e300))
    order = np.argsort(points, axis=0)
    gaps = np.diff(np.take_along_axis(points, order, axis=0), axis=0)
    moved = np.abs(np.cumsum(weights[order] - 1 / len(points), axis=0))[:-1]
    # Draws that never moved show nothing, so they count as far off.
    spread = points.std(axis=0)
    return float(((moved * gaps).sum(axis=0) / spread).max()) if spread.all() else np.inf


def most_informative(field: Floats, jitter: float, count: int) -> list[int]:
    """Points whose runs would most reduce the field's variance over all, chosen one by one."""
    covariance = field @ field.T
    floor = jitter + 1e-6 * covariance.diagonal().mean() + np.finfo(float).tiny
    chosen: list[int] = []
    for _ in range(min(count, len(field))):
        variance = np.abs(covariance.diagonal()) + floor
        gain = np.einsum("ij,ij->j", covariance, covariance) / variance
        gain[chosen] = -1
        chosen.append(best := int(gain.argmax()))
        covariance -= np.outer(covariance[best], covariance[best] / variance[best])
    return chosen
