"""Straighten bananas: take from each parameter a parabola in the one that predicts it best."""

from dataclasses import dataclass

import numpy as np

from calibkit.arrays import Floats, Ints
from calibkit.saches.cloud import log_volume

_LEAST_GAIN = 0.15


@dataclass(frozen=True)
class Shear:
    """A map that keeps volumes. Parents come before their children, so it can be undone."""

    children: Ints
    parents: Ints
    centres: Floats
    """The mean of each parent."""
    coefficients: Floats
    """Of the parent's distance from its mean, and of the square of that, (2, child)."""

    def forward(self, v: Floats) -> Floats:
        u = v.copy()
        u[:, self.children] -= self._parabolas(v, slice(None))
        return u

    def backward(self, u: Floats) -> Floats:
        v = u.copy()
        for i, child in enumerate(self.children):
            v[:, child] += self._parabolas(v, i)
        return v

    def _parabolas(self, v: Floats, which: int | slice) -> Floats:
        distances = np.clip(v[:, self.parents[which]] - self.centres[which], -1e6, 1e6)
        linear, square = self.coefficients[:, which]
        return (linear + square * distances) * distances


def find_shear(v: Floats, weights: Floats) -> Shear | None:
    """The tree of parabolas that best explains weighted points; None if lines do as well."""
    centre = weights @ v
    sd = np.sqrt(weights @ (v - centre) ** 2)
    if not sd.all():
        return None
    z = (v - centre) / sd
    skew = weights @ z**3
    bows = z**2 - 1 - skew * z  # Uncorrelated with z, so each regression is one product.
    bow_variance = np.maximum(weights @ bows**2, 1e-12)[:, None]
    slopes, bends = (z.T * weights) @ z, (bows.T * weights) @ z / bow_variance
    explained = slopes**2 + bends**2 * bow_variance
    children, parents = _tree(explained)
    if not children.size:
        return None
    slope, bend = slopes[parents, children], bends[parents, children]
    coefficients = np.array([slope - bend * skew[parents], bend / sd[parents]])
    shear = Shear(children, parents, centre[parents], coefficients * sd[children] / sd[parents])
    gain = log_volume(v, weights) - log_volume(shear.forward(v), weights)
    return shear if gain > _LEAST_GAIN else None


def _tree(explained: Floats) -> tuple[Ints, Ints]:
    """Link children to parents, the strongest of `explained[parent, child]` first, with no loop."""
    d = len(explained)
    parent, root = np.full(d, -1), np.arange(d)
    strongest = np.argsort(-explained, axis=None)[: np.count_nonzero(explained > 0.2)]
    for candidate, child in zip(*np.divmod(strongest, d), strict=True):
        if parent[child] < 0 and root[candidate] != child:
            parent[child] = candidate
            root[root == child] = root[candidate]
    depth = np.zeros(d, dtype=np.int64)
    for _ in range(d):
        depth = np.where(parent < 0, 0, depth[parent] + 1)
    children = np.argsort(depth)[np.count_nonzero(parent < 0) :]
    return children, parent[children]
