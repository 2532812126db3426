"""Bayesian linear regression on given features."""

from functools import cached_property

import numpy as np
from scipy.linalg import blas, lapack

from calibkit_surrogates.arrays import Floats
from calibkit_surrogates.process import cholesky


class Ridge:
    """Columns `y` (n, q) on `features` (k, n) and a free constant.

    `precisions` (k,) are those of the coefficients' normal priors, and they and all variances
    are in units of the noise variance.
    """

    def __init__(self, features: Floats, precisions: Floats | float, y: Floats) -> None:
        self._centre = features.mean(axis=1, keepdims=True)
        self._features, self._y = features, y
        centred = features - self._centre
        self._inverse_factor = inverse_factor(centred @ centred.T, precisions)
        moments = self._inverse_factor @ (centred @ y)
        self.coefficients: Floats = self._inverse_factor.T @ moments
        self.level: Floats = y.mean(axis=0) - self._centre[:, 0] @ self.coefficients

    def leverage(self, features: Floats) -> Floats:
        """Variance of the fitted function."""
        centred = (features - self._centre).T
        whitened = blas.dtrmm(1.0, self._inverse_factor, centred, side=1, lower=1, trans_a=1)
        return np.einsum("ij,ij->i", whitened, whitened) + 1 / len(self._y)

    @cached_property
    def leave_one_out(self) -> tuple[Floats, Floats]:
        variance = 1 / np.maximum(1 - self.leverage(self._features), 1e-10)
        residuals = self._y - self.level - self._features.T @ self.coefficients
        return residuals * variance[:, None], variance


def inverse_factor(gram: Floats, precisions: Floats | float) -> Floats:
    """The lower triangle R for which the posterior covariance is R'R. Overwrites `gram`."""
    return lapack.dtrtri(cholesky(gram, precisions), lower=1, overwrite_c=1)[0]
