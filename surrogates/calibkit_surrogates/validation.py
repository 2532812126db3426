"""Errors on runs left out."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from calibkit_surrogates.arrays import Floats, Ints, in_chunks
from calibkit_surrogates.error_bars import ErrorBars, cross_coverage
from calibkit_surrogates.training import Training, widen
from calibkit_surrogates.trials import Trial


@dataclass(frozen=True)
class Validation:
    """Errors are RMSEs over the outputs' sd. Constant outputs have none."""

    rows: Ints
    """The k given runs that were predicted."""
    predicted: Floats
    """Each as predicted without it, by hyperparameters learned without it, (k, m)."""
    error_scale: Floats
    """The error scale that each had when it was predicted, (k,)."""
    relative_error: float
    output_errors: Floats
    """(m,)"""
    learning_error: float
    """The error on the training runs. Far below `relative_error`, it says little."""
    coverage: float
    """Share of values within 95% intervals that were calibrated on other runs."""


@dataclass(frozen=True)
class Assessment:
    """What cross-validation says of a model."""

    validation: Validation
    bars: ErrorBars
    held_out_errors: Floats
    """The RMSE of each output that varies."""

    @classmethod
    def of_constants(cls, training: Training) -> Self:
        predicted = np.tile(training.constants, (len(training.rows), 1))
        scale, errors = np.ones(len(predicted)), 0 * training.constants
        validation = Validation(training.rows, predicted, scale, 0.0, errors, 0.0, 1.0)
        return cls(validation, ErrorBars(np.empty(0), 0.0), np.empty(0))

    @classmethod
    def of(cls, trial: Trial, tests: list[Ints], training: Training) -> Self:
        final, *outcomes = (trial.fit(i).outcome for i in range(-1, len(tests)))
        model = final.model
        # Repeated runs are scored one by one, so that their scatter is part of the error.
        place, tested = np.full(len(training.x), -1), np.concatenate(tests)
        place[tested] = np.arange(len(tested))
        covered = place[training.run_of_row] >= 0
        place = place[training.run_of_row[covered]]
        predicted = np.concatenate([outcome.predicted for outcome in outcomes])[place]
        variance = np.concatenate([outcome.relative_variance for outcome in outcomes])[place]
        residuals = training.y_of_row[covered] - predicted

        excess = _excess(final.apparent_error, np.array([o.apparent_error for o in outcomes]))
        units = np.repeat(excess, list(map(len, tests)))[place, None]
        units = units * model.transform.slope(predicted)
        scaled = residuals / units
        bars = ErrorBars.calibrate(scaled, variance)

        spread, errors = np.nanstd(training.y, axis=0), _rms(residuals)
        learning_errors = _rms(training.y - in_chunks(model, training.x, model.batch))
        varying, constants = training.varying, training.constants
        validation = Validation(
            rows=training.rows[covered],
            predicted=widen(predicted, varying, constants),
            error_scale=relative_size(bars(variance) * units, errors),
            relative_error=float(np.linalg.norm(errors) / np.linalg.norm(spread)),
            output_errors=widen((errors / spread)[None], varying, 0 * constants)[0],
            learning_error=float(np.linalg.norm(learning_errors) / np.linalg.norm(spread)),
            coverage=cross_coverage(scaled, variance, place % 2),
        )
        return cls(validation, bars, errors)

    def to_tree(self) -> dict[str, Any]:
        return vars(self) | {"validation": vars(self.validation), "bars": vars(self.bars)}

    @classmethod
    def from_tree(cls, tree: dict[str, Any]) -> Self:
        validation, bars = Validation(**tree["validation"]), ErrorBars(**tree["bars"])
        return cls(validation, bars, tree["held_out_errors"])


def relative_size(expected: Floats, held_out: Floats) -> Floats:
    """The rms over outputs of the `expected` errors (n, m) over the held-out RMSEs, (n,)."""
    erring = held_out > 0
    if not erring.any():
        return np.ones(len(expected))
    return np.sqrt(np.mean((expected[:, erring] / held_out[erring]) ** 2, axis=1))


def _excess(own: float, of_folds: Floats) -> Floats:
    """How many times larger each fold's errors are than the final fit's, by apparent errors.

    Hyperparameters learned from all the runs can be much better than a fold's. But a low apparent
    error is in part overfitting, so only a part of the gap is believed, and a fit that seems a
    little worse than a fold's is taken to be as good.
    """
    ratio = of_folds / max(own, of_folds.min() / 4)
    return np.where(ratio > 1, np.maximum(ratio**0.4, ratio / 2.5), np.minimum(2 * ratio, 1))


def _rms(residuals: Floats) -> Floats:
    counts = np.maximum(np.isfinite(residuals).sum(axis=0), 1)
    return np.sqrt(np.nansum(residuals**2, axis=0) / counts)
