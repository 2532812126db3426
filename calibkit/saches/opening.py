"""The default method's first epochs: draw from the prior, survey the modes, and try them out."""

from dataclasses import replace

import numpy as np

from calibkit.arrays import Floats
from calibkit.parameters import ParameterSpace
from calibkit.saches import survey as surveying
from calibkit.saches.block import Trace, Walkers
from calibkit.saches.cloud import Cloud, normalised
from calibkit.saches.mixture import Mixture
from calibkit.saches.moves import draw_jumps, placements
from calibkit.saches.settings import SamplerSettings
from calibkit.saches.state import Plan, State
from calibkit.saches.survey import Survey
from calibkit.seeds import stream

_FIRST_DRAWS = 384
_SWEEP = 3000
"""The draws in which to look for other basins before tempering is skipped."""
_LONGEST_SEARCH = 100_000
_TRIAL = 384


class Opening:
    """Each epoch is one batch of points, held as walkers that are placed and go no further."""

    def __init__(
        self, space: ParameterSpace, settings: SamplerSettings, seed: int, start: Floats | None
    ) -> None:
        self.space, self.seed, self.start = space, seed, start
        self.budget = settings.budget(len(space))
        self.n_sweep = settings.n_search or min(max(_SWEEP, settings.target_ess // 3), 10 * _SWEEP)
        self.n_ahead = min(32 * len(space), 96, self.budget // 8)
        self.n_first = settings.n_search or _FIRST_DRAWS + 32 * min(len(space), 32)

    def begin(self) -> State:
        d = len(self.space)
        x = self._prior(min(self.n_first, self.budget // 4), "first")
        x = x if self.start is None else np.concatenate([self.start[: len(x)], x])
        return State("survey", Walkers.unplaced(x), steps=1, beta=0.0, survey=Survey.empty(d))

    def plan(self, state: State, scouts: Floats | None) -> Plan:
        ahead = self._prior(self.n_ahead, state.epoch) if state.phase == "survey" else scouts
        return Plan([("place", placements(state.walkers.x))], ahead)

    def modes_on_trial(self, state: State) -> Mixture | None:
        if state.phase != "trial" or len(state.walkers.x) == self.n_ahead:
            return None
        assert state.survey is not None
        return surveying.as_mixture(state.survey.weighty_modes())

    def _prior(self, n: int, *keys: int | str) -> Floats:
        """Draws from the prior, one to each cell of a grid as far as they go: fewer gaps."""
        rng, d = stream(self.seed, "prior", *keys), len(self.space)
        unit, side = rng.random((n, d)), int(n ** (1 / d))
        cells = np.arange(side**d)[:, None] // side ** np.arange(d) % side
        unit[: len(cells)] = (unit[: len(cells)] + cells) / side
        return self.space.to_scaled(self.space.from_unit(unit))

    def surveyed(self, state: State, trace: Trace, rng: np.random.Generator) -> State:
        """The next survey epoch, or the trial, which tries nothing if the survey is incomplete."""
        assert state.survey is not None
        space, d, bounds = self.space, len(self.space), self.space.scaled_bounds
        x, log_likelihood = trace.candidates[1], trace.log_likelihood[1]
        n_drawn = self.n_ahead if state.survey.climbers else len(x)
        survey = state.survey.with_draws(x[:n_drawn], log_likelihood[:n_drawn])
        if survey.climbers:
            log_posterior = (log_likelihood + trace.log_prior[1])[n_drawn:]
            survey = surveying.advanced(survey, log_posterior, bounds)

        def next_batch(*parts: Floats) -> State:
            points = np.concatenate([self._prior(self.n_ahead, state.epoch), *parts])
            return replace(state, walkers=Walkers.unplaced(points), survey=survey)

        enough = 10 * (d + 1) if self.start is None else 1
        if len(survey.x) < enough and survey.drawn < min(_LONGEST_SEARCH, self.budget // 4):
            return next_batch(self._prior(survey.drawn, "more", state.epoch))
        if not len(survey.x):
            return replace(state, phase="done")
        if not survey.climbers:
            survey = surveying.next_wave(survey, space)
        probes = survey.probes(bounds)
        allowance = self.budget // 2 - state.spent
        affordable = sum(map(len, probes)) < allowance
        if probes and affordable and survey.rounds < min(4 * d, 150) + 4 * survey.waves:
            return next_batch(*probes)
        survey = replace(survey, climbers=())
        complete = surveying.is_complete(survey, space)
        sweep = min(self.n_sweep - survey.drawn, allowance // 2)
        if complete and sweep > 4 * self.n_ahead:
            survey = replace(survey, surprised=True)
            return next_batch(self._prior(sweep, "sweep", state.epoch))
        points = self._prior(self.n_ahead, state.epoch)
        if complete:
            trial = draw_jumps(
                self._trial_sources(survey), (1, min(_TRIAL + 4 * d, self.budget // 4)), bounds, rng
            )
            points = np.concatenate([points, trial.points[0]])
        return replace(state, phase="trial", walkers=Walkers.unplaced(points), survey=survey)

    def _trial_sources(self, survey: Survey) -> list[tuple[float, Mixture]]:
        """The modes, and a very heavy tail that would find a broad base beneath them."""
        modes = surveying.as_mixture(survey.weighty_modes())
        return [(0.7, modes), (0.3, replace(modes, dof=0.5))]

    def tried(self, state: State, trace: Trace) -> tuple[Mixture, Cloud] | None:
        """The modes and an importance sample from them, if they resemble the posterior."""
        assert state.survey is not None
        x, log_likelihood = (
            trace.candidates[1, self.n_ahead :],
            trace.log_likelihood[1, self.n_ahead :],
        )
        possible = np.isfinite(log_likelihood)
        if possible.sum() < max(40, len(x) / 5):
            return None
        sources = self._trial_sources(state.survey)
        x, log_target = x[possible], (log_likelihood + trace.log_prior[1, self.n_ahead :])[possible]
        core, tail = (np.log(share) + source.log_density(x) for share, source in sources)
        misfit = (log_target - core)[core > tail]
        if misfit.size < 20 or np.ptp(np.quantile(misfit, [0.16, 0.84])) > max(3, x.shape[1]):
            return None
        log_weights = log_target - np.logaddexp(core, tail)
        # Capped, so that the walkers do not all start from one point; they find their own level.
        weights = normalised(np.minimum(log_weights, np.quantile(log_weights, 0.9)))
        return sources[0][1], Cloud(x, log_likelihood[possible], weights, 1.0)
