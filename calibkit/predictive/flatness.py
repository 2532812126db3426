"""Whether a rank histogram is flat, given that neighbouring observations are alike.

Ranks become normal scores, which are standard normal for a calibrated ensemble. Their mean tests
for a slope and their spread for a U or a dome, each with its own effective count.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import fft, special

from calibkit.arrays import Bools, Floats
from calibkit.series import Series

SIGNIFICANCE = 0.02
NEGLIGIBLE = 0.1
"""A shift or change of spread, in sds, that is no fault however many observations show it."""
MAX_CENTRES = 1000
MAX_NEIGHBOURS = 400


@dataclass(frozen=True)
class RankSample:
    """The normal scores of one series, and how many of them make one independent value."""

    scores: Floats
    mean_inflation: float
    square_inflation: float


def rank_sample(relative_ranks: Floats, series: Series, chosen: Bools) -> RankSample:
    scores = special.ndtri(relative_ranks[chosen])
    inflation = variance_inflation(np.stack([scores, scores**2]), series, chosen)
    return RankSample(scores, *inflation.tolist())


def judge_flatness(samples: Sequence[RankSample]) -> tuple[str, float, float]:
    """The histogram's shape in a word, the p-value of a flat one, and the effective count."""
    scores = np.concatenate([sample.scores for sample in samples])
    n_mean = len(scores) ** 2 / sum(len(s.scores) * s.mean_inflation for s in samples)
    n_square = len(scores) ** 2 / sum(len(s.scores) * s.square_inflation for s in samples)
    mean, variance = scores.mean(), scores.var()
    spread = mean**2 + variance
    if variance < 1 and n_mean > 2:  # about the mean, or a bias would hide too wide intervals
        spread = min(spread, variance / (1 - 1 / n_mean))

    # Student's t, because a small effective count is itself poorly known.
    p_slope = 2 * special.stdtr(n_mean, -abs(mean) * np.sqrt(n_mean / max(variance, 1)))
    below = special.chdtr(n_square, n_square * spread)
    p_curve = 2 * min(below, 1 - below)
    sloped = 2 * p_slope < SIGNIFICANCE and abs(mean) > NEGLIGIBLE
    curved = 2 * p_curve < SIGNIFICANCE and abs(np.sqrt(spread) - 1) > NEGLIGIBLE
    if not (sloped or curved):
        word = "consistent"
    elif not curved or mean**2 > abs(variance - 1):
        word = "biased"
    else:
        word = "under-dispersive" if spread > 1 else "over-dispersive"
    return word, float(min(1, 2 * min(p_slope, p_curve))), n_mean


def variance_inflation(values: Floats, series: Series, chosen: Bools) -> Floats:
    """The factor by which correlation raises the variance of each row's mean, at least 1.

    `values` (rows, k) belong to the `chosen` observations. Correlations with ever farther
    neighbours, in space or else in order, are summed until they first fall to zero.
    """
    count = values.shape[1]
    if count < 4:
        return np.ones(len(values))
    centred = values - values.mean(axis=1, keepdims=True)
    centred /= np.maximum(centred.std(axis=1, keepdims=True), np.finfo(float).tiny)
    if series.coordinates is None or series.time is not None:
        correlation, per_step = _lag_correlation(centred), 2
    else:
        points = series.coordinates[chosen]
        points = _on_sphere(points) if series.geographic else points
        correlation, per_step = _neighbour_correlation(centred, points), 1
    near = np.logical_and.accumulate(correlation > 0, axis=1)
    inflation = 1 + per_step * (correlation * near).sum(axis=1)
    # Removing the sample mean lowers every correlation by about inflation / count.
    reach = (1 + per_step * near.sum(axis=1)) / count
    return np.clip(inflation * (1 - 1 / count) / np.maximum(1 - reach, 0.25), 1, count)


def _lag_correlation(centred: Floats) -> Floats:
    count = centred.shape[1]
    size = fft.next_fast_len(2 * count, real=True)
    return fft.irfft(np.abs(fft.rfft(centred, size)) ** 2, size)[:, 1:count] / count


def _neighbour_correlation(centred: Floats, points: Floats) -> Floats:
    from scipy.spatial import KDTree

    centres = np.arange(0, len(points), -(-len(points) // MAX_CENTRES))
    neighbours = KDTree(points).query(points[centres], min(MAX_NEIGHBOURS, len(points)))[1][:, 1:]
    return (centred[:, centres, None] * centred[:, neighbours]).mean(axis=1)


def _on_sphere(degrees: Floats) -> Floats:
    lat, lon = np.radians(degrees.T)
    return np.column_stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)])
