"""Stationary correlation functions of warped, rescaled inputs."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Literal, Protocol

import numpy as np

from calibkit_surrogates.arrays import Floats

KernelShape = Literal["matern32", "matern52", "rbf"]

# Each shape takes the fewest passes as a function of this multiple of the squared distance.
DISTANCE_FACTOR = {"matern32": 3.0, "matern52": 5 / 3, "rbf": -0.5}


class Covariance(Protocol):
    """What a process needs of its kernel."""

    @property
    def nugget(self) -> float: ...

    def anchored(self, anchors: Floats) -> Callable[[Floats], Floats]: ...

    def diagonal(self, x: Floats) -> Floats: ...


class Warp:
    """Bends [-1, 1] onto itself: u -> log(1 + u (e^c - 1)) / c, where u = (x + 1) / 2.

    A positive strength c stretches the low end, as a logarithm does, and a negative one the
    high end. Beyond the stretched end, the map continues along its tangent.
    """

    def __init__(self, strength: Floats) -> None:
        self._c = np.where(np.abs(strength) < 1e-7, 1e-7, strength)[None]
        self._gain, self._stretch = np.expm1(self._c) / 2, 2 / self._c
        self._least = np.minimum(2 * self._gain, 0)

    def __call__(self, x: Floats) -> Floats:
        grown = x * self._gain + self._gain
        held = np.maximum(grown, self._least)
        return (np.log1p(held) + (grown - held) / (held + 1.0)) * self._stretch - 1.0

    def derivative(self, x: Floats) -> Floats:
        """With respect to the strength."""
        grown, rate = (x + 1) * self._gain, np.exp(self._c)
        held = np.maximum(grown, self._least)
        # Under a negative strength, the point where the tangent starts moves too.
        drift = (grown - held) * np.where(self._c < 0, rate, 0) / (held + 1)
        inner = ((x + 1) * rate / 2 - drift) / (held + 1)
        return inner * self._stretch - (self(x) + 1) / self._c


@dataclass(frozen=True)
class Kernel:
    """The correlation of two points, by the distance between their `features`."""

    shape: KernelShape
    length_scales: Floats
    """(d,)"""
    nugget: float = 1e-4
    """Variance of uncorrelated noise, as a share of the signal's."""
    warps: Floats | None = None
    """Strength of each input's `Warp`, (d,)."""
    mixing: Floats | None = None
    """A (d, d) matrix applied after the length scales, which makes the metric a full one."""

    @cached_property
    def warp(self) -> Warp | None:
        return None if self.warps is None else Warp(self.warps)

    @cached_property
    def _metric(self) -> Floats:
        mixing = np.eye(len(self.length_scales)) if self.mixing is None else self.mixing
        return mixing / self.length_scales[:, None]

    def features(self, x: Floats) -> Floats:
        return (x if self.warp is None else self.warp(x)).dot(self._metric)

    def __call__(self, a: Floats, b: Floats) -> Floats:
        """Correlations between two sets of points, (len(a), len(b)), without the nugget."""
        return self.anchored(b)(a)

    def anchored(self, anchors: Floats) -> Callable[[Floats], Floats]:
        """The same with the second set given, and its part of the work done."""
        return partial(self._correlate, distance_terms(self.shape, self.features(anchors)))

    def _correlate(self, terms: Floats, x: Floats) -> Floats:
        return correlate(self.shape, distances(self.features(x), terms))

    def diagonal(self, x: Floats) -> Floats:
        return np.ones(len(x))


def distance_terms(shape: KernelShape, z: Floats) -> Floats:
    """What `distances` needs of the second set of features."""
    # The squares are a shade too large, so that rounding cannot make a distance negative.
    excess = 1 + 3e-16 * (z.shape[1] + 4)
    terms = np.vstack([-2 * z.T, np.full(len(z), excess), excess * np.vecdot(z, z)])
    return np.ascontiguousarray(DISTANCE_FACTOR[shape] * terms)


def distances(z: Floats, terms: Floats) -> Floats:
    """Squared distances between features times the shape's factor, by one matrix product."""
    left = np.empty((len(z), len(terms)))
    left[:, :-2] = z
    left[:, -2] = np.vecdot(z, z)
    left[:, -1] = 1.0
    return left.dot(terms)


def correlate(shape: KernelShape, squared: Floats, slope: Floats | None = None) -> Floats:
    """Correlations at the given `distances`, which are overwritten.

    If `slope` is given, it receives the derivative with respect to those distances.
    """
    if shape == "rbf":
        np.exp(squared, out=squared)
        if slope is not None:
            slope[...] = squared
        return squared
    exponent = np.sqrt(squared)
    if shape == "matern32":
        np.add(exponent, 1.0, out=squared)
        decay = np.exp(np.negative(exponent, out=exponent), out=exponent)
        if slope is not None:
            np.multiply(decay, -0.5, out=slope)
    else:
        exponent *= -(3**0.5)
        squared -= exponent
        squared += 1.0
        if slope is not None:
            np.subtract(exponent, 1.0, out=slope)
            slope *= 0.5
        decay = np.exp(exponent, out=exponent)
        if slope is not None:
            slope *= decay
    squared *= decay
    return squared
