"""One way of modelling the runs, fitted and scored fold by fold as the need arises."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from calibkit_surrogates.arrays import Floats, Ints
from calibkit_surrogates.learner import Learner
from calibkit_surrogates.model import Model, Part
from calibkit_surrogates.outputs import Transform, principal_axes, useful_components
from calibkit_surrogates.training import fill_gaps

_BASIS_RUNS = 1000
_LEARNING_COMPONENTS = 60

Group = tuple[Ints, Learner]
"""Output columns, and the hyperparameters that they share."""


class Fold:
    """Transformed runs, of which those in `test` have no say in bases or hyperparameters."""

    def __init__(self, x: Floats, t: Floats, transform: Transform, test: Ints) -> None:
        self.x, self.transform, self.test = x, transform, test
        self.train = np.delete(np.arange(len(self.x)), test)
        self.t = fill_gaps(x, t, self.train)
        self._reduced: dict[bytes, tuple[Floats, Floats, Floats]] = {}

    def reduce(self, columns: Ints) -> tuple[Floats, Floats, Floats]:
        """Scores of all runs, with the axes and the centre that they refer to."""
        if (key := columns.tobytes()) not in self._reduced:
            t = self.t[:, columns]
            sample = t[self.train[:_BASIS_RUNS]]
            axes, centre = principal_axes(sample), sample.mean(axis=0)
            self._reduced[key] = (t - centre) @ axes.T, axes, centre
        return self._reduced[key]

    def lesson(self, columns: Ints) -> tuple[Floats, Floats]:
        """The inputs and scores to learn hyperparameters from."""
        return self.x[self.train], self.reduce(columns)[0][self.train, :_LEARNING_COMPONENTS]


class Fit:
    """Hyperparameters learned in one fold, and what they predict for each run left out."""

    def __init__(self, fold: Fold, starts: list[Group]) -> None:
        self.fold = fold
        self.groups = [(columns, start.learn(*fold.lesson(columns))) for columns, start in starts]

    @cached_property
    def outcome(self) -> "Outcome":
        fold, parts = self.fold, []
        predicted, relative_variance = np.empty_like(fold.t), np.empty_like(fold.t)
        for columns, learner in self.groups:
            scores, axes, centre = fold.reduce(columns)
            residuals, variance = learner.condition(fold.x, scores).leave_one_out()
            k = useful_components(scores[fold.train], residuals[fold.train])
            typical = float(np.exp(np.log(variance).mean()))
            predicted[:, columns] = centre + (scores - residuals)[:, :k] @ axes[:k]
            relative_variance[:, columns] = variance[:, None] / typical
            parts.append(Part(columns, learner, fold.x, scores[:, :k], axes[:k], centre, typical))
        squares = ((fold.t - predicted) ** 2 / (1 + relative_variance))[fold.train]
        return Outcome(
            Model(fold.transform, tuple(parts)),
            fold.transform.backward(predicted[fold.test]),
            relative_variance[fold.test],
            float(np.sqrt(squares.mean())) + 1e-15,
        )


@dataclass(frozen=True)
class Outcome:
    """A model, and its prediction of each test run from all the other runs."""

    model: Model
    predicted: Floats
    relative_variance: Floats
    apparent_error: float
    """The leave-one-out error of the runs that the hyperparameters have seen."""


class Trial:
    """`make(i)` fits in fold i. The last fold, -1, leaves nothing out."""

    def __init__(self, make: Callable[[int], Fit]) -> None:
        self._make = make
        self._fits: dict[int, Fit] = {}

    def fit(self, fold: int) -> Fit:
        if fold not in self._fits:
            self._fits[fold] = self._make(fold)
        return self._fits[fold]

    def then(self, step: Callable[[Fit], list[Group]]) -> "Trial":
        """The trial that learns again, from the starts that `step` makes of this one's fits."""
        return Trial(lambda fold: Fit(self.fit(fold).fold, step(self.fit(fold))))
