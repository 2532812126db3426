"""Rank-normalised split R-hat and effective sample sizes (Vehtari et al. 2021).

Every function takes draws (chain, draw, parameter) and returns one number for each parameter,
or takes (chain, draw) and returns one number.
"""

import numpy as np
from numpy.typing import ArrayLike
from scipy import fft, special

from calibkit.arrays import Floats
from calibkit.diagnostics.chains import as_series

MIN_DRAWS = 8


def rhat(draws: ArrayLike) -> Floats:
    """The larger of the split R-hats of the ranks and of the folded ranks; 1 if chains agree."""
    halves = _split(as_series(draws, MIN_DRAWS))
    return _rhat(halves, _normal_scores(halves))


def ess_bulk(draws: ArrayLike) -> Floats:
    """The number of independent draws that would locate the centre as well."""
    return _ess(_normal_scores(_split(as_series(draws, MIN_DRAWS))))


def ess_tail(draws: ArrayLike) -> Floats:
    """The number of independent draws that would locate the 5% and 95% quantiles as well."""
    series = as_series(draws, MIN_DRAWS)
    return _ess(_tails(series)).min(axis=0)


def rhat_and_ess(draws: ArrayLike) -> tuple[Floats, Floats]:
    """R-hat, and the smaller of the bulk and tail sizes, with the ranking done once."""
    series = as_series(draws, MIN_DRAWS)
    halves = _split(series)
    scores = _normal_scores(halves)
    return _rhat(halves, scores), np.minimum(_ess(scores), _ess(_tails(series)).min(axis=0))


def _tails(series: Floats) -> Floats:
    """Whether each draw is within the lowest 5% and the lowest 95%, along a new first axis."""
    ordered = np.sort(series.reshape(*series.shape[:-2], -1))
    places = (np.array([0.05, 0.95]) * (ordered.shape[-1] - 1)).astype(int)
    limits = np.moveaxis(ordered[..., places], -1, 0)[..., None, None]
    return (_split(series) <= limits).astype(float)


def _split(series: Floats) -> Floats:
    half = series.shape[-1] // 2
    return np.concatenate([series[..., :half], series[..., -half:]], axis=-2)


def _normal_scores(series: Floats) -> Floats:
    """Normal quantiles of the ranks among all chains. Ties share their mean rank."""
    size = series.shape[-2] * series.shape[-1]
    by_half_rank = special.ndtri((np.arange(2 * size - 1) / 2 + 5 / 8) / (size + 1 / 4))
    scores = np.empty(series.shape)
    for values, row in zip(series.reshape(-1, size), scores.reshape(-1, size), strict=True):
        order = np.argsort(values)
        edges = np.flatnonzero(np.r_[True, np.diff(values[order]) > 0, True])
        row[order] = np.repeat(by_half_rank[edges[:-1] + edges[1:] - 1], np.diff(edges))
    return scores


def _rhat(halves: Floats, scores: Floats) -> Floats:
    folded = _normal_scores(np.abs(halves - np.median(halves, axis=(-2, -1), keepdims=True)))
    with np.errstate(divide="ignore", invalid="ignore"):
        ratios = [np.divide(*_variances(z)) for z in (scores, folded)]
    return np.sqrt(np.maximum(*ratios))


def _variances(series: Floats) -> tuple[Floats, Floats]:
    """The variance as estimated from all chains, and within chains."""
    n = series.shape[-1]
    within = series.var(axis=-1, ddof=1).mean(axis=-1)
    return within * (n - 1) / n + series.mean(axis=-1).var(axis=-1, ddof=1), within


def _ess(series: Floats) -> Floats:
    """Geyer's initial monotone sequence estimate."""
    n_chains, n = series.shape[-2:]
    length = fft.next_fast_len(2 * n, real=True)
    means = series.mean(axis=-1, keepdims=True)
    spectrum = fft.rfft(series - means, length)
    power = (spectrum.real**2 + spectrum.imag**2).mean(axis=-2)
    n_pairs = (n - 1) // 2
    autocovariance = fft.irfft(power, length)[..., : 2 * n_pairs] / n
    within = autocovariance[..., 0] * n / (n - 1)
    total = autocovariance[..., 0] + means.var(axis=(-2, -1), ddof=1)
    varies = total > 0
    correlation = 1 - (within[..., None] - autocovariance) / np.where(varies, total, 1)[..., None]
    correlation[..., 0] = 1

    pairs = correlation[..., ::2] + correlation[..., 1::2]
    summed = np.logical_and.accumulate(pairs > 0, axis=-1)
    summed[..., -1] = False
    stop = summed.sum(axis=-1, keepdims=True)
    last_lag = np.take_along_axis(correlation, 2 * stop, axis=-1)[..., 0]
    last_pair = np.take_along_axis(pairs, stop, axis=-1)[..., 0]
    time = 2 * (np.minimum.accumulate(pairs, axis=-1) * summed).sum(axis=-1) - 1
    time += np.where((last_lag > 0) | (last_pair >= 0), last_lag, 0)
    size = n_chains * n
    return size / np.where(varies, np.maximum(time, 1 / np.log10(size)), 1)
