"""Newton's method without derivatives, which finds a mode and its curvature in a few batches.

Differences are taken about half a posterior sd apart, so a rough likelihood is smoothed, and any
scale will do. A log barrier at the prior's bounds keeps every point inside, and gives a parameter
that is free, or pressed against a bound, about its true spread.
"""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from calibkit.arrays import Floats
from calibkit.saches.mixture import lower_factor

_SPACING = 0.5
_FIRST_WIDTH = 0.02
PENALTY = -1e29
"""Lower values are taken for a stand-in for -inf, which says nothing about slopes."""


@dataclass(frozen=True)
class Mode:
    """A Gaussian approximation at a peak of the log posterior."""

    x: Floats
    height: float
    factor: Floats
    visits: int = 1

    @property
    def log_mass(self) -> float:
        return self.height + float(np.log(np.sqrt(2 * np.pi) * np.diagonal(self.factor)).sum())

    def squared_distances(self, x: Floats) -> Floats:
        return (((x - self.x) @ np.linalg.inv(self.factor.T)) ** 2).sum(axis=-1)


@dataclass(frozen=True)
class Climber:
    """Takes turns: measure slope and curvature, then search along the steps that they suggest."""

    x: Floats
    axes: Floats
    """Columns of about one posterior sd each."""
    slope: Floats | None = None
    """Along the axes; None until measured at `x`."""
    height: float = -np.inf
    stalls: int = 0

    @classmethod
    def at(cls, x: Floats, bounds: Floats) -> "Climber":
        return cls(x, _within(x, _FIRST_WIDTH * np.eye(len(x)), bounds))


def probes(climber: Climber, bounds: Floats) -> Floats:
    """The points whose log posterior the climber needs next."""
    x, axes = climber.x, climber.axes
    if climber.slope is None:
        return x + _stencil(len(x)) @ axes.T
    left, widths, right = np.linalg.svd(axes)
    damping = np.geomspace(widths[0], max(widths[-1], 1e-16) / 10, 4)[:, None] ** -2
    damped = (widths / (1 + damping * widths**2) * (right @ climber.slope)) @ left.T
    newton = axes @ climber.slope
    low, high = 0.95 * (bounds - x)
    inside = 1 / max(1, (newton / low).max(), (newton / high).max())
    steps = np.r_[np.outer([2.5, 1, 0.5 * inside, 0.1 * inside, inside], newton), damped]
    return x + np.clip(steps, low, high)


def climbed(
    climber: Climber, points: Floats, log_posterior: Floats, bounds: Floats
) -> Climber | Mode | None:
    """The climber after its probes; the mode if it has arrived; None if it is lost."""
    if climber.slope is None:
        return _measured(climber, log_posterior, bounds)
    heights = log_posterior + barrier(points, bounds)
    best = heights.argmax()
    stalls = climber.stalls + int(not heights[best] > climber.height + 0.05)
    x = points[best] if heights[best] > climber.height else climber.x
    if stalls > 3:
        return None
    return Climber(x, _within(x, climber.axes, bounds), None, heights[best], stalls)


def barrier(x: Floats, bounds: Floats) -> Floats:
    gaps = np.abs(x[..., None, :] - bounds)
    return np.log(np.where(np.isfinite(gaps), np.maximum(gaps, 1e-300), 1)).sum(axis=(-2, -1))


def _measured(climber: Climber, values: Floats, bounds: Floats) -> Climber | Mode | None:
    x, axes, d = climber.x, climber.axes, len(climber.x)
    missing = values < PENALTY
    if missing[0] or missing.mean() > 0.1:
        retry = replace(climber, axes=axes / 4, stalls=climber.stalls + 1)
        return retry if retry.stalls <= 3 else None
    slope, curvature = _derivatives(np.where(missing, np.nan, values - values[0]), d)
    pushes = 1 / (x - bounds)

    def newton(walls: Floats) -> tuple[Floats, Floats, Floats]:
        """New axes, the slope along them, and the curvature along the old ones."""
        total = curvature + (axes.T * (walls**2).sum(axis=0)) @ axes
        sizes, directions = np.linalg.eigh(total)
        sizes = np.maximum(np.abs(sizes), max(1e-4, 1e-13 * np.abs(sizes).max()))
        turn = directions / np.sqrt(sizes)
        return axes @ turn, (slope + walls.sum(axis=0) @ axes) @ turn, sizes

    new_axes, new_slope, sizes = newton(pushes)
    to_scale = sizes.min() > 0.1 and sizes.max() < 10
    if not (to_scale and new_slope @ new_slope < (0.05 + climber.stalls / 2) * d):
        height = float(values[0] + barrier(x, bounds))
        return Climber(x, new_axes, new_slope, height, climber.stalls)
    # The barrier has done its work for bounds that the posterior does not reach.
    reached = (np.abs(pushes) * np.linalg.norm(new_axes, axis=1)).max(axis=0) > 0.3
    new_axes, new_slope, _ = newton(pushes * reached)
    peak = x + np.clip(new_axes @ new_slope, *(0.5 * (bounds - x)))
    height = float(values[0] + new_slope @ new_slope / 2)
    return Mode(peak, height, lower_factor(new_axes))


@cache
def _stencil(d: int) -> Floats:
    """The centre, each axis both ways, and each pair of axes."""
    unit = np.eye(d)
    first, second = np.triu_indices(d, 1)
    return _SPACING * np.concatenate([np.zeros((1, d)), unit, -unit, unit[first] + unit[second]])


def _derivatives(rise: Floats, d: int) -> tuple[Floats, Floats]:
    """Slope and negative Hessian from the stencil. Where a run failed, the old axes stand."""
    up, down, pairs = rise[1 : d + 1], rise[d + 1 : 2 * d + 1], rise[2 * d + 1 :]
    first, second = np.triu_indices(d, 1)
    curvature = np.diag(np.nan_to_num(-(up + down) / _SPACING**2, nan=1.0))
    mixed = np.nan_to_num((up[first] + up[second] - pairs) / _SPACING**2)
    curvature[first, second] = curvature[second, first] = mixed
    return np.nan_to_num((up - down) / (2 * _SPACING)), curvature


def _within(x: Floats, axes: Floats, bounds: Floats) -> Floats:
    """The axes, shortened where a step of one along them could leave the bounds."""
    reach = axes / np.abs(x - bounds).min(axis=0)[:, None]
    sizes, directions = np.linalg.eigh(reach.T @ reach)
    return axes @ (directions / np.sqrt(np.maximum(sizes, 1))) @ directions.T
