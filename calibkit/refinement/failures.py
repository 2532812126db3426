"""Regions in which the simulator fails, of which a surrogate knows nothing."""

from typing import Literal

import numpy as np
from scipy.spatial import KDTree

from calibkit.arrays import Floats, Model
from calibkit.posterior import Region
from calibkit.refinement.ranking import Ranking
from calibkit.screening import failures_cluster

Failures = Literal["harmless", "undecided", "region"]
_ENOUGH_TO_TELL = 24
"""With fewer runs in the posterior, a region of failures can pass for chance."""


def runnable_region(ranking: Ranking) -> Region | None:
    """Where the nearest run succeeded, so that refinement does not return to what failed.

    Failed design runs are left out: they are too sparse to mark a boundary.
    """
    space, runs = ranking.problem.space, ranking.runs
    failed = runs.failed
    if not ranking.failures_cluster or (failed & (runs.batch > 0)).sum() < 2:
        return None
    used = ~failed | (runs.batch > 0)
    tree, worked = KDTree(space.to_scaled(runs.x[used])), ~failed[used]
    return lambda x: worked[tree.query(space.to_scaled(x))[1]]


def failures_in_bulk(
    ranking: Ranking, predict: Model, draws: Floats, theta: Floats, floor: float
) -> Failures:
    """What to make of failed runs that would have fitted the data, or are all that is near."""
    problem, x, failed = ranking.problem, ranking.runs.x, ranking.runs.failed
    if failed.sum() < 2:
        return "harmless"
    scaled, posterior = problem.space.to_scaled(x), problem.space.to_scaled(draws)
    if ranking.failures_cluster:
        nearest = KDTree(scaled).query(posterior, k=2)[1]
        if np.mean(failed[nearest].all(axis=1)) > 0.1:
            return "region"
    fits = problem.log_likelihood_of(predict(x), theta) >= floor
    if (fits & failed).sum() < 2:
        return "harmless"
    local = scaled[fits] / posterior.std(axis=0)
    if ranking.failures_cluster or failures_cluster(local, failed[fits]):
        return "region"
    return "harmless" if fits.sum() >= _ENOUGH_TO_TELL else "undecided"
