"""Stationary correlation functions of warped, rescaled inputs."""

from dataclasses import dataclass
from typing import Literal, Protocol

import numpy as np

from calibkit_surrogates.arrays import Floats

KernelShape = Literal["matern32", "matern52", "rbf"]

# Each shape is simplest as a function of this multiple of the squared distance.
DISTANCE_FACTOR = {"matern32": 3.0, "matern52": 5.0, "rbf": -0.5}


class Covariance(Protocol):
    """What a process needs of its kernel."""

    @property
    def nugget(self) -> float: ...

    def __call__(self, a: Floats, b: Floats) -> Floats: ...

    def diagonal(self, x: Floats) -> Floats: ...


@dataclass(frozen=True)
class Kernel:
    """The correlation of two points, by the distance between their `features`."""

    shape: KernelShape
    length_scales: Floats
    """(d,)"""
    nugget: float = 1e-4
    """Variance of uncorrelated noise, as a share of the signal's."""
    warps: Floats | None = None
    """Strength of each input's `warp`, (d,)."""
    mixing: Floats | None = None
    """A (d, d) matrix applied after the length scales, which makes the metric a full one."""

    def features(self, x: Floats) -> Floats:
        z = (x if self.warps is None else warp(x, self.warps)) / self.length_scales
        return z if self.mixing is None else z @ self.mixing

    def __call__(self, a: Floats, b: Floats) -> Floats:
        """Correlations between two sets of points, (len(a), len(b)), without the nugget."""
        return correlate(self.shape, distances(self.shape, self.features(a), self.features(b)))

    def diagonal(self, x: Floats) -> Floats:
        return np.ones(len(x))


def distances(shape: KernelShape, a: Floats, b: Floats) -> Floats:
    """Squared distances between features times the shape's factor, by one matrix product."""
    left = np.column_stack([a, np.einsum("ij,ij->i", a, a), np.ones(len(a))])
    right = np.column_stack([-2 * b, np.ones(len(b)), np.einsum("ij,ij->i", b, b)])
    return left @ (DISTANCE_FACTOR[shape] * right.T)


def correlate(shape: KernelShape, squared: Floats, slope: Floats | None = None) -> Floats:
    """Correlations at the given `distances`, which are overwritten.

    If `slope` is given, it receives the derivative with respect to those distances.
    """
    if shape == "rbf":
        np.exp(squared, out=squared)
        if slope is not None:
            slope[...] = squared
        return squared
    # Rounding can leave a zero distance slightly negative.
    decay = np.sqrt(np.abs(squared, out=squared))
    linear = decay + 1
    np.exp(np.negative(decay, out=decay), out=decay)
    linear *= decay
    if shape == "matern32":
        if slope is not None:
            np.multiply(decay, -1 / 2, out=slope)
        return linear
    if slope is not None:
        np.multiply(linear, -1 / 6, out=slope)
    squared *= decay
    squared *= 1 / 3
    squared += linear
    return squared


def warp(x: Floats, strength: Floats) -> Floats:
    """Bend [-1, 1] onto itself: u -> log(1 + u (e^c - 1)) / c, where u = (x + 1) / 2.

    A positive strength c stretches the low end, as a logarithm does, and a negative one the
    high end. Beyond the interval the map continues with slope 1.
    """
    c = _nonzero(strength)
    inside = np.clip(x, -1, 1)
    return 2 * np.log1p((inside + 1) * (np.expm1(c) / 2)) / c - 1 + (x - inside)


def warp_derivative(x: Floats, strength: Floats) -> Floats:
    """Derivative of `warp` with respect to its strength."""
    c = _nonzero(strength)
    u = (np.clip(x, -1, 1) + 1) / 2
    grown = u * np.expm1(c)
    return 2 * (u * np.exp(c) / (1 + grown) - np.log1p(grown) / c) / c


def _nonzero(strength: Floats) -> Floats:
    return np.where(np.abs(strength) < 1e-7, 1e-7, strength)
