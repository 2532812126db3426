"""Spending the budget: which points to evaluate, round by round."""

from collections.abc import Callable
from typing import Literal

import numpy as np
from scipy.stats import qmc

from calibkit.arrays import Floats
from calibkit.progress import report_progress
from calibkit.vgopt.cells import SplineCells, fit_splines, learn_metric, seeds_for_splines
from calibkit.vgopt.cube import Cube
from calibkit.vgopt.guided import filling_points, summit_points
from calibkit.vgopt.vertices import hull_points

Search = Literal["guided", "hull", "well-spaced"]

_GROWTH = 0.12
_RESOLVED = 0.02
_NEGLIGIBLE = 50.0


def explore(
    log_likelihood: Callable[[Floats], Floats],
    cube: Cube,
    budget: int,
    search: Search,
    batch_size: int,
    rng: np.random.Generator,
) -> tuple[Floats, Floats, Floats]:
    """The seeds in the cube, their log-likelihoods, and the metric that was learned."""
    d = len(cube.space)

    def whole_batches(n: float, left: int) -> int:
        return min(batch_size * int(np.ceil(n / batch_size)), left)

    n_start = budget if search == "well-spaced" else whole_batches(2 * d, budget)
    seeds = cube.from_quantiles(qmc.Halton(d, rng=rng).random(n_start))
    found = log_likelihood(cube.to_physical(seeds))
    metric = np.eye(d)
    while len(seeds) < budget:
        values = log_densities(cube, seeds, found)
        wanted = max(d, _GROWTH * len(seeds)) if search == "guided" else 1
        n = whole_batches(wanted, budget - len(seeds))
        if search == "guided" and np.isfinite(values).sum() >= seeds_for_splines(d):
            cells = fit_splines(seeds, values, metric)
            metric = learn_metric(cells)
            new = _guided_round(cells, n, len(seeds) / budget, rng)
        else:
            new = hull_points(seeds, values, n, rng)
        seeds, found = np.vstack([seeds, new]), np.r_[found, log_likelihood(cube.to_physical(new))]
        report_progress("VGOpt evaluations", len(seeds), budget)
    return seeds, found, metric


def _guided_round(cells: SplineCells, n: int, spent: float, rng: np.random.Generator) -> Floats:
    """Climb the summits, look for other modes, and fill the gaps with what is left."""
    new = summit_points(cells, (n + 1) // 2, rng)
    # A mode found at the very end could not be mapped.
    resolved = cells.bulk_error < _RESOLVED and spent < 0.8
    n_hull = rng.binomial(n - len(new), 0.75 if resolved else 0.4 * (1 - spent))
    widest = 0.8 if resolved else 0.3
    looking = hull_points(cells.seeds, cells.values, n_hull, rng, log_share=1, widest=widest)
    new = np.vstack([new, looking])
    return np.vstack([new, filling_points(cells, new, n - len(new), rng)])


def log_densities(cube: Cube, seeds: Floats, log_likelihood: Floats) -> Floats:
    """Log posterior densities in the cube, with -inf wherever the likelihood is not finite."""
    values = np.where(np.isfinite(log_likelihood), log_likelihood, -np.inf)
    lowest = values == values[np.isfinite(values)].min(initial=np.inf)
    # A low value that repeats is a stand-in for zero, such as -1e10, and would wreck a spline.
    if lowest.sum() > 1:
        values[lowest & (values < values.max() - _NEGLIGIBLE)] = -np.inf
    return values + cube.log_prior(seeds)
