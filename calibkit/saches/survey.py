"""Look for the posterior's modes by climbing from draws of the prior.

Tempering loses a narrow mode, which holds almost no mass while it is hot; a climber does not.
And where the climbers agree on bell-shaped modes, there is no need to temper at all.
"""

from dataclasses import dataclass, replace

import numpy as np

from calibkit.arrays import Floats, Ints
from calibkit.parameters import ParameterSpace
from calibkit.saches.climbing import Climber, Mode, climbed, probes
from calibkit.saches.cloud import normalised
from calibkit.saches.mixture import Mixture
from calibkit.saches.warp import Warp

_WAVE = 4
_MOST_CLIMBS = 24
_NEGLIGIBLE = np.log(1e-5)


@dataclass(frozen=True)
class Survey:
    x: Floats
    """The possible points among the draws from the prior."""
    log_likelihood: Floats
    started: Ints
    """The rows from which a climber has set out."""
    drawn: int = 0
    rounds: int = 0
    waves: int = 0
    climbers: tuple[Climber, ...] = ()
    modes: tuple[Mode, ...] = ()
    surprised: bool = True
    """Whether the last wave of climbers found a new mode."""

    @classmethod
    def empty(cls, d: int) -> "Survey":
        return cls(np.empty((0, d)), np.empty(0), np.empty(0, dtype=np.int64))

    def with_draws(self, x: Floats, log_likelihood: Floats) -> "Survey":
        possible = np.isfinite(log_likelihood)
        return replace(
            self,
            x=np.concatenate([self.x, x[possible]]),
            log_likelihood=np.r_[self.log_likelihood, log_likelihood[possible]],
            drawn=self.drawn + len(x),
        )

    def probes(self, bounds: Floats) -> list[Floats]:
        return [probes(climber, bounds) for climber in self.climbers]

    def weighty_modes(self) -> list[Mode]:
        most = max((mode.log_mass for mode in self.modes), default=0)
        return [mode for mode in self.modes if mode.log_mass >= most + _NEGLIGIBLE]


def advanced(survey: Survey, log_posterior: Floats, bounds: Floats) -> Survey:
    """Give the climbers the values at their probes."""
    points = survey.probes(bounds)
    values = np.split(log_posterior, np.cumsum([len(part) for part in points]))
    climbers, modes, surprised = [], list(survey.modes), survey.surprised
    for climber, part, value in zip(survey.climbers, points, values, strict=False):
        found = climbed(climber, part, value, bounds)
        if found is None:
            continue
        near = [i for i, mode in enumerate(modes) if _has_reached(found, value.max(), mode)]
        if near:
            modes[near[0]] = replace(modes[near[0]], visits=modes[near[0]].visits + 1)
        elif isinstance(found, Mode):
            modes.append(found)
            # A climber that has stalled may have stopped on a ridge, which has no end of those.
            surprised |= not climber.stalls
        else:
            climbers.append(found)
    return replace(
        survey,
        climbers=tuple(climbers),
        modes=tuple(modes),
        surprised=surprised,
        rounds=survey.rounds + 1,
    )


def _has_reached(found: Climber | Mode, log_posterior: float, mode: Mode) -> bool:
    d = len(mode.x)
    return bool(mode.squared_distances(found.x) < d and log_posterior < mode.height + 1)


def next_wave(survey: Survey, space: ParameterSpace) -> Survey:
    """New climbers, from the draws most likely to lie in a basin that is not yet known."""
    if not survey.surprised or len(survey.started) >= _MOST_CLIMBS:
        return survey
    heights = survey.log_likelihood + space.log_prior_scaled(survey.x)
    odd = _unexplained(survey, heights)
    rows = np.empty(0, dtype=np.int64)
    if odd.size or not survey.modes:
        isolated = _isolated(survey.x, heights)
        odd, isolated = (r[~np.isin(r, survey.started)] for r in (odd, isolated))
        odd = odd[: _WAVE // 2]
        # The first wave is small, since its mode often explains every draw.
        size = _WAVE if survey.started.size else 1 + (len(space) <= 10)
        rows = np.r_[odd, isolated[~np.isin(isolated, odd)]][:size]
    climbers = tuple(Climber.at(x, space.scaled_bounds) for x in survey.x[rows])
    return replace(
        survey,
        climbers=climbers,
        started=np.r_[survey.started, rows],
        waves=survey.waves + 1,
        surprised=not survey.waves,
    )


def is_complete(survey: Survey, space: ParameterSpace) -> bool:
    """Whether the modes account for every draw, or the climbers keep coming back to them."""
    if not survey.modes:
        return False
    if not _unexplained(survey, survey.log_likelihood + space.log_prior_scaled(survey.x)).size:
        return True
    # The share of climbs that were lost, or alone at their mode, estimates that of unseen basins.
    confirmed = sum(mode.visits for mode in survey.modes if mode.visits > 1)
    weighty = [mode.visits for mode in survey.weighty_modes()]
    return min(weighty) > 1 and max(sum(weighty), confirmed - 2) > max(2, len(survey.started) / 2)


def _unexplained(survey: Survey, heights: Floats) -> Ints:
    """The draws that are higher than the known modes predict, the most surprising first."""
    if not survey.modes:
        return np.empty(0, dtype=np.int64)
    top = max(mode.height for mode in survey.modes)
    falls = [top - m.height + m.squared_distances(survey.x) / 2 for m in survey.modes]
    ratio = (top - heights + 2) / (np.min(falls, axis=0) + 1e-9)
    return np.argsort(ratio)[: np.count_nonzero(ratio < 0.9)]


def _isolated(x: Floats, heights: Floats) -> Ints:
    """Good draws, in order of their distance from a better one (nearest-better clustering)."""
    best = np.argsort(-heights)[:256]
    points = x[best]
    squares = (points**2).sum(axis=1)
    distances = squares[:, None] + squares - 2 * points @ points.T
    gaps = np.where(np.tri(len(best), k=-1, dtype=bool), distances, np.inf).min(axis=1)
    return best[np.argsort(-gaps)]


def as_mixture(modes: list[Mode]) -> Mixture:
    return Mixture(
        normalised(np.array([mode.log_mass for mode in modes])),
        np.array([mode.x for mode in modes]),
        np.array([mode.factor for mode in modes]),
        30.0 + 20 * len(modes[0].x),
        Warp(),
    )
