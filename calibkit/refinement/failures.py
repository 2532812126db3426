"""Regions in which the simulator fails, of which a surrogate knows nothing."""

import numpy as np
from scipy.spatial import KDTree

from calibkit.arrays import Floats, Model
from calibkit.posterior import Region
from calibkit.refinement.ranking import Ranking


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


def fails_in_bulk(
    ranking: Ranking, predict: Model, draws: Floats, theta: Floats, floor: float
) -> bool:
    """Whether failed runs would have fitted the data, or are all that is near some `draws`."""
    if not ranking.failures_cluster:
        return False
    problem, x, failed = ranking.problem, ranking.runs.x, ranking.runs.failed
    would_fit = problem.log_likelihood_of(predict(x[failed]), theta) >= floor
    nearest = KDTree(problem.space.to_scaled(x)).query(problem.space.to_scaled(draws), k=2)[1]
    return bool(would_fit.sum() >= 2 or np.mean(failed[nearest].all(axis=1)) > 0.1)
