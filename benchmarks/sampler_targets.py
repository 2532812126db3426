"""Posteriors whose marginal quantiles are known, for judging samplers by their true error."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from calibkit import ParameterSpace, priors

PROBABILITIES = np.array([0.05, 0.25, 0.5, 0.75, 0.95])


@dataclass(frozen=True)
class Target:
    priors: list
    log_likelihood: Callable
    """Vectorised."""
    draw: Callable
    """(n, rng) to independent posterior draws."""

    @cached_property
    def space(self):
        return ParameterSpace({f"x{j}": prior for j, prior in enumerate(self.priors)})

    @cached_property
    def quantiles(self):
        """(probability, parameter), good to a true-error ESS of some hundred thousand."""
        n = min(1_000_000, 20_000_000 // len(self.priors))
        return np.quantile(self.draw(n, np.random.default_rng(0)), PROBABILITIES, axis=0)

    def squared_error(self, points):
        """On average 1 / n for n independent draws; so its mean gives the true-error ESS."""
        below = (points <= self.quantiles[:, None]).mean(axis=1).T
        return np.mean((below - PROBABILITIES) ** 2 / (PROBABILITIES * (1 - PROBABILITIES)))


def gaussian(mean, covariance, box):
    """The box must be far enough out to cut off nothing."""
    factor = np.linalg.cholesky(covariance)
    whiten = np.linalg.inv(factor).T
    return Target(
        [box] * len(mean) if isinstance(box, tuple) else box,
        lambda x: -0.5 * (((x - mean) @ whiten) ** 2).sum(axis=1),
        lambda n, rng: mean + rng.standard_normal((n, len(mean))) @ factor.T,
    )


def rotated(variances, seed):
    rotation = np.linalg.qr(np.random.default_rng(seed).standard_normal((len(variances),) * 2))[0]
    return rotation * variances @ rotation.T


def rosenbrock(d):
    def link(a, b):
        return -100 * (b - a * a) ** 2 - (1 - a) ** 2

    def draw(n, rng, cells=2500):
        """The density is a Markov chain in the coordinates, so a grid can be drawn from exactly."""
        grid = -2 + 5 * (np.arange(cells) + 0.5) / cells
        kernel = np.exp(link(grid[:, None], grid))
        onward = [np.ones(cells)]
        for _ in range(d - 1):
            onward.insert(0, kernel @ onward[0])
        picks = [rng.choice(cells, n, p=onward[0] / onward[0].sum())]
        for message in onward[1:]:
            cumulative = (kernel * message + 1e-300).cumsum(axis=1)
            stacked = (cumulative / cumulative[:, -1:] + np.arange(cells)[:, None]).ravel()
            picks.append(np.searchsorted(stacked, picks[-1] + rng.random(n)) % cells)
        return grid[np.array(picks).T] + rng.uniform(-2.5, 2.5, (n, d)) / cells

    return Target([(-2, 3)] * d, lambda x: link(x[:, :-1], x[:, 1:]).sum(axis=1), draw)


def modes(weights, means, sds, box):
    weights, means, sds = map(np.asarray, (weights, means, sds))
    d = means.shape[1]

    def log_likelihood(x):
        distances = ((x - means[:, None]) ** 2).sum(axis=2) / sds[:, None] ** 2
        return np.logaddexp.reduce(np.log(weights / sds**d)[:, None] - distances / 2)

    def draw(n, rng):
        mode = rng.choice(len(weights), n, p=weights)
        return means[mode] + sds[mode, None] * rng.standard_normal((n, d))

    return Target([box] * d, log_likelihood, draw)


def funnel(d):
    """Neal's: a log variance, and values of that variance."""

    def log_likelihood(x):
        return -0.5 * (
            (x[:, 1:] ** 2).sum(axis=1) * np.exp(np.minimum(-x[:, 0], 500)) + (d - 1) * x[:, 0]
        )

    def draw(n, rng):
        v = 3 * rng.standard_normal((n, 1))
        return np.c_[v, np.exp(v / 2) * rng.standard_normal((n, d - 1))]

    return Target([priors.normal(0, 3), *[(-1000, 1000)] * (d - 1)], log_likelihood, draw)


def student(d, dof):
    return Target(
        [(-1e5, 1e5)] * d,
        lambda x: -(dof + d) / 2 * np.log1p((x**2).sum(axis=1) / dof),
        lambda n, rng: rng.standard_normal((n, d)) / np.sqrt(rng.chisquare(dof, (n, 1)) / dof),
    )


def cornered(rates):
    """Mass piled against the lower bounds. A rate near 0 leaves that parameter free."""
    return Target(
        [(0, 1)] * len(rates),
        lambda x: -x @ rates,
        lambda n, rng: -np.log1p(rng.random((n, len(rates))) * np.expm1(-rates)) / rates,
    )


def far_in_the_tail(d, observed, sd):
    """Standard normal priors, and data many prior sds away."""
    variance = 1 / (1 + sd**-2)
    return Target(
        [priors.normal(0, 1)] * d,
        lambda x: -0.5 * (((x - observed) / sd) ** 2).sum(axis=1),
        lambda n, rng: rng.normal(observed * variance / sd**2, np.sqrt(variance), (n, d)),
    )


