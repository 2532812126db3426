"""What calibration needs of a surrogate: predictions, and an account of their error."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.spatial import KDTree

from calibkit.arrays import Floats, Ints, Model
from calibkit.refinement.ranking import Ranking
from calibkit.results import Sensitivity
from calibkit.surrogates import Surrogate, fit_surrogate
from calibkit_surrogates.kernels import Kernel
from calibkit_surrogates.sobol import SobolIndices

_DENSE_RUNS = 1000

Fit = dict[str, Any]
"""What it takes to rebuild a stand-in from its runs, as a tree that a stage file can hold."""


@dataclass(frozen=True)
class StandIn:
    """A surrogate whose error is a smooth random field times the held-out residuals."""

    description: str
    predict: Model
    predict_anywhere: Model
    """For use across the whole prior, where `predict` may have given up accuracy."""
    error_scale: Callable[[Floats], Floats]
    """The field's sd at points, (n,)."""
    error_covariance: Callable[[Floats], Floats]
    """The field's covariance among points, (n, n)."""
    jitter: float
    """Variance of one run about the smooth response, in the field's units."""
    rows: Ints
    """The k runs that were held out, each in turn."""
    residuals: Floats
    """Each minus its prediction from the others, (k, m)."""
    residual_scale: Floats
    """The field's sd at each when it was held out, (k,)."""
    coverage: float
    sensitivity: Callable[[], Sensitivity]


def fit_global(ranking: Ranking, rows: Ints, options: dict[str, Any], seed: int) -> Fit:
    """Fit the PCE or GP of `fit_surrogate` to the given runs."""
    runs, rows = ranking.runs, np.sort(rows)
    surrogate = fit_surrogate(
        ranking.problem.space, runs.x[rows], runs.y[rows], seed=seed, **options
    )
    return {"rows": rows, "surrogate": surrogate.to_tree()}


def global_stand_in(ranking: Ranking, fit: Fit) -> StandIn:
    space, runs = ranking.problem.space, ranking.runs
    surrogate = Surrogate.from_tree(fit["surrogate"], space)
    validation = surrogate.validation
    rows = fit["rows"][validation.rows]
    trained = KDTree(space.to_scaled(runs.x[fit["rows"]]))
    # An error changes sign between neighbouring runs, so their spacing sets its length scale.
    spacing = np.median(trained.query(trained.data[:500], k=2)[0][:, 1])
    correlation = Kernel("matern52", np.full(len(space), max(spacing, 1e-6)))

    # Among thousands of runs the error's size is costly to compute, and the nearest runs show it.
    even = len(fit["rows"]) > _DENSE_RUNS

    def error_scale(x: Floats) -> Floats:
        return np.ones(len(x)) if even else surrogate.error_scale(x)

    def error_covariance(x: Floats) -> Floats:
        scale, scaled = error_scale(x), space.to_scaled(x)
        return correlation(scaled, scaled) * np.outer(scale, scale)

    return StandIn(
        description=surrogate.description,
        predict=surrogate.predict,
        predict_anywhere=surrogate.predict,
        error_scale=error_scale,
        error_covariance=error_covariance,
        jitter=0.0,
        rows=rows,
        residuals=runs.y[rows] - validation.predicted,
        residual_scale=np.ones(len(rows)) if even else np.maximum(validation.error_scale, 1e-6),
        coverage=validation.coverage,
        sensitivity=lambda: pooled(surrogate.sobol()),
    )


def pooled(indices: SobolIndices) -> Sensitivity:
    return Sensitivity(indices.first_order, indices.total)
