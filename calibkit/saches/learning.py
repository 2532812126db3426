"""What an epoch shows about the posterior, and about the holes in the mixture."""

from dataclasses import replace

import numpy as np

from calibkit.arrays import Floats
from calibkit.parameters import ParameterSpace
from calibkit.saches import blend
from calibkit.saches.block import Trace
from calibkit.saches.climbing import Mode
from calibkit.saches.cloud import Cloud, effective_size, normalised
from calibkit.saches.fitting import MAX_COMPONENTS
from calibkit.saches.frontier import End, reaching
from calibkit.saches.mixture import Mixture, squared_norms
from calibkit.saches.polish import Trials
from calibkit.saches.state import Memory
from calibkit.saches.survey import as_mixture

_HOLE = np.log(12)
"""A point lies in a hole if its importance weight is this far above those of typical points."""


def recycled(trace: Trace, first_step: int = 0) -> Cloud:
    """An epoch's points, rejected ones too, weighted by the time expected at each."""
    rows, n = trace.held.shape
    chance = trace.chance * (np.arange(rows) > first_step)[:, None]
    places = trace.held[first_step:-1] * n + np.arange(n)
    stays = np.bincount(places.ravel(), 1 - chance[first_step + 1 :].ravel(), rows * n)
    weights = chance + stays.reshape(rows, n)
    seen = weights > 1e-12
    weights = weights[seen] / weights[seen].sum()
    rate = np.clip(blend.rate_of(trace.travel), 1e-9, 1)
    ess = n * (0.5 + (rows - 1 - first_step) * rate / (2 - rate))
    independence = min(1.0, ess / effective_size(weights))
    return Cloud(trace.candidates[seen], trace.log_likelihood[seen], weights, independence)


def remembered(
    memory: Memory,
    fresh: Cloud,
    trials: Trials | None,
    beta: float,
    step: float,
    drifting: bool,
    rng: np.random.Generator,
) -> Memory:
    """With an epoch's points at `beta` added, cooled by `step`. Drift voids the older ones."""
    cloud, d = fresh, fresh.x.shape[1]
    if not drifting:
        # Importance weights resolve regions of little mass, which walkers seldom visit.
        if trials and (weighed := importance_sample(trials, beta)).ess > 0.6 * fresh.ess:
            cloud = weighed
        if memory.cloud:
            cloud = cloud.joined(memory.cloud, trust=0.8)
    size = min(max(3000, 60 * d, memory.spent // 6), 12_000)
    if trials and memory.trials:
        trials = trials.joined(memory.trials, max(2 * size, 2 * d * d))
    return replace(memory, cloud=cloud.cooled(step).thinned(size, rng), trials=trials)


def counted(
    memory: Memory, trace: Trace, rate: float, drifting: bool, spreading: bool, probing: bool
) -> Memory:
    """With an epoch at β = 1 added to the counts."""
    spent = memory.spent + trace.held[1:].size
    if drifting or spreading:
        # A long slide can pause, so the calm that ends it must be long too.
        due = max(memory.due, int(1.5 * spent) * drifting)
        return replace(memory, spent=spent, renewal=0.0, probes=0, due=due)
    renewal = memory.renewal + rate * len(trace.moves)
    return replace(memory, spent=spent, renewal=renewal, probes=memory.probes + probing)


def importance_sample(trials: Trials, beta: float) -> Cloud:
    possible = np.isfinite(trials.log_likelihood)
    log_likelihood = trials.log_likelihood[possible]
    weights = normalised(beta * log_likelihood + (trials.log_prior - trials.log_source)[possible])
    weights = np.minimum(weights, 0.5 / np.sqrt(len(weights)))
    return Cloud(trials.x[possible], log_likelihood, weights / weights.sum(), 1.0)


def trials_in(trace: Trace) -> Trials | None:
    rows = trace.rows_of("jump")
    inside = np.isfinite(trace.log_prior[rows])
    if not np.isfinite(trace.log_likelihood[rows]).any():
        return None
    columns = (trace.candidates, trace.log_likelihood, trace.log_prior, trace.log_forth)
    return Trials(*(column[rows][inside] for column in columns)).levelled()


def drift(trace: Trace) -> float:
    """How far the walkers' log-likelihoods have shifted over the epoch, in standard errors."""
    first, last = trace.path(trace.log_likelihood)[[0, -1]]
    ranks = np.searchsorted(np.sort(np.r_[first, last]), [first, last])
    change = (ranks[1] - ranks[0]) / (2 * len(first))
    return float(abs(change.sum()) / np.sqrt(change @ change + 1e-3))


def waiting_time(trials: Trials | None) -> float:
    """Jumps for each independent draw, which rare heavy weights raise far above 1/acceptance."""
    if trials is None:
        return np.inf
    return 2 * len(trials.x) / effective_size(normalised(trials.log_weights())) - 1


def log_density(cloud: Cloud, beta: float, space: ParameterSpace) -> Floats:
    """Floored, so that a stand-in for -inf can be squared."""
    return np.maximum(beta * cloud.log_likelihood, -1e50) + space.log_prior_scaled(cloud.x)


def patched(
    mixture: Mixture,
    cloud: Cloud,
    beta: float,
    modes: tuple[Mode, ...],
    ends: list[End],
    space: ParameterSpace,
) -> Mixture:
    """The mixture with trial components at modes that it lacks, over holes, and at open ends.

    The next epoch explores them, and the next fit keeps those that hold mass.
    """
    x, weights, bounds = cloud.x, cloud.weights, space.scaled_bounds
    log_target = log_density(cloud, beta, space)
    log_weights = log_target - mixture.log_density(x)
    level = weights @ log_weights
    limit = level + _HOLE + 2 * np.sqrt(weights @ np.minimum(log_weights - level, 0) ** 2)
    for mode in modes:
        weighty = mode.log_mass > level + np.log(1e-4)
        if weighty and mode.height - mixture.log_density(mode.x[None])[0] > limit:
            mixture = mixture.joined(as_mixture([mode]).rewarped(mixture.warp, bounds), share=0.1)
    deep = np.flatnonzero(log_weights > limit)
    most = min(len(mixture) + 3, MAX_COMPONENTS, 8 * cloud.ess / len(space) ** 2)
    while deep.size and len(mixture) < most:
        depths = log_target[deep] - mixture.log_density(x[deep])
        deepest = deep[depths.argmax()]
        u = mixture.warp.forward(x[[deepest]])[0]
        nearest = mixture.shares(squared_norms(mixture.whiten(u)))[0].argmax(axis=0)
        mixture = mixture.joined(replace(mixture.select(nearest), means=u), share=0.01)
        deep = deep[log_target[deep] - mixture.log_density(x[deep]) > limit]
    for end in ends if len(mixture) < 1.5 * MAX_COMPONENTS else ():
        mixture = reaching(mixture, end)
    return mixture
