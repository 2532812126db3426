"""The Gaussian process that refinement uses: made to be right near the posterior.

All outputs share one Matérn-5/2 kernel with a full metric and input warps, so that even a few
runs pin its hyperparameters down, and no output is truncated away.
"""

from collections.abc import Callable
from dataclasses import asdict

import numpy as np

from calibkit.arrays import Floats, Ints
from calibkit.refinement.ranking import Ranking
from calibkit.refinement.stand_in import Fit, StandIn, pooled
from calibkit.results import Sensitivity
from calibkit.surrogates import sobol_indices
from calibkit_surrogates.hyperparameters import cold_kernel, fit_kernel
from calibkit_surrogates.kernels import Kernel
from calibkit_surrogates.process import Process

_ROUNDING = 1e-13
"""Variances below this are rounding error, and would make the likelihood rough."""
_TAMING_GAIN = 0.3
"""Taming must cut the log squared error near the posterior by this much to be used."""


def fit_local(ranking: Ranking, previous: Fit | None = None) -> Fit:
    """Fit to the runs as they are and with the poor ones tamed, and validate both."""
    rows = _training_rows(ranking)
    x = ranking.problem.space.to_scaled(ranking.runs.x[rows])
    near = ranking.nearest(rows)
    whitened = ranking.whiten(ranking.runs.y[rows] - ranking.best)
    versions = {"plain": whitened}
    if (shrink := _taming(ranking, whitened, near)).min() < 0.7:
        versions["tamed"] = whitened * shrink[:, None]
    fit: Fit = {}
    errors = {}
    for name, outputs in versions.items():
        y = _compact(outputs)
        # A warm start alone can stay in a poor optimum for good.
        starts = [(cold_kernel(x.shape[1], full_metric=True, warps=True), 60)]
        if previous is not None and name in previous:
            starts.append((Kernel(**previous[name]), 30))
        kernels = [fit_kernel(k, x, y, common_scale=True, max_iterations=n) for k, n in starts]
        processes = [Process(kernel, x, y, common_scale=True) for kernel in kernels]
        best = max(processes, key=lambda process: process.log_likelihood)
        fit[name] = asdict(best.kernel)
        squares = (best.leave_one_out()[0][near] ** 2).sum(axis=1)
        errors[name] = np.log(squares + np.finfo(float).tiny).mean()
    return {**fit, "tame": bool(errors.get("tamed", np.inf) < errors["plain"] - _TAMING_GAIN)}


def local_stand_in(ranking: Ranking, fit: Fit, seed: int) -> StandIn:
    space, rows = ranking.problem.space, _training_rows(ranking)
    x, y = space.to_scaled(ranking.runs.x[rows]), ranking.runs.y[rows]
    process = plain = Process(Kernel(**fit["plain"]), x, y, common_scale=True)
    shrink = np.ones(len(rows))
    if fit["tame"]:
        shrink = _taming(ranking, ranking.whiten(y - ranking.best), ranking.nearest(rows))
        tamed = ranking.best + shrink[:, None] * (y - ranking.best)
        process = Process(Kernel(**fit["tamed"]), x, tamed, common_scale=True)
    residuals, variance = process.leave_one_out()
    standardised = residuals / np.sqrt(variance)[:, None]
    covered = np.abs(standardised) <= 1.96 * np.sqrt((standardised**2).mean(axis=0))
    untamed = shrink == 1

    def physical(function: Callable[[Floats], Floats]) -> Callable[[Floats], Floats]:
        return lambda points: function(space.to_scaled(points))

    def sensitivity() -> Sensitivity:
        # Pooled indices need only the outputs' leading patterns.
        patterns = Process(plain.kernel, x, _compact(y)[:, :20], common_scale=True)
        return pooled(sobol_indices(physical(patterns.mean), space, n_samples=1024, seed=seed))

    return StandIn(
        description="Gaussian process (Matérn-5/2, full metric, input warps) shared by all outputs",
        predict=physical(process.mean),
        predict_anywhere=physical(plain.mean),
        error_scale=physical(lambda scaled: np.sqrt(process.variance(scaled) + _ROUNDING)),
        error_covariance=physical(lambda scaled: process.covariance(scaled, scaled)),
        jitter=float(process.kernel.nugget),
        rows=rows[untamed],
        residuals=residuals[untamed],
        residual_scale=np.sqrt(variance[untamed]),
        coverage=float(covered[untamed].mean()),
        sensitivity=sensitivity,
    )


def _training_rows(ranking: Ranking) -> Ints:
    """All runs; or, since the cost is cubic, the best and an even sample of the rest."""
    half = max(150, 15 * len(ranking.problem.space))
    best, rest = ranking.order[:half], ranking.order[half:]
    chosen = np.linspace(0, len(rest) - 1, min(half, len(rest))).astype(int)
    return np.sort(np.concatenate([best, rest[chosen]]))


def _taming(ranking: Ranking, whitened: Floats, near: Ints) -> Floats:
    """Factors that pull poor runs' outputs towards the best run's, logarithmically, (n,).

    A stationary kernel cannot follow outputs that explode far from the posterior. Tamed runs
    still mark their region as poor, and those near the posterior are left as they are.
    """
    distance = np.linalg.norm(whitened, axis=1)
    # A posterior's own runs lie about sqrt(d) from the best. Runs tamed to anywhere near that
    # would average out to a good fit between them.
    radius = max(distance[near].max(), 20 * np.sqrt(len(ranking.problem.space)))
    excess = np.maximum(distance / radius, 1)
    return (1 + np.log(excess)) / excess


def _compact(outputs: Floats) -> Floats:
    """At most n - 1 columns that give a shared kernel the same likelihood as `outputs`."""
    triangle = np.asarray(np.linalg.qr((outputs - outputs.mean(axis=0)).T, mode="r"))
    left, singular, _ = np.linalg.svd(triangle.T, full_matrices=False)
    return (left * singular)[:, : len(outputs) - 1]
