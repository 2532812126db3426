"""The log density within each Voronoi cell: constant, or a local spline."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special
from scipy.spatial import KDTree

from calibkit.arrays import Bools, Floats, Ints

_CHUNK = 2**20
_SOFT_DROP = 20.0


@dataclass(frozen=True)
class ConstantCells:
    """Every cell has the density of its seed, as published."""

    seeds: Floats
    """(n, d), in the unit cube."""
    values: Floats
    """Log density at each seed; -inf empties the cell."""
    metric: Floats
    """Distances are measured between `points @ metric`."""

    @cached_property
    def tree(self) -> KDTree:
        return KDTree(self.seeds @ self.metric)

    def locate(self, points: Floats) -> Ints:
        return self.tree.query(points @ self.metric)[1]

    def log_density(self, points: Floats, cells: Ints) -> Floats:
        return self.values[cells]

    @cached_property
    def spacing(self) -> Floats:
        """The typical distance from each seed to its neighbours."""
        k = min(self.seeds.shape[1] + 2, len(self.seeds))
        return self.tree.query(self.tree.data, k)[0][:, 1:].mean(axis=1)

    @cached_property
    def rough_log_mass(self) -> Floats:
        return self.values + self.seeds.shape[1] * np.log(self.spacing)


@dataclass(frozen=True)
class SplineCells(ConstantCells):
    """Every cell has a spline through the nearest seeds, exact for a Gaussian posterior."""

    stencil: Ints
    """The seeds that each cell's spline passes through, nearest first, (n, k)."""
    width: Floats
    coefficients: Floats
    softened: Bools
    """Whether the cell's spline is of the softened log density (see `_soften`)."""
    ceiling: Floats
    held_out_error: Floats
    """How far the rest of the stencil misses each seed's log density."""

    @property
    def bulk_error(self) -> float:
        """The held-out error, averaged roughly by posterior mass."""
        return float(special.softmax(self.rough_log_mass) @ self.held_out_error)

    def predict(self, points: Floats, cells: Ints) -> Floats:
        """The cells' splines at the points, wherever these lie."""
        predicted = np.empty(len(points))
        step = _CHUNK // self.stencil.shape[1] // points.shape[1]
        for start in range(0, len(points), step):
            part = slice(start, start + step)
            cell = cells[part]
            mapped = points[part] @ self.metric
            gaps = self.tree.data[self.stencil[cell]] - mapped[:, None]
            squares = np.einsum("nkd,nkd->nk", gaps, gaps) / self.width[cell, None] ** 2
            local = (mapped - self.tree.data[cell]) / self.width[cell, None]
            basis = np.hstack([_radial(squares), _quadratic(local)])
            predicted[part] = np.einsum("nk,nk->n", basis, self.coefficients[cell])
        drop = self.values[cells] - self.values.max()
        soft = _harden(_soften(drop) + predicted)
        return self.values.max() + np.where(self.softened[cells], soft, drop + predicted)

    def log_density(self, points: Floats, cells: Ints) -> Floats:
        capped = np.minimum(self.predict(points, cells), self.ceiling[cells])
        return np.where(np.isfinite(self.values[cells]), capped, -np.inf)


def seeds_for_splines(d: int) -> int:
    """The fewest seeds of non-zero density that splines can be fitted to and checked on."""
    return (d + 1) * (d + 2) // 2 + d + 2


