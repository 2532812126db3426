"""The default method: reach the posterior, learn a mixture that resembles it, and jump by that."""

import contextlib
import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from calibkit.arrays import Floats
from calibkit.parameters import ParameterSpace
from calibkit.saches import blend, learning, production
from calibkit.saches.block import Leg, Trace, Walkers, steps_in
from calibkit.saches.cloud import Cloud
from calibkit.saches.fitting import fit_mixture
from calibkit.saches.frontier import has_spread, open_ends
from calibkit.saches.mixture import Mixture
from calibkit.saches.moves import Jumps, draw_jumps, in_steps
from calibkit.saches.opening import Opening
from calibkit.saches.polish import polish
from calibkit.saches.settings import SamplerSettings
from calibkit.saches.state import Memory, Phase, Plan, Pool, State
from calibkit.saches.warp import Warp
from calibkit.seeds import stream

_KEPT_SHARE = 0.5
"""The share of the effective size that one cooling step keeps."""
_LEARNING_SHARE = 0.12
"""Learning goes on until it has cost this share of what production is expected to."""
_AHEAD = 128
"""Jumps that are evaluated while the epoch before them ends, so that no worker waits."""
_DRIFT = 3.3
"""In standard errors."""
_RENEWAL = 2.0
"""How many times over the walkers must forget where they were, after the last drift."""
_PROBES = 3
_FEWEST_STEPS = 24
"""A small budget gets so few walkers that each can take this many steps."""
_HASTY_ACCEPTANCE = 0.35
"""The acceptance of jumps above which a hasty run neither grows nor polishes its mixture."""
_GOOD_ENOUGH = 0.88
"""The acceptance of jumps above which a refit would add more noise than it removes."""