def bent(d, width, bend):
    """Narrow, correlated and curved, as for a nonlinear simulator with precise data.

    The second half of the coordinates is sheared by a function of the first, which keeps volumes.
    At one posterior sd the shear is about `bend` sds.
    """
    half = d // 2
    straight = gaussian(np.zeros(d), width**2 * rotated(np.logspace(-2, 0, d), d), (-1, 1))
    mixing = np.random.default_rng(d).standard_normal((half, d - half)) / np.sqrt(half)

    def shear(x):
        reach = x[:, :half] @ mixing / (0.5 * width)
        return np.c_[
            0 * x[:, :half], bend * 0.1 * width * np.hypot(3, reach) * 6 - 1.8 * bend * width
        ]

    def draw(n, rng):
        x = straight.draw(n, rng)
        return x + shear(x) + 0.2

    return Target(
        straight.priors, lambda x: straight.log_likelihood(x - 0.2 - shear(x - 0.2)), draw
    )


def product(width):
    """Only the product of two parameters is known: a thin ridge that ends at the bounds."""

    def draw(n, rng):
        products = rng.normal(3, width, n)
        # Along the ridge, a is log-uniform. Its range varies too little to reweight the products.
        a = 5 * (products / 25) ** rng.random(n)
        return np.c_[a, products / a]

    return Target([(0.1, 5)] * 2, lambda x: -0.5 * ((x.prod(axis=1) - 3) / width) ** 2, draw)


def ring(radius, width):
    def draw(n, rng):
        r = rng.normal(radius + width**2 / radius, width, n)  # The shift is the area's Jacobian.
        angle = rng.uniform(0, 2 * np.pi, n)
        return np.c_[r * np.cos(angle), r * np.sin(angle)]

    return Target(
        [(-2 * radius, 2 * radius)] * 2,
        lambda x: -0.5 * ((np.hypot(*x.T) - radius) / width) ** 2,
        draw,
    )


def skewed(d):
    """Independent log-gamma shapes, rotated: smooth, but Gaussian in no direction."""
    rotation = np.linalg.qr(np.random.default_rng(d).standard_normal((d, d)))[0]

    def log_likelihood(x):
        z = x @ rotation
        return (3 * z - np.exp(z) - special.gammaln(3)).sum(axis=1)

    return Target(
        [(-15, 15)] * d,
        log_likelihood,
        lambda n, rng: np.log(rng.gamma(3, size=(n, d))) @ rotation.T,
    )


_SD100 = np.sqrt(np.arange(1, 101))
_SCALES = 10.0 ** np.array([-12, -6, 0, 6, 12])

STANDARD = {
    "gauss2": gaussian(np.array([1, 3]), np.array([[1, 0.8], [0.8, 1]]), (-5, 8)),
    "rosen2": rosenbrock(2),
    "rosen5": rosenbrock(5),
    "bimodal10": modes([1 / 3, 2 / 3], [[-5] * 10, [5] * 10], [1, 1], (-15, 15)),
    "gauss24": gaussian(np.zeros(24), rotated(np.logspace(-4, 0, 24), 24), (-10, 10)),
    "gauss100": gaussian(
        np.zeros(100), np.outer(_SD100, _SD100) * (1 + np.eye(100)) / 2, (-100, 100)
    ),
}

AWKWARD = {
    "funnel3": funnel(3),
    "funnel10": funnel(10),
    "cauchy2": student(2, 1),
    "student8": student(8, 3),
    "cornered12": cornered(np.logspace(-2, 4, 12)),
    "far_tail3": far_in_the_tail(3, 40, 0.3),
    "scales5": gaussian(
        3 * _SCALES,
        np.outer(_SCALES, _SCALES) * (0.9 + 0.1 * np.eye(5)) / 100,
        [(0, 10 * scale) for scale in _SCALES],
    ),
    "needle3": gaussian(np.full(3, 0.3), np.diag([1e-20, 1e-10, 1e-4]), (0, 1)),
    "unequal2": modes([0.7, 0.3], [[-2, -2], [3, 2]], [0.5, 0.02], (-6, 6)),
    "unequal4": modes(
        [0.6, 0.3, 0.1], [[-2] * 4, [2] * 4, [3, -3, 3, -3]], [0.4, 0.1, 0.15], (-6, 6)
    ),
    # The narrow basin is 1/6000 of the prior, and is often missed unless n_search is raised.
    "pinhole4": modes([0.7, 0.3], [[-2] * 4, [2] * 4], [0.4, 0.05], (-6, 6)),
    "unequal8": modes([0.5, 0.5], [[-2] * 8, [2] * 8], [0.4, 0.2], (-6, 6)),
    "grid2": modes(
        np.arange(1, 17) / 136, np.mgrid[-3:4:2, -3:4:2].reshape(2, -1).T, [0.05] * 16, (-5, 5)
    ),
    "product2": product(0.003),
    "ring2": ring(1, 0.01),
    "bent9": bent(9, 0.01, 1),
    "bent25": bent(25, 0.01, 0.5),
    "skewed30": skewed(30),
}
