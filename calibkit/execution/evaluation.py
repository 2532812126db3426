"""A worker's part in sampling. It is kept apart from the sampler, which is slow to import."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from calibkit.arrays import Floats
from calibkit.saches.evaluation import evaluate
from calibkit.simulators.base import RunError, RunKilledError


def evaluate_pieces(
    log_likelihood: Callable[[Floats], Any], vectorized: bool, pieces: Sequence[Floats]
) -> tuple[Floats, list[str]]:
    """The log-likelihoods of all points, and for each the reason why it failed, or ""."""
    reasons: list[str] = []

    def guarded(x: Floats) -> Any:
        reason, count = "", len(x) if vectorized else 1
        try:
            value = log_likelihood(x)
        except RunKilledError:
            raise
        except RunError as error:
            reason, value = str(error), np.full(count, np.nan) if vectorized else np.nan
        reasons.extend([reason] * count)
        return value

    return np.concatenate([evaluate(guarded, x, vectorized) for x in pieces]), reasons