class Tempered:
    def __init__(
        self,
        space: ParameterSpace,
        settings: SamplerSettings,
        seed: int,
        start: Floats | None,
        hasty: bool = False,
    ) -> None:
        self.space, self.settings, self.seed, self.hasty = space, settings, seed, hasty
        self.budget = settings.budget(len(space))
        self.opening = Opening(space, settings, seed, start)
        self.n_chains = settings.n_chains or 4
        self._ample = max(min(64 * len(space), 256), 4 * len(space))
        self.n_explorers = self._walkers(self._ample)
        self.n_learners = self._walkers(max(64, 4 * len(space)))
        self.n_walkers = self._walkers(min(max(settings.target_ess // 32, 32), 256))

    def _walkers(self, usual: int) -> int:
        n = min(max(self.settings.n_walkers or 0, usual), self.budget / _FEWEST_STEPS)
        return self.n_chains * math.ceil(n / self.n_chains)

    def begin(self, rng: np.random.Generator) -> State:
        return self.opening.begin()

    def can_take_over(self, state: State, budget: int) -> bool:
        # A search by too few walkers may have lost a mode, which no later epoch would find.
        least = budget if state.pool else min(budget, self.budget)
        return least >= _FEWEST_STEPS * self._ample

    def plan(self, state: State) -> Plan:
        source = self._scouting(state)
        ahead = self._scouts(source, state.epoch, _AHEAD).points[0] if source else None
        if state.pool is None or state.memory is None:
            return self.opening.plan(state, ahead)
        n, bounds = len(state.walkers.x), self.space.scaled_bounds
        legs: list[Leg] = []
        if scouted := state.memory.scouted:
            sizes = [size for size in (_AHEAD, -_AHEAD % n) if size]
            parts = [
                self._scouts(scouted, state.epoch - 1, size, i) for i, size in enumerate(sizes)
            ]
            legs.append(("scout", in_steps(parts, n)[: state.steps]))
        if steps := state.steps - sum(steps_in(move) for _, move in legs):
            rng = stream(self.seed, "plan", state.epoch)
            exploring = state.phase != "production"
            legs += blend.blend_legs(state.pool, (steps, n), bounds, rng, exploring)
        return Plan(legs, ahead)

    def _scouting(self, state: State) -> Mixture | None:
        """The source of the next epoch's first jumps, if there is sure to be a next epoch."""
        if state.pool is None:
            return self.opening.modes_on_trial(state)
        return None if state.kept else state.pool.mixtures[0]

    def _scouts(self, mixture: Mixture, epoch: int, n: int, part: int = 0) -> Jumps:
        rng = stream(self.seed, "scouts", epoch, part)
        return draw_jumps([(1.0, mixture)], (1, n), self.space.scaled_bounds, rng)

    def adapt(self, state: State, trace: Trace, rng: np.random.Generator) -> State:
        if state.phase == "survey":
            return self.opening.surveyed(state, trace, rng)
        if state.phase == "trial":
            tried = self.opening.tried(state, trace)
            return (
                self._from_modes(state, *tried, rng) if tried else self._from_the_prior(state, rng)
            )
        if state.phase == "production":
            return self.produced(state, trace, rng)
        return self._learned(state, trace, rng)

    def _from_the_prior(self, state: State, rng: np.random.Generator) -> State:
        assert state.survey is not None
        d, x = len(self.space), state.survey.x
        cloud = Cloud(x, state.survey.log_likelihood, np.full(len(x), 1 / len(x)), 1.0)
        step = cloud.cooling_step(_KEPT_SHARE, 0.5)
        cloud = cloud.cooled(step)
        broad = Mixture(np.ones(1), np.zeros((1, d)), np.eye(d)[None], 10.0 + d, Warp())
        mixture = fit_mixture(cloud, broad, 0.8, self.space.scaled_bounds, rng)
        pool = blend.first_pool((mixture, broad), cloud, rng)
        state = replace(
            state,
            phase="tempering",
            beta=step,
            pool=pool,
            memory=Memory(cloud, scouted=self._scouting(state)),
        )
        return self._exploring(state, cloud, rng)

    def _from_modes(
        self, state: State, modes: Mixture, cloud: Cloud, rng: np.random.Generator
    ) -> State:
        pool = blend.first_pool((modes,), cloud, rng)
        state = replace(
            state,
            phase="learning",
            beta=1.0,
            pool=pool,
            memory=Memory(cloud, scouted=self._scouting(state)),
        )
        return replace(self._exploring(state, cloud, rng), steps=4)

    def _learned(self, state: State, trace: Trace, rng: np.random.Generator) -> State:
        """Raise β as far as the points allow, refit the pool, and say whether to go on learning."""
        assert state.pool is not None and state.memory is not None and state.survey is not None
        pool, settling = blend.tuned(state.pool, trace), state.beta == 1
        drifting = learning.drift(trace) > _DRIFT
        fresh = learning.recycled(trace, len(trace.moves) // 2 if drifting else 0)
        # Walkers that lag behind the temperature are given time to catch up.
        step = fresh.cooling_step(0.9 if drifting else _KEPT_SHARE, 1 - state.beta)
        beta = 1.0 if step == 1 - state.beta else state.beta + step
        trials = learning.trials_in(trace)
        memory = learning.remembered(state.memory, fresh, trials, state.beta, step, drifting, rng)
        fresh = fresh.cooled(step)
        assert memory.cloud is not None
        log_target = learning.log_density(memory.cloud, beta, self.space)
        ends = open_ends(memory.cloud, log_target, self.space.scaled_bounds)
        if settling:
            known = state.memory.cloud
            # Walkers are slow to fill a new region; importance weights show its mass at once.
            seen = [fresh, learning.importance_sample(trials, 1.0)] if ends and trials else [fresh]
            spreading = known is not None and any(
                has_spread(new, known, bool(ends)) for new in seen
            )
            memory = learning.counted(
                memory, trace, blend.rate(pool), drifting, spreading, bool(ends)
            )

        steps_per_draw = blend.steps_per_draw(pool, learning.waiting_time(trials))
        fitting = pool.rates["jump"] > _GOOD_ENOUGH and steps_per_draw < 1.5
        needed = 0 if fitting else _LEARNING_SHARE * self.settings.target_ess * steps_per_draw
        ready = memory.spent > max(memory.due, needed) and memory.renewal > _RENEWAL
        ready = ready and (not ends or memory.probes >= _PROBES)
        if not (ready and fitting):
            modes = state.survey.modes if beta == 1 and not state.memory.spent else ()
            ends = [] if ready else ends
            patch = partial(
                learning.patched, cloud=fresh, beta=beta, modes=modes, ends=ends, space=self.space
            )
            mixture = self._refitted(pool, memory, settling, patch, rng)
            hotter = pool.mixtures[:2] if step else pool.mixtures[1:]
            pool = blend.restocked(pool, (mixture, *hotter), fresh, rng)

        memory = replace(memory, scouted=self._scouting(state))
        state = replace(state, beta=beta, pool=pool, memory=memory, kept=None)
        if ready:
            return self._producing(state, fresh, 0.97 if fitting else 0.5, rng)
        state = replace(state, phase="learning" if beta == 1 else "tempering")
        # Longer epochs save fits while much is still to be spent.
        least = min(memory.spent / 4, max(memory.due, needed) - memory.spent)
        return self._exploring(state, fresh, rng, least)

    def _refitted(
        self,
        pool: Pool,
        memory: Memory,
        settling: bool,
        patch: Callable[[Mixture], Mixture],
        rng: np.random.Generator,
    ) -> Mixture:
        assert memory.cloud is not None
        last, bounds, acceptance = pool.mixtures[0], self.space.scaled_bounds, pool.rates["jump"]
        content = self.hasty and acceptance > _HASTY_ACCEPTANCE
        # A ridge thinner than rounding can defeat the fit. Any mixture leaves the draws valid.
        with contextlib.suppress(np.linalg.LinAlgError), np.errstate(all="ignore"):
            mixture = fit_mixture(memory.cloud, last, acceptance, bounds, rng, grow=not content)
            if settling and memory.trials and not content:
                tuned = polish(mixture, memory.trials)
                mixture = tuned if tuned.finite else mixture
            if (mixture := patch(mixture)).finite:
                return mixture
        return last

    def _producing(
        self, state: State, cloud: Cloud, share: float, rng: np.random.Generator
    ) -> State:
        """Begin with a `share` of the steps foreseen, so that a hole shows before much is spent."""
        assert state.pool is not None
        n = self.n_walkers
        wanted = production.wanted_ess(self.settings.target_ess, n)
        steps = math.ceil(max(share * wanted * blend.steps_per_draw(state.pool), _AHEAD) / n)
        return replace(state, phase="production", walkers=_drawn(cloud, n, rng), steps=steps)

    def _exploring(
        self, state: State, cloud: Cloud, rng: np.random.Generator, least: float = 0
    ) -> State:
        """A warm-up epoch long enough to renew the walkers, and to feed the next fit."""
        assert state.pool is not None
        d, n, pool = len(self.space), self.n_explorers, state.pool
        if state.beta == 1 and blend.rate(pool) < 0.15:
            n = self.n_learners
        wanted = max(150 * math.sqrt(d), (len(pool.mixtures[0]) - 1) * (d + 1) * (d + 2))
        steps = max(1 / blend.rate(pool), wanted / n * blend.steps_per_draw(pool))
        steps = max(min(steps, (20 + 3 * d) * self.n_explorers / n), 2, least / n)
        steps = round(steps) + math.ceil(_AHEAD / n)
        return replace(state, walkers=_drawn(cloud, n, rng), steps=steps)

    def produced(self, state: State, trace: Trace, rng: np.random.Generator) -> State:
        """Keep the draws; or, if the mixture has turned out to have holes, learn from them."""
        assert state.pool is not None and state.memory is not None
        target, n = self.settings.target_ess, len(state.walkers.x)
        kept, steps = production.extended(
            state.kept, trace, self.space, self.n_chains, self.settings
        )
        growth = production.shortfall(kept, target)
        spent = state.memory.spent + kept.steps * n
        expected = production.wanted_ess(target, n) * blend.steps_per_draw(state.pool)
        foreseen = growth * kept.steps * n
        wasteful = (
            foreseen > max(2.5 * expected, 3 * spent) and state.spent + 4 * spent < self.budget
        )
        # Very many walkers would detect a drift too small to matter.
        drifting = state.kept is None and learning.drift(trace) > _DRIFT * math.sqrt(max(1, n / 64))
        if wasteful or drifting:
            memory = replace(state.memory, spent=spent - trace.held[1:].size, due=int(1.6 * spent))
            return self._learned(replace(state, memory=memory), trace, rng)
        phase: Phase = "production" if steps else "done"
        memory = replace(state.memory, scouted=self._scouting(state))
        steps = max(steps, math.ceil(_AHEAD / n) * bool(memory.scouted))
        return replace(
            state, phase=phase, walkers=trace.last(), steps=steps, memory=memory, kept=kept
        )


def _drawn(cloud: Cloud, n: int, rng: np.random.Generator) -> Walkers:
    rows = cloud.resample(n, rng)
    return Walkers(cloud.x[rows], cloud.log_likelihood[rows])
