"""A mixture of Student-t distributions: the learned picture of the posterior."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from calibkit.arrays import Floats, Ints
from calibkit.saches.warp import Warp

_NUDGE = 0.1


@dataclass(frozen=True)
class Mixture:
    """Components live in warped coordinates `u`; the mixture is a density of scaled points `x`."""

    weights: Floats
    """(k,)"""
    means: Floats
    """(k, d)"""
    factors: Floats
    """Lower Cholesky factors of the scale matrices, (k, d, d)."""
    dof: float
    warp: Warp

    def __len__(self) -> int:
        return len(self.weights)

    @property
    def finite(self) -> bool:
        return all(
            np.isfinite(part).all() for part in (self._log_heights, self.means, self.factors)
        )

    @cached_property
    def inverse_factors(self) -> Floats:
        # An upper triangle needs no pivoting, which would mix parameters of very different scale.
        return np.ascontiguousarray(np.linalg.inv(self.factors.mT).mT)

    @cached_property
    def _log_heights(self) -> Floats:
        d = self.means.shape[1]
        constant = math.lgamma((self.dof + d) / 2) - math.lgamma(self.dof / 2)
        constant -= d / 2 * math.log(self.dof * math.pi)
        log_volumes = np.log(np.diagonal(self.factors, axis1=1, axis2=2)).sum(axis=1)
        return np.log(self.weights) + constant - log_volumes

    def whiten(self, u: Floats) -> Floats:
        """Warped points (n, d) in the standard coordinates of each component, (k, d, n)."""
        k, d = self.means.shape
        centre = self.means[0]  # Subtracted first, so that a narrow posterior keeps its digits.
        z = (self.inverse_factors.reshape(k * d, d) @ (u - centre).T).reshape(k, d, -1)
        if k > 1:
            z -= self.inverse_factors @ (self.means - centre)[..., None]
        return z

    def shares(self, distances: Floats) -> tuple[Floats, Floats]:
        """From squared distances (k, n): each component's share (k, n), and the log density."""
        terms = np.log1p(distances / self.dof)
        terms *= -(self.dof + self.means.shape[1]) / 2
        terms += self._log_heights[:, None]
        top = terms.max(axis=0)
        terms -= top
        # The floor keeps subnormal numbers, which are slow, out of later sums.
        np.exp(np.maximum(terms, -200, out=terms), out=terms)
        total = terms.sum(axis=0)
        terms /= total
        return terms, top + np.log(total)

    def log_density(self, x: Floats) -> Floats:
        u, log_jacobian = self.warp.forward(x)
        rows = max(256, 2**17 // self.means.size)  # Keeps the work in the processor's cache.
        parts = [
            self.shares(squared_norms(self.whiten(u[first : first + rows])))[1]
            for first in range(0, len(u), rows)
        ]
        return np.concatenate(parts) + log_jacobian

    def draw(self, n: int, rng: np.random.Generator) -> Floats:
        """Independent scaled points, (n, d), ordered by component."""
        u = rng.standard_normal((n, self.means.shape[1]))
        u *= np.sqrt(self.dof / rng.chisquare(self.dof, n))[:, None]
        # Rounding can leave a dominant weight just above 1, which the generator refuses.
        parts = np.split(u, rng.multinomial(n, np.minimum(self.weights, 1)).cumsum()[:-1])
        for part, mean, factor in zip(parts, self.means, self.factors, strict=True):
            part[:] = mean + part @ factor.T
        return self.warp.backward(u)

    def select(self, components: Ints) -> "Mixture":
        weights = self.weights[components]
        means, factors = self.means[components], self.factors[components]
        return Mixture(weights / weights.sum(), means, factors, self.dof, self.warp)

    def joined(self, other: "Mixture", share: float) -> "Mixture":
        """With the components of `other`, which has the same warp, given `share` of the weight."""
        weights = np.r_[(1 - share) * self.weights, share * other.weights]
        means = np.concatenate([self.means, other.means])
        factors = np.concatenate([self.factors, other.factors])
        return Mixture(weights, means, factors, self.dof, self.warp)

    def rewarped(self, warp: Warp, bounds: Floats) -> "Mixture":
        """Roughly this mixture under another warp, by linearising at each mean."""
        if warp is self.warp or not any([*vars(warp).values(), *vars(self.warp).values()]):
            return self
        k, d = self.means.shape
        u = self.means[:, None] + _NUDGE * np.concatenate([np.zeros((k, 1, d)), self.factors.mT], 1)
        x = self.warp.backward(u.reshape(-1, d)).reshape(u.shape)
        # A mean may lie beyond a bound, where the new warp is not defined.
        margins = np.minimum(3 * np.abs(x - x[:, :1]).max(axis=1, keepdims=True), 0.5)
        x += np.clip(x[:, :1], bounds[0] + margins, bounds[1] - margins) - x[:, :1]
        u = warp.forward(x.reshape(-1, d))[0].reshape(u.shape)
        factors = lower_factor((u[:, 1:] - u[:, :1]).mT / _NUDGE)
        return Mixture(self.weights, u[:, 0], factors, self.dof, warp)


def lower_factor(axes: Floats) -> Floats:
    """The Cholesky factor of axes @ axes.T, which is never formed; stacks of axes are taken."""
    factor = np.linalg.qr(axes.mT).R.mT
    diagonal = np.arange(axes.shape[-2])
    factor *= np.where(factor[..., None, diagonal, diagonal] < 0, -1, 1)
    factor[..., diagonal, diagonal] = np.maximum(factor[..., diagonal, diagonal], 1e-17)
    return factor


def squared_norms(z: Floats) -> Floats:
    """(k, d, n) to (k, n)."""
    return np.einsum("kdn,kdn->kn", z, z)


def n_coefficients(d: int) -> int:
    """The numbers that define one component: a weight, a mean and a covariance."""
    return (d + 1) * (d + 2) // 2
