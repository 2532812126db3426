"""Scores of an ensemble (members, m) against observations (m,). NaN observations are masked."""

from typing import Literal, overload

import numpy as np
from numpy.typing import ArrayLike

from calibkit.arrays import Bools, Floats, Ints
from calibkit.errors import InputError
from calibkit.scores import LEVEL
from calibkit.seeds import resolve_seed, stream


@overload
def crps(ensemble: ArrayLike, observed: ArrayLike, pointwise: Literal[False] = False) -> float: ...
@overload
def crps(ensemble: ArrayLike, observed: ArrayLike, pointwise: Literal[True]) -> Floats: ...
def crps(ensemble: ArrayLike, observed: ArrayLike, pointwise: bool = False) -> float | Floats:
    """The continuous ranked probability score, E|X - y| - E|X - X'| / 2. Lower is better.

    Returns the mean over the observations or, if `pointwise`, one value for each (NaN if masked).
    """
    members, values, present = _unmasked(ensemble, observed)
    scores = np.full(len(present), np.nan)
    scores[present] = sorted_crps(sort_members(members), values)
    return scores if pointwise else float(scores[present].mean())


def mae(ensemble: ArrayLike, observed: ArrayLike) -> float:
    """The mean absolute error of the ensemble's median."""
    members, values, _ = _unmasked(ensemble, observed)
    return float(np.abs(np.median(members, axis=0) - values).mean())


def coverage(ensemble: ArrayLike, observed: ArrayLike, level: float = LEVEL) -> float:
    """The share of observations within the ensemble's central interval of probability `level`."""
    if not 0 < level < 1:
        raise InputError(f"level must lie between 0 and 1, such as 0.9; got {level!r}")
    members, values, _ = _unmasked(ensemble, observed)
    return float(within(central_band(sort_members(members), level), values).mean())


def rank_histogram(
    ensemble: ArrayLike, observed: ArrayLike, seed: int | None = None, bins: int | None = None
) -> Ints:
    """How often the observation takes each of the members + 1 ranks, lowest first.

    Ties are broken at random. With `bins`, a rank that straddles two bins is shared at random,
    so that a calibrated ensemble gives a flat histogram for any number of them.
    """
    if bins is not None and bins < 1:
        raise InputError(f"bins must be 1 or more; got {bins!r}")
    members, values, _ = _unmasked(ensemble, observed)
    ranks = relative_ranks(members, values, stream(resolve_seed(seed), "ranks"))
    return np.histogram(ranks, bins or len(members) + 1, range=(0, 1))[0]


def relative_ranks(members: Floats, values: Floats, rng: np.random.Generator) -> Floats:
    """Ranks spread evenly over (0, 1): the randomised probability integral transform."""
    below, ties = (members < values).sum(axis=0), (members == values).sum(axis=0)
    return (below + rng.random(len(values)) * (ties + 1)) / (len(members) + 1)


def sort_members(members: Floats) -> Floats:
    """Each observation's members in ascending order, (m, members)."""
    ordered = np.array(members.T, order="C")
    ordered.sort(axis=1)
    return ordered


def sorted_crps(ordered: Floats, values: Floats) -> Floats:
    # On sorted members E|X - X'| is a weighted sum, so that no pairs are formed.
    count = ordered.shape[1]
    errors = ordered - values[:, None]
    half_spread = errors @ (2 * np.arange(count) + 1 - count) / count**2
    return np.abs(errors, out=errors).mean(axis=1) - half_spread


def central_band(ordered: Floats, level: float = LEVEL) -> Floats:
    """The lower end, median and upper end of the central interval, (3, m).

    The k-th member stands at probability k / (members + 1). NumPy's default positions would make
    a calibrated ensemble of 50 cover 86% in place of 90%.
    """
    count = ordered.shape[1]
    probability = np.array([1 - level, 1, 1 + level]) / 2
    position = np.clip(probability * (count + 1) - 1, 0, count - 1)
    lower, upper = (ordered[:, end(position).astype(int)] for end in (np.floor, np.ceil))
    return (lower + position % 1 * (upper - lower)).T


def within(band: Floats, values: Floats) -> Bools:
    return (band[0] <= values) & (values <= band[-1])


def _unmasked(ensemble: ArrayLike, observed: ArrayLike) -> tuple[Floats, Floats, Bools]:
    members: Floats = np.ma.asarray(ensemble, dtype=float).filled(np.nan)
    values: Floats = np.ma.asarray(observed, dtype=float).filled(np.nan)
    if values.ndim == 0 and members.ndim == 1:
        members = members[:, None]
    values = np.atleast_1d(values)
    if members.ndim != 2 or members.shape[1:] != values.shape or not len(members):
        raise InputError(
            "the ensemble must have shape (members, m) and the observations (m,); "
            f"got {members.shape} and {values.shape}"
        )
    present = ~np.isnan(values)
    if not present.any():
        raise InputError("every observation is missing, so there is nothing to score")
    if not present.all():
        members, values = members[:, present], values[present]
    if np.isinf(values).any():
        raise InputError("an observation is infinite; set it to NaN to leave it out")
    if (failed := np.flatnonzero(~np.isfinite(members).all(axis=1))).size:
        raise InputError(
            f"{failed.size} of {len(members)} members hold NaN or infinite values, first member "
            f"{failed[0]}; remove failed runs from the ensemble"
        )
    return members, values, present
