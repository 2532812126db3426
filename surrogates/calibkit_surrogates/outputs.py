"""From a simulator's outputs to the few well-scaled columns that a surrogate is fitted to."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import linalg

from calibkit_surrogates.arrays import Floats

_MAX_COMPONENTS = 200


@dataclass(frozen=True)
class Transform:
    """t = (g(y) - centre) / scale, where g(y) is y or, with a `knee`, asinh(y / knee).

    The latter is a logarithm above the knee, and stays finite at zero and below.
    """

    centre: Floats
    scale: Floats
    knee: Floats | None = None

    @classmethod
    def linear(cls, y: Floats) -> Self:
        """Outputs keep their relative size, but none is so small that the fit ignores it.

        A tenfold gap between sizes is taken for a change of units, and both sides count alike.
        """
        centre = np.nanmean(y, axis=0)
        sd = np.sqrt(np.nanmean((y - centre) ** 2, axis=0))
        ranked = np.sort(sd)
        unit = np.searchsorted(ranked[1:][ranked[1:] > 10 * ranked[:-1]], sd, side="right")
        typical = np.sqrt(np.bincount(unit, sd**2) / np.bincount(unit))[unit]
        return cls(centre, np.minimum(typical, 10 * sd))

    @classmethod
    def logarithmic(cls, y: Floats) -> Self:
        lowest, size = np.nanmin(y, axis=0), np.sqrt(np.nanmean(y**2, axis=0))
        knee = np.where(lowest > 1e-6 * size, 1e-4 * lowest, 0.2 * size)
        bent = np.arcsinh(y / knee)
        weight = np.nanstd(y, axis=0) / cls.linear(y).scale
        return cls(np.nanmean(bent, axis=0), np.nanstd(bent, axis=0) / weight, knee)

    def forward(self, y: Floats) -> Floats:
        return ((y if self.knee is None else np.arcsinh(y / self.knee)) - self.centre) / self.scale

    def backward(self, t: Floats) -> Floats:
        return self.straighten(t * self.scale + self.centre)

    def straighten(self, bent: Floats) -> Floats:
        """The inverse of g."""
        if self.knee is None:
            return bent
        # Wild extrapolation must not overflow, here or in a sum of squares.
        return self.knee * np.sinh(np.minimum(np.maximum(bent, -200.0), 200.0))

    def slope(self, y: Floats) -> Floats | float:
        """dy / dg at y, which carries an error in g(y) over to y."""
        return 1.0 if self.knee is None else np.hypot(y, self.knee)


def principal_axes(t: Floats) -> Floats:
    """Orthonormal rows (k, m) that span the centred rows of `t`, the most variable first."""
    n, m = t.shape
    if m == 1:
        return np.ones((1, 1))
    t = t - t.mean(axis=0)
    variances, vectors = linalg.eigh(t.T @ t if m <= n else t @ t.T, driver="evd")
    if not variances[-1] > 0:
        return np.eye(1, m)
    rank = min(int((variances > 1e-14 * variances[-1]).sum()), _MAX_COMPONENTS)
    axes = vectors[:, ::-1][:, :rank].T
    return axes.copy() if m <= n else linalg.qr((axes @ t).T, mode="economic")[0].T


def useful_components(z: Floats, residuals: Floats) -> int:
    """How many leading columns of `z` to keep, given their leave-one-out residuals."""
    kept = np.cumsum((residuals**2).sum(axis=0))
    dropped = np.cumsum(np.append(0, len(z) * z.var(axis=0)[:0:-1]))[::-1]
    error = kept + dropped
    return int(np.argmax(error <= 1.002 * error.min())) + 1
