"""Runs matched to the observations."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from calibkit.arrays import Floats
from calibkit.errors import InputError
from calibkit.observations import Alignment
from calibkit.posterior import Problem
from calibkit.series import Outputs, observed_values
from calibkit.simulators.base import RunError, Simulator
from calibkit.storage.ledger import Run

_BLOW_UP = 1e20
"""Outputs this many times the observations are a diverged solver or a fill value."""


@dataclass
class Tally:
    """Matches runs to the observations, and keeps count of them and of why some failed."""

    alignment: Alignment
    reasons: dict[str, str] = field(default_factory=dict)
    """Every run seen, by id, with "" for a success."""

    def matched(self, runs: Sequence[Run]) -> Floats:
        """Outputs (n, m), with NaN rows for failures."""
        observed = observed_values(self.alignment.series)
        y = np.full((len(runs), len(observed)), np.nan)
        limit = _BLOW_UP * (np.abs(observed).max() or 1.0)
        for row, run in enumerate(runs):
            self.reasons[run.id] = run.reason
            if run.outputs is not None:
                try:
                    y[row] = match(self.alignment, run.outputs, limit)
                except RunError as error:
                    self.reasons[run.id] = str(error)
        return y

    @property
    def n_failed(self) -> int:
        return sum(map(bool, self.reasons.values()))

    def failures(self, most: int = 5) -> list[str]:
        """The commonest reasons, each with a run to look at."""
        example = {reason: name for name, reason in reversed(self.reasons.items())}
        counts = Counter(filter(None, self.reasons.values()))
        return [
            f"{count} {'runs' if count > 1 else 'run'} failed (first {example[reason]}): {reason}"
            for reason, count in counts.most_common(most)
        ]


def match(alignment: Alignment, outputs: Outputs, limit: float = np.inf) -> Floats:
    """One run's outputs at the observations; RunError if some are missing, or reach `limit`."""
    try:
        y = alignment.apply(outputs)
    except InputError as error:
        raise RunError(str(error)) from None
    if not (np.abs(y) < limit).all():
        raise RunError("its output is NaN, or has blown up, at some observations")
    return y


@dataclass(frozen=True)
class SimulatorLikelihood:
    """The log-likelihood of one point, by a run of the simulator. Workers get a copy."""

    problem: Problem
    simulator: Simulator
    alignment: Alignment

    def __call__(self, point: Floats) -> float:
        x, theta = self.problem.split(point)
        y = match(self.alignment, self.simulator(x))
        return float(self.problem.error_model.log_likelihood(y[None], theta[None])[0])
