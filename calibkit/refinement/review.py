"""One round: sample the surrogate's posterior, measure its doubt, and pick the next runs."""

from dataclasses import dataclass, replace

import numpy as np

from calibkit.arrays import Floats
from calibkit.posterior import LogLikelihood, Region
from calibkit.refinement import error
from calibkit.refinement.failures import Failures, failures_in_bulk, runnable_region
from calibkit.refinement.pilot import Pilot
from calibkit.refinement.ranking import Ranking
from calibkit.refinement.rivals import find_rivals
from calibkit.refinement.stand_in import StandIn
from calibkit.results import SurrogateCheck
from calibkit.seeds import child_seed, stream

_PROBES = 500
_FAR_OFF = 3.0
"""Past this many tolerances, the error is plain from a rough sample, which also finds the batch."""
_CAUTION = 3.0
"""How many times larger than estimated the error is taken to be in the search for missed mass."""


@dataclass(frozen=True)
class Review:
    draws: Floats
    """A pilot sample of the surrogate's posterior, (n, d + k)."""
    posterior_error: float
    """How far the simulator's posterior could be from it, in posterior sds."""
    floor: float
    """Runs with a log-likelihood above this lie in the posterior's bulk."""
    theta: Floats
    """The error model's parameters at which that holds."""
    check: SurrogateCheck
    failures: Failures
    """Whether a region in which the simulator fails reaches into the posterior."""
    next_batch: Floats
    forecast: Floats
    """The outputs predicted for `next_batch`."""
    forecast_sd: Floats
    """Their error is expected to be this multiple, (n,), of a random mix of `modes`."""
    modes: Floats
    n_rivals: int = 0
    """Other optima that may be modes. The next batch begins with them."""


def review_stand_in(
    ranking: Ranking,
    stand_in: StandIn,
    batch_size: int,
    tolerance: float,
    seed: int,
    screen: Region | None = None,
    distrust: float = 1.0,
) -> Review:
    """`distrust` is how many times larger than its own account the surrogate's error is."""
    problem = ranking.problem
    stand_in = replace(stand_in, residual_scale=stand_in.residual_scale / distrust)
    likelihood = surrogate_likelihood(ranking, stand_in, screen)
    pilot = Pilot(likelihood, ranking.best_points, child_seed(seed, "pilot"))
    modes = error.error_modes(ranking, stand_in)
    for draw in (pilot.rough, pilot.converged):
        probes = _thinned(draws := draw())
        x, thetas = problem.split(probes)
        field = error.error_field(stand_in, x)
        shift = error.possible_shift(likelihood, probes, field, modes, stream(seed, "shift"))
        if shift > _FAR_OFF * tolerance:
            break
    theta = np.median(thetas, axis=0)
    floor = float(np.quantile(LogLikelihood(problem, stand_in.predict).given(theta)(x), 0.02)) - 1

    if shift < 2 * tolerance:
        # Reweighting sees only where the draws are.
        x, gap = _cautious_probes(ranking, stand_in, likelihood, child_seed(seed, "cautious"))
        shift, field = max(shift, gap), error.error_field(stand_in, x)

    def error_size(points: Floats) -> Floats:
        return np.linalg.norm(ranking.whiten(modes)) * stand_in.error_scale(points)

    rivals = find_rivals(likelihood, draws, theta, floor, error_size, child_seed(seed, "rivals"))
    distinct = np.unique(x, axis=0, return_index=True)[1]
    informative = x[distinct[error.most_informative(field[distinct], stand_in.jitter, batch_size)]]
    batch = np.vstack([rivals[: (batch_size + 1) // 2], informative])[:batch_size]
    check = _check(ranking, stand_in, theta, floor)
    fails = failures_in_bulk(ranking, stand_in.predict, problem.split(draws)[0], theta, floor)
    forecast, sd = (
        stand_in.predict(batch),
        np.sqrt(stand_in.error_scale(batch) ** 2 + stand_in.jitter),
    )
    return Review(draws, shift, floor, theta, check, fails, batch, forecast, sd, modes, len(rivals))


def _cautious_probes(
    ranking: Ranking, stand_in: StandIn, likelihood: LogLikelihood, seed: int
) -> tuple[Floats, float]:
    """Points (n, d) of the posterior under a larger error, and its distance from the usual one.

    A tail that the surrogate barely rules out comes back in it.
    """
    problem = ranking.problem
    cautious = replace(likelihood, model_error=error.model_error(ranking, stand_in, _CAUTION))
    probes = _thinned(Pilot(cautious, ranking.best_points, seed).converged())
    scaled = problem.joint_space.to_scaled(probes)
    gap = error.reweighting_shift(scaled, likelihood(probes) - cautious(probes))
    return problem.split(probes)[0], gap


def _thinned(draws: Floats) -> Floats:
    return draws[np.linspace(0, len(draws) - 1, min(_PROBES, len(draws))).astype(int)]


def surrogate_likelihood(
    ranking: Ranking, stand_in: StandIn, screen: Region | None = None
) -> LogLikelihood:
    """With the surrogate's error, inside the screen, and clear of where the simulator fails."""
    regions = tuple(filter(None, [screen, runnable_region(ranking)]))
    model_error = error.model_error(ranking, stand_in)
    return LogLikelihood(ranking.problem, stand_in.predict, model_error, regions)


def _check(ranking: Ranking, stand_in: StandIn, theta: Floats, floor: float) -> SurrogateCheck:
    y = ranking.runs.y[stand_in.rows]
    predicted = y - stand_in.residuals
    actual, expected = (ranking.problem.log_likelihood_of(v, theta) for v in (y, predicted))
    near = actual >= floor
    n_in_bulk = int(near.sum())
    if n_in_bulk < 3:
        near[ranking.nearest(stand_in.rows)] = True
    spread = np.sqrt(y.var(axis=0).mean())
    return SurrogateCheck(
        description=stand_in.description,
        runs=stand_in.rows,
        predicted=predicted,
        relative_error=float(np.sqrt(np.mean(stand_in.residuals**2)) / (spread or 1.0)),
        coverage=stand_in.coverage,
        log_likelihood=actual,
        predicted_log_likelihood=expected,
        near_posterior=near,
        log_likelihood_error=float(np.std((expected - actual)[near])),
        n_in_bulk=n_in_bulk,
    )
