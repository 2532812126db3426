"""Catch silent errors: a stored log-likelihood that its point does not have.

A value that is too low costs one proposal. One that is too high traps a walker for good, and is
then the epoch's highest. So the highest is evaluated again, and once more if the two differ.
"""

from dataclasses import dataclass

import numpy as np

from calibkit.arrays import Floats
from calibkit.saches.block import Trace
from calibkit.saches.climbing import PENALTY
from calibkit.saches.ledger import Ledger

ROWS = 2
TOLERANCE = 1.0


@dataclass(frozen=True)
class Finding:
    x: Floats
    stored: float
    repeats: tuple[float, ...]
    """Empty if the stored value stands."""

    @property
    def corrupted(self) -> bool:
        """Whether the repeats agree with each other, against the stored value."""
        if not self.repeats:
            return False
        first, second = self.repeats
        return first == second or abs(first - second) < 0.01 * abs(first - self.stored)

    @property
    def spread(self) -> float:
        finite = [value for value in (self.stored, *self.repeats) if np.isfinite(value)]
        return max(finite, default=0.0) - min(finite, default=0.0)


def stands_out(trace: Trace) -> bool:
    """Whether the highest value is further above the walkers' usual ones than chance explains."""
    held = np.maximum(trace.path(trace.log_likelihood)[-1], -1e300)
    low, middle, high = np.quantile(held, [0.25, 0.5, 0.75])
    return bool(trace.log_likelihood.max() > middle + 5 + 3 * (high - low))


def audit(trace: Trace, ledger: Ledger, first_row: int) -> Finding | None:
    """Judge the highest value of a finished epoch; None while a repeat is still awaited."""
    where = np.unravel_index(trace.log_likelihood.argmax(), trace.log_likelihood.shape)
    x, stored = trace.candidates[where], float(trace.log_likelihood[where])
    repeats = []
    for row in range(first_row, first_row + ROWS):
        ledger.post(np.array([row]), x[None], np.isfinite([stored]), 1)
        if not ledger.told(slice(row, row + 1))[0]:
            return None
        repeats.append(float(ledger.values[row]))
        # A failed repeat, NaN, is no evidence against the stored value.
        if not _tolerance(trace, stored) < abs(repeats[-1] - stored) or repeats[-1] == np.inf:
            return Finding(x, stored, ())
    return Finding(x, stored, tuple(repeats))


def _tolerance(trace: Trace, stored: float) -> float:
    """A batch rounds unlike a single call, which shows where the likelihood is very steep."""
    held = trace.path(trace.log_likelihood)[-1]
    held = held[held > PENALTY]
    spread = np.ptp(np.quantile(held, [0.25, 0.75])) if held.size else 0.0
    return TOLERANCE + 1e-6 * abs(stored) + 0.01 * float(spread)
