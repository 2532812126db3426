"""The draws that are kept, and the rule for when there are enough."""

import math
from dataclasses import dataclass, replace

import numpy as np

from calibkit.arrays import Floats
from calibkit.diagnostics.ranks import MIN_DRAWS, rhat_and_ess
from calibkit.parameters import ParameterSpace
from calibkit.saches.block import Trace
from calibkit.saches.settings import SamplerSettings

RHAT_LIMIT = 1.01
_ESS_PER_WALKER = 8
"""Shorter walks could pass R-hat once joined into chains, without forgetting where they began."""


@dataclass(frozen=True)
class Kept:
    """Every `thin`-th state of every walker."""

    x: Floats
    """Scaled points, (draw, walker, d)."""
    log_likelihood: Floats
    thin: int = 1
    steps: int = 0
    accepted: int = 0
    rhat: Floats | None = None
    ess: Floats | None = None
    warmed_up: bool = True

    @property
    def acceptance(self) -> float:
        return self.accepted / (self.steps * self.x.shape[1])


def keep(kept: Kept | None, trace: Trace, most: float = np.inf) -> Kept:
    """Add an epoch's states, thinning by half whenever a walker has more than `most`."""
    x, log_likelihood = trace.x[1:], trace.path(trace.log_likelihood)[1:]
    kept = kept or Kept(x[:0], log_likelihood[:0])
    due = slice(-kept.steps % kept.thin, None, kept.thin)
    x = np.concatenate([kept.x, x[due]])
    log_likelihood = np.concatenate([kept.log_likelihood, log_likelihood[due]])
    thin = kept.thin
    while len(x) > most:
        x, log_likelihood, thin = x[::2].copy(), log_likelihood[::2].copy(), 2 * thin
    accepted = kept.accepted + int(np.count_nonzero(np.diff(trace.held, axis=0)))
    return Kept(x, log_likelihood, thin, kept.steps + len(trace.moves), accepted)


def extended(
    kept: Kept | None, trace: Trace, space: ParameterSpace, n_chains: int, settings: SamplerSettings
) -> tuple[Kept, int]:
    """The draws with an epoch added and diagnosed, and how many more steps to take; 0 if none."""
    n_walkers = trace.held.shape[1]
    # With four or more draws held for each effective one, thinning loses little.
    most = 8 * max(wanted_ess(settings.target_ess, n_walkers), 1000) // n_walkers
    kept = diagnosed(keep(kept, trace, settings.n_steps or most), space, n_chains)
    return kept, steps_left(kept, settings)


def steps_left(kept: Kept, settings: SamplerSettings) -> int:
    if settings.n_steps:
        return settings.n_steps - kept.steps
    growth = shortfall(kept, settings.target_ess)
    return (growth > 1) * math.ceil(kept.steps * min(max(0.9 * (growth - 1) + 0.015, 0.02), 1.2))


def as_chains(by_walker: Floats, n_chains: int) -> Floats:
    """(draw, walker, ...) to (chain, draw, ...), with each chain's walkers end to end."""
    return by_walker.swapaxes(0, 1).reshape(n_chains, -1, *by_walker.shape[2:])


def diagnosed(kept: Kept, space: ParameterSpace, n_chains: int) -> Kept:
    values = space.from_scaled(as_chains(kept.x, n_chains))
    if values.shape[1] < MIN_DRAWS:
        return replace(kept, rhat=np.full(len(space), np.inf), ess=np.ones(len(space)))
    rhat, ess = rhat_and_ess(values)
    still = ~np.isfinite(rhat)
    return replace(kept, rhat=np.where(still, np.inf, rhat), ess=np.where(still, 1, ess))


def wanted_ess(target_ess: int, n_walkers: int) -> int:
    return max(target_ess, _ESS_PER_WALKER * n_walkers)


def shortfall(kept: Kept, target_ess: int) -> float:
    """By what factor the run must grow, at a guess; at most 1 if it is long enough."""
    assert kept.rhat is not None and kept.ess is not None
    for_ess = wanted_ess(target_ess, kept.x.shape[1]) / kept.ess.min()
    for_rhat = (kept.rhat.max() - 1) / (RHAT_LIMIT - 1)
    # R-hat is noisy, so it asks for half of the growth that it suggests.
    return float(max(for_ess, (1 + for_rhat) / 2))


def complaints(kept: Kept, names: tuple[str, ...], target_ess: int) -> list[str]:
    assert kept.rhat is not None and kept.ess is not None
    if not kept.warmed_up:
        return ["The warm-up did not finish, so these are not draws from the posterior."]
    found = []
    if np.isinf(kept.log_likelihood).any():
        found.append("A chain stood where the log-likelihood is not finite; give it another start.")
    if kept.rhat.max() > RHAT_LIMIT:
        found.append(
            f"The chains disagree about {names[kept.rhat.argmax()]}: R-hat is "
            f"{kept.rhat.max():.3f}, and must be at most {RHAT_LIMIT}."
        )
    if kept.ess.min() < (wanted := wanted_ess(target_ess, kept.x.shape[1])):
        found.append(
            f"The draws of {names[kept.ess.argmin()]} are worth {int(kept.ess.min())} independent "
            f"ones, of the {wanted} needed."
        )
    return found
