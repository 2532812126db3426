"""Changes of coordinates under which the posterior looks more like a bell.

A parameter that the data leave free is uniform between its bounds, and no bell fits that; after a
probit it is exactly normal. But the same map bends a straight ridge, so it is used where it helps.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from calibkit.arrays import Floats, Ints
from calibkit.saches.cloud import log_volume
from calibkit.saches.funnel import Funnel, find_funnel
from calibkit.saches.shear import Shear, find_shear

_LOG_SQRT_2PI = 0.5 * np.log(2 * np.pi)
_TINY = 1e-300


@dataclass(frozen=True)
class Unbounding:
    """A probit for `boxed` columns, which span (-1, 1), and a log for `walled` columns."""

    boxed: Ints
    walled: Ints
    wall: Floats
    """The one finite bound of each walled column."""
    side: Floats
    """1 where the support lies above the wall, -1 where below."""

    @classmethod
    def of(cls, columns: Ints, bounds: Floats) -> "Unbounding":
        low, high = np.isfinite(bounds[:, columns])
        walled, above = columns[low != high], low[low != high]
        wall = np.where(above, bounds[0, walled], bounds[1, walled])
        return cls(columns[low & high], walled, wall, np.where(above, 1.0, -1.0))

    def forward(self, x: Floats) -> Floats:
        u = x.copy()
        u[:, self.boxed] = special.ndtri(np.clip((x[:, self.boxed] + 1) / 2, _TINY, 1 - 1e-16))
        u[:, self.walled] = np.log(np.maximum(self.side * (x[:, self.walled] - self.wall), _TINY))
        return u

    def backward(self, u: Floats) -> Floats:
        x = u.copy()
        x[:, self.boxed] = 2 * special.ndtr(u[:, self.boxed]) - 1
        x[:, self.walled] = self.wall + self.side * np.exp(np.minimum(u[:, self.walled], 300))
        return x

    def log_slopes(self, u: Floats) -> Floats:
        """log du/dx at the points `u`, (n, d)."""
        slopes = np.zeros_like(u)
        slopes[:, self.boxed] = 0.5 * u[:, self.boxed] ** 2 + _LOG_SQRT_2PI - np.log(2)
        slopes[:, self.walled] = -u[:, self.walled]
        return slopes


@dataclass(frozen=True)
class Warp:
    """From scaled points `x` to warped points `u`, by up to three maps in turn."""

    unbounding: Unbounding | None = None
    shear: Shear | None = None
    funnel: Funnel | None = None

    @property
    def straightens(self) -> bool:
        return bool(self.shear or self.funnel)

    def forward(self, x: Floats) -> tuple[Floats, Floats | float]:
        """The warped points, and the log determinant of du/dx."""
        log_jacobian: Floats | float = 0.0
        if self.unbounding:
            x = self.unbounding.forward(x)
            log_jacobian = self.unbounding.log_slopes(x).sum(axis=1)
        if self.shear:
            x = self.shear.forward(x)
        if self.funnel:
            x = self.funnel.forward(x)
            log_jacobian = log_jacobian - self.funnel.log_spreads(x).sum(axis=1)
        return x, log_jacobian

    def backward(self, u: Floats) -> Floats:
        for step in (self.funnel, self.shear, self.unbounding):
            u = step.backward(u) if step else u
        return u

    def entropy(self, x: Floats, weights: Floats) -> float:
        """Of one Gaussian fitted to the warped points, as a density of `x`; lower is better."""
        u, log_jacobian = self.forward(x)
        return log_volume(u, weights) - float(np.sum(weights * log_jacobian))

    def straightened(self, x: Floats, weights: Floats) -> "Warp":
        """With the shear and the funnel that weighted points call for, if any."""
        warp = Warp(self.unbounding)
        warp = replace(warp, shear=find_shear(warp.forward(x)[0], weights))
        return replace(warp, funnel=find_funnel(warp.forward(x)[0], weights))


def find_unbounding(x: Floats, weights: Floats, near: Ints, bounds: Floats) -> Unbounding | None:
    """The unbounding of columns among `near` under which one Gaussian fits weighted points best."""
    if not near.size or len(x) < 2 * x.shape[1] + 2:
        return None
    whole = Unbounding.of(near, bounds)
    u = whole.forward(x)
    log_slopes = weights @ whole.log_slopes(u)
    before, after = (weights @ (v - weights @ v) ** 2 + _TINY for v in (x, u))
    helped = np.flatnonzero(log_slopes + np.log(before / after) / 2 > 0.01)
    unbounding = Unbounding.of(helped, bounds)
    widening = log_volume(unbounding.forward(x), weights) - log_volume(x, weights)
    return unbounding if log_slopes[helped].sum() > widening else None
