"""The likelihood of a model's parameters and its error model's, given the observations."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from calibkit.arrays import Bools, Floats, Ints, Model
from calibkit.noise import ErrorModel
from calibkit.parameters import ParameterSpace
from calibkit.series import Series

_CHUNK_VALUES = 2**18
"""Outputs held at once, which bounds memory and keeps the arithmetic in cache."""

Region = Callable[[Floats], Bools]


@dataclass(frozen=True)
class Problem:
    """What is calibrated against what. A point is the model's d parameters, then the noise's."""

    space: ParameterSpace
    series: Sequence[Series]
    error_model: ErrorModel

    @cached_property
    def joint_space(self) -> ParameterSpace:
        return self.space.extended(self.error_model.parameters)

    @cached_property
    def n_outputs(self) -> int:
        return sum(len(one.values) for one in self.series)

    def split(self, points: Floats) -> tuple[Floats, Floats]:
        """The model's parameters and the error model's."""
        return points[..., : len(self.space)], points[..., len(self.space) :]

    def join(self, x: Floats, theta: Floats) -> Floats:
        """Points (n, d + k) of the model's parameters (n, d) under one setting (k,) of the rest."""
        return np.column_stack([x, np.tile(theta, (len(x), 1))])

    def chunks(self, rows: Ints) -> Iterator[Ints]:
        """`rows` in pieces whose outputs are few enough to hold at once."""
        step = max(16, _CHUNK_VALUES // self.n_outputs)
        return (rows[start : start + step] for start in range(0, len(rows), step))

    def log_likelihood_of(self, outputs: Floats, theta: Floats) -> Floats:
        """Log-likelihoods of outputs (n, m) under one setting (k,) of the error model."""
        return self.error_model.log_likelihood(outputs, np.tile(theta, (len(outputs), 1)))


@dataclass(frozen=True)
class ModelError:
    """A surrogate's error at x: Gaussian, with covariance scale(x)² · modesᵀ modes."""

    modes: Floats
    scale: Callable[[Floats], Floats]


@dataclass(frozen=True)
class LogLikelihood:
    """Vectorised log-likelihood of points (n, d + k); -inf outside any of `regions`."""

    problem: Problem
    model: Model
    model_error: ModelError | None = None
    regions: tuple[Region, ...] = ()

    def __call__(self, points: Floats) -> Floats:
        x, theta = self.problem.split(points)
        result = np.full(len(points), -np.inf)
        rows = np.arange(len(x))
        for contains in self.regions:
            rows = rows[contains(x[rows])]
        for chunk in self.problem.chunks(rows):
            result[chunk] = self._inside(x[chunk], theta[chunk])
        return result

    def given(self, theta: Floats) -> Callable[[Floats], Floats]:
        """As a function of the model's parameters (n, d), with the error model's fixed."""
        return lambda x: self(self.problem.join(x, theta))

    def _inside(self, x: Floats, theta: Floats) -> Floats:
        log_likelihood, error = self.problem.error_model.log_likelihood, self.model_error
        if error is None:
            return log_likelihood(self.model(x), theta)
        return log_likelihood(self.model(x), theta, error.modes, error.scale(x))
