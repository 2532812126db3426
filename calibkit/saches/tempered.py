"""The default method: reach the posterior, learn a mixture that resembles it, and jump by that."""

import math
from dataclasses import replace

import numpy as np

from calibkit.arrays import Floats
from calibkit.parameters import ParameterSpace
from calibkit.saches import blend, learning, production
from calibkit.saches.block import Leg, Trace, Walkers
from calibkit.saches.cloud import Cloud
from calibkit.saches.fitting import fit_mixture
from calibkit.saches.mixture import Mixture
from calibkit.saches.moves import Jumps, draw_jumps
from calibkit.saches.opening import Opening
from calibkit.saches.polish import polish
from calibkit.saches.settings import SamplerSettings
from calibkit.saches.state import Memory, Plan, State
from calibkit.saches.warp import Warp
from calibkit.seeds import stream

_KEPT_SHARE = 0.5
"""The share of the effective size that one cooling step keeps."""
_LEARNING_SHARE = 0.12
"""Learning goes on until it has cost this share of what production is expected to."""
_DRIFT = 3.3
_RENEWAL = 2.0
_GOOD_ENOUGH = 0.88
"""The acceptance of jumps above which a refit would add more noise than it removes."""


class Tempered:
    def __init__(
        self, space: ParameterSpace, settings: SamplerSettings, seed: int, start: Floats | None
    ) -> None:
        self.space, self.settings, self.seed = space, settings, seed
        self.budget = settings.budget(len(space))
        self.opening = Opening(space, settings, seed, start)
        self.n_chains = settings.n_chains or 4
        self.n_explorers = self._walkers(max(min(64 * len(space), 256), 4 * len(space)))
        self.n_learners = self._walkers(max(64, 4 * len(space)))
        self.n_walkers = self._walkers(min(max(settings.target_ess // 32, 32), 256))

    def _walkers(self, usual: int) -> int:
        n = min(max(self.settings.n_walkers or 0, usual), self.budget / 24)
        return self.n_chains * math.ceil(n / self.n_chains)

    def begin(self, rng: np.random.Generator) -> State:
        return self.opening.begin()

    def plan(self, state: State) -> Plan:
        if state.pool is None or state.memory is None:
            return self.opening.plan(state)
        n, bounds = len(state.walkers.x), self.space.scaled_bounds
        legs: list[Leg] = []
        if state.memory.scouted is not None:
            legs.append(("scout", self._scouts(state.memory.scouted, state.epoch - 1, n)))
        if steps := state.steps - len(legs):
            rng = stream(self.seed, "plan", state.epoch)
            exploring = state.phase != "production"
            legs += blend.blend_legs(state.pool, (steps, n), bounds, rng, exploring)
        if state.phase != "tempering":
            return Plan(legs)
        return Plan(legs, self._scouts(state.pool.mixtures[0], state.epoch, n).points[0])

    def _scouts(self, mixture: Mixture, epoch: int, n: int) -> Jumps:
        rng = stream(self.seed, "scouts", epoch)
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
            return self._produced(state, trace, rng)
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
        state = replace(state, phase="tempering", beta=step, pool=pool, memory=Memory(cloud))
        return self._exploring(state, cloud, rng)

    def _from_modes(
        self, state: State, modes: Mixture, cloud: Cloud, rng: np.random.Generator
    ) -> State:
        pool = blend.first_pool((modes,), cloud, rng)
        state = replace(state, phase="learning", beta=1.0, pool=pool, memory=Memory(cloud))
        return replace(self._exploring(state, cloud, rng), steps=3)

    def _learned(self, state: State, trace: Trace, rng: np.random.Generator) -> State:
        """Raise β as far as the points allow, refit the pool, and say whether to go on learning."""
        assert state.pool is not None and state.memory is not None and state.survey is not None
        d, pool, memory = len(self.space), blend.tuned(state.pool, trace), state.memory
        drifting = learning.drift(trace) > _DRIFT
        fresh = learning.recycled(trace, len(trace.moves) // 2 if drifting else 0)
        cloud = fresh
        weighed = learning.importance_sample(trace, state.beta)
        if weighed is not None and weighed.ess > 0.6 * fresh.ess and not drifting:
            cloud = weighed
        if memory.cloud is not None and not drifting:
            cloud = cloud.joined(memory.cloud, trust=0.8)
        # Walkers that lag behind the temperature are given time to catch up.
        step = fresh.cooling_step(0.9 if drifting else _KEPT_SHARE, 1 - state.beta)
        beta = 1.0 if step == 1 - state.beta else state.beta + step
        spent = memory.spent + trace.held[1:].size * (state.beta == 1)
        size = min(max(3000, 60 * d, spent // 8), 20_000)
        fresh, cloud = fresh.cooled(step), cloud.cooled(step).thinned(size, rng)
        trials = latest = learning.trials_in(trace)
        if latest is not None and memory.trials is not None:
            trials = latest.joined(memory.trials, max(2 * size, 2 * d * d))

        steps_per_draw = blend.steps_per_draw(pool, learning.waiting_time(latest))
        fitting = state.beta == 1 and pool.rates["jump"] > _GOOD_ENOUGH and steps_per_draw < 1.5
        renewal = memory.renewal + len(trace.moves) * blend.rate(pool) * (state.beta == 1)
        due = memory.due
        if drifting:
            # A long slide can pause, so the calm that ends it must be long too.
            renewal, due = 0.0, max(due, int(1.5 * spent))
        needed = 0 if fitting else _LEARNING_SHARE * self.settings.target_ess * steps_per_draw
        ready = spent > max(due, needed) and renewal > _RENEWAL
        mixture = pool.mixtures[0]
        if not (ready and fitting):
            mixture = fit_mixture(cloud, mixture, pool.rates["jump"], self.space.scaled_bounds, rng)
            if state.beta == 1 and trials is not None:
                mixture = polish(mixture, trials, 20)
        log_target = beta * fresh.log_likelihood + self.space.log_prior_scaled(fresh.x)
        modes = list(state.survey.modes) if beta == 1 and not memory.spent else []
        mixture = learning.patched(
            mixture,
            fresh.x,
            log_target,
            fresh.weights,
            modes,
            4 * cloud.ess / d**2,
            self.space.scaled_bounds,
        )
        hotter = pool.mixtures[:2] if step else pool.mixtures[1:]
        pool = blend.restocked(pool, (mixture, *hotter), cloud, rng)

        scouted = state.pool.mixtures[0] if state.phase == "tempering" else None
        memory = Memory(cloud, trials, scouted, spent, renewal, due)
        state = replace(state, beta=beta, pool=pool, memory=memory, kept=None)
        if not ready:
            phase = "learning" if beta == 1 else "tempering"
            return self._exploring(replace(state, phase=phase), fresh, rng)
        draws_each = (
            production.wanted_ess(self.settings.target_ess, self.n_walkers) / self.n_walkers
        )
        steps = math.ceil(0.5 * draws_each * blend.steps_per_draw(pool))
        walkers = _drawn(fresh, self.n_walkers, rng)
        return replace(state, phase="production", walkers=walkers, steps=steps)

    def _exploring(self, state: State, cloud: Cloud, rng: np.random.Generator) -> State:
        """A warm-up epoch long enough to renew the walkers, and to feed the next fit."""
        assert state.pool is not None and state.memory is not None
        d, n, pool = len(self.space), self.n_explorers, state.pool
        if state.memory.scouted is None and state.beta == 1 and blend.rate(pool) < 0.15:
            n = self.n_learners
        wanted = max(150 * math.sqrt(d), (len(pool.mixtures[0]) - 1) * (d + 1) * (d + 2))
        steps = max(1 / blend.rate(pool), wanted / n * blend.steps_per_draw(pool))
        steps = max(min(steps, (20 + 3 * d) * self.n_explorers / n), 2, state.memory.spent / n / 4)
        steps = round(steps) + (state.memory.scouted is not None)
        return replace(state, walkers=_drawn(cloud, n, rng), steps=steps)

    def _produced(self, state: State, trace: Trace, rng: np.random.Generator) -> State:
        """Keep the draws; or, if the mixture has turned out to have holes, learn from them."""
        assert state.pool is not None and state.memory is not None
        target, n = self.settings.target_ess, self.n_walkers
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
        if wasteful or (state.kept is None and learning.drift(trace) > _DRIFT):
            memory = replace(state.memory, spent=spent - trace.held[1:].size, due=int(1.6 * spent))
            return self._learned(replace(state, memory=memory), trace, rng)
        phase = "production" if steps else "done"
        return replace(state, phase=phase, walkers=trace.last(), steps=steps, kept=kept)


def _drawn(cloud: Cloud, n: int, rng: np.random.Generator) -> Walkers:
    rows = cloud.resample(n, rng)
    return Walkers(cloud.x[rows], cloud.log_likelihood[rows])
