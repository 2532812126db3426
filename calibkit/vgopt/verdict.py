"""Whether the evaluations were enough, judged from the evaluations alone."""

import numpy as np
from scipy import special

from calibkit.arrays import Floats
from calibkit.vgopt.cells import ConstantCells, SplineCells, fit_splines, seeds_for_splines
from calibkit.vgopt.cube import REACH, Cube
from calibkit.vgopt.guided import summit_points
from calibkit.vgopt.integration import Cloud

_FOLDS = 4
_MIN_BUDGET_EACH = 100
_MAX_SHIFT = 0.08
_MAX_HELD_OUT_ERROR = 0.12
_MAX_CELL_BIAS = 0.07
_MIN_EFFECTIVE_POINTS = 500
# A spline that misses its seed by more is ringing beside a cliff, and its peaks mean nothing.
_WILD_ERROR = 20.0


def judge(
    cube: Cube, cells: ConstantCells, cloud: Cloud, rng: np.random.Generator
) -> tuple[str, ...]:
    """Reasons not to believe the posterior that `cells` define and `cloud` represents."""
    too_small = f"The budget of {len(cells.seeds)} evaluations was too small: "
    d = len(cube.space)
    n_near = int((cells.values > cells.values.max() - 5 - d).sum())
    if n_near * (1 - 1 / _FOLDS) < seeds_for_splines(d) + 1:
        return (f"{too_small}only {n_near} of them fell in or near the posterior.",)

    reasons = []
    if len(cells.seeds) < _MIN_BUDGET_EACH * d:
        reasons.append(f"{too_small}a search for other modes takes {_MIN_BUDGET_EACH * d} or more.")
    x = cube.to_physical(cloud.points)
    if isinstance(cells, SplineCells):
        splines = cells
    else:
        splines = fit_splines(cells.seeds, cells.values, cells.metric)
        if (bias := _distance(x, cloud, splines)) > _MAX_CELL_BIAS:
            reasons.append(
                f"{too_small}constant cells put the posterior {bias:.2g} sd away from where "
                "spline cells put it."
            )
    error = cloud.weights @ splines.held_out_error[cloud.cells]
    if error > _MAX_HELD_OUT_ERROR:
        reasons.append(
            f"{too_small}in the posterior, held-out log densities are missed by {error:.2g} on "
            f"average (at most {_MAX_HELD_OUT_ERROR} is accepted)."
        )
    shift = np.mean([_distance(x, cloud, thinned) for thinned in _thinned(splines)])
    if shift > _MAX_SHIFT:
        reasons.append(
            f"{too_small}the posterior moves by {shift:.2g} sd when a quarter of them is left "
            f"out (at most {_MAX_SHIFT} is accepted)."
        )
    if _promises_a_peak(splines, rng):
        reasons.append(f"{too_small}they point to a peak that none of them has reached.")
    if cloud.effective_size < _MIN_EFFECTIVE_POINTS:
        reasons.append(f"{too_small}the cells are too ragged for their volumes to be measured.")
    at_the_end = (np.abs(cube.scores(cloud.points)) > REACH - 0.5).any(axis=1)
    if cloud.weights[at_the_end].sum() > 0.02:
        reasons.append(
            f"The posterior reaches {REACH:g} sd into a prior's tail, where the search ends; "
            "widen that prior."
        )
    return tuple(reasons)


def _promises_a_peak(cells: SplineCells, rng: np.random.Generator) -> bool:
    """Whether a spline rises well above all seeds around it, to a height that could matter."""
    peaks = summit_points(cells, 5, rng)
    home = cells.locate(peaks)
    around = cells.values[cells.stencil[home, : 2 * peaks.shape[1] + 2]].max(axis=1)
    high = cells.predict(peaks, home) > np.maximum(around + 2, cells.values.max() - 5)
    return bool((high & (cells.held_out_error[home] < _WILD_ERROR)).any())


def _thinned(cells: SplineCells) -> list[SplineCells]:
    """The splines again, without each fold in turn. Folds are dealt out by density."""
    fold = np.argsort(np.argsort(-cells.values)) % _FOLDS
    return [
        fit_splines(cells.seeds[fold != k], cells.values[fold != k], cells.metric)
        for k in range(_FOLDS)
    ]


def _distance(x: Floats, cloud: Cloud, other: SplineCells) -> float:
    """The largest Wasserstein distance between marginals, in sds, from `cloud` to `other`."""
    log_density = other.log_density(cloud.points, other.locate(cloud.points))
    weights = cloud.weights
    change = weights - special.softmax(log_density + cloud.log_volume)
    order = np.argsort(x, axis=0)
    gaps = np.diff(np.take_along_axis(x, order, axis=0), axis=0)
    moved = (np.abs(np.cumsum(change[order], axis=0))[:-1] * gaps).sum(axis=0)
    sd = np.sqrt(weights @ (x - weights @ x) ** 2)
    return float((moved / np.maximum(sd, 1e-100)).max())
