"""The search of report §8.2: spoke darts find Voronoi vertices, and a hull picks among them."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from calibkit.arrays import Floats, Ints

_MISSES = 48
_MAX_VOLLEYS = 4
# DIRECT's epsilon on each scale. A posterior gains nothing from a polished mode.
_LEAST_GAIN = 0.3
_LEAST_LOG_GAIN = 1.0


@dataclass(frozen=True)
class Vertices:
    points: Floats
    radius: Floats
    """The report's h: the distance to the nearest seeds."""
    seeds: Ints
    """The d + 1 nearest seeds, (n, d + 1). On the cube's faces there are fewer, and one repeats."""


def spoke_darts(seeds: Floats, cells: Ints, rng: np.random.Generator) -> Vertices:
    """A random vertex of each given cell, in the Voronoi diagram clipped to the unit cube.

    A dart flies from the seed to the nearest bisector or face, then on within that wall, and so
    on until d walls hold it.
    """
    n, d = len(cells), seeds.shape[1]
    rows = np.arange(n)
    home = seeds[cells]
    # The walls are normal . y <= slack, for y measured from the dart's position.
    normals = seeds - home[:, None]
    slack = 0.5 * np.einsum("nkd,nkd->nk", normals, normals)
    faces = np.broadcast_to(np.vstack([np.eye(d), -np.eye(d)]), (n, 2 * d, d))
    normals = np.concatenate([normals, faces], axis=1)
    slack = np.hstack([slack, 1 - home, home])

    points, walls = home.copy(), np.empty((n, d), dtype=np.int64)
    free = np.tile(np.eye(d), (n, 1, 1))
    for step in range(d):
        direction = free @ rng.standard_normal((n, d, 1))
        speed = (normals @ direction)[..., 0]
        time = np.divide(slack, speed, out=np.full_like(slack, np.inf), where=speed > 0)
        time[rows[:, None], walls[:, :step]] = np.inf
        wall = walls[:, step] = time.argmin(axis=1)
        flight = time[rows, wall, None]
        points += flight * direction[..., 0]
        slack = np.maximum(slack - flight * speed, 0)
        normal = free @ normals[rows, wall, :, None]
        free -= normal * normal.mT / (normal.mT @ normal)
    neighbours = np.where(walls < len(seeds), walls, cells[:, None])
    radius = np.linalg.norm(points - home, axis=1)
    return Vertices(np.clip(points, 0, 1), radius, np.column_stack([cells, neighbours]))


def promising(radius: Floats, value: Floats, target: float) -> Ints:
    """DIRECT's hull: the points with the largest value + K radius for some slope K > 0.

    That bound must also reach `target`. The widest point is always among them.
    """
    order = np.lexsort((-value, -radius))
    best_so_far = np.maximum.accumulate(value[order])
    front = order[np.r_[True, np.diff(best_so_far) > 0]]

    def slope(wide: int, narrow: int) -> float:
        return (value[narrow] - value[wide]) / (radius[wide] - radius[narrow])

    hull: list[int] = []
    for i in front:
        while len(hull) > 1 and slope(hull[-1], i) >= slope(hull[-2], hull[-1]):
            hull.pop()
        hull.append(i)
    reaching = [
        narrow
        for wide, narrow in pairwise(hull)
        if value[narrow] + slope(wide, narrow) * radius[narrow] >= target
    ]
    return np.array([hull[0], *reaching])


def hull_points(
    seeds: Floats,
    log_density: Floats,
    n: int,
    rng: np.random.Generator,
    log_share: float = 0.2,
    widest: float = 0.0,
) -> Floats:
    """The next `n` points to evaluate, each a random vertex from the hull.

    For a share `log_share` the hull is drawn on the log density, which finds modes, and otherwise
    on the density, which fills them in. A share `widest` goes to the widest vertex of all.
    """
    finite = np.isfinite(log_density)
    level = log_density - log_density.max() if finite.any() else np.zeros(len(seeds))
    level = np.maximum(level, level[np.isfinite(level)].min() - 1)
    # Half of the darts start anywhere, and half favour the best cells on every scale of rank.
    by_rank = 1 / (1 + np.argsort(np.argsort(-level)))
    chance = (1 / len(seeds) + by_rank / by_rank.sum()) / 2

    d = seeds.shape[1]
    points, radius, best = np.empty((0, d)), np.empty(0), np.empty(0)
    for _ in range(n):
        on_logs = rng.random() < log_share
        for _ in range(_MAX_VOLLEYS):
            darts = spoke_darts(seeds, rng.choice(len(chance), _MISSES, p=chance), rng)
            n_old = len(points)
            points, radius = np.vstack([points, darts.points]), np.r_[radius, darts.radius]
            best = np.r_[best, level[darts.seeds].max(axis=1)]
            hull = (
                promising(radius, best, _LEAST_LOG_GAIN)
                if on_logs
                else promising(radius, np.exp(best), 1 + _LEAST_GAIN)
            )
            if hull.max() < n_old:
                break
        pick = hull[0] if rng.random() < widest else rng.choice(hull)
        # Simulators often fail at the very end of a range.
        margin = min(radius[pick], 1) / 20
        new = np.clip(points[pick], margin, 1 - margin)
        seeds, level = np.vstack([seeds, new]), np.r_[level, best[pick]]
        intact = np.linalg.norm(points - new, axis=1) > radius
        points, radius, best = points[intact], radius[intact], best[intact]
    return seeds[len(chance) :]
