"""Find where the points stop short: the ends of thin ridges that no proposal has yet followed.

Walkers can mix well within part of a ridge and pass every diagnostic. The sign is that the
posterior is as high at their outermost points as in the middle, with no bound to explain it.
"""

from dataclasses import dataclass, replace

import numpy as np

from calibkit.arrays import Floats
from calibkit.saches.cloud import Cloud, covariance_factor
from calibkit.saches.mixture import Mixture, lower_factor

_EDGE, _FLANK = 0.02, 0.12
"""Shares of the mass: the outermost points, and those that give the ridge's direction there."""
_GAUSSIAN_FALL = 2.4
"""How far a Gaussian's log density at the edge lies below its mean."""
_MOST = 4
_PROBE_SHARE = 0.06


@dataclass(frozen=True)
class End:
    column: int
    flank: Floats
    """Equally weighted points, the outermost first."""


def open_ends(cloud: Cloud, log_target: Floats, bounds: Floats) -> list[End]:
    level = cloud.weights @ log_target
    error = np.sqrt(cloud.weights @ (log_target - level) ** 2 / (_EDGE * cloud.ess))
    closed, suspects = [], []
    for j, ascending in enumerate(np.argsort(cloud.x.T)):
        for order, bound in ((ascending, bounds[0, j]), (ascending[::-1], bounds[1, j])):
            outer = cloud.weights[order].cumsum()
            flank = order[np.searchsorted(outer, _FLANK * (np.arange(300) + 0.5) / 300)]
            edge = flank[: int(300 * _EDGE / _FLANK)]
            fall = level - log_target[edge].mean()
            tip, foot = cloud.x[[edge[-1], flank[-1]], j]
            if abs(bound - tip) < abs(tip - foot) / 2.5:
                closed.append(flank[: 2 * len(edge)])
            elif fall < min(1.2, _GAUSSIAN_FALL - 2.5 * error):
                suspects.append((fall, j, edge, flank))
    ends = []
    for _, j, edge, flank in sorted(suspects, key=lambda suspect: suspect[0]):
        # Parameters that vary together along a ridge end together.
        if all(np.isin(edge, other).mean() < 0.6 for other in closed):
            ends.append(End(j, cloud.x[flank]))
            closed.append(flank)
    return ends[:_MOST]


def reaching(mixture: Mixture, end: End) -> Mixture:
    """With a long and a short component that follow the ridge out from its end."""
    for points in (end.flank, end.flank[: len(end.flank) // 4]):
        if len(np.unique(points[:, end.column])) < 3 * points.shape[1]:
            continue
        u = mixture.warp.forward(points)[0]
        along = points[:, end.column] - points[:, end.column].mean()
        step = along @ (u - u.mean(axis=0)) / (along @ along) * along[1]
        mean = u.mean(axis=0) + 1.8 * step
        factor = lower_factor(np.c_[covariance_factor(u), 0.7 * step])
        probe = replace(mixture, weights=np.ones(1), means=mean[None], factors=factor[None])
        mixture = mixture.joined(probe, _PROBE_SHARE)
    return mixture


def has_spread(new: Cloud, old: Cloud, expected: bool) -> bool:
    """Whether `new` has mass beyond the range of `old`; less proof will do if it is `expected`."""
    order = np.argsort(old.x, axis=0)
    below = old.weights[order].cumsum(axis=0)
    columns = np.arange(old.x.shape[1])
    low, high = (old.x[order[(below > p).argmax(axis=0), columns], columns] for p in (0.002, 0.998))
    beyond = max((new.weights @ (new.x < low)).max(), (new.weights @ (new.x > high)).max())
    by_chance = (3 if expected else 5 + 1.5 * np.log(len(columns))) / min(new.ess, old.ess)
    return bool(beyond > max(0.004 + by_chance, 0.012))
