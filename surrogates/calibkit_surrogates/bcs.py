"""Bayesian compressive sensing, with one sparse support for all columns and the noise estimated.

The statistics are those of Tipping and Faul (2003), extended to several columns by Ji, Dunson
and Carin (2009) and to the Laplace prior by Babacan, Molina and Katsaggelos (2010). For a term,
`sparsity` is the squared length of the part that the other terms cannot explain, and `ratio` is
the variance that it would explain over the noise variance.
"""

import numpy as np

from calibkit_surrogates.arrays import Bools, Floats, Ints
from calibkit_surrogates.ridge import inverse_factor

_SHORTLIST = 80


class SparseFit:
    """Centred columns `y` (n, q) on a changing set of centred features (k, n).

    Each term has a cost, which grows with how unlikely it was to matter. It stays while it adds
    `strictness` times that to the log evidence.
    """

    def __init__(self, features: Floats, y: Floats, laplace: bool) -> None:
        self.features, self.y, self.laplace = features, y, laplace
        self.precisions, self.costs = np.full(len(features), 1e-2), np.ones(len(features))
        self.n_columns = 1.0
        """Correlated or unequal columns hold the evidence of this many independent ones."""
        self._variance = float(np.vdot(y, y)) / len(y) or 1.0
        self._least_noise, self._rate = 1e-26 * self._variance, 0.0

    @property
    def error(self) -> float:
        """A guess at the error on new runs, relative to the columns' sd."""
        return float(np.sqrt(self._noise / self._variance)) * len(self.y) / self._freedom

    @property
    def log_evidence(self) -> float:
        """For one column, up to a constant."""
        misfit = self._noise * self._freedom + self.precisions @ _energy(self.coefficients)
        volume = np.log(self._factor.diagonal() ** 2 * self.precisions).sum()
        return float(volume - (len(self.y) - 1) * np.log(misfit)) / 2

    def prune(self, strictness: float) -> Bools:
        """Re-estimate the noise and the priors, and drop weak terms. Returns those kept."""
        gram, moments = self.features @ self.features.T, self.features @ self.y
        self._solve(gram, moments)
        self.precisions = self._best_precisions(*self._statistics())
        self._solve(gram, moments)
        kept = np.ones(len(gram), dtype=bool)
        sparsity, ratio = self._statistics()
        # One at a time, since each of two similar terms makes the other look needless.
        for _ in range(len(gram) - 1):
            surplus = np.where(kept, self._gain(sparsity, ratio) - strictness * self.costs, np.inf)
            weakest = surplus.argmin()
            if surplus[weakest] > 0:
                break
            kept[weakest] = False
            pivot = self.covariance[weakest]
            shift = pivot[:, None] / pivot[weakest]
            self.coefficients -= shift * self.coefficients[weakest]
            self.covariance -= shift * pivot
            self.covariance[weakest, weakest] = 1
            sparsity, ratio = self._statistics()
        self.precisions = self._best_precisions(sparsity, ratio)[kept]
        self.features, self.costs = self.features[kept], self.costs[kept]
        self._solve(gram[kept][:, kept], moments[kept])
        return kept

    def add(self, candidates: Floats, costs: Floats, strictness: float, limit: int) -> Ints:
        """Add up to `limit` of the centred candidates, the best first. Returns their rows."""
        explained = candidates @ (self._factor @ self.features).T
        lengths = _energy(candidates)
        # The floor keeps out terms that only rounding sets apart from those in use.
        sparsity, floor = lengths - _energy(explained), 1e-9 * lengths + 1e-300
        quality, price = candidates @ self._residuals, 2 * strictness / self.n_columns * costs
        merit = _energy(quality) / np.maximum(sparsity, floor)
        rows = np.argsort(self._noise * price - merit)[: _SHORTLIST + limit]
        candidates, explained, quality, sparsity, floor, price, costs = (
            a[rows] for a in (candidates, explained, quality, sparsity, floor, price, costs)
        )
        gram = candidates @ candidates.T - explained @ explained.T
        updates = np.empty((limit, len(rows)))
        added, precisions = [], []
        misfit, freedom = self._noise * self._freedom, self._freedom
        for step in range(limit):
            merit = _energy(quality) / np.maximum(sparsity, floor)
            best = (merit - misfit / freedom * price).argmax()
            misfit, freedom = misfit - merit[best], max(freedom - 1, 1)
            ratio = merit[best] / max(misfit / freedom, self._least_noise)
            distinct = sparsity[best] > floor[best]
            if not distinct or self._gain(sparsity[best], ratio) <= strictness * costs[best]:
                break
            added.append(best)
            precisions.append(sparsity[best] / ratio)
            root = sparsity[best] ** -0.5
            update = updates[step] = (gram[best] - updates[:step, best] @ updates[:step]) * root
            quality -= update[:, None] * (quality[best] * root)
            sparsity -= update * update
        self.features = np.concatenate([self.features, candidates[added]])
        self.precisions = np.concatenate([self.precisions, precisions])
        self.costs = np.concatenate([self.costs, costs[added]])
        return rows[added]

    def _solve(self, gram: Floats, moments: Floats) -> None:
        self._factor = inverse_factor(gram.copy(), self.precisions)
        self.covariance = self._factor.T @ self._factor
        self.coefficients = self.covariance @ moments
        self._residuals = self.y - self.features.T @ self.coefficients
        determined = len(gram) - self.precisions @ self.covariance.diagonal()
        self._freedom = max(len(self.y) - 1 - determined, 1.0)
        scatter = self._residuals.T @ self._residuals
        self._noise = max(scatter.trace() / self._freedom, self._least_noise)
        if len(scatter) > 1 and self._noise > self._least_noise:
            self.n_columns = scatter.trace() ** 2 / np.vdot(scatter, scatter)
        if self.laplace:
            self._rate = 2 * (len(gram) - 1) / (1 / self.precisions).sum() / self.n_columns

    def _statistics(self) -> tuple[Floats, Floats]:
        variance = self.covariance.diagonal()
        sparsity = np.maximum(1 / variance - self.precisions, 1e-12)
        return sparsity, _energy(self.coefficients) / (variance**2 * sparsity * self._noise)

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
        return self.n_columns / 2 * (ratio * (1 - 1 / u) - cost)


def _energy(rows: Floats) -> Floats:
    return np.vecdot(rows, rows)
