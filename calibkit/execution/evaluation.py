"""A worker's part in sampling. It is kept apart from the sampler, which is slow to import."""

import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from calibkit.arrays import Floats
from calibkit.saches.evaluation import evaluate
from calibkit.simulators.base import RunError, RunKilledError

TASK_SECONDS = 0.02
"""Cheap evaluations travel in blocks of about this much work, which dwarfs a message's cost."""


def evaluate_pieces(
    log_likelihood: Callable[[Floats], Any], vectorized: bool, pieces: Sequence[Floats]
) -> tuple[Floats, list[str]]:
    """The log-likelihoods of the first points, and for each the reason why it failed, or "".

    A block that proves slow is cut short, so that no costly result waits unsaved for the rest.
    """
    reasons: list[str] = []
    deadline = time.monotonic() + 3 * TASK_SECONDS

    def guarded(x: Floats) -> Any:
        value, reason = np.full(len(x), np.nan) if vectorized else np.nan, ""
        if reasons and time.monotonic() > deadline:
            return value
        try:
            value = log_likelihood(x)
        except RunKilledError:
            raise
        except RunError as error:
            reason = str(error)
        reasons.extend([reason] * (len(x) if vectorized else 1))
        return value

    values = np.concatenate([evaluate(guarded, x, vectorized) for x in pieces])
    return values[: len(reasons)], reasons
