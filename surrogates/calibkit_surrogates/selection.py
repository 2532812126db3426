"""Choosing the family, the output transform and the kernel, from the training runs alone.

Candidates meet the best so far on the first folds only; the winner goes on to the other folds.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial

import numpy as np

from calibkit_surrogates.arrays import Floats, Ints
from calibkit_surrogates.gp import Box, Kriging
from calibkit_surrogates.gpy_bridge import GpyKriging
from calibkit_surrogates.grouping import group_by_sensitivity
from calibkit_surrogates.hyperparameters import cold_kernel
from calibkit_surrogates.learner import Learner
from calibkit_surrogates.marginals import Marginal
from calibkit_surrogates.options import Options
from calibkit_surrogates.outputs import Transform
from calibkit_surrogates.pce import Chaos
from calibkit_surrogates.training import Training
from calibkit_surrogates.trials import Fit, Fold, Group, Trial

_DECIDING_RUNS = 60
_PILOT_RUNS = 250
_MANY_RUNS = 1500
_TOLERANCE = 1e-5
_MAX_GROUPS = 12

Folds = Callable[[int], Fold]


class Search:
    def __init__(self, training: Training, marginals: Sequence[Marginal], options: Options) -> None:
        if options.effort == "quick":
            options = options.simplest()
        self.training, self.marginals, self.options = training, marginals, options
        n = len(training.x)
        count = min(options.folds, n)
        self.tests: list[Ints] = [np.arange(first, n, count) for first in range(count)]
        if n > _MANY_RUNS:
            # The last runs, since a sparse process is anchored at the first.
            self.tests = [np.arange(n - n // count, n)]
        self._linear = Transform.linear(training.y)
        self._columns = np.arange(training.y.shape[1])

    def best(self) -> Trial:
        kind, folds = self.options.kind, self._transformed_folds()
        if kind == "gpy":
            return self._best_transform(folds, self._gpy_start)
        if kind == "gp":
            return self._best_kriging(folds)
        chaos = self._best_transform(folds, self._chaos_start)
        if kind == "pce" or self._good_enough(chaos):
            return chaos
        return self._race(chaos, self._best_kriging(folds), 1.0)

    def _transformed_folds(self) -> list[Folds]:
        y, asked = self.training.y, self.options.transform
        transforms = [self._linear] * (asked != "log")
        if asked == "log" or (asked == "auto" and _could_be_logarithmic(y)):
            transforms.append(Transform.logarithmic(y))

        def fold(transform: Transform, number: int) -> Fold:
            return Fold(
                self.training, transform, np.arange(0) if number == -1 else self.tests[number]
            )

        return [cache(partial(fold, transform)) for transform in transforms]

    def _best_transform(self, folds: list[Folds], start: Callable[[Folds], Learner]) -> Trial:
        def trial(fold: Folds) -> Trial:
            learner = start(fold)
            return Trial(lambda number: Fit(fold(number), [(self._columns, learner)]))

        best = trial(folds[0])
        if len(folds) > 1 and not self._good_enough(best):
            best = self._race(best, trial(folds[1]), 0.85)
        return best

    def _best_kriging(self, folds: list[Folds]) -> Trial:
        options, (n, m) = self.options, self.training.y.shape
        best = self._best_transform(folds, self._kriging_start)
        if options.metric != "diagonal" and len(self.marginals) > 1:
            full = best.then(_with_full_metric)
            best = full if options.metric == "full" else self._race(best, full, 0.95)
        # Each group costs as much time and memory as the shared kernel, so many runs get fewer.
        n_groups = min(m, options.groups or min(_MAX_GROUPS, 5000 // n))
        if n_groups > 1:
            grouped = best.then(partial(group_by_sensitivity, n_groups=n_groups))
            best = grouped if options.groups else self._race(best, grouped, 0.9)
        return best

    def _chaos_start(self, _: Folds) -> Chaos:
        return Chaos.start(self.marginals, self.options)

    def _gpy_start(self, _: Folds) -> GpyKriging:
        return GpyKriging.start(self._box(), self.options.gpy_kernel)

    def _box(self) -> Box:
        support = np.array([m.quantile(np.array([0.0, 1.0])) for m in self.marginals]).T
        return Box.around(self.training.x, support)

    def _kriging_start(self, fold: Folds) -> Kriging:
        """The most likely kernel from several starts, on a part of the runs."""
        options, d = self.options, len(self.marginals)
        box = self._box()
        first = "matern52" if options.kernel == "auto" else options.kernel
        smooth = cold_kernel(d, first, warps=options.warps)
        if options.effort == "quick":
            return Kriging(box, smooth, 30 * _TOLERANCE)
        x, z = (values[:_PILOT_RUNS] for values in fold(0).lesson(self._columns))

        def likelihood(pilot: Kriging) -> float:
            return pilot.log_likelihood(x, z)

        rough = replace(smooth, length_scales=smooth.length_scales / 4, nugget=0.03)
        pilots = [Kriging(box, kernel, 10 * _TOLERANCE).learn(x, z) for kernel in (smooth, rough)]
        best = max(pilots, key=likelihood)
        if options.kernel == "auto":
            others = best.with_shape("rbf").learn(x, z), best.with_shape("matern32").learn(x, z)
            best = max(best, *others, key=likelihood)
        return replace(best, tolerance=_TOLERANCE)

    def _good_enough(self, trial: Trial) -> bool:
        return self._error(trial, 0) < self.options.target_error

    def _race(self, holder: Trial, challenger: Trial, margin: float) -> Trial:
        """The challenger, if its error is below `margin` times the holder's."""
        if self._good_enough(holder):
            return holder
        squares, runs = np.zeros(2), 0
        for number, test in enumerate(self.tests):
            squares += [self._error(trial, number) ** 2 for trial in (holder, challenger)]
            runs += len(test)
            if runs >= _DECIDING_RUNS or squares.max() > 9 * squares.min():
                break
        return challenger if squares[1] < margin**2 * squares[0] else holder

    def _error(self, trial: Trial, fold: int) -> float:
        residuals = self.training.y[self.tests[fold]] - trial[fold].outcome.predicted
        residuals /= self._linear.scale
        return float(np.sqrt(np.nansum(residuals**2) / residuals.size))


def _with_full_metric(fit: Fit) -> list[Group]:
    return [(c, start.with_full_metric()) for c, start in fit.groups if isinstance(start, Kriging)]


def _could_be_logarithmic(y: Floats) -> bool:
    """A logarithm changes little unless outputs are mostly positive and vary by a fair factor."""
    return bool(np.mean(y < 0) < 0.1 and (np.nanstd(y, axis=0) > 0.1 * np.nanmean(y, axis=0)).any())
