"""A kernel conditioned on runs: exactly, or by projection where there are thousands."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.linalg import blas

from calibkit_surrogates.arrays import Floats, in_chunks
from calibkit_surrogates.kernels import Covariance
from calibkit_surrogates.learner import Regressor
from calibkit_surrogates.process import Process
from calibkit_surrogates.ridge import Ridge, inverse_factor

EXACT_RUNS = 2500


@dataclass(frozen=True)
class Box:
    """The range of each input, which kernels see as [-1, 1]."""

    centre: Floats
    half_width: Floats

    @classmethod
    def around(cls, x: Floats, support: Floats) -> Self:
        """All of the runs, with a margin where the `support` (2, d) goes on beyond them."""
        low, high = x.min(axis=0), x.max(axis=0)
        margin = (high - low) * max(0.2, 4 / len(x))
        low, high = np.clip(support[0], low - margin, low), np.clip(support[1], high, high + margin)
        return cls((low + high) / 2, (high - low) / 2)

    def __call__(self, x: Floats) -> Floats:
        return (x - self.centre) / self.half_width


def condition_kernel(box: Box, kernel: Covariance, x: Floats, z: Floats) -> Regressor:
    return (Interpolator if len(x) <= EXACT_RUNS else SparseProcess)(box, kernel, x, z)


class Interpolator:
    """The exact process."""

    def __init__(self, box: Box, kernel: Covariance, x: Floats, z: Floats) -> None:
        self.box = box
        self.process: Process[Any] = Process(kernel, box(x), z)

    def mean(self, x: Floats) -> Floats:
        return self.process.mean(self.box(x))

    def variance(self, x: Floats) -> Floats:
        return self.process.variance(self.box(x)) + self.process.kernel.nugget

    def leave_one_out(self) -> tuple[Floats, Floats]:
        return self.process.leave_one_out()


class SparseProcess:
    """All runs, regressed on the kernel at the first `EXACT_RUNS`: the cost is linear in runs.

    The variance, which a likelihood calls often, comes from a projection on far fewer anchors.
    """

    def __init__(self, box: Box, kernel: Covariance, x: Floats, z: Floats) -> None:
        self._box, x = box, box(x)
        fine = _Projection(kernel, x[:EXACT_RUNS], x, z)
        self._towards_anchors, self._level = fine.towards_anchors, fine.ridge.level
        self._weights = fine.root.T @ fine.ridge.coefficients
        self._residuals = fine.ridge.leave_one_out[0]
        self._coarse = _Projection(kernel, x[: EXACT_RUNS // 6], x, z[:, :1])

    def mean(self, x: Floats) -> Floats:
        return self._towards_anchors(self._box(x)) @ self._weights + self._level

    def variance(self, x: Floats) -> Floats:
        coarse = self._coarse
        features, missed = coarse.project(self._box(x))
        beyond_runs = np.maximum(missed - coarse.most_missed, 0)
        return 1 + coarse.ridge.leverage(features) + beyond_runs / coarse.noise

    def leave_one_out(self) -> tuple[Floats, Floats]:
        return self._residuals, self._coarse.ridge.leave_one_out[1]


class _Projection:
    """The projected process (Rasmussen and Williams 2006, section 8.3.4).

    The variance that the anchors miss counts as noise.
    """

    def __init__(self, kernel: Covariance, anchors: Floats, x: Floats, z: Floats) -> None:
        self._kernel, self.towards_anchors = kernel, kernel.anchored(anchors)
        self.root = inverse_factor(self.towards_anchors(anchors), 1e-11)
        features, missed = self.project(x)
        self.noise, self.most_missed = kernel.nugget + missed.mean(), missed.max()
        self.ridge = Ridge(features, self.noise, z)

    def project(self, x: Floats) -> tuple[Floats, Floats]:
        """Features (anchors, n) with unit prior variance, and the variance that they miss."""
        cross = in_chunks(self.towards_anchors, x, 256).T
        features = blas.dtrmm(1.0, self.root, cross, lower=1, overwrite_b=1)
        missed = self._kernel.diagonal(x) - np.einsum("ij,ij->j", features, features)
        return features, np.maximum(missed, 0)
