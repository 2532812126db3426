"""Correlation matrices R, known only through a whitening map W with W R Wᵀ = I."""

from collections.abc import Callable, Mapping
from typing import Protocol

import numpy as np
from scipy import linalg

from calibkit.arrays import Floats
from calibkit.errors import InputError

Values = Mapping[str, Floats]
"""An error model's parameters at n points: (n,) if inferred, (1,) if fixed."""

Projector = Callable[[Floats, Values], tuple[Floats, Floats]]
"""Whitened residuals (n, m) to their products with r whitened modes, (n, r), and the modes'
products with each other, (n or 1, r, r)."""


class Correlation(Protocol):
    def whiten(self, vectors: Floats, values: Values) -> tuple[Floats, Floats]:
        """W times vectors (n, j, m), and log det R, (n or 1,)."""

    def colour(self, white: Floats, values: Values) -> Floats:
        """The inverse of W times vectors (n, m)."""

    def projector(self, modes: Floats) -> Projector | None:
        """A way round whitening the same modes (r, m) at every point, if there is one."""


class Independent:
    def whiten(self, vectors: Floats, values: Values) -> tuple[Floats, Floats]:
        return vectors, np.zeros(1)

    def colour(self, white: Floats, values: Values) -> Floats:
        return white

    def projector(self, modes: Floats) -> Projector:
        return _fixed_projector(modes)


class Dense:
    """A fixed matrix, factorised once."""

    def __init__(self, correlation: Floats) -> None:
        try:
            self._factor = linalg.cholesky(correlation, lower=True)
        except linalg.LinAlgError:
            raise InputError(
                "the covariance matrix is not positive definite; add the variance of the "
                "independent errors to its diagonal"
            ) from None
        self._log_det = 2 * np.log(np.diag(self._factor)).sum(keepdims=True)

    def whiten(self, vectors: Floats, values: Values) -> tuple[Floats, Floats]:
        columns = vectors.reshape(-1, vectors.shape[-1]).T
        white = linalg.solve_triangular(self._factor, columns, lower=True, check_finite=False)
        return white.T.reshape(vectors.shape), self._log_det

    def colour(self, white: Floats, values: Values) -> Floats:
        return white @ self._factor.T

    def projector(self, modes: Floats) -> Projector:
        return _fixed_projector(self.whiten(modes, {})[0])


def _fixed_projector(white_modes: Floats) -> Projector:
    gram = (white_modes @ white_modes.T)[None]
    return lambda white, values: (white @ white_modes.T, gram)
