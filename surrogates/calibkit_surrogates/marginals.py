"""The distribution of one input, and the polynomials that are orthonormal under it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
from scipy import special

from calibkit_surrogates.arrays import Floats

MAX_DEGREE = 20


@dataclass(frozen=True)
class Marginal:
    """Uniform on [-1, 1], standard normal, or any other distribution with a spread near 1."""

    shape: Literal["uniform", "normal", "other"]
    quantile: Callable[[Floats], Floats]

    @cached_property
    def polynomials(self) -> Floats:
        """Row k holds the coefficients of 1, x, x², ... in the polynomial of degree k."""
        shifts, norms = self._recurrence()
        rows = np.zeros((MAX_DEGREE + 1, MAX_DEGREE + 1))
        rows[0, 0] = 1
        for k in range(MAX_DEGREE):
            rows[k + 1, 1:] = rows[k, :-1]
            rows[k + 1] -= shifts[k] * rows[k] + (norms[k - 1] * rows[k - 1] if k else 0)
            rows[k + 1] /= norms[k]
        return rows

    def _recurrence(self) -> tuple[Floats, Floats]:
        """a and b in b[k] p[k+1] = (x - a[k]) p[k] - b[k-1] p[k-1]."""
        degrees = np.arange(1.0, MAX_DEGREE + 1)
        if self.shape == "uniform":
            return np.zeros(MAX_DEGREE), degrees / np.sqrt(4 * degrees**2 - 1)
        if self.shape == "normal":
            return np.zeros(MAX_DEGREE), np.sqrt(degrees)
        # Stieltjes' procedure. Nodes at even normal scores reach far into both tails.
        scores = np.linspace(-7.5, 7.5, 1501)
        nodes = self.quantile(special.ndtr(scores))
        usable = np.isfinite(nodes)
        nodes, current = nodes[usable], np.exp(-(scores[usable] ** 2) / 4)
        current /= np.linalg.norm(current)
        shifts, norms, previous = np.empty(MAX_DEGREE), np.empty(MAX_DEGREE), np.zeros(len(nodes))
        for k in range(MAX_DEGREE):
            shifts[k] = nodes @ current**2
            following = (nodes - shifts[k]) * current - previous
            norms[k] = np.linalg.norm(following)
            previous, current = norms[k] * current, following / norms[k]
        return shifts, norms


UNIFORM = Marginal("uniform", lambda u: 2 * u - 1)
NORMAL = Marginal("normal", special.ndtri)
