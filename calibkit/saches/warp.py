"""Maps that push the bounds of chosen parameters to infinity.

A parameter that the data leave free is uniform between its bounds, and no bell fits that; after a
probit it is exactly normal. But the same map bends a straight ridge, so it is used where it helps.
"""

from dataclasses import dataclass

import numpy as np
from scipy import special

from calibkit.arrays import Floats, Ints

_LOG_SQRT_2PI = 0.5 * np.log(2 * np.pi)
_TINY = 1e-300


@dataclass(frozen=True)
class Warp:
    """A probit for `boxed` columns, which span (-1, 1), and a log for `walled` columns."""

    boxed: Ints
    walled: Ints
    wall: Floats
    """The one finite bound of each walled column."""
    side: Floats
    """1 where the support lies above the wall, -1 where below."""

    @classmethod
    def of(cls, columns: Ints, bounds: Floats) -> "Warp":
        low, high = np.isfinite(bounds[:, columns])
        walled, above = columns[low != high], low[low != high]
        wall = np.where(above, *bounds[:, walled])
        return cls(columns[low & high], walled, wall, np.where(above, 1.0, -1.0))

    @classmethod
    def none(cls) -> "Warp":
        return cls.of(np.empty(0, dtype=np.int64), np.empty((2, 0)))

    def __bool__(self) -> bool:
        return bool(self.boxed.size or self.walled.size)

    @property
    def columns(self) -> Ints:
        return np.r_[self.boxed, self.walled]

    def inside(self, x: Floats, margins: Floats) -> Floats:
        """Points (n, d) moved to at least `margins` (n, d) within the bounds of warped columns."""
        x, boxed, walled = x.copy(), self.boxed, self.walled
        limit = 1 - np.minimum(margins[:, boxed], 0.5)
        x[:, boxed] = np.clip(x[:, boxed], -limit, limit)
        gaps = np.maximum(self.side * (x[:, walled] - self.wall), margins[:, walled])
        x[:, walled] = self.wall + self.side * gaps
        return x

    def forward(self, x: Floats) -> Floats:
        if not self:
            return x
        u = x.copy()
        u[:, self.boxed] = special.ndtri(np.clip((x[:, self.boxed] + 1) / 2, _TINY, 1 - 1e-16))
        u[:, self.walled] = np.log(np.maximum(self.side * (x[:, self.walled] - self.wall), _TINY))
        return u

    def backward(self, u: Floats) -> Floats:
        if not self:
            return u
        x = u.copy()
        x[:, self.boxed] = 2 * special.ndtr(u[:, self.boxed]) - 1
        x[:, self.walled] = self.wall + self.side * np.exp(np.minimum(u[:, self.walled], 300))
        return x

    def log_slopes(self, u: Floats) -> Floats:
        """log du/dx at warped points, (n, d)."""
        slopes = np.zeros_like(u)
        slopes[:, self.boxed] = 0.5 * u[:, self.boxed] ** 2 + _LOG_SQRT_2PI - np.log(2)
        slopes[:, self.walled] = -u[:, self.walled]
        return slopes

    def log_jacobian(self, u: Floats) -> Floats | float:
        return self.log_slopes(u).sum(axis=1) if self else 0.0


def choose_warp(x: Floats, weights: Floats, near: Ints, bounds: Floats) -> Warp:
    """The warp under which one Gaussian fits the weighted points best, among columns `near`."""
    none = Warp.none()
    mean = weights @ x
    sd = np.sqrt(weights @ (x - mean) ** 2)
    if not near.size or not sd.all() or len(x) < 2 * x.shape[1] + 2:
        return none
    whole = Warp.of(near, bounds)
    u = whole.forward(x)
    sd_warped = np.sqrt(weights @ (u - weights @ u) ** 2)
    with np.errstate(divide="ignore", invalid="ignore"):
        gains = weights @ whole.log_slopes(u) + np.log(sd / sd_warped)
    helped = np.flatnonzero(gains > 0.01)
    if not helped.size:
        return none
    mixed = x.copy()
    mixed[:, helped] = u[:, helped]
    bending = _log_correlation_volume(mixed, weights) - _log_correlation_volume(x, weights)
    return Warp.of(helped, bounds) if gains[helped].sum() > bending else none


def _log_correlation_volume(x: Floats, weights: Floats) -> float:
    centred = (x - weights @ x) * np.sqrt(weights)[:, None]
    centred /= np.maximum(np.linalg.norm(centred, axis=0), _TINY)
    return float(np.linalg.slogdet(centred.T @ centred + 1e-14 * np.eye(x.shape[1]))[1] / 2)
