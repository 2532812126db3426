"""One harness for every move: exact draws go in, and the same distribution must come out."""

from dataclasses import replace
from functools import cache, partial

import numpy as np
import pytest

from benchmarks.sampler_targets import PROBABILITIES, cornered, funnel, gaussian, modes, rosenbrock
from calibkit.saches import moves
from calibkit.saches.block import Block, Walkers
from calibkit.saches.cloud import Cloud, covariance_factor
from calibkit.saches.exact import Exact
from calibkit.saches.fitting import fit_mixture
from calibkit.saches.ledger import Ledger
from calibkit.saches.mixture import Mixture
from calibkit.saches.settings import SamplerSettings
from calibkit.saches.state import Pool, State
from calibkit.saches.tempered import Tempered
from calibkit.saches.warp import Warp

TARGETS = {
    "correlated": gaussian(np.zeros(4), 0.8 + 0.2 * np.eye(4), (-8, 8)),
    "bounded": cornered(np.array([0.1, 3, 30])),
    "two modes": modes([0.3, 0.7], [[-2, -2, 0], [2, 2, 0]], [0.3, 0.8], (-7, 7)),
    "banana": rosenbrock(2),
    "funnel": funnel(3),
}
N = 6000
LIMIT = 4.5
"""In standard errors. Of some thousand comparisons, one would pass it by chance in 1% of runs."""


@cache
def setting(name):
    """Exact draws, a separate archive, and a mixture that fits them only roughly."""
    target, rng = TARGETS[name], np.random.default_rng(1)
    x, archive = np.split(target.space.to_scaled(target.draw(N + 400, rng)), [N])
    d, cloud = x.shape[1], Cloud(archive, np.zeros(400), np.full(400, 1 / 400), 1.0)
    mixture = Mixture(np.ones(1), np.zeros((1, d)), np.eye(d)[None], 10.0, Warp())
    for _ in range(3):
        mixture = fit_mixture(cloud, mixture, 0.5, target.space.scaled_bounds, rng)
    return target, x, archive, replace(mixture, factors=1.4 * mixture.factors)


def filtered(target, archive, mixture):
    """Exact mode's move, with a filter that is too wide and tilted."""

    def biased(x):
        return 0.5 * target.log_likelihood(x) + target.space.to_scaled(x)[:, 0]

    scales = dict.fromkeys(["crank_nicolson", "differential", "random_walk"], 0.5)
    rates = dict.fromkeys(["jump", *scales], 0.3)
    pool = Pool(archive, covariance_factor(archive), (mixture,), scales, rates)
    state = State("production", Walkers.unplaced(archive), 1, pool=pool, filter_level=0.0)
    method = Exact(Tempered(target.space, SamplerSettings(), 1, None), biased, lambda: state)
    return method.plan(state).legs[0][1]


def legs_of(kind, name, rng):
    target, _, archive, mixture = setting(name)
    if kind == "jump":
        sources = [(0.8, mixture), (0.2, replace(mixture, dof=2.0))]
        return [moves.draw_jumps(sources, (3, N), target.space.scaled_bounds, rng)]
    if kind == "filtered":
        return [filtered(target, archive, mixture)] * 2
    move = {
        "crank_nicolson": partial(moves.crank_nicolson, mixture, 0.7),
        "differential": partial(moves.differential, archive, 1.0, 0.5),
        "crossover": partial(moves.differential, archive, 1 / 3, 1.0),
        "snooker": partial(moves.snooker, archive),
        "random_walk": partial(moves.random_walk, 0.3 * covariance_factor(archive)[None]),
    }[kind]
    return [move] * 10


def largest_shift(name, legs, rng):
    """The largest change in any marginal's CDF or the log-likelihood's, in standard errors."""
    target, x = setting(name)[:2]
    space, ledger = target.space, Ledger.empty(x.shape[1])
    ledger.window(0, 10 * N)
    start = Walkers(x, target.log_likelihood(space.from_scaled(x)))
    block = Block(start, [("move", move) for move in legs], 1.0, space, ledger, N, rng)
    while not block.finished:
        rows = ledger.wanted()
        ledger.tell(
            ledger.hand_out(rows), target.log_likelihood(space.from_scaled(ledger.points[rows]))
        )
        block.advance(together=True)
    end = block.trace.last()
    assert (end.x != x).any(axis=1).mean() > 0.1, "the move hardly moves"
    before, after = (np.c_[walkers.x, walkers.log_likelihood] for walkers in (start, end))
    cuts = np.quantile(before, PROBABILITIES, axis=0)[:, None]
    crossings = (after <= cuts).astype(int) - (before <= cuts)
    return np.abs(crossings.sum(axis=1) / np.sqrt(1 + np.abs(crossings).sum(axis=1))).max()


@pytest.mark.parametrize("name", TARGETS)
@pytest.mark.parametrize(
    "kind",
    ["jump", "crank_nicolson", "differential", "crossover", "snooker", "random_walk", "filtered"],
)
def test_a_move_leaves_the_posterior_unchanged(kind, name):
    rng = np.random.default_rng(2)
    assert largest_shift(name, legs_of(kind, name, rng), rng) < LIMIT


@pytest.mark.parametrize("kind", ["crank_nicolson", "snooker", "filtered"])
def test_a_move_without_its_hastings_factor_fails(kind):
    def wrong(move, x, rng):
        return moves.Proposal(move(x, rng).points)

    rng = np.random.default_rng(2)
    legs = [partial(wrong, move) for move in legs_of(kind, "correlated", rng)]
    assert largest_shift("correlated", legs, rng) > LIMIT


def test_the_harness_meets_every_kind_of_warp():
    warps = [setting(name)[3].warp for name in TARGETS]
    for kind in ("unbounding", "shear", "funnel"):
        assert any(getattr(warp, kind) for warp in warps)
