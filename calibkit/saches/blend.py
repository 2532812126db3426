"""How the default method shares its steps among the moves, and tunes them."""

from dataclasses import replace
from functools import partial

import numpy as np

from calibkit.arrays import Floats
from calibkit.saches import moves
from calibkit.saches.block import Leg, Trace
from calibkit.saches.state import Pool

FIRST_SCALES = {"crank_nicolson": 0.7, "differential": 1.0, "random_walk": 1.0}
FIRST_RATES = {"jump": 0.5, "crank_nicolson": 0.2, "differential": 0.05, "random_walk": 0.05}
_HOT_SHARE = 0.07


def shares(pool: Pool) -> dict[str, float]:
    """The share of steps for each move. None is dropped: each covers the others' blind spots."""
    jump = float(np.interp(pool.rates["jump"], [0.01, 0.1, 0.4, 0.7], [0.1, 0.4, 0.8, 0.95]))
    rates = np.array([pool.rates[name] for name in FIRST_SCALES]) + 1e-12
    local = rates + 0.1 * rates.max()
    return {"jump": jump, **dict(zip(FIRST_SCALES, (1 - jump) * local / local.sum(), strict=True))}


def rate(pool: Pool) -> float:
    """The share of a walker's memory that an average step erases."""
    return max(1e-4, sum(share * pool.rates[name] for name, share in shares(pool).items()))


def steps_per_draw(pool: Pool) -> float:
    return 2 / min(rate(pool), 1) - 1


def blend_legs(
    pool: Pool,
    shape: tuple[int, int],
    bounds: Floats,
    rng: np.random.Generator,
    exploring: bool = False,
) -> list[Leg]:
    """(step, walker) proposals: runs of jumps with single local moves between them."""
    steps, n_walkers = shape
    share = shares(pool)
    n_local = int(steps * (1 - share.pop("jump")) + rng.random())
    n_local = min(max(n_local, int(exploring)), steps - 1)
    picks = np.searchsorted(
        np.cumsum(list(share.values()))[:-1] / sum(share.values()),
        (np.arange(n_local) * 0.618034 + rng.random()) % 1,
    )
    mixture, hot = pool.mixtures[0], replace(pool.mixtures[-1], dof=min(pool.mixtures[-1].dof, 4))
    local: list[moves.Move] = [
        partial(moves.crank_nicolson, mixture, pool.scales["crank_nicolson"]),
        partial(moves.differential, pool.archive, 1.0, pool.scales["differential"]),
        partial(moves.random_walk, pool.factors * pool.scales["random_walk"]),
    ]
    if exploring:
        # A component with little mass now may have much at a lower temperature.
        mixture = replace(mixture, weights=0.75 * mixture.weights + 0.25 / len(mixture))
    sources = [(1 - _HOT_SHARE, mixture), (_HOT_SHARE, hot)]
    jumps = moves.draw_jumps(sources, (steps - n_local, n_walkers), bounds, rng)
    edges = np.linspace(0, steps - n_local, n_local + 2).round().astype(int)
    legs: list[Leg] = []
    for run in range(n_local + 1):
        if run:
            legs.append((list(share)[picks[run - 1]], local[picks[run - 1]]))
        if edges[run] < edges[run + 1]:
            legs.append(("jump", jumps[edges[run] : edges[run + 1]]))
    return legs


def tuned(pool: Pool, trace: Trace) -> Pool:
    """The pool with each move's rate as measured, and its step sized for 30% acceptance."""
    scales, rates = dict(pool.scales), dict(pool.rates)
    travel = squared_steps(trace)
    for name in rates:
        rows = trace.rows_of(name)
        if not rows.size:
            continue
        rates[name] = float(np.quantile(travel[rows - 1].mean(axis=0), 0.25) / 2)
        if name in scales:
            factor = np.clip(np.sqrt(trace.chance[rows].mean() / 0.3), 0.3, 2)
            scales[name] = float(np.clip(scales[name] * factor, 1e-9, 2))
    return replace(pool, scales=scales, rates=rates)


def squared_steps(trace: Trace) -> Floats:
    """The walkers' mean squared displacement at each step, over the variance, (step, d)."""
    spread = trace.x[:: max(1, len(trace.x) // 4)].var(axis=(0, 1))
    moved = np.diff(trace.x, axis=0)
    return np.einsum("swd,swd->sd", moved, moved) / (moved.shape[1] * np.maximum(spread, 1e-300))
