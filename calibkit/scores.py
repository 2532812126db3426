"""The result of testing an ensemble against observations."""

from dataclasses import dataclass


@dataclass(frozen=True)
class PredictiveTest:
    """Scores of one ensemble of replicated observations."""

    crps: float
