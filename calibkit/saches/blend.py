"""How the default method shares its steps among the moves, and tunes them."""

from dataclasses import replace
from functools import partial
from itertools import groupby

import numpy as np

from calibkit.arrays import Floats
from calibkit.saches import moves
from calibkit.saches.block import Leg, Trace
from calibkit.saches.cloud import Cloud, covariance_factor
from calibkit.saches.mixture import Mixture
from calibkit.saches.state import Pool

_FIRST_SCALES = {"crank_nicolson": 0.7, "differential": 1.0, "random_walk": 1.0}
_FIRST_RATES = {"jump": 0.5, "crank_nicolson": 0.2, "differential": 0.05, "random_walk": 0.05}
_HOT_SHARE, _HOT_DOF = 0.05, 3.0
_GOLDEN = (5**0.5 - 1) / 2


def shares(pool: Pool) -> dict[str, float]:
    """The share of steps for each move. None is dropped: each covers the others' blind spots."""
    jump = float(
        np.interp(pool.rates["jump"], [0.01, 0.1, 0.4, 0.7, 0.85], [0.1, 0.4, 0.8, 0.94, 0.97])
    )
    rates = np.array([pool.rates[name] for name in _FIRST_SCALES]) + 1e-12
    local = rates + 0.1 * rates.max()
    return {"jump": jump, **dict(zip(_FIRST_SCALES, (1 - jump) * local / local.sum(), strict=True))}


def rate(pool: Pool) -> float:
    """The share of a walker's memory that an average step erases."""
    return max(1e-4, sum(share * pool.rates[name] for name, share in shares(pool).items()))


def steps_per_draw(pool: Pool, waiting_time: float = 1.0) -> float:
    """The autocorrelation time expected, given how many jumps it takes to leave a hole."""
    share = shares(pool)
    local_rate = sum(share[name] * pool.rates[name] for name in _FIRST_SCALES)
    escape = min(waiting_time / share["jump"], 2 / max(local_rate, 1e-4))
    return max(2 / min(rate(pool), 1) - 1, escape)


def first_pool(mixtures: tuple[Mixture, ...], cloud: Cloud, rng: np.random.Generator) -> Pool:
    return restocked(Pool(cloud.x, cloud.x, (), _FIRST_SCALES, _FIRST_RATES), mixtures, cloud, rng)


def restocked(
    pool: Pool, mixtures: tuple[Mixture, ...], cloud: Cloud, rng: np.random.Generator
) -> Pool:
    archive = cloud.x[cloud.resample(max(500, 10 * cloud.x.shape[1]), rng)]
    return Pool(archive, covariance_factor(archive), mixtures, pool.scales, pool.rates)


def blend_legs(
    pool: Pool,
    shape: tuple[int, int],
    bounds: Floats,
    rng: np.random.Generator,
    exploring: bool = False,
    mirrored: bool = False,
) -> list[Leg]:
    """(step, walker) proposals: runs of jumps with single local moves between them.

    If `mirrored`, the same kinds of move follow in reverse order.
    """
    mixture, hot = pool.mixtures[0], replace(pool.mixtures[-1], dof=_HOT_DOF)
    local: dict[str, moves.Move] = {
        "crank_nicolson": partial(moves.crank_nicolson, mixture, pool.scales["crank_nicolson"]),
        "differential": partial(moves.differential, pool.archive, 1.0, pool.scales["differential"]),
        "random_walk": partial(moves.random_walk, pool.factor[None] * pool.scales["random_walk"]),
    }
    names = _sequence(shares(pool), shape[0], int(exploring), rng)
    names += names[::-1] if mirrored else []
    # Small components get more than their due: they hold the ends of ridges, and minor modes.
    flat = 0.4 if exploring else 0.05
    mixture = replace(mixture, weights=(1 - flat) * mixture.weights + flat / len(mixture))
    sources = [(1 - _HOT_SHARE, mixture), (_HOT_SHARE, hot)]
    jumps = moves.draw_jumps(sources, (names.count("jump"), shape[1]), bounds, rng)
    legs: list[Leg] = []
    for name, run in groupby(names):
        length = len(list(run))
        if name == "jump":
            legs.append((name, jumps[:length]))
            jumps = jumps[length:]
        else:
            legs += [(name, local[name])] * length
    return legs


def _sequence(
    share: dict[str, float], steps: int, fewest_local: int, rng: np.random.Generator
) -> list[str]:
    """The move of each step, with local moves spread evenly among at least one jump."""
    n_local = min(max(int(steps * (1 - share["jump"]) + rng.random()), fewest_local), steps - 1)
    local = list(_FIRST_SCALES)
    edges = np.cumsum([share[name] for name in local]) / (1 - share["jump"])
    picks = np.searchsorted(edges[:-1], (np.arange(n_local) * _GOLDEN + rng.random()) % 1)
    names = ["jump"] * steps
    for i, pick in enumerate(picks):
        names[(i + 1) * steps // (n_local + 1)] = local[pick]
    return names


def tuned(pool: Pool, trace: Trace) -> Pool:
    """The pool with each move's rate as measured, and its step sized for 30% acceptance."""
    scales, rates = dict(pool.scales), dict(pool.rates)
    for name in rates:
        rows = trace.rows_of(name)
        if not rows.size:
            continue
        rates[name] = min(1.15 * rate_of(trace.travel[rows - 1]), float(trace.chance[rows].mean()))
        if name in scales:
            factor = np.clip(np.sqrt(trace.chance[rows].mean() / 0.3), 0.3, 2)
            scales[name] = float(np.clip(scales[name] * factor, 1e-9, 2))
    return replace(pool, scales=scales, rates=rates)


def rate_of(travel: Floats) -> float:
    """The rate of the log-likelihood, or of the slower parameters if that is less."""
    rates = travel.mean(axis=0)
    return float(min(1.3 * rates[0], np.sort(rates[1:])[(len(rates) - 1) // 4]))
