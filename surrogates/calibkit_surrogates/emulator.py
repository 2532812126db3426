"""A validated surrogate of all outputs, with calibrated error bars."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from calibkit_surrogates.arrays import Floats, Ints
from calibkit_surrogates.errors import SurrogateError
from calibkit_surrogates.marginals import Marginal
from calibkit_surrogates.model import Model
from calibkit_surrogates.options import Options
from calibkit_surrogates.outputs import Transform
from calibkit_surrogates.selection import Search
from calibkit_surrogates.training import Training
from calibkit_surrogates.validation import ErrorBars, Validation, cross_coverage, relative_errors

FORMAT_VERSION = 1
# Batches are cut to this, which keeps the work in the cache and bounds the memory.
_CHUNK = 128


@dataclass(frozen=True)
class Emulator:
    """Inputs are (n, d) arrays in the coordinates of the marginals."""

    model: Model
    bars: ErrorBars
    varying: Ints
    constants: Floats
    validation: Validation
    error_weights: Floats
    """Each varying output's sd over the rms held-out error of them all, per unit of its bar."""

    @property
    def kind(self) -> str:
        return self.model.parts[0].learner.kind if self.model.parts else "pce"

    def predict(self, x: Floats) -> Floats:
        y = _in_chunks(self.model, x)
        return y if len(self.varying) == len(self.constants) else self._spread(y, self.constants)

    def predict_std(self, x: Floats) -> Floats:
        return self._spread(_in_chunks(self._std, x), 0 * np.abs(self.constants))

    def error_scale(self, x: Floats) -> Floats:
        """The size of the error at each point, relative to the rms held-out residual, (n,)."""
        return np.linalg.norm(_in_chunks(self._std, x) * self.error_weights, axis=1)

    def _std(self, x: Floats) -> Floats:
        std, transform = self.bars(self.model.relative_variance(x)), self.model.transform
        return std if transform.knee is None else std * transform.slope(self.model(x))

    def _spread(self, varying: Floats, others: Floats) -> Floats:
        return _among(varying, self.varying, others)

    def to_tree(self) -> dict[str, Any]:
        records = {"bars": vars(self.bars), "validation": vars(self.validation)}
        return vars(self) | records | {"model": self.model.to_tree(), "version": FORMAT_VERSION}

    @classmethod
    def from_tree(cls, tree: dict[str, Any]) -> Self:
        fields = dict(tree)
        if fields.pop("version") > FORMAT_VERSION:
            raise SurrogateError("the surrogate was saved by a newer calibkit; upgrade to open it")
        fields["model"] = Model.from_tree(tree["model"])
        fields["bars"] = ErrorBars(**tree["bars"])
        fields["validation"] = Validation(**tree["validation"])
        return cls(**fields)


def fit_emulator(
    x: Floats, y: Floats, marginals: Sequence[Marginal], options: Options, rng: np.random.Generator
) -> Emulator:
    """Fit to inputs (n, d) and outputs (n, m). Values of `y` that are not finite are missing."""
    training = Training.prepare(x, y, rng)
    if not len(training.varying):
        return _constant_emulator(training)
    search = Search(training, marginals, options)
    trial = search.best()
    model = trial[-1].outcome.model
    outcomes = [trial[number].outcome for number in range(len(search.tests))]

    # Repeated runs are scored one by one, so that their scatter is part of the error.
    place = np.full(len(training.x), -1)
    tested = np.concatenate([outcome.runs for outcome in outcomes])
    place[tested] = np.arange(len(tested))
    covered = place[training.run_of_row] >= 0
    rows, place = training.rows[covered], place[training.run_of_row[covered]]
    predicted = np.concatenate([outcome.predicted for outcome in outcomes])[place]
    relative_variance = np.concatenate([outcome.relative_variance for outcome in outcomes])[place]
    truth = y[np.ix_(rows, training.varying)]
    residuals = np.where(np.isfinite(truth), truth - predicted, np.nan)

    slope = model.transform.slope(predicted)
    bars = ErrorBars.calibrate(residuals / slope, relative_variance)
    variances = np.nanvar(training.y, axis=0)
    error, output_errors = relative_errors(residuals, variances)
    validation = Validation(
        rows=rows,
        predicted=_among(predicted, training.varying, training.constants),
        relative_error=error,
        output_errors=_among(output_errors[None], training.varying, 0 * training.constants)[0],
        learning_error=relative_errors(training.y - _in_chunks(model, training.x), variances)[0],
        coverage=cross_coverage(residuals / slope, relative_variance, place % 2),
    )
    held_out_std = np.sqrt(np.mean((bars(relative_variance) * slope) ** 2, axis=0))
    weights = 1 / (held_out_std * np.sqrt(len(held_out_std)))
    return Emulator(model, bars, training.varying, training.constants, validation, weights)


def _constant_emulator(training: Training) -> Emulator:
    """A polynomial of degree 0, which makes no error."""
    nothing, constants = np.empty(0), training.constants
    predicted = np.tile(constants, (len(training.rows), 1))
    validation = Validation(training.rows, predicted, 0.0, 0 * constants, 0.0, 1.0)
    model, bars = Model(Transform(nothing, nothing), ()), ErrorBars(nothing, 0.0)
    return Emulator(model, bars, training.varying, constants, validation, nothing)


def _among(values: Floats, columns: Ints, others: Floats) -> Floats:
    """Rows of `others`, with `values` in the given columns."""
    whole = np.tile(others, (len(values), 1))
    whole[:, columns] = values
    return whole


def _in_chunks(function: Callable[[Floats], Floats], x: Floats) -> Floats:
    if len(x) <= _CHUNK:
        return function(x)
    return np.concatenate([function(x[i : i + _CHUNK]) for i in range(0, len(x), _CHUNK)])
