"""Cell volumes, cell masses and draws, by importance sampling on the cells.

Uniform points would not do: a posterior often fills a millionth of the cube.
"""

from dataclasses import dataclass

import numpy as np
from scipy import special
from scipy.spatial import KDTree

from calibkit.arrays import Floats, Ints
from calibkit.vgopt.cells import ConstantCells

_KERNELS = 40
_ADAPTATIONS = 4
_UNIFORM_SHARE = 0.05


@dataclass(frozen=True)
class Cloud:
    """Weighted points in the unit cube."""

    points: Floats
    cells: Ints
    log_density: Floats
    log_volume: Floats
    """The share of the cube that each point stands for."""

    @property
    def weights(self) -> Floats:
        return special.softmax(self.log_density + self.log_volume)

    @property
    def effective_size(self) -> float:
        return float(1 / (self.weights**2).sum())


@dataclass(frozen=True)
class Kernels:
    """An equal mixture of Gaussians, with a uniform share so that no cell is out of reach."""

    means: Floats
    factors: Floats
    """Cholesky factors of the covariances, (kernel, d, d)."""

    def cloud(self, cells: ConstantCells, n: int, rng: np.random.Generator) -> Cloud:
        """Scatter `n` points, and weigh those that fall in the cube."""
        k, d = self.means.shape
        each = int(n * (1 - _UNIFORM_SHARE) / k)
        scattered = self.means[:, None] + rng.standard_normal((k, each, d)) @ self.factors.mT
        points = np.vstack([scattered.reshape(-1, d), rng.random((n - k * each, d))])
        points = points[((points > 0) & (points < 1)).all(axis=1)]
        intensity = np.full(len(points), float(n - k * each))
        for mean, inverse in zip(self.means, np.linalg.inv(self.factors), strict=True):
            z = (points - mean) @ inverse.T
            peak = each * inverse.diagonal().prod() / (2 * np.pi) ** (d / 2)
            intensity += peak * np.exp(-0.5 * np.minimum(np.einsum("nd,nd->n", z, z), 1000))
        home = cells.locate(points)
        return Cloud(points, home, cells.log_density(points, home), -np.log(intensity))


def fit_kernels(cells: ConstantCells, rng: np.random.Generator) -> Kernels:
    """Kernels that cover the cells' mass: first around the seeds, then around weighted points."""
    d = cells.seeds.shape[1]
    # The flattened masses give a kernel to any mode that might matter.
    chosen = resample(special.softmax(cells.rough_log_mass / 2), _KERNELS, rng)
    unmap = np.linalg.inv(cells.metric)
    shape = np.linalg.cholesky(unmap.T @ unmap / d)
    kernels = around_seeds = Kernels(cells.seeds[chosen], cells.spacing[chosen, None, None] * shape)
    for _ in range(_ADAPTATIONS):
        cloud = kernels.cloud(cells, 2000 * (d + 1), rng)
        # Drawing without replacement keeps the points spread while few carry weight.
        keys = cloud.log_density + cloud.log_volume + rng.gumbel(size=len(cloud.points))
        particles = cloud.points[np.argsort(-keys)[: 200 * d]]
        mapped = particles @ cells.metric
        centres = rng.choice(len(particles), _KERNELS, replace=False)
        groups = particles[KDTree(mapped).query(mapped[centres], 10 * d * (d + 2) // 2)[1]]
        means = groups.mean(axis=1)
        gaps = groups - means[:, None]
        factors = 1.5 * np.linalg.cholesky(gaps.mT @ gaps / groups.shape[1] + 1e-24 * np.eye(d))
        kernels = Kernels(
            np.vstack([means, around_seeds.means[::2]]),
            np.vstack([factors, around_seeds.factors[::2]]),
        )
    return kernels


def resample(weights: Floats, n: int, rng: np.random.Generator) -> Ints:
    """`n` indices in proportion to the weights, evenly spaced along their CDF."""
    cdf = np.cumsum(weights)
    return np.searchsorted(cdf, cdf[-1] * (rng.random() + np.arange(n)) / n)
