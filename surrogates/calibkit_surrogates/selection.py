"""Choosing the family, the output transform and the kernel, from the training runs alone.

A candidate meets the best so far on the first folds only; the winner goes on to the others.
"""

from collections.abc import Callable, Sequence
from functools import cache, partial

import numpy as np

from calibkit_surrogates.arrays import Floats, Ints
from calibkit_surrogates.gp import Kriging
from calibkit_surrogates.gpy_bridge import GpyKriging
from calibkit_surrogates.grouping import group_by_sensitivity
from calibkit_surrogates.interpolators import EXACT_RUNS, Box
from calibkit_surrogates.learner import Learner
from calibkit_surrogates.marginals import Marginal
from calibkit_surrogates.options import Options
from calibkit_surrogates.outputs import Transform
from calibkit_surrogates.pce import Chaos
from calibkit_surrogates.training import Training
from calibkit_surrogates.trials import Fit, Fold, Group, Trial

_DECIDING_RUNS = 60
_MANY_RUNS = 1500
_MAX_GROUPS = 12

Folds = Callable[[int], Fold]


class Search:
    """`tests` holds the runs that each fold leaves out."""

    def __init__(self, training: Training, marginals: Sequence[Marginal], options: Options) -> None:
        self.training, self.marginals = training, marginals
        self.options = options.simplest() if options.effort == "quick" else options
        n = len(training.x)
        count = min(options.folds, n)
        self.tests: list[Ints] = [np.arange(first, n, count) for first in range(count)]
        if n > _MANY_RUNS:
            # One fold is enough. It takes the last runs, as a sparse process rests on the first.
            self.tests = [np.arange(n - n // count, n)]
        self._linear = Transform.linear(training.y)
        self._columns = np.arange(training.y.shape[1])
        asked = self.options.transform
        self._versions = [] if asked == "log" else [self._folds(self._linear)]
        if asked == "log" or (asked == "auto" and _could_be_logarithmic(training.y)):
            self._versions.append(self._folds(Transform.logarithmic(training.y)))

    def best(self) -> Trial:
        kind = self.options.kind
        if kind == "gpy":
            start = GpyKriging.start(self._box(), self.options.gpy_kernel)
            return self._best_transform(lambda _: start)
        if kind == "gp":
            return self._best_kriging()
        chaos = self._best_transform(lambda _: Chaos.start(self.marginals, self.options))
        return chaos if kind == "pce" else self._race(chaos, self._best_kriging, 1.0)

    def _folds(self, transform: Transform) -> Folds:
        x, t, tests = self.training.x, transform.forward(self.training.y), self.tests
        return cache(lambda i: Fold(x, t, transform, np.arange(0) if i == -1 else tests[i]))

    def _best_transform(self, start: Callable[[Folds], Learner]) -> Trial:
        def trial(folds: Folds) -> Trial:
            learner = start(folds)
            return Trial(lambda i: Fit(folds(i), [(self._columns, learner)]))

        best = trial(self._versions[0])
        for folds in self._versions[1:]:
            best = self._race(best, partial(trial, folds), 0.85)
        return best

    def _best_kriging(self) -> Trial:
        options, (n, m) = self.options, self.training.y.shape
        best = self._best_transform(self._kriging_start)
        if options.metric != "diagonal" and len(self.marginals) > 1:
            full = partial(best.then, _with_full_metric)
            best = full() if options.metric == "full" else self._race(best, full, 0.95)
        # Each group costs as much time and memory as the shared kernel, so many runs get fewer.
        affordable = min(_MAX_GROUPS, 8000 // n) if n <= EXACT_RUNS else 1
        n_groups = min(m, options.groups or affordable)
        if n_groups > 1:
            grouped = partial(best.then, partial(group_by_sensitivity, n_groups=n_groups))
            best = grouped() if options.groups else self._race(best, grouped, 0.9)
        return best

    def _kriging_start(self, folds: Folds) -> Kriging:
        cold = Kriging.start(self._box(), self.options)
        if self.options.effort == "quick":
            return cold
        x, z = folds(0).lesson(self._columns)
        return cold.piloted(x, z, other_shapes=self.options.kernel == "auto")

    def _box(self) -> Box:
        support = np.array([m.quantile(np.array([0.0, 1.0])) for m in self.marginals]).T
        return Box.around(self.training.x, support)

    def _race(self, holder: Trial, challenge: Callable[[], Trial], margin: float) -> Trial:
        """The challenger, if its error is below `margin` times the holder's."""
        if self._error(holder, 0) < self.options.target_error:
            return holder
        challenger, squares, runs = challenge(), np.zeros(2), 0
        for fold, test in enumerate(self.tests):
            squares += [self._error(trial, fold) ** 2 for trial in (holder, challenger)]
            runs += len(test)
            if runs >= _DECIDING_RUNS or (runs >= 15 and squares.max() > 9 * squares.min()):
                break
        return challenger if squares[1] < margin**2 * squares[0] else holder

    def _error(self, trial: Trial, fold: int) -> float:
        residuals = self.training.y[self.tests[fold]] - trial.fit(fold).outcome.predicted
        return float(np.sqrt(np.nansum((residuals / self._linear.scale) ** 2) / residuals.size))


def _with_full_metric(fit: Fit) -> list[Group]:
    return [(c, start.with_full_metric()) for c, start in fit.groups if isinstance(start, Kriging)]


def _could_be_logarithmic(y: Floats) -> bool:
    """A logarithm changes little unless outputs are mostly positive and vary by a fair factor."""
    varied = np.nanstd(y, axis=0) > 0.1 * np.nanmean(y, axis=0)
    return bool(np.mean(y < 0) < 0.1 and varied.any())
