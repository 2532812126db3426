"""Straighten a funnel: one parameter, such as a noise level, that sets the spread of others."""

from dataclasses import dataclass

import numpy as np

from calibkit.arrays import Floats

_LEAST_GAIN = 0.1


@dataclass(frozen=True)
class Funnel:
    """The log spread of each column about `centre` is linear in the column `driver`."""

    driver: int
    centre: Floats
    slopes: Floats
    """Zero for the driver, and for columns that it leaves alone."""

    def log_spreads(self, v: Floats) -> Floats:
        """(n, d). The driver is not changed by the map, so `v` may be from either side of it."""
        return np.clip(np.outer(v[:, self.driver] - self.centre[self.driver], self.slopes), -99, 99)

    def forward(self, v: Floats) -> Floats:
        return self.centre + (v - self.centre) * np.exp(-self.log_spreads(v))

    def backward(self, u: Floats) -> Floats:
        return self.centre + (u - self.centre) * np.exp(self.log_spreads(u))


def find_funnel(v: Floats, weights: Floats) -> Funnel | None:
    """The funnel that best explains the spreads of weighted points; None if there is no sign."""
    centre = weights @ v
    centred = v - centre
    variance = weights @ centred**2
    if not variance.all():
        return None

    def log_gaps(centre: Floats) -> Floats:
        return np.log((v - centre) ** 2 + 1e-20 * variance) / 2

    explained = ((centred.T * weights) @ log_gaps(centre)) ** 2 / variance[:, None]
    np.fill_diagonal(explained, 0)
    driver = int(explained.sum(axis=1).argmax())
    others = np.arange(v.shape[1]) != driver
    if explained[driver].max() < _LEAST_GAIN:
        return None
    for _ in range(4):
        slopes = (weights * centred[:, driver]) @ log_gaps(centre) / variance[driver] * others
        log_spreads = Funnel(driver, centre, slopes).log_spreads(v)
        # The neck locates the axis most precisely.
        precision = weights[:, None] * np.exp(-2 * log_spreads)
        centre = (precision * v).sum(axis=0) / precision.sum(axis=0)
    gains = np.log(variance / (precision * (v - centre) ** 2).sum(axis=0)) / 2
    if gains.max() < _LEAST_GAIN:
        return None
    return Funnel(driver, centre, slopes * (gains > _LEAST_GAIN / 2))
