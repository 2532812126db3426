"""The linear map from a run's outputs to the values that are compared with observations."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy import sparse

from calibkit.arrays import Floats
from calibkit.errors import InputError
from calibkit.observations.averaging import Averages, average
from calibkit.observations.calendars import DAY, format_span
from calibkit.observations.conventions import spaced_dates
from calibkit.observations.matching import Match, match
from calibkit.observations.observed import Observed
from calibkit.observations.plausibility import doubts
from calibkit.observations.units import units_conflict
from calibkit.observations.variables import Picker, choose_variables
from calibkit.series import Output, Outputs, Series, series_slices


class Alignment:
    """Observations matched to a model's outputs.

    Attributes
    ----------
    series
        The observations that are compared, each with notes on what was masked and averaged.
    """

    def __init__(self, observed: Sequence[Observed], example: Outputs) -> None:
        names = [one.name for one in observed]
        if repeated := [name for name in names if names.count(name) > 1]:
            raise InputError(f"two series are named {repeated[0]!r}; give each a `name` or `site`")
        pickers = choose_variables(observed, example)
        self._links = [
            _Link(one, pick, example) for one, pick in zip(observed, pickers, strict=True)
        ]
        self.series = tuple(link.series for link in self._links)

    def apply(self, outputs: Outputs) -> Floats:
        """A run's values for all series, (m,). InputError if they cannot all be found."""
        if len(self._links) == 1:
            return self._links[0].apply(outputs)
        return np.concatenate([link.apply(outputs) for link in self._links])

    def warnings(self, predicted: Floats) -> list[str]:
        """Signs, in one run's values (m,), that times or units are mismatched."""
        return [
            f"{link.series.name}: {doubt}"
            for link, outputs in zip(self._links, series_slices(self.series), strict=True)
            for doubt in (*link.doubts, *doubts(link.series, predicted[outputs]))
        ]


def align(observed: Sequence[Observed], example: Outputs) -> Alignment:
    """Match observations to the outputs of one run, which stands for all."""
    return Alignment(observed, example)


class _Link:
    """One series and the output that it is compared with."""

    def __init__(self, observed: Observed, pick: Picker, example: Outputs) -> None:
        self._pick, self._example = pick, pick(example)
        try:
            _check_units(observed.data.units, self._example.units)
            self._match = match(observed, self._example)
            self._averages = average(self._match)
        except InputError as error:
            file = observed.settings.file
            source = f" in {file}" if Path(file).is_file() else ""
            raise InputError(f"observations {observed.name!r}{source}: {error}") from None
        self.series = _series(self._match, self._averages, self._example.units)
        self.doubts = _doubts_of_match(observed, self._match, self._example)
        self._extract = _Extraction(self._averages.weights @ self._match.weights)

    def apply(self, outputs: Outputs) -> Floats:
        output = self._pick(outputs)
        if _same_axis(output, self._example):
            return self._extract(output.values)
        try:
            return self._averages.weights @ (self._rematch(output).weights @ output.values)
        except InputError as error:
            raise InputError(f"this run's output differs from the first run's: {error}") from None

    def _rematch(self, output: Output) -> Match:
        _check_units(self._example.units, output.units)
        needed = np.full(len(self._match.observed.usable), False)
        needed[self._averages.weights.indices] = True
        again = match(replace(self._match.observed, usable=needed, notes=()), output)
        if again.by != self._match.by or (again.by == "position" and _named(output)):
            raise InputError("its values are in another order, or of another kind")
        if (again.observed.usable != needed).any():
            raise InputError(f"of the observations, {'; '.join(again.observed.notes)}")
        if average(again).weights.shape != self._averages.weights.shape:
            raise InputError("its time step is different")
        return again


class _Extraction:
    """A sparse matrix times a vector, by indexing where every row picks one value."""

    def __init__(self, weights: sparse.csr_array) -> None:
        self._weights = weights
        picks = weights.nnz == weights.shape[0] and (weights.data == 1).all()
        self._indices = weights.indices.astype(np.intp) if picks else None

    def __call__(self, values: Floats) -> Floats:
        return self._weights @ values if self._indices is None else values.take(self._indices)


def _named(output: Output) -> bool:
    return output.labels is not None or output.time is not None


def _same_axis(output: Output, example: Output) -> bool:
    return (
        len(output.values) == len(example.values)
        and (output.calendar, output.units, output.utc)
        == (example.calendar, example.units, example.utc)
        and (output.labels is example.labels or output.labels == example.labels)
        and _same(output.time, example.time)
        and _same(output.bounds, example.bounds)
    )


def _same(first: Floats | None, second: Floats | None) -> bool:
    return first is second or (
        first is not None and second is not None and np.array_equal(first, second)
    )


def _check_units(observed: str, modelled: str) -> None:
    if units_conflict(observed, modelled):
        raise InputError(
            f"the units are {observed!r} but the model's are {modelled!r}; convert with `scale` "
            f'and `offset` if they differ, and state the result as units = "{modelled}"'
        )


def _series(matched: Match, averages: Averages, model_units: str) -> Series:
    observed, weights = matched.observed, averages.weights
    sd, covariance, places = observed.sd, observed.covariance, observed.coordinates
    summary = f"{(~averages.held_out).sum():,} matched by {matched.by} to calibrate on"
    if averages.held_out.any():
        summary += f" and {averages.held_out.sum():,} held out"
    if averages.dated and averages.time is not None:
        days = np.floor(averages.time) * DAY
        summary += f", centred from {format_span(days, 'standard')}"
    return Series(
        name=observed.name,
        values=weights @ observed.data.values,
        held_out=averages.held_out,
        time=averages.time,
        dated=averages.dated,
        labels=averages.labels,
        coordinates=None if places is None else weights @ places,
        geographic=observed.geographic,
        sd=None if sd is None else np.sqrt(weights.power(2) @ sd**2),
        units=observed.data.units or model_units,
        site=observed.settings.site,
        notes=(*observed.notes, *averages.notes, summary),
        covariance=None if covariance is None else weights @ (weights @ covariance).T,
    )


def _doubts_of_match(observed: Observed, matched: Match, output: Output) -> list[str]:
    if matched.by == "position" and _named(output):
        return [
            "the model's values have times or labels, but were matched by position; set `time` or "
            "`label` so that their order cannot matter"
        ]
    if matched.by == "time" and (spaced := spaced_dates(observed, output)):
        return spaced
    lost = int(observed.usable.sum() - matched.observed.usable.sum())
    if observed.settings.calibration and lost > 0.05 * observed.usable.sum():
        return [f"{lost:,} observations in the periods asked for are not compared with the model"]
    return []
