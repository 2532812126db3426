"""Error bars that are calibrated on held-out residuals."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from calibkit_surrogates.arrays import Floats, Ints

Z_95 = 1.959963984540054
_FLOORS = np.array([1e-3, 0.01, 0.03, 0.1, 0.3, 1.0, 3.0])


@dataclass(frozen=True)
class ErrorBars:
    """An output's error has the rms `sizes * sqrt(relative variance + floor)`.

    The model gives the relative variance. The floor stands for what it leaves out, such as the
    components that were dropped.
    """

    sizes: Floats
    floor: float
    stretch: float = 1.0
    """Errors are seldom normal. With this factor, 1.96 of those sds hold 95% of them."""

    @classmethod
    def calibrate(cls, residuals: Floats, relative_variance: Floats) -> Self:
        """From held-out residuals (k, m), with NaN for missing ones."""
        present = np.isfinite(residuals)
        squares, counts = np.where(present, residuals, 0) ** 2, np.maximum(present.sum(axis=0), 1)

        def mean_square(floor: float) -> Floats:
            return (squares / (relative_variance + floor)).sum(axis=0) / counts + 1e-300

        def deviance(floor: float) -> float:
            spread = np.log(relative_variance + floor).sum(where=present)
            return float(counts @ np.log(mean_square(floor)) + spread)

        floor = float(min(_FLOORS, key=deviance))
        bars = cls(np.sqrt(mean_square(floor)), floor)
        scores = np.abs(residuals / bars(relative_variance))[present]
        stretch = np.quantile(scores, 0.95, method="weibull") / Z_95 if scores.size else 1.0
        # A few runs have not shown the tail, and cannot justify narrower bars.
        least = 0.3 if len(residuals) >= 40 else 1.0
        return cls(bars.sizes, floor, max(float(stretch), least))

    def __call__(self, relative_variance: Floats) -> Floats:
        return self.sizes * np.sqrt(relative_variance + self.floor)


def cross_coverage(residuals: Floats, relative_variance: Floats, halves: Ints) -> float:
    """Coverage of each half of the runs by the bars of the other, so that it can fall short."""
    inside = np.zeros(residuals.shape, dtype=bool)
    for own in (halves == 0, halves == 1):
        bars = ErrorBars.calibrate(residuals[~own], relative_variance[~own])
        inside[own] = np.abs(residuals[own]) <= Z_95 * bars.stretch * bars(relative_variance[own])
    return float(inside.sum() / np.isfinite(residuals).sum())
