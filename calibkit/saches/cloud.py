"""Weighted points that stand for a tempered posterior, prior × likelihood^β."""

from dataclasses import dataclass, replace

import numpy as np

from calibkit.arrays import Floats, Ints


@dataclass(frozen=True)
class Cloud:
    x: Floats
    log_likelihood: Floats
    weights: Floats
    """Positive, and summing to 1."""
    independence: float
    """What the points are worth, as a share of what their weights alone suggest."""

    @property
    def ess(self) -> float:
        return self.independence * effective_size(self.weights)

    def cooled(self, step: float) -> "Cloud":
        """The same points, weighted for a β higher by `step`."""
        excess = self.log_likelihood - self.log_likelihood.max()
        return replace(self, weights=normalised(np.log(self.weights) + step * excess))

    def joined(self, other: "Cloud", trust: float) -> "Cloud":
        """Both clouds, each counted by its worth; that of `other` is discounted to `trust`."""
        ess = self.ess + trust * other.ess
        weights = np.r_[self.ess * self.weights, trust * other.ess * other.weights] / ess
        return Cloud(
            np.concatenate([self.x, other.x]),
            np.r_[self.log_likelihood, other.log_likelihood],
            weights,
            min(1.0, ess / effective_size(weights)),
        )

    def thinned(self, size: int, rng: np.random.Generator) -> "Cloud":
        """About `size` points at most. Light ones are favoured, since they map small modes."""
        if len(self.x) <= size:
            return self
        chance = np.sqrt(self.weights)
        for _ in range(3):
            chance = np.minimum(1, chance * (size / chance.sum()))
        kept = rng.random(len(chance)) < chance
        weights = self.weights[kept] / chance[kept]
        weights /= weights.sum()
        size_left = effective_size(weights)
        added_variance = max(0.0, 1 / size_left - 1 / effective_size(self.weights))
        independence = 1 / (1 / self.ess + added_variance) / size_left
        return Cloud(self.x[kept], self.log_likelihood[kept], weights, independence)

    def resample(self, n: int, rng: np.random.Generator) -> Ints:
        """The rows of `n` equally weighted points, by systematic resampling, shuffled."""
        rows = np.searchsorted(self.weights.cumsum(), (np.arange(n) + rng.random()) / n)
        return rng.permutation(np.minimum(rows, len(self.x) - 1))

    def cooling_step(self, kept_share: float, most: float) -> float:
        """The rise in β, up to `most`, that keeps `kept_share` of the effective size."""
        excess = self.log_likelihood - self.log_likelihood.max()

        def share(step: float) -> float:
            factors = np.exp(np.maximum(step * excess, -300))
            return float((self.weights @ factors) ** 2 / (self.weights @ factors**2))

        if not most or share(most) >= kept_share:
            return most
        low, high = np.log(0.1 / -excess.min()), np.log(most)
        while high - low > 0.02:
            middle = (low + high) / 2
            low, high = (middle, high) if share(np.exp(middle)) >= kept_share else (low, middle)
        return float(np.exp(low))


def normalised(log_weights: Floats) -> Floats:
    weights = np.exp(np.maximum(log_weights - log_weights.max(), -200))
    return weights / weights.sum()


def effective_size(weights: Floats) -> float:
    return float(weights.sum() ** 2 / (weights @ weights))


def covariance_factor(x: Floats) -> Floats:
    """A factor of the covariance of points (n, d), whatever their scales."""
    centred = x - x.mean(axis=0)
    sd = np.maximum(centred.std(axis=0), 1e-15)
    centred /= sd
    correlation = centred.T @ centred / len(x) + 1e-12 * np.eye(x.shape[1])
    return sd[:, None] * np.linalg.cholesky(correlation)


def log_volume(x: Floats, weights: Floats) -> float:
    """Half the log determinant of the covariance of weighted points."""
    centred = (x - weights @ x) * np.sqrt(weights)[:, None]
    sd = np.maximum(np.linalg.norm(centred, axis=0), 1e-150)
    correlation = centred.T @ centred / np.outer(sd, sd) + 1e-14 * np.eye(len(sd))
    return float(np.linalg.slogdet(correlation)[1] / 2 + np.log(sd).sum())
