"""The state of refinement from round to round, and the rule that ends it."""

from dataclasses import dataclass

import numpy as np

from calibkit.arrays import Floats, Ints
from calibkit.parameters import ParameterSpace
from calibkit.refinement.ranking import Ranking
from calibkit.refinement.review import Review
from calibkit.refinement.stand_in import Fit
from calibkit.results import Round

_MIN_RUNS_IN_BULK = 3
_MAX_FORECAST_ERROR = 1.5
_MAX_DISTRUST = 4.0
_MAX_SHIFT = 0.7
"""Past this, the newest runs were chosen for another posterior and did not test this one."""


@dataclass(frozen=True)
class Refinement:
    """A surrogate fitted to the runs at `x`, and what is known of it."""

    x: Floats
    batch: Ints
    fit: Fit
    review: Review
    rounds: tuple[Round, ...]
    settled: bool
    """Whether the surrogate is good enough to stand in for the simulator."""


def score_forecast(ranking: Ranking, previous: Refinement | None) -> tuple[float, float]:
    """Set the newest runs against what was predicted for them before they ran.

    Returns the mean error of their log-likelihoods, and how many times larger than expected the
    errors of their outputs were. With few outputs, leave-one-out errors are too small, since the
    kernel was fitted to the same runs; this test is not.
    """
    if previous is None:
        return np.nan, 1.0
    expected, newest = previous.review, slice(len(previous.x), None)
    made = np.flatnonzero(~ranking.runs.failed[newest])
    y, forecast = ranking.runs.y[newest][made], expected.forecast[made]
    # By how much a run misses the bulk does not matter.
    floor = expected.floor - 2
    actual, predicted = (
        np.fmax(ranking.problem.log_likelihood_of(outputs, expected.theta), floor)
        for outputs in (y, forecast)
    )
    relevant = np.maximum(actual, predicted) > floor
    if not relevant.any():
        return np.nan, 1.0
    sizes = np.linalg.norm(ranking.whiten(y - forecast), axis=1) / expected.forecast_sd[made]
    unit = np.linalg.norm(ranking.whiten(expected.modes)) + np.finfo(float).tiny
    surprise = np.sqrt(np.mean(sizes[relevant] ** 2)) / unit
    return float(np.abs(actual - predicted)[relevant].mean()), float(
        np.clip(surprise, 1, _MAX_DISTRUST)
    )


def measure_round(
    ranking: Ranking, review: Review, previous: Refinement | None, forecast_error: float = np.nan
) -> Round:
    space = ranking.problem.joint_space
    shift = distance(space, review.draws, previous.review.draws) if previous else np.nan
    return Round(
        n_runs=len(ranking.runs.x),
        forecast_error=float(forecast_error),
        shift=float(shift),
        log_likelihood_error=review.check.log_likelihood_error,
        posterior_error=review.posterior_error,
    )


def distance(space: ParameterSpace, draws: Floats, others: Floats) -> float:
    """The largest Wasserstein distance between two samples' marginals, in the first one's sds."""
    first, second = space.to_scaled(draws), space.to_scaled(others)
    levels = np.linspace(0.025, 0.975, 20)
    gaps = np.abs(np.quantile(first, levels, axis=0) - np.quantile(second, levels, axis=0))
    return float((gaps.mean(axis=0) / (first.std(axis=0) + np.finfo(float).eps)).max())


def has_settled(rounds: tuple[Round, ...], review: Review, tolerance: float) -> bool:
    """Whether the estimated error is small, and real runs in the posterior have borne it out."""
    last = rounds[-1]
    if last.posterior_error > 2 / 3 * tolerance or review.check.n_in_bulk < _MIN_RUNS_IN_BULK:
        return False
    if review.failures == "undecided" or review.n_rivals:
        return False
    if len(rounds) == 1:
        # Runs that were made before this posterior was known have tested it without a forecast.
        return last.log_likelihood_error < _MAX_FORECAST_ERROR / 3
    return (
        rounds[-2].posterior_error < 2 * tolerance
        and last.forecast_error < _MAX_FORECAST_ERROR
        and last.shift < _MAX_SHIFT
    )
