"""Correlation exp(-elapsed time / timescale), in time linear in the number of values.

Each error is a share `carry` of the one before plus a fresh part, whatever the gap between them.
"""

import numpy as np
from scipy.linalg import lapack

from calibkit.arrays import Floats
from calibkit.noise.correlation import Projector, Values

# Beyond this many different gaps, tables of the modes' products stop paying for their memory.
_MAX_TABULATED_GAPS = 256
_NUMBERS_AT_ONCE = 2**16


class Temporal:
    def __init__(self, time: Floats) -> None:
        # An infinite first gap gives the first value its stationary distribution.
        self._gaps, self._gap_of, self._counts = np.unique(
            np.diff(time, prepend=-np.inf), return_inverse=True, return_counts=True
        )

    def _steps(self, values: Values) -> tuple[Floats, Floats]:
        """The share carried over each different gap, and the fresh variance, (n, gaps)."""
        exponent = -self._gaps / values["timescale"][:, None]
        return np.exp(exponent), -np.expm1(2 * exponent)

    def _spread(self, by_gap: Floats) -> Floats:
        return by_gap.take(self._gap_of, axis=1)

    def _innovations(self, vectors: Floats, carry: Floats) -> Floats:
        innovations = vectors.copy()
        innovations[..., 1:] -= self._spread(carry)[:, None, 1:] * vectors[..., :-1]
        return innovations

    def _accumulate(self, innovations: Floats, carry: Floats) -> Floats:
        links = np.broadcast_to(-self._spread(carry), innovations.shape)
        return _solve_bidiagonal(links, innovations[:, None])[:, 0]

    def whiten(self, vectors: Floats, values: Values) -> tuple[Floats, Floats]:
        carry, fresh = self._steps(values)
        white = self._innovations(vectors, carry)
        white *= self._spread(fresh**-0.5)[:, None]
        return white, np.log(fresh) @ self._counts

    def colour(self, white: Floats, values: Values) -> Floats:
        carry, fresh = self._steps(values)
        return self._accumulate(white * self._spread(np.sqrt(fresh)), carry)

    def projector(self, modes: Floats) -> Projector | None:
        if len(self._gaps) > _MAX_TABULATED_GAPS:
            return None
        change, before = _change_and_before(modes)
        tables = np.empty((3, len(self._gaps), len(modes), len(modes)))
        for gap in range(len(self._gaps)):
            a, b = change[:, self._gap_of == gap], before[:, self._gap_of == gap]
            tables[:, gap] = a @ a.T, a @ b.T + b @ a.T, b @ b.T
        flat = tables.reshape(3 * len(self._gaps), -1)

        def project(white: Floats, values: Values) -> tuple[Floats, Floats]:
            carry, fresh = self._steps(values)
            lost, weighted = 1 - carry, white * self._spread(fresh**-0.5)
            cross = weighted @ change.T + (weighted * self._spread(lost)) @ before.T
            gram = np.hstack([1 / fresh, lost / fresh, lost**2 / fresh]) @ flat
            return cross, gram.reshape(-1, len(modes), len(modes))

        return project


class TemporalWithNugget(Temporal):
    """A share `nugget` of the variance is independent, so the innovations are tridiagonal."""

    def _factorise(self, n: int, values: Values) -> tuple[Floats, Floats, Floats]:
        """The carried shares; and the links and variances of the innovations' L D Lᵀ, (n, m)."""
        carry, fresh = self._steps(values)
        nugget, shape = values["nugget"][:, None], (n, len(self._gap_of))
        diagonal = self._spread((1 - nugget) * fresh + nugget * (1 + carry**2))
        below = self._spread(-nugget * carry)
        variances, links, _ = lapack.dpttrf(
            np.broadcast_to(diagonal, shape).ravel(), np.broadcast_to(below, shape).ravel()[1:]
        )
        return carry, np.append(0.0, links).reshape(shape), variances.reshape(shape)

    def whiten(self, vectors: Floats, values: Values) -> tuple[Floats, Floats]:
        carry, links, variances = self._factorise(len(vectors), values)
        white = _solve_bidiagonal(links, self._innovations(vectors, carry))
        return white / np.sqrt(variances)[:, None], np.log(variances).sum(axis=1)

    def colour(self, white: Floats, values: Values) -> Floats:
        carry, links, variances = self._factorise(len(white), values)
        innovations = white * np.sqrt(variances)
        innovations[:, 1:] += links[:, 1:] * innovations[:, :-1]
        return self._accumulate(innovations, carry)

    def projector(self, modes: Floats) -> Projector:
        change, before = (part[:, None] for part in _change_and_before(modes))
        r = len(modes)
        step = max(_NUMBERS_AT_ONCE // modes.size, 1)

        def project(white: Floats, values: Values) -> tuple[Floats, Floats]:
            carry, links, variances = self._factorise(len(white), values)
            lost = np.broadcast_to(self._spread(1 - carry), white.shape)
            cross, gram = np.empty((len(white), r, 1)), np.empty((len(white), r, r))
            for start in range(0, len(white), step):
                rows = slice(start, start + step)
                innovations = lost[rows] * before
                innovations += change
                white_modes = _solve_bidiagonal(links[rows], innovations.transpose(1, 0, 2))
                white_modes *= variances[rows, None] ** -0.5
                np.matmul(white_modes, white[rows, :, None], out=cross[rows])
                np.matmul(white_modes, white_modes.transpose(0, 2, 1), out=gram[rows])
            return cross[..., 0], gram

        return project


def _change_and_before(modes: Floats) -> tuple[Floats, Floats]:
    """An innovation is change + (1 - carry) * before, which stays accurate as carry nears 1."""
    before = np.pad(modes[:, :-1], ((0, 0), (1, 0)))
    return modes - before, before


def _solve_bidiagonal(links: Floats, vectors: Floats) -> Floats:
    """Solve x[i] + links[i] x[i - 1] = vectors[i] for links (n, m) and vectors (n, j, m).

    Each row's first link is zero, so all n recursions run end to end in one LAPACK call,
    which may overwrite `vectors`.
    """
    n, j, m = vectors.shape
    bands = np.ones((2, n * m), order="F")
    bands[1, :-1] = links.ravel()[1:]
    columns = vectors.transpose(1, 0, 2).reshape(j, n * m).T
    solution, _ = lapack.dtbtrs(bands, columns, uplo="L", diag="U", overwrite_b=True)
    return solution.T.reshape(j, n, m).transpose(1, 0, 2)
