"""Bayesian compressive sensing, with one sparse support for all columns and the noise estimated.

The statistics are those of Tipping and Faul (2003), extended to several columns by Ji, Dunson
and Carin (2009) and to the Laplace prior by Babacan, Molina and Katsaggelos (2010). For a term,
`sparsity` is the squared length of the part that the other terms cannot explain, and `ratio` is
the variance that it would explain over the noise variance.
"""

import numpy as np

from calibkit_surrogates.arrays import Bools, Floats, Ints
from calibkit_surrogates.ridge import inverse_factor

_SHORTLIST = 120


class SparseFit:
    """Centred columns `y` (n, q) on a changing set of centred features (k, n).

    A term stays while it adds `penalty` to the log evidence.
    """

    def __init__(self, features: Floats, y: Floats, laplace: bool, penalty: float) -> None:
        self.features, self.y, self.laplace, self.penalty = features, y, laplace, penalty
        self.precisions = np.full(len(features), 1e-2)
        self._least_noise = 1e-26 * float(np.vdot(y, y)) / len(y)
        self._rate, self._n_columns = 0.0, 1.0

    @property
    def exact(self) -> bool:
        return self.noise <= self._least_noise

    def prune(self) -> Bools:
        """Re-estimate the noise and the priors, and drop weak terms. Returns those kept."""
        gram, moments = self.features @ self.features.T, self.features @ self.y
        self._solve(gram, moments)
        self.precisions = self._best_precisions(*self._statistics())
        self._solve(gram, moments)
        kept = np.ones(len(gram), dtype=bool)
        sparsity, ratio = self._statistics()
        # One at a time, since each of two similar terms makes the other look needless.
        for _ in range(len(gram) - 1):
            weakest = np.where(kept, ratio, np.inf).argmin()
            if self._gain(sparsity[weakest], ratio[weakest]) > self.penalty:
                break
            kept[weakest] = False
            pivot = self.covariance[weakest]
            shift = pivot[:, None] / pivot[weakest]
            self.coefficients -= shift * self.coefficients[weakest]
            self.covariance -= shift * pivot
            self.covariance[weakest, weakest] = 1
            sparsity, ratio = self._statistics()
        self.precisions = self._best_precisions(sparsity, ratio)[kept]
        self.features = self.features[kept]
        self._solve(gram[kept][:, kept], moments[kept])
        return kept

    def add(self, candidates: Floats, limit: int) -> Ints:
        """Add up to `limit` of the centred candidates, the best first. Returns their rows."""
        explained = candidates @ (self._factor @ self.features).T
        lengths = np.einsum("ij,ij->i", candidates, candidates)
        sparsity = lengths - np.einsum("ij,ij->i", explained, explained)
        # The floor keeps out terms that only rounding sets apart from those in use.
        floor = 1e-9 * lengths + 1e-300
        quality = candidates @ self._residuals
        merit = np.einsum("ij,ij->i", quality, quality) / np.maximum(sparsity, floor)
        rows = np.argsort(-merit)[: _SHORTLIST + limit]
        short, explained, quality, floor = (
            a[rows] for a in (candidates, explained, quality, floor)
        )
        sparsity = sparsity[rows]
        updates = np.empty((limit, len(rows)))
        gram = short @ short.T - explained @ explained.T
        added: list[int] = []
        precisions = []
        misfit, freedom = self.noise * self._freedom, self._freedom
        for step in range(limit):
            merit = np.einsum("ij,ij->i", quality, quality) / np.maximum(sparsity, floor)
            best = int(merit.argmax())
            freedom = max(freedom - 1, 1)
            misfit -= merit[best]
            ratio = merit[best] * freedom / max(misfit, self._least_noise * freedom)
            if sparsity[best] <= floor[best] or self._gain(sparsity[best], ratio) <= self.penalty:
                break
            added.append(best)
            precisions.append(sparsity[best] / ratio)
            root = sparsity[best] ** -0.5
            update = (gram[best] - updates[:step, best] @ updates[:step]) * root
            updates[step] = update
            quality -= update[:, None] * (quality[best] * root)
            sparsity -= update * update
        self.features = np.concatenate([self.features, short[added]])
        self.precisions = np.append(self.precisions, precisions)
        return rows[added]

    def _solve(self, gram: Floats, moments: Floats) -> None:
        self._factor = inverse_factor(gram.copy(), self.precisions)
        self.covariance = self._factor.T @ self._factor
        self.coefficients = self.covariance @ moments
        self._residuals = self.y - self.features.T @ self.coefficients
        determined = len(gram) - self.precisions @ self.covariance.diagonal()
        self._freedom = max(len(self.y) - 1 - determined, 1.0)
        scatter = self._residuals.T @ self._residuals
        self.noise = max(scatter.trace() / self._freedom, self._least_noise)
        if len(scatter) > 1 and not self.exact:
            # Correlated or unequal columns hold the evidence of fewer independent ones.
            self._n_columns = scatter.trace() ** 2 / np.vdot(scatter, scatter)
        if self.laplace:
            self._rate = 2 * (len(gram) - 1) / (1 / self.precisions).sum() / self._n_columns

    def _statistics(self) -> tuple[Floats, Floats]:
        variance = self.covariance.diagonal()
        sparsity = np.maximum(1 / variance - self.precisions, 1e-12)
        energy = np.einsum("ij,ij->i", self.coefficients, self.coefficients)
        return sparsity, energy / (variance**2 * sparsity * self.noise)

    def _inflation(self, sparsity: Floats, ratio: Floats) -> Floats:
        """1 + sparsity * prior variance, at the variance that maximises the evidence."""
        if self.laplace:
            ratio = 2 * ratio / (1 + np.sqrt(1 + 4 * self._rate * ratio / sparsity))
        return np.maximum(ratio, 1.01)

    def _best_precisions(self, sparsity: Floats, ratio: Floats) -> Floats:
        return sparsity / (self._inflation(sparsity, ratio) - 1)

    def _gain(self, sparsity: Floats, ratio: Floats) -> Floats:
        u = self._inflation(sparsity, ratio)
        cost = np.log(u) + self._rate * (u - 1) / sparsity
        return self._n_columns / 2 * (ratio * (1 - 1 / u) - cost)