def fit_splines(seeds: Floats, values: Floats, metric: Floats) -> SplineCells:
    """Interpolate with a polyharmonic spline and a quadratic around each seed."""
    n, d = seeds.shape
    mapped = seeds @ metric
    alive = np.flatnonzero(np.isfinite(values))
    k = min(len(alive), 2 * seeds_for_splines(d) + 4)
    distance, nearest = KDTree(mapped[alive]).query(mapped, k)
    stencil, width = alive[nearest], distance[:, -1]
    drop = values - values.max()
    levels = np.column_stack([drop, _soften(drop)])

    size = k + (d + 1) * (d + 2) // 2
    coefficients, errors = np.zeros((n, size, 2)), np.zeros((n, 2))
    for cell in np.array_split(alive, 1 + len(alive) * size**2 // _CHUNK):
        local = (mapped[stencil[cell]] - mapped[cell, None]) / width[cell, None, None]
        lengths = (local**2).sum(axis=2)
        squares = np.maximum(lengths[:, None] + lengths[..., None] - 2 * local @ local.mT, 0)
        system = np.zeros((len(cell), size, size))
        system[:, :k, :k] = _radial(squares)
        system[:, :k, k:] = _quadratic(local)
        system[:, k:, :k] = system[:, :k, k:].mT
        # A trace of smoothing keeps degenerate stencils, such as seeds on one line, solvable.
        system += 1e-13 * np.diag(np.where(np.arange(size) < k, -1.0, 1.0))
        sides = np.zeros((len(cell), size, 3))
        sides[:, :k, :2], sides[:, 0, 2] = levels[stencil[cell]] - levels[cell, None], 1
        solution = np.linalg.solve(system, sides)
        coefficients[cell] = solution[..., :2]
        errors[cell] = solution[:, 0, :2] / solution[:, 0, 2:]  # Rippa (1999)

    errors[alive, 1] = drop[alive] - _harden(levels[alive, 1] - errors[alive, 1])
    errors = np.abs(errors)
    # The choice rests on the neighbours too, so that a lucky hit does not pass for accuracy.
    plain_error, soft_error = np.log(errors[stencil[:, : d + 2]] + 1e-300).mean(axis=1).T
    softened = soft_error < plain_error
    error = np.where(softened, errors[:, 1], errors[:, 0])
    chosen = np.where(softened[:, None], coefficients[..., 1], coefficients[..., 0])
    # A spline that misses the seeds around it is not believed when it promises a peak.
    ceiling = values[stencil[:, : 2 * d + 2]].max(axis=1) + d / 2 + 1
    ceiling = np.maximum(ceiling - error[stencil[:, : d + 2]].max(axis=1), values)
    return SplineCells(seeds, values, metric, stencil, width, chosen, softened, ceiling, error)


def learn_metric(cells: SplineCells) -> Floats:
    """A metric in which the posterior is about round, from its mean squared gradient.

    Unlike the covariance, this sees the width of a ridge or of separate modes, not their extent.
    """
    d, k = cells.seeds.shape[1], cells.stencil.shape[1]
    top = np.argsort(-cells.rough_log_mass)[: 2 * k]
    top = top[np.isfinite(cells.values[top])]
    steps = 1e-3 * cells.width[top, None, None] * np.linalg.inv(cells.metric)
    nearby = (cells.seeds[top, None] + steps).reshape(-1, d)
    rise = cells.predict(nearby, np.repeat(top, d)).reshape(-1, d) - cells.values[top, None]
    gradient = rise / (1e-3 * cells.width[top, None]) @ cells.metric.T
    # Under a Gaussian the squared gradient grows with the drop from the mode; even that out.
    gradient /= np.sqrt(1 + (cells.values.max() - cells.values[top, None]) / d)
    # A few seeds on a cliff must not decide the metric.
    length = np.linalg.norm(gradient @ np.linalg.inv(cells.metric).T, axis=1, keepdims=True)
    gradient *= np.minimum(1, 2 * np.median(length) / np.maximum(length, 1e-300))
    uniform_precision = 12 * np.eye(d)
    scales, axes = np.linalg.eigh(gradient.T @ gradient / len(top) + uniform_precision)
    return axes * np.sqrt(np.maximum(scales, 1e-12 * scales[-1]))


def _soften(drop: Floats) -> Floats:
    """Shrink drops from the mode to their logarithm, since a cliff makes a spline ring."""
    return _SOFT_DROP * np.arcsinh(drop / _SOFT_DROP)


def _harden(soft: Floats) -> Floats:
    """Undo `_soften` below the mode; above it, a promise is taken at face value."""
    return np.where(soft < 0, _SOFT_DROP * np.sinh(np.clip(soft / _SOFT_DROP, -600, 0)), soft)


def _radial(squares: Floats) -> Floats:
    return squares**2 * np.sqrt(squares)


def _quadratic(local: Floats) -> Floats:
    first, second = np.triu_indices(local.shape[-1])
    ones = np.ones((*local.shape[:-1], 1))
    return np.concatenate([ones, local, local[..., first] * local[..., second]], axis=-1)
