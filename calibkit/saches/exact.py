"""Delayed acceptance: a cheap filter proposes, and the true likelihood has the last word.

Between two expensive tests a walker takes enough steps on the filter's posterior to forget where
it was. The steps are reversible, so the Hastings factor is a ratio of filter densities, and the
draws follow the true posterior whatever the filter (Liu's surrogate transitions).
"""

import logging
import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from calibkit.arrays import Floats
from calibkit.saches import blend
from calibkit.saches.block import Trace, Walkers, metropolis, usable
from calibkit.saches.evaluation import log_prior
from calibkit.saches.mixture import Mixture
from calibkit.saches.moves import Proposal, placements
from calibkit.saches.state import Memory, Plan, State
from calibkit.saches.tempered import Tempered

logger = logging.getLogger(__name__)

_FLOOR = 0.04
"""The weight of a heavy-tailed floor under the filter, for where the filter is far too low."""
_GOOD, _USEFUL, _ROUGHLY_RIGHT = 0.3, 1.2, 3.0
"""Limits on the sd of the filter's error: no burn-in; still worth using; a place to start."""
_EDGES = 8
_MOST_STEPS = 400
_RELEARNING_COST = 1500


class Exact:
    def __init__(
        self, direct: Tempered, filter: Callable[[Floats], Floats], explore: Callable[[], State]
    ) -> None:
        """`explore` samples the filter's posterior; `direct` takes over if that is too wrong."""
        self.direct, self.filter, self.explore = direct, filter, explore
        self.space, self.n_chains = direct.space, direct.n_chains

    def begin(self, rng: np.random.Generator) -> State:
        state = self.explore()
        if state.pool is None or state.kept is None:
            return self._without_filter(state.epoch, 0, "could not be sampled", rng)
        x = state.kept.x.reshape(-1, len(self.space))
        values = state.kept.log_likelihood.ravel() + self.space.log_prior_scaled(x)
        state = replace(
            state,
            phase="trial",
            steps=1,
            spent=0,
            memory=Memory(None, spent=_RELEARNING_COST),
            kept=None,
            filter_level=float(np.median(values - state.pool.mixtures[0].log_density(x))),
        )
        n = self.direct.n_walkers
        points = [rng.choice(x, n), self._edges(state, rng), self._peaks(state)]
        return replace(state, walkers=Walkers.unplaced(np.concatenate(points)), n_on_trial=n)

    def _edges(self, state: State, rng: np.random.Generator) -> Floats:
        """The points nearest to the filter's posterior at which it claims that there is nothing."""
        x = _floor(state).draw(2000, rng)
        x = x[np.isfinite(log_prior(self.space, x))]
        floor = _floor(state).log_density(x)
        empty = self._log_density(state, x) - floor - np.log(_FLOOR) < 0.1
        return x[empty][np.argsort(-floor[empty])[:_EDGES]]

    def _peaks(self, state: State) -> Floats:
        """The filter's modes, of which it may underrate some."""
        assert state.survey is not None
        return np.reshape([mode.x for mode in state.survey.modes], (-1, len(self.space)))

    def can_take_over(self, state: State, budget: int) -> bool:
        if state.filter_level is None:
            return self.direct.can_take_over(state, budget)
        return True

    def plan(self, state: State) -> Plan:
        if state.filter_level is None:
            return self.direct.plan(state)
        if state.phase == "trial":
            return Plan([("place", placements(state.walkers.x))])
        return Plan([("filtered", partial(self._propose, state))] * state.steps)

    def adapt(self, state: State, trace: Trace, rng: np.random.Generator) -> State:
        if state.filter_level is None:
            return self.direct.adapt(state, trace, rng)
        if state.phase == "trial":
            return self._judged(state, trace, rng)
        if state.phase == "learning":
            return self._producing(state, trace)
        after = self.direct.produced(state, trace, rng)
        if after.kept is None:
            return self._learning_directly(
                replace(state, walkers=trace.last(), kept=None), "kept walkers waiting"
            )
        # Estimates of the ESS are noisy, and every step too many is dear.
        steps = min(after.steps, max(2, after.kept.steps // 8))
        return replace(after, memory=state.memory, steps=steps)

    def _judged(self, state: State, trace: Trace, rng: np.random.Generator) -> State:
        """Choose how to go on from the filter's errors at the first walkers."""
        assert state.survey is not None and state.filter_level is not None
        n, modes = state.n_on_trial, state.survey.modes
        x, values = trace.candidates[1], trace.log_likelihood[1]
        possible = np.flatnonzero(np.isfinite(values[:n]))
        if len(possible) < n / 2:
            return self._without_filter(state.epoch, state.spent, "led to impossible points", rng)
        errors = values + trace.log_prior[1] - self._log_density(state, x)
        level, error = np.median(errors[possible]), errors[possible].std()
        underrated = errors - level > 1.5 + 2 * error
        fault = f"erred by {error:.2g} (sd of its log-likelihood)"
        if error > _ROUGHLY_RIGHT:
            return self._without_filter(state.epoch, state.spent, fault, rng)
        for row, mode in enumerate(modes, len(x) - len(modes)):
            true_mode = replace(mode, height=values[row] + trace.log_prior[1, row])
            if underrated[row] and true_mode.log_mass > level + np.log(1e-3):
                return self._without_filter(state.epoch, state.spent, "underrated a mode", rng)

        edges = n + np.flatnonzero(underrated[n : len(x) - len(modes)])
        rows = np.resize(np.r_[edges, possible], n)
        state = replace(state, walkers=Walkers(x[rows], values[rows]))
        if error > _USEFUL or edges.size:
            return self._learning_directly(state, fault if error > _USEFUL else "was too narrow")
        if error > _GOOD:
            return replace(state, phase="learning", steps=math.ceil(6 * error**2))
        return self._producing(state, None)

    def _producing(self, state: State, trace: Trace | None) -> State:
        walkers = state.walkers if trace is None else trace.last()
        steps = math.ceil(1.1 * self.direct.settings.target_ess / len(walkers.x))
        return replace(state, phase="production", walkers=walkers, steps=max(steps, 8))

    def _learning_directly(self, state: State, fault: str) -> State:
        """Forget the filter's values, but start from its mixture."""
        assert state.survey is not None
        rows = np.resize(np.arange(len(state.walkers.x)), self.direct.n_explorers)
        return replace(
            state,
            phase="learning",
            walkers=Walkers(state.walkers.x[rows], state.walkers.log_likelihood[rows]),
            steps=4,
            survey=replace(state.survey, modes=()),
            memory=Memory(None, due=_RELEARNING_COST),
            filter_level=None,
            faults=(*state.faults, *_noted(fault)),
        )

    def _without_filter(
        self, epoch: int, spent: int, fault: str, rng: np.random.Generator
    ) -> State:
        return replace(self.direct.begin(rng), epoch=epoch, spent=spent, faults=_noted(fault))

    def _log_density(self, state: State, x: Floats) -> Floats:
        """The filter's posterior, with its floor, at points inside the prior."""
        assert state.filter_level is not None
        own = usable(self.filter(self.space.from_scaled(x))) + self.space.log_prior_scaled(x)
        floor = _floor(state).log_density(x) + np.log(_FLOOR)
        return np.logaddexp(own - state.filter_level, floor)

    def _propose(self, state: State, x: Floats, rng: np.random.Generator) -> Proposal:
        assert state.pool is not None
        (n, d), bounds = x.shape, self.space.scaled_bounds
        # Far more than an average walker needs: one in a hole of the mixture must get out too.
        steps = min(math.ceil(12 / blend.rate(state.pool)), _MOST_STEPS // 2)
        # The same kinds of move there and back, with fresh random numbers, make a reversible whole.
        legs = blend.blend_legs(state.pool, (steps, n), bounds, rng, mirrored=True)
        first = density = self._log_density(state, x)
        y, walkers = x, np.arange(n)
        for _, move in legs:
            proposal = move(y, rng)
            inside = np.isfinite(log_prior(self.space, proposal.points.reshape(-1, d))).reshape(
                -1, n
            )
            points = np.where(inside[..., None], proposal.points, y)
            offered = self._log_density(state, points.reshape(-1, d)).reshape(-1, n)
            taken, _ = metropolis(
                density - proposal.log_back,
                np.where(inside, offered, -np.inf) - proposal.log_forth,
                -rng.standard_exponential(inside.shape),
            )
            y = np.concatenate([y[None], points])[taken[-1], walkers]
            density = np.r_[density[None], offered][taken[-1], walkers]
        # A walker that the filter has held still needs no expensive test.
        return Proposal(y[None], np.where((y == x).all(axis=1), np.inf, density)[None], first)


def _floor(state: State) -> Mixture:
    assert state.pool is not None
    return replace(state.pool.mixtures[0], dof=3.0)


def _noted(fault: str) -> tuple[str]:
    note = f"The filter {fault}, so the true likelihood was sampled without it."
    logger.warning("%s", note)
    return (note,)
