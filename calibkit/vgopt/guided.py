"""Points chosen with the help of the cells' splines, which the published search does not have."""

import numpy as np
from scipy.spatial.distance import cdist

from calibkit.arrays import Floats
from calibkit.vgopt.cells import SplineCells

_CLIMBS = 25
_MARGIN = 1e-9


def summit_points(cells: SplineCells, n: int, rng: np.random.Generator) -> Floats:
    """Up to `n` peaks that the splines promise beside seeds which top their neighbours."""
    d = cells.seeds.shape[1]
    tops = cells.values >= cells.values[cells.stencil[:, : d + 3]].max(axis=1)
    summits = np.flatnonzero(tops)
    summits = summits[np.argsort(-cells.values[summits])][: 4 * n]
    points, height = cells.seeds[summits], cells.values[summits]
    rows, tries = np.arange(len(summits)), 8 * d
    for scale in np.geomspace(0.3, 0.003, _CLIMBS):
        trial = _scatter(cells, points, scale * cells.width[summits], tries, rng)
        predicted = cells.predict(trial, np.repeat(summits, tries)).reshape(-1, tries)
        best = predicted.argmax(axis=1)
        better = predicted[rows, best] > height
        points[better] = trial[rows * tries + best][better]
        height[better] = predicted[rows, best][better]
    # A climb that ends in the cell of a higher seed has found nothing new.
    gain = height - np.maximum(cells.values[summits], cells.values[cells.locate(points)])
    order = np.argsort(-height)
    order = order[gain[order] > 1]
    gaps = cdist(points[order] @ cells.metric, points[order] @ cells.metric)
    repeats = np.tril(gaps < cells.spacing[summits[order], None] / 10, -1).any(axis=1)
    return points[order[~repeats][:n]]


def filling_points(cells: SplineCells, taken: Floats, n: int, rng: np.random.Generator) -> Floats:
    """The `n` gaps in which an interpolation error would misplace the most posterior mass.

    A gap of radius h holds a mass of density x h^d, and the spline's error there grows as h^3.
    """
    d = cells.seeds.shape[1]
    by_mass = np.argsort(-cells.rough_log_mass)[: np.isfinite(cells.values).sum()]
    starts = by_mass[(len(by_mass) * rng.random(200 * d + 10 * n) ** 2).astype(int)]
    reach = cells.spacing[starts] * np.exp(rng.uniform(-1, 1, len(starts)))
    candidates = _scatter(cells, cells.seeds[starts], reach, 4, rng)
    mapped = candidates @ cells.metric
    radius, home = cells.tree.query(mapped)
    # An empty cell is judged by the spline next door, so that the edge of the support is traced.
    level = np.minimum(cells.log_density(candidates, cells.stencil[home, 0]), cells.values.max())
    level[np.isinf(cells.values[home])] -= 2
    radius = np.minimum(radius, cdist(mapped, taken @ cells.metric).min(axis=1, initial=np.inf))
    picks = []
    for _ in range(n):
        with np.errstate(divide="ignore"):
            picks.append(np.argmax(level + (d + 3) * np.log(radius)))
        radius = np.minimum(radius, np.linalg.norm(mapped - mapped[picks[-1]], axis=1))
    return candidates[picks]


def _scatter(
    cells: SplineCells, centres: Floats, reach: Floats, n: int, rng: np.random.Generator
) -> Floats:
    """`n` points about `reach` away from each centre, reflected into the cube."""
    d = centres.shape[1]
    steps = rng.standard_normal((len(centres), n, d)) * reach[:, None, None] / np.sqrt(d)
    points = centres[:, None] + steps @ np.linalg.inv(cells.metric)
    return np.clip(1 - np.abs(points.reshape(-1, d) % 2 - 1), _MARGIN, 1 - _MARGIN)
