"""The default method: cool from the prior to the posterior, learning a mixture on the way."""

import math
from dataclasses import replace

import numpy as np

from calibkit.arrays import Floats
from calibkit.parameters import ParameterSpace
from calibkit.saches import blend, production
from calibkit.saches.block import Leg, Trace, Walkers
from calibkit.saches.cloud import Cloud, effective_size
from calibkit.saches.fitting import fit_mixture
from calibkit.saches.mixture import Mixture
from calibkit.saches.moves import Jumps, draw_jumps
from calibkit.saches.polish import Trials, polish
from calibkit.saches.settings import SamplerSettings
from calibkit.saches.state import Memory, Plan, Pool, State
from calibkit.saches.warp import Warp
from calibkit.seeds import stream

KEPT_SHARE = 0.55
"""The share of the effective size that one cooling step keeps."""
_LONGEST_SEARCH = 100_000


class Tempered:
    def __init__(
        self, space: ParameterSpace, settings: SamplerSettings, seed: int, start: Floats | None
    ) -> None:
        self.space, self.settings, self.seed, self.start = space, settings, seed, start
        self.n_chains = settings.n_chains or 4
        self.n_explorers = self._walkers(max(256, 4 * len(space)))
        self.n_walkers = self._walkers(min(max(settings.target_ess // 32, 32), 256))

    def _walkers(self, usual: int) -> int:
        affordable = (self.settings.max_evaluations or math.inf) / 24
        n = max(self.settings.n_walkers or 0, usual)
        return self.n_chains * math.ceil(min(n, affordable) / self.n_chains)

    def begin(self, rng: np.random.Generator) -> State:
        walkers = Walkers.unplaced(self.space.to_scaled(self.space.sample(self.n_explorers, rng)))
        return State("start", walkers, steps=min(2 + len(self.space) // 2, 8), beta=0.0)

    def plan(self, state: State) -> Plan:
        rng = stream(self.seed, "plan", state.epoch)
        n = len(state.walkers.x)
        if state.pool is None or state.memory is None:
            return Plan([("prior", self._prior_jumps(state, rng))])
        legs: list[Leg] = []
        if state.memory.scouted is not None:
            legs.append(("scout", self._scouts(state.memory.scouted, state.epoch - 1, n)))
        exploring = state.phase != "production"
        if steps := state.steps - len(legs):
            legs += blend.blend_legs(
                state.pool, (steps, n), self.space.scaled_bounds, rng, exploring
            )
        if state.phase != "tempering":
            return Plan(legs)
        return Plan(legs, self._scouts(state.pool.mixtures[0], state.epoch, n).points[0])

    def _prior_jumps(self, state: State, rng: np.random.Generator) -> Jumps:
        shape = (state.steps, len(state.walkers.x))
        x = self.space.to_scaled(self.space.sample(shape[0] * shape[1], rng))
        if self.start is not None and state.epoch == 0:
            x[: len(self.start)] = self.start[: len(x)]
        log_prior = self.space.log_prior_scaled
        log_forth = np.nan_to_num(log_prior(x), neginf=0.0).reshape(shape)
        return Jumps(x.reshape(*shape, -1), log_forth, log_prior)

    def _scouts(self, mixture: Mixture, epoch: int, n: int) -> Jumps:
        rng = stream(self.seed, "scouts", epoch)
        return draw_jumps([(1.0, mixture)], (1, n), self.space.scaled_bounds, rng)

    def adapt(self, state: State, trace: Trace, rng: np.random.Generator) -> State:
        if state.phase == "start":
            return self._searched(state, trace, rng)
        if state.phase == "production":
            return self._produced(state, trace, rng)
        return self._learned(state, trace, rng)

    def _searched(self, state: State, trace: Trace, rng: np.random.Generator) -> State:
        """Draw from the prior until enough points are possible to fit a first mixture."""
        d = len(self.space)
        found = np.isfinite(trace.log_likelihood)
        found[0] = False
        x, log_likelihood = trace.candidates[found], trace.log_likelihood[found]
        spent = trace.held[1:].size
        if state.memory is not None:
            x = np.concatenate([state.memory.cloud.x, x])
            log_likelihood = np.r_[state.memory.cloud.log_likelihood, log_likelihood]
            spent += state.memory.spent
        cloud = Cloud(x, log_likelihood, np.ones(len(x)) / max(len(x), 1), 1.0)
        patience = _LONGEST_SEARCH if self.start is None else 0
        if len(x) < 10 * (d + 1) and spent < (patience if len(x) else _LONGEST_SEARCH):
            memory = Memory(cloud, None, None, spent)
            return replace(state, walkers=trace.last(), steps=2 * state.steps, memory=memory)
        if not len(x):
            return replace(state, phase="done")
        no_warp = Warp.of(np.empty(0, dtype=np.int64), self.space.scaled_bounds)
        broad = Mixture(np.ones(1), np.zeros((1, d)), np.eye(d)[None], 10.0 + d, no_warp)
        pool = Pool(x, broad.factors, (broad,), blend.FIRST_SCALES, blend.FIRST_RATES)
        return self._cooled(state, cloud, pool, Memory(cloud, None, None), rng)

    def _learned(self, state: State, trace: Trace, rng: np.random.Generator) -> State:
        assert state.pool is not None and state.memory is not None
        pool, memory = blend.tuned(state.pool, trace), state.memory
        d = len(self.space)
        fresh = _recycled(trace)
        trials = _trials(trace)
        if trials is not None and memory.trials is not None:
            trials = trials.joined(memory.trials, max(len(trials.x), 6000, 2 * d * d))
        memory = Memory(
            fresh.joined(memory.cloud, trust=0.8),
            trials,
            state.pool.mixtures[0] if state.phase == "tempering" else None,
            memory.spent + (trace.held[1:].size if state.beta == 1 else 0),
        )
        return self._cooled(state, fresh, pool, memory, rng)

    def _cooled(
        self, state: State, fresh: Cloud, pool: Pool, memory: Memory, rng: np.random.Generator
    ) -> State:
        """Raise β as far as the points allow, refit the pool, and redraw the walkers."""
        d = len(self.space)
        step = fresh.cooling_step(KEPT_SHARE, 1 - state.beta)
        beta = 1.0 if step == 1 - state.beta else state.beta + step
        fresh = fresh.cooled(step)
        cloud = memory.cloud.cooled(step).thinned(max(3000, 60 * d), rng)
        mixture = fit_mixture(cloud, pool.mixtures[0], self.space.scaled_bounds, rng)
        if state.beta == 1 and memory.trials is not None:
            mixture = polish(mixture, memory.trials, 25)
        hotter = pool.mixtures[:2] if step else pool.mixtures[1:]
        archive = cloud.x[cloud.resample(max(500, 10 * d), rng)]
        pool = replace(
            pool, archive=archive, factors=covariance_factor(archive), mixtures=(mixture, *hotter)
        )
        state = replace(state, beta=beta, pool=pool, memory=replace(memory, cloud=cloud), kept=None)

        cost = self.settings.target_ess * blend.steps_per_draw(pool)
        if memory.spent > max(0.12 * cost, 1):
            n, phase = self.n_walkers, "production"
            steps = 0.6 * production.wanted_ess(self.settings.target_ess, n) / n
            steps *= blend.steps_per_draw(pool)
        else:
            n, phase = self.n_explorers, "learning" if beta == 1 else "tempering"
            wanted = max(200 * math.sqrt(d), (len(mixture) - 1) * (d + 1) * (d + 2))
            steps = max(1.2 / blend.rate(pool), wanted / n * blend.steps_per_draw(pool))
            steps = max(min(steps, 20 + 4 * d), 2, memory.spent / n / 2) + (
                memory.scouted is not None
            )
        rows = fresh.resample(n, rng)
        walkers = Walkers(fresh.x[rows], fresh.log_likelihood[rows])
        return replace(state, phase=phase, walkers=walkers, steps=math.ceil(steps))

    def _produced(self, state: State, trace: Trace, rng: np.random.Generator) -> State:
        target = self.settings.target_ess
        kept = production.keep(state.kept, trace, production.most_draws(target, self.n_walkers))
        kept = production.diagnosed(kept, self.space, self.n_chains)
        growth = production.shortfall(kept, target)
        steps = math.ceil(kept.steps * min(max(0.9 * (growth - 1), 0.02), 1))
        phase = "done" if growth <= 1 else "production"
        return replace(state, phase=phase, walkers=trace.last(), steps=steps, kept=kept)


def _recycled(trace: Trace) -> Cloud:
    """All of an epoch's points, rejected ones too, weighted by the time expected at each."""
    rows, n = trace.held.shape
    stays = np.bincount(
        (trace.held[:-1] * n + np.arange(n)).ravel(), 1 - trace.chance[1:].ravel(), rows * n
    )
    weights = trace.chance + stays.reshape(rows, n)
    seen = weights > 1e-12
    weights = weights[seen] / weights[seen].sum()
    rate = np.clip(np.quantile(blend.squared_steps(trace).mean(axis=0), 0.25) / 2, 1e-9, 1)
    ess = n * (0.5 + (rows - 1) * rate / (2 - rate))
    independence = min(1.0, ess / effective_size(weights))
    return Cloud(trace.candidates[seen], trace.log_likelihood[seen], weights, independence)


def _trials(trace: Trace) -> Trials | None:
    rows = trace.rows_of("jump")
    inside = np.isfinite(trace.log_prior[rows])
    if not np.isfinite(trace.log_likelihood[rows]).any():
        return None
    columns = (trace.candidates, trace.log_likelihood, trace.log_prior, trace.log_forth)
    return Trials(*(column[rows][inside] for column in columns)).levelled()


def covariance_factor(x: Floats) -> Floats:
    """A factor of the covariance of points (n, d), as (1, d, d), whatever their scales."""
    centred = x - x.mean(axis=0)
    sd = np.maximum(centred.std(axis=0), 1e-15)
    centred /= sd
    correlation = centred.T @ centred / len(x) + 1e-12 * np.eye(x.shape[1])
    return (sd[:, None] * np.linalg.cholesky(correlation))[None]
