"""The result of testing an ensemble against observations."""

from dataclasses import dataclass

from calibkit.arrays import Floats

LEVEL = 0.9
"""The probability within the central intervals whose coverage is scored."""


@dataclass(frozen=True)
class Scores:
    """How well an ensemble predicts a set of observations, in their units."""

    n: int
    crps: float
    mae: float
    """Mean absolute error of the median model output."""
    rmse: float
    """Root mean square error of the mean model output."""
    bias: float
    """Mean model output minus observation."""
    coverage: float
    """Share of the observations within their 90% predictive interval."""
    dispersion: str
    """One of "consistent", "under-dispersive", "over-dispersive" and "biased"."""
    flatness_p: float
    """The p-value of a flat rank histogram."""
    n_effective: float
    """How many independent observations these are worth in that test."""


@dataclass(frozen=True)
class SplitScores(Scores):
    """Scores of the calibration values, with those of the held-out values beside them."""

    held_out: Scores | None


@dataclass(frozen=True)
class PredictiveTest(SplitScores):
    """Scores of one ensemble of replicated observations, over all series and for each."""

    series: tuple[SplitScores, ...]
    members: int
    band: Floats
    """The 5%, 50% and 95% quantiles of the replicates, (3, m)."""
    model_band: Floats
    """The same for the model's output without noise, (3, m)."""
    pointwise_crps: Floats
    """(m,)"""
    relative_ranks: Floats
    """Each observation's rank among the replicates, scaled to be uniform on (0, 1), (m,)."""
