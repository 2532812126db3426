"""Tune the mixture to the posterior's density values, not only to where its points fell.

EM is limited by the scatter of the points. Here the mixture q is normalised over the same trial
points as the posterior p, so the scatter cancels, and the error vanishes as q approaches p. That
also lets q ignore what lies outside the prior's bounds, where proposals cost nothing.
"""

from dataclasses import dataclass

import numpy as np
from scipy import optimize

from calibkit.arrays import Floats
from calibkit.saches.cloud import effective_size, normalised
from calibkit.saches.mixture import Mixture, n_coefficients, squared_norms

_ITERATIONS = 20


@dataclass(frozen=True)
class Trials:
    """Independence proposals, accepted or not: an importance sample."""

    x: Floats
    log_likelihood: Floats
    log_prior: Floats
    log_source: Floats
    """Log density of the proposal that each came from, up to a constant for each batch."""

    def log_weights(self) -> Floats:
        return self.log_likelihood + self.log_prior - self.log_source

    def levelled(self) -> "Trials":
        """With the constant chosen so that the weights of this batch sum to its effective size."""
        log_weights = self.log_weights()
        weights = normalised(log_weights)
        level = log_weights.max() - np.log(weights.max() * effective_size(weights))
        return Trials(self.x, self.log_likelihood, self.log_prior, self.log_source + level)

    def joined(self, older: "Trials", most: int) -> "Trials":
        pairs = zip(vars(self).values(), vars(older).values(), strict=True)
        return Trials(*(np.concatenate(pair)[:most] for pair in pairs))


def polish(mixture: Mixture, trials: Trials) -> Mixture:
    """Lower the divergence of the mixture from the posterior, if the trials are enough."""
    k, d = mixture.means.shape
    posterior = normalised(trials.log_weights())
    size = effective_size(posterior)
    if size < k * n_coefficients(d) / 2:
        return mixture
    u, log_jacobian = mixture.warp.forward(trials.x)
    offset = log_jacobian - trials.log_source
    z = mixture.whiten(u)
    z = np.concatenate([z, np.ones((k, 1, len(u)))], axis=1)
    # Each component's block holds a lower triangle and a shift, applied to its standard
    # coordinates. Scaling by the weight makes the curvature alike for all components.
    free = np.c_[np.tri(d), np.ones(d)]
    scale = 1 / np.sqrt(mixture.weights + 1 / size)
    diagonal = np.arange(d)
    stiffness = 0.5 / size

    def unpack(theta: Floats) -> tuple[Mixture, Floats]:
        change = theta[k:].reshape(k, d, d + 1) * scale[:, None, None]
        change[:, diagonal, diagonal] = np.exp(np.clip(change[:, diagonal, diagonal], -5, 5))
        weights = normalised(np.log(mixture.weights) + scale * theta[:k])
        factors = mixture.factors @ np.linalg.inv(change[..., :d].mT).mT
        means = mixture.means - (factors @ change[..., d:])[..., 0]
        return Mixture(weights, means, factors, mixture.dof, mixture.warp), change

    def divergence(theta: Floats) -> tuple[float, Floats]:
        candidate, change = unpack(theta)
        moved = change @ z
        distances = squared_norms(moved)
        shares, log_density = candidate.shares(distances)
        log_ratios = log_density + offset
        own = normalised(log_ratios)
        loss = log_ratios.max() - np.log(own.max()) - posterior @ log_density

        shares *= own - posterior
        by_weight = shares.sum(axis=1)
        moved *= (shares * (mixture.dof + d) / (mixture.dof + distances))[:, None]
        by_change = -(moved @ z.mT) * free
        by_change[:, diagonal, diagonal] *= change[:, diagonal, diagonal]
        by_change[:, diagonal, diagonal] += by_weight[:, None]
        gradient = np.r_[scale * by_weight, (scale[:, None, None] * by_change).ravel()]
        restraint = stiffness * np.r_[scale, np.repeat(scale, d * (d + 1))] ** 2 * theta
        return loss + restraint @ theta / 2, gradient + restraint

    found = optimize.minimize(
        divergence,
        np.zeros(k + k * d * (d + 1)),
        jac=True,
        method="L-BFGS-B",
        options={"maxfun": _ITERATIONS, "maxiter": _ITERATIONS, "ftol": 0, "gtol": 1e-3},
    )
    return unpack(found.x)[0]
