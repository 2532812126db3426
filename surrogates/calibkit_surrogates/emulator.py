"""A validated surrogate of all outputs, with calibrated error bars."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Self

import numpy as np

from calibkit_surrogates.arrays import Floats, Ints, in_chunks
from calibkit_surrogates.errors import SurrogateError
from calibkit_surrogates.marginals import Marginal
from calibkit_surrogates.model import Model
from calibkit_surrogates.options import Options
from calibkit_surrogates.outputs import Transform
from calibkit_surrogates.selection import Search
from calibkit_surrogates.training import Training, widen
from calibkit_surrogates.validation import Assessment, relative_size

FORMAT_VERSION = 1


class Emulator:
    """`model` predicts the `varying` outputs, and the others are `constants`.

    Inputs are (n, d) arrays in the coordinates of the marginals. The assessment may be given as a
    function, which is called when it is first needed.
    """

    def __init__(
        self,
        model: Model,
        varying: Ints,
        constants: Floats,
        assessment: Assessment | Callable[[], Assessment],
    ) -> None:
        self.model, self.varying, self.constants = model, varying, constants
        self.kind = model.parts[0].learner.kind if model.parts else "pce"
        self._assessment = assessment

    @property
    def assessment(self) -> Assessment:
        if not isinstance(self._assessment, Assessment):
            self._assessment = self._assessment()
        return self._assessment

    def predict(self, x: Floats) -> Floats:
        return widen(in_chunks(self.model, x, self.model.batch), self.varying, self.constants)

    def predict_std(self, x: Floats) -> Floats:
        std = in_chunks(self._rms_error, x, self.model.batch) * self.assessment.bars.stretch
        return widen(std, self.varying, np.abs(0 * self.constants))

    def error_scale(self, x: Floats) -> Floats:
        """The size of the error at each point, relative to the held-out RMSE, (n,)."""
        held_out, batch = self.assessment.held_out_errors, self.model.batch
        return in_chunks(lambda part: relative_size(self._rms_error(part), held_out), x, batch)

    def _rms_error(self, x: Floats) -> Floats:
        std, transform = self.assessment.bars(self.model.relative_variance(x)), self.model.transform
        return std if transform.knee is None else std * transform.slope(self.model(x))

    def to_tree(self) -> dict[str, Any]:
        return {
            "format_version": FORMAT_VERSION,
            "model": self.model.to_tree(),
            "varying": self.varying,
            "constants": self.constants,
            "assessment": self.assessment.to_tree(),
        }

    @classmethod
    def from_tree(cls, tree: dict[str, Any]) -> Self:
        if tree["format_version"] > FORMAT_VERSION:
            raise SurrogateError("the surrogate was saved by a newer calibkit; upgrade to open it")
        model, assessment = Model.from_tree(tree["model"]), Assessment.from_tree(tree["assessment"])
        return cls(model, tree["varying"], tree["constants"], assessment)

    def __getstate__(self) -> dict[str, Any]:
        # The function holds every fold, and cannot be pickled.
        return vars(self) | {"_assessment": self.assessment}


def fit_emulator(
    x: Floats,
    y: Floats,
    marginals: Sequence[Marginal],
    options: Options,
    rng: np.random.Generator,
    progress: Callable[[float, float], None] = lambda done, total: None,
) -> Emulator:
    """Fit to inputs (n, d) and outputs (n, m). Values of `y` that are not finite are missing."""
    training = Training.prepare(x, y, rng)
    if not len(training.varying):
        nothing = Model(Transform(np.empty(0), np.empty(0)), ())
        assessment = Assessment.of_constants(training)
        return Emulator(nothing, training.varying, training.constants, assessment)
    search = Search(training, marginals, options)
    # The search takes about as long as all the fits after it.
    folds = [-1] if options.effort == "quick" else range(-1, len(search.tests))
    progress(0, 2 * len(folds))
    trial = search.best()
    for done, fold in enumerate(folds, len(folds) + 1):
        trial.fit(fold)
        progress(done, 2 * len(folds))
    assess = partial(Assessment.of, trial, search.tests, training)
    return Emulator(
        trial.fit(-1).outcome.model,
        training.varying,
        training.constants,
        assess if options.effort == "quick" else assess(),
    )
