"""SAChES as published: DREAM, then Adaptive Metropolis with a covariance pooled over chains."""

import logging
from dataclasses import replace
from functools import partial

import numpy as np

from calibkit.arrays import Floats
from calibkit.diagnostics.ranks import rhat_and_ess
from calibkit.parameters import ParameterSpace
from calibkit.saches import moves, production
from calibkit.saches.block import Leg, Trace, Walkers
from calibkit.saches.cloud import covariance_factor
from calibkit.saches.mixture import lower_factor
from calibkit.saches.settings import SamplerSettings
from calibkit.saches.state import Phase, Plan, State, Tuning
from calibkit.seeds import stream

logger = logging.getLogger(__name__)

_CROSSOVERS = (1 / 3, 2 / 3, 1.0)
_MINOR_SHARE = 0.1
_SHORTEST_EPOCH = 25
_SHORTEST_PHASE = 100
_HISTORY = 2000
"""The most warm-up states that are held for each chain."""
_LONGEST_SEARCH = 20_000


class Classic:
    def __init__(
        self, space: ParameterSpace, settings: SamplerSettings, seed: int, start: Floats | None
    ) -> None:
        self.space, self.settings, self.seed, self.start = space, settings, seed, start
        self.budget = settings.budget(len(space))
        usual = len(start) if start is not None and len(start) > 1 else 8
        self.n_chains = settings.n_chains or min(usual, self.budget // 12)

    def begin(self, rng: np.random.Generator) -> State:
        n, d, settings = self.n_chains, len(self.space), self.settings
        archive = self.space.to_scaled(self.space.sample(max(10 * d, n), rng))
        x = archive[:n] if self.start is None else np.resize(self.start, (n, d))
        groups = 1 if settings.communicate else n
        factors = np.tile(0.1 * np.eye(d), (groups, 1, 1))
        tuning = Tuning(archive, factors, np.ones(groups), np.ones(len(_CROSSOVERS)))
        phase: Phase = "dream" if settings.dream and settings.communicate else "metropolis"
        steps = min(_SHORTEST_EPOCH, settings.warmup_steps or _SHORTEST_EPOCH)
        return State(phase, Walkers.unplaced(x), steps, tuning=tuning)

    def can_take_over(self, state: State, budget: int) -> bool:
        return len(state.walkers.x) == self.n_chains

    def plan(self, state: State) -> Plan:
        assert state.tuning is not None
        tuning = state.tuning
        legs: list[Leg] = [] if state.epoch else [("place", moves.placements(state.walkers.x))]
        steps = state.steps - len(legs)
        factors = tuning.scales[:, None, None] * tuning.factors
        walk: Leg = ("random_walk", partial(moves.random_walk, factors))
        if state.phase != "dream":
            return Plan(legs + [walk] * steps)
        choices: list[Leg] = [
            (f"parallel {i}", partial(moves.differential, tuning.archive, crossover, 1.0))
            for i, crossover in enumerate(_CROSSOVERS)
        ]
        # The random walk is Eq. 3's ε: without it, an archive that lost a direction stays flat.
        choices += [("snooker", partial(moves.snooker, tuning.archive)), walk]
        shares = tuning.crossover_travel + 0.1 * tuning.crossover_travel.max() + 1e-300
        shares = np.r_[(1 - 2 * _MINOR_SHARE) * shares / shares.sum(), _MINOR_SHARE, _MINOR_SHARE]
        picks = stream(self.seed, "plan", state.epoch).choice(len(choices), steps, p=shares)
        return Plan(legs + [choices[pick] for pick in picks])

    def adapt(self, state: State, trace: Trace, rng: np.random.Generator) -> State:
        settings, state = self.settings, replace(state, walkers=trace.last())
        if state.phase == "production":
            kept, steps = production.extended(
                state.kept, trace, self.space, self.n_chains, settings
            )
            return replace(state, phase="production" if steps else "done", steps=steps, kept=kept)
        if state.spent > _LONGEST_SEARCH and np.isinf(state.walkers.log_likelihood).all():
            return replace(state, phase="done")
        assert state.tuning is not None
        history = production.keep(state.warmup, trace, np.inf if settings.keep_warmup else _HISTORY)
        recent = history.x[len(history.x) // 2 :]
        state = replace(state, warmup=history, tuning=_tuned(state.tuning, trace, recent, rng))
        if settings.respawn and settings.communicate and history.steps >= _SHORTEST_PHASE:
            state = _respawned(state, trace, self.space, rng)
        return self._scheduled(state, recent, history.steps)

    def _scheduled(self, state: State, recent: Floats, elapsed: int) -> State:
        """End DREAM when the chains have met, and the warm-up when they know the covariance."""
        assert state.tuning is not None
        d, fixed = len(self.space), self.settings.warmup_steps
        steps = max(_SHORTEST_EPOCH, elapsed // 10)
        if fixed:
            met, settled, steps = (
                2 * elapsed >= fixed,
                elapsed >= fixed,
                min(steps, fixed - elapsed),
            )
        elif elapsed - state.tuning.phase_began < _SHORTEST_PHASE:
            met = settled = False
        else:
            rhat, ess = rhat_and_ess(recent.swapaxes(0, 1))
            met = rhat.max() < 1.2 or state.spent > self.budget / 4
            settled = state.spent > self.budget / 2 or (
                state.phase == "metropolis"
                and rhat.max() < 1.1
                and ess.min() > 10 * d * len(state.tuning.scales)
            )
        if settled:
            first = self.settings.n_steps or 4 * self.settings.target_ess // self.n_chains + 8
            return replace(state, phase="production", steps=first)
        if met and state.phase == "dream":
            tuning = replace(state.tuning, phase_began=elapsed)
            state = replace(state, phase="metropolis", tuning=tuning)
        return replace(state, steps=steps)


def _tuned(tuning: Tuning, trace: Trace, recent: Floats, rng: np.random.Generator) -> Tuning:
    """Learn from the later half of the warm-up (draw, chain, d), repeated states and all."""
    d, groups = recent.shape[2], len(tuning.scales)
    pooled = recent.reshape(-1, d)
    archive = pooled[rng.integers(len(pooled), size=max(500, 10 * d))]
    # A few old entries stay, so that chains that start together still get differences.
    archive[: len(archive) // 10] = rng.choice(tuning.archive, len(archive) // 10)

    factors = tuning.factors.copy()
    for group, points in enumerate([pooled] if groups == 1 else recent.swapaxes(0, 1)):
        if len(np.unique(points[:, 0])) > 3 * d + 2:
            # A tenth of the old covariance is Eq. 5's εI, on a scale that follows the posterior.
            parts = np.c_[0.9**0.5 * covariance_factor(points), 0.1**0.5 * factors[group]]
            factors[group] = lower_factor(parts)
    scales = tuning.scales
    if (rows := trace.rows_of("random_walk")).size:
        acceptance = trace.chance[rows].mean(axis=0).reshape(groups, -1).mean(axis=1)
        scales = np.minimum(scales * np.clip(acceptance / 0.2, 0.1, 4) ** 0.5, 1)

    travel = tuning.crossover_travel.copy()
    for i in range(len(travel)):
        if (rows := trace.rows_of(f"parallel {i}")).size:
            travel[i] = (travel[i] + trace.travel[rows - 1, 1:].mean()) / 2
    return Tuning(archive, factors, scales, travel, tuning.phase_began)


def _respawned(
    state: State, trace: Trace, space: ParameterSpace, rng: np.random.Generator
) -> State:
    """Move chains whose region holds next to no mass to where sound chains are.

    Height alone, as in DREAM's outlier test, would also erase a wide mode of ample mass. So the
    volume that a chain covers counts too, and the margin is wide.
    """
    assert state.warmup is not None
    recent = slice(len(state.warmup.x) // 2, None)
    spread = np.maximum(state.warmup.x[recent].std(axis=0), 1e-300)
    volumes = np.log(np.maximum(spread, np.median(spread, axis=0))).sum(axis=1)
    heights = trace.path(trace.log_likelihood + trace.log_prior).max(axis=0)
    sound = heights >= np.median(heights)
    aberrant = heights + volumes < (heights + volumes)[sound].min() - 15 - 2 * len(space)
    if not aberrant.any():
        return state
    rows = np.arange(len(heights))
    rows[aberrant] = rng.choice(rows[sound], aberrant.sum())
    notes = [
        f"Chain {chain} was respawned from chain {rows[chain]} at warm-up step "
        f"{state.warmup.steps}: its log density was {heights[chain]:.4g}, against "
        f"{heights[rows[chain]]:.4g}."
        for chain in np.flatnonzero(aberrant)
    ]
    for note in notes:
        logger.info("%s", note)
    walkers = Walkers(state.walkers.x[rows], state.walkers.log_likelihood[rows])
    return replace(state, walkers=walkers, faults=(*state.faults, *notes))
