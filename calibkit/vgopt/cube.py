"""The unit cube in which VGOpt works, and its map to physical units."""

import numpy as np
from scipy import special

from calibkit.arrays import Floats
from calibkit.parameters import ParameterSpace

REACH = 6.0
"""The normal score at which the cube ends, along a parameter whose prior is not uniform."""


class Cube:
    """Uniform and log-uniform priors span the cube; any other enters by its normal score.

    Plain quantiles would squeeze a prior's tails, where a posterior may well lie, into a sliver.
    """

    def __init__(self, space: ParameterSpace) -> None:
        self.space = space
        self.curved = np.array([prior.shape != "uniform" for prior in space.priors])

    def scores(self, points: Floats) -> Floats:
        """The normal scores of the parameters that have them."""
        return REACH * (2 * points[:, self.curved] - 1)

    def log_prior(self, points: Floats) -> Floats:
        return -0.5 * (self.scores(points) ** 2).sum(axis=1)

    def from_quantiles(self, quantiles: Floats) -> Floats:
        points = quantiles.copy()
        points[:, self.curved] = (special.ndtri(quantiles[:, self.curved]) / REACH + 1) / 2
        return np.clip(points, 0, 1)

    def to_physical(self, points: Floats) -> Floats:
        quantiles = points.copy()
        quantiles[:, self.curved] = special.ndtr(self.scores(points))
        return self.space.from_unit(quantiles)
