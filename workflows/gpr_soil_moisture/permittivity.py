"""Fields of relative permittivity from pilot points and a spherical variogram."""

import numba
import numpy as np
from scipy.spatial.distance import cdist

from calibkit.arrays import Floats

LIGHT_SPEED = 0.299792458
"""m/ns"""


def soil_moisture(permittivity: Floats) -> Floats:
    """Volumetric water content, by the relation of Topp, Davis and Annan (1980)."""
    return np.polyval([4.3e-6, -5.5e-4, 2.92e-2, -5.3e-2], permittivity)


@numba.vectorize
def correlation(distance, reach):
    lag = min(distance / reach, 1.0)
    return 1 - lag * (1.5 - 0.5 * lag * lag)


class Kriging:
    """The ordinary kriging mean at `nodes`. Coordinates are scaled so that the range is round."""

    def __init__(self, pilots: Floats, nodes: Floats) -> None:
        self._among_pilots = cdist(pilots, pilots)
        self._to_nodes = cdist(pilots, nodes)

    def __call__(self, values: Floats, reach: float) -> Floats:
        mean, weights = _mean_and_weights(correlation(self._among_pilots, reach), values)
        return mean + weights @ correlation(self._to_nodes, reach)


class SequentialSimulation:
    """A sequential Gaussian simulation at `nodes`, conditional on the pilot points.

    The path and the normal draws are fixed by `seed`, or the likelihood would be random. The mean
    is that of ordinary kriging, and `sd` is the square root of the sill.
    """

    def __init__(
        self, pilots: Floats, nodes: Floats, sd: float, seed: int, n_neighbours: int = 8
    ) -> None:
        rng = np.random.default_rng(seed)
        self._among_pilots = cdist(pilots, pilots)
        path = rng.permutation(len(nodes))
        self._place_in_path = len(pilots) + np.argsort(path)
        self._draws = sd * rng.standard_normal(len(nodes))
        points = np.vstack([pilots, nodes[path]])
        distance = cdist(points, points)
        visits = np.arange(len(pilots), len(points))
        n_neighbours = min(n_neighbours, len(pilots))
        self._neighbours = np.array([np.argsort(distance[i, :i])[:n_neighbours] for i in visits])
        groups = np.column_stack([self._neighbours, visits])
        self._distances = distance[groups.T[:, None], groups.T].copy()

    def __call__(self, values: Floats, reach: float) -> Floats:
        mean, _ = _mean_and_weights(correlation(self._among_pilots, reach), values)
        field = _walk(values - mean, self._neighbours, self._distances, reach, self._draws)
        return mean + field[self._place_in_path]


def _mean_and_weights(among_pilots: Floats, values: Floats) -> tuple[float, Floats]:
    ones, raw = np.linalg.solve(among_pilots, np.column_stack([np.ones(len(values)), values])).T
    mean = raw.sum() / ones.sum()
    return mean, raw - mean * ones


@numba.njit(fastmath=True, error_model="numpy")
def _walk(known, neighbours, distances, reach, draws):
    """Visit each node, krige it from its neighbours, and add its draw times the kriging sd."""
    n, k = neighbours.shape
    # Kriging weights do not depend on the values, so all systems are eliminated side by side.
    system = correlation(distances, reach)
    for pivot in range(k):
        for row in range(k + 1):
            if row != pivot:
                factor = system[row, pivot] / system[pivot, pivot]
                for column in range(pivot + 1, k + 1):
                    target, source = system[row, column], system[pivot, column]
                    for node in range(n):
                        target[node] -= factor[node] * source[node]
    field = np.concatenate((known, np.sqrt(np.maximum(system[k, k], 0)) * draws))
    for node in range(n):
        for i in range(k):
            weight = system[i, k, node] / system[i, i, node]
            field[len(known) + node] += weight * field[neighbours[node, i]]
    return field
