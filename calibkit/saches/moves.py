"""Proposals. Each move is a pure function of the walkers' points, the pool and a generator.

A row of the result depends on that walker's point alone, and the generator is used alike for any
points. So a walker takes the same path whether or not the others have kept up with it.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from calibkit.arrays import Floats
from calibkit.saches.mixture import Mixture, squared_norms


@dataclass(frozen=True)
class Proposal:
    """One or more steps for every walker. The log Hastings factor is `log_back - log_forth`.

    Several steps come at once only from an independence proposal, whose density at an accepted
    point serves as `log_back` for the next step.
    """

    points: Floats
    """(step, walker, d)"""
    log_forth: Floats | float = 0.0
    """(step, walker)"""
    log_back: Floats | float = 0.0
    """(walker,)"""


Move = Callable[[Floats, np.random.Generator], Proposal]


@dataclass(frozen=True)
class Jumps:
    """Independence proposals. They need no state, so all can be evaluated ahead, in bulk."""

    points: Floats
    log_forth: Floats
    log_density: Callable[[Floats], Floats]

    def __call__(self, x: Floats, rng: np.random.Generator) -> Proposal:
        return Proposal(self.points, self.log_forth, self.log_density(x))

    def __getitem__(self, steps: slice) -> "Jumps":
        return Jumps(self.points[steps], self.log_forth[steps], self.log_density)


def in_steps(parts: list[Jumps], n_walkers: int) -> Jumps:
    """Single steps from one source, end to end, dealt out to `n_walkers`."""
    points = np.concatenate([part.points[0] for part in parts])
    log_forth = np.concatenate([part.log_forth[0] for part in parts]).reshape(-1, n_walkers)
    return Jumps(points.reshape(*log_forth.shape, -1), log_forth, parts[0].log_density)


def placements(points: Floats) -> Jumps:
    """Puts walkers that have no likelihood yet at `points`, (walker, d)."""
    return Jumps(points[None], np.zeros((1, len(points))), lambda x: np.zeros(len(x)))


def draw_jumps(
    mixtures: list[tuple[float, Mixture]],
    shape: tuple[int, int],
    bounds: Floats,
    rng: np.random.Generator,
) -> Jumps:
    """(step, walker) proposals from a blend of (share, mixture)."""

    def draw(n: int) -> Floats:
        counts = rng.multinomial(n, [share for share, _ in mixtures])
        parts = [m.draw(count, rng) for count, (_, m) in zip(counts, mixtures, strict=True)]
        return np.concatenate(parts)[rng.permutation(n)]

    def log_density(x: Floats) -> Floats:
        # A point too far out for a distance gets NaN, which rejects the move.
        with np.errstate(invalid="ignore"):
            return np.logaddexp.reduce([np.log(share) + m.log_density(x) for share, m in mixtures])

    points = draw(shape[0] * shape[1])
    # Drawing again changes the density within the bounds by a constant, which cancels.
    outside = np.arange(len(points))
    for attempt in range(3):
        new = points[outside] if attempt else points
        outside = outside[((new <= bounds[0]) | (new >= bounds[1])).any(axis=1)]
        if len(outside) < 0.01 * len(points):
            break
        points[outside] = draw(len(outside))
    return Jumps(points.reshape(*shape, -1), log_density(points).reshape(shape), log_density)


def crank_nicolson(mixture: Mixture, step: float, x: Floats, rng: np.random.Generator) -> Proposal:
    """A partial redraw within the walker's own component, which leaves the mixture invariant.

    Small steps make a random walk shaped like the component; a step of 1 forgets the start.
    """
    n, d = x.shape
    u, log_jacobian = mixture.warp.forward(x)
    distances = squared_norms(mixture.whiten(u))
    shares, log_density = mixture.shares(distances)
    component = (shares.cumsum(axis=0)[:-1] < rng.random(n)).sum(axis=0)
    walkers = np.arange(n)
    spread = (mixture.dof + distances[component, walkers]) / rng.chisquare(mixture.dof + d, n)
    steps = np.minimum(1, step * np.exp(rng.uniform(-1.2, 0.7, n)))
    noise = (rng.standard_normal((n, d)) @ mixture.factors.mT)[component, walkers]
    pull = (1 - np.sqrt(1 - steps**2))[:, None] * (mixture.means[component] - u)
    points = mixture.warp.backward(u + pull + (steps * np.sqrt(spread))[:, None] * noise)
    log_back = log_density + log_jacobian
    return Proposal(points[None], mixture.log_density(points)[None], log_back)


def random_walk(factors: Floats, x: Floats, rng: np.random.Generator) -> Proposal:
    """Adaptive Metropolis (Eq. 4), given factors of one covariance (1, d, d) or one a walker."""
    noise = rng.standard_normal(x.shape) * (2.38 / np.sqrt(x.shape[1]))
    if len(factors) == 1:
        return Proposal((x + noise @ factors[0].T)[None])
    return Proposal((x + (factors @ noise[..., None])[..., 0])[None])


def differential(
    archive: Floats, crossover: float, scale: float, x: Floats, rng: np.random.Generator
) -> Proposal:
    """Differential evolution (Eq. 3) on a random share `crossover` of the parameters.

    The differences come from a frozen archive: those of moving chains would bias the result. One
    step in ten takes the whole difference, which can carry a walker from mode to mode.
    """
    n, d = x.shape
    first, second = archive[rng.integers(len(archive), size=(2, n))]
    lots = rng.random((n, d))
    updated = (lots < crossover) | (lots == lots.min(axis=1, keepdims=True))
    gamma = np.where(rng.random(n) < 0.1, 1, scale * 2.38 / np.sqrt(2 * updated.sum(axis=1)))
    # The jitter ε is relative, so that it suits a posterior of any width.
    gamma *= rng.uniform(0.95, 1.05, n)
    jitter = 1 + 1e-6 * rng.standard_normal((n, d))
    return Proposal((x + updated * gamma[:, None] * jitter * (first - second))[None])


def snooker(archive: Floats, x: Floats, rng: np.random.Generator) -> Proposal:
    """A step along the line to an archived point (ter Braak and Vrugt 2008)."""
    n, d = x.shape
    anchor, first, second = archive[rng.integers(len(archive), size=(3, n))]
    before = np.maximum(np.linalg.norm(x - anchor, axis=1), 1e-300)
    direction = (x - anchor) / before[:, None]
    length = rng.uniform(1.2, 2.2, n) * ((first - second) * direction).sum(axis=1)
    log_factor = (d - 1) * (np.log(np.abs(before + length)) - np.log(before))
    return Proposal((x + length[:, None] * direction)[None], log_back=log_factor)
