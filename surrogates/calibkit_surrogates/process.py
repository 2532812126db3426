"""A Gaussian process with a given kernel, conditioned on runs."""

from functools import cached_property
from typing import Generic, TypeVar

import numpy as np
from scipy.linalg import blas, lapack

from calibkit_surrogates.arrays import Floats
from calibkit_surrogates.kernels import Covariance

K = TypeVar("K", bound=Covariance)


class Conditioned:
    """The linear algebra of columns `y` (n, q) that share a correlation matrix.

    Each column has an unknown constant mean, which is integrated out, and a signal variance,
    `scale` (q,), which takes its most likely value. `diagonal` is added to `correlation`, in
    place.
    """

    def __init__(
        self, correlation: Floats, diagonal: Floats | float, y: Floats, common_scale: bool
    ) -> None:
        n, q = y.shape
        self.factor = cholesky(correlation, diagonal)
        centre = y.mean(axis=0)
        whitened = self.whiten(np.column_stack([np.ones(n), y - centre]))
        self.ones_norm = float(np.linalg.norm(whitened[:, 0]))
        self.ones = whitened[:, 0] / self.ones_norm
        along = self.ones @ whitened[:, 1:]
        self.level: Floats = centre + along / self.ones_norm
        whitened[:, 1:] -= np.outer(self.ones, along)
        scale = np.einsum("ij,ij->j", whitened[:, 1:], whitened[:, 1:]) / (n - 1)
        scale = np.full(q, scale.mean()) if common_scale else scale
        self.scale: Floats = np.maximum(scale, 1e-200)
        solved = blas.dtrsm(1.0, self.factor, whitened, lower=1, trans_a=1, overwrite_b=1)
        self._solved_ones = solved[:, 0] / self.ones_norm
        self.weights: Floats = np.ascontiguousarray(solved[:, 1:])

    def whiten(self, columns: Floats) -> Floats:
        return blas.dtrsm(1.0, self.factor, columns, lower=1)

    @property
    def log_likelihood(self) -> float:
        """The restricted log-likelihood of all columns."""
        n, q = self.weights.shape
        half_log_det = np.log(self.factor.diagonal()).sum() + np.log(self.ones_norm)
        return float(-q * half_log_det - (n - 1) / 2 * (np.log(2 * np.pi * self.scale) + 1).sum())

    def effective_columns(self, y: Floats) -> float:
        """The number of independent, equal columns that would hold as much evidence as `y`."""
        scatter = (y - self.level).T @ self.weights / np.sqrt(np.outer(self.scale, self.scale))
        return float(scatter.trace() ** 2 / np.vdot(scatter, scatter)) if scatter.any() else 1.0

    def precision(self) -> Floats:
        """Lower triangle of the inverse correlation with the mean projected out; zero above."""
        inverse = lapack.dpotri(self.factor, lower=1)[0]
        return blas.dsyr(-1.0, self._solved_ones, a=inverse, lower=1, overwrite_a=1)

    @cached_property
    def precision_diagonal(self) -> Floats:
        return self.precision().diagonal().copy()

    def leave_one_out(self) -> tuple[Floats, Floats]:
        """Each run minus its prediction from the others (n, q), and the variance of that (n,).

        The variance includes the nugget, and is in units of `scale`.
        """
        variance = 1 / self.precision_diagonal
        return self.weights * variance[:, None], variance


class Process(Conditioned, Generic[K]):
    """One kernel for all columns of `y` (n, q), at inputs `x` (n, d) with a spread near 1.

    `noise` (n,) is extra variance for each run, as a share of the signal's. Variances are those
    of the noise-free function, in units of `scale`: add `kernel.nugget` for a new run.
    """

    def __init__(
        self,
        kernel: K,
        x: Floats,
        y: Floats,
        *,
        common_scale: bool = False,
        noise: Floats | float = 0.0,
    ) -> None:
        self._towards_runs = kernel.anchored(x)
        super().__init__(self._towards_runs(x), kernel.nugget + noise, y, common_scale)
        self.kernel, self.x = kernel, x

    def mean(self, x: Floats) -> Floats:
        """(len(x), q)"""
        return self._towards_runs(x).dot(self.weights) + self.level

    def variance(self, x: Floats) -> Floats:
        """(len(x),)"""
        explained, from_level = self._explained(x)
        left = self.kernel.diagonal(x) - np.einsum("ij,ij->j", explained, explained)
        return np.maximum(left + from_level**2, 0)

    def covariance(self, a: Floats, b: Floats) -> Floats:
        """(len(a), len(b))"""
        (explained_a, level_a), (explained_b, level_b) = self._explained(a), self._explained(b)
        prior = self.kernel.anchored(b)(a)
        return prior - explained_a.T @ explained_b + np.outer(level_a, level_b)

    def _explained(self, x: Floats) -> tuple[Floats, Floats]:
        whitened = self.whiten(self._towards_runs(x).T)
        return whitened, 1 / self.ones_norm - self.ones @ whitened


def cholesky(correlation: Floats, diagonal: Floats | float) -> Floats:
    """The lower factor, with as little jitter as rounding demands."""
    exact = correlation.diagonal() + diagonal
    for jitter in (0.0, 1e-12, 1e-10, 1e-8, 1e-6, 1e-4):
        np.fill_diagonal(correlation, exact * (1 + jitter))
        # The transpose is the same matrix in LAPACK's order.
        factor, failed = lapack.dpotrf(correlation.T, lower=1)
        if not failed:
            return factor
    raise np.linalg.LinAlgError("the kernel's matrix is not positive definite")
