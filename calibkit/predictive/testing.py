"""The predictive test of one ensemble: every score, by series and over all of them."""

from collections.abc import Sequence

import numpy as np

from calibkit.arrays import Floats
from calibkit.errors import InputError
from calibkit.predictive import ensemble
from calibkit.predictive.flatness import RankSample, judge_flatness, rank_sample
from calibkit.scores import PredictiveTest, Scores, SplitScores
from calibkit.seeds import stream
from calibkit.series import Series, observed_values, series_slices

BLOCK = 2048
"""Observations sorted at a time, so that no copy of a large ensemble is made."""

_Part = tuple[np.ndarray, RankSample]
"""The positions of some observations of one series, and their ranks."""


def predictive_test(
    replicates: Floats, predicted: Floats, series: Sequence[Series], seed: int
) -> PredictiveTest:
    """Score an ensemble against the observations. Members whose run failed are left out.

    Parameters
    ----------
    replicates : (members, m)
        The model's output with a draw of the error model added.
    predicted : (members, m) or (1, m)
        The model's output alone.
    """
    observed = observed_values(series)
    replicates, predicted = (_finished(a, len(observed)) for a in (replicates, predicted))
    band, model_band = np.empty((2, 3, len(observed)))
    crps = np.empty(len(observed))
    for start in range(0, len(observed), BLOCK):
        block = slice(start, start + BLOCK)
        ordered = ensemble.sort_members(replicates[:, block])
        crps[block] = ensemble.sorted_crps(ordered, observed[block])
        band[:, block] = ensemble.central_band(ordered)
        model_band[:, block] = ensemble.central_band(ensemble.sort_members(predicted[:, block]))
    ranks = ensemble.relative_ranks(replicates, observed, stream(seed, "ranks"))
    error = predicted.mean(axis=0) - observed

    def score(parts: Sequence[_Part]) -> Scores:
        at = np.concatenate([positions for positions, _ in parts])
        dispersion, flatness_p, n_effective = judge_flatness([sample for _, sample in parts])
        return Scores(
            n=len(at),
            crps=float(crps[at].mean()),
            mae=float(np.abs(model_band[1, at] - observed[at]).mean()),
            rmse=float(np.sqrt(np.mean(error[at] ** 2))),
            bias=float(error[at].mean()),
            coverage=float(ensemble.within(band[:, at], observed[at]).mean()),
            dispersion=dispersion,
            flatness_p=flatness_p,
            n_effective=n_effective,
        )

    def split(fitted: Sequence[_Part], held_out: Sequence[_Part]) -> SplitScores:
        scores = score(fitted) if fitted else _NO_VALUES
        return SplitScores(**vars(scores), held_out=score(held_out) if held_out else None)

    fitted, held_out = (_parts(series, ranks, held_out=flag) for flag in (False, True))
    overall = split(*([part for one in parts for part in one] for parts in (fitted, held_out)))
    return PredictiveTest(
        **vars(overall),
        series=tuple(map(split, fitted, held_out)),
        members=len(replicates),
        band=band,
        model_band=model_band,
        pointwise_crps=crps,
        relative_ranks=ranks,
    )


# A site kept only for validation has no calibration values.
_NO_VALUES = Scores(0, np.nan, np.nan, np.nan, np.nan, np.nan, "consistent", np.nan, 0.0)


def _parts(series: Sequence[Series], ranks: Floats, held_out: bool) -> list[list[_Part]]:
    """For each series, its calibration or its held-out values; an empty list if it has none."""
    parts = []
    for one, span in zip(series, series_slices(series), strict=True):
        chosen = one.held_out == held_out
        at = span.start + np.flatnonzero(chosen)
        parts.append([(at, rank_sample(ranks[span], one, chosen))] if at.size else [])
    return parts


def _finished(members: Floats, n_observations: int) -> Floats:
    if members.ndim != 2 or members.shape[1] != n_observations:
        raise InputError(
            f"expected an ensemble of shape (members, {n_observations}); got {members.shape}"
        )
    finished = np.isfinite(members).all(axis=1)
    if not finished.any():
        raise InputError("no member of the ensemble has finite values, so none can be scored")
    return members if finished.all() else members[finished]
