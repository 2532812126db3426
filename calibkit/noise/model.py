"""The likelihood of all of a study's series, whose errors are independent of each other."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from calibkit.arrays import Floats
from calibkit.errors import InputError
from calibkit.noise.correlation import Values
from calibkit.noise.errors import SeriesErrors, with_unit_prior
from calibkit.noise.settings import NoiseSettings
from calibkit.parameters import Parameter
from calibkit.series import Series, series_slices

# Points are evaluated in batches of about this many numbers, which stay in the processor's cache.
_BATCH_NUMBERS = 2**16


class ErrorModel:
    """The errors of m observations, with k inferred parameters `theta`.

    Attributes
    ----------
    parameters
        The inferred parameters and their priors, in the order of theta's columns.
    descriptions
        Each series' error model in plain words.
    """

    def __init__(self, series: Sequence[Series], settings: Sequence[NoiseSettings]) -> None:
        self.series = tuple(series)
        self.parameters: dict[str, Parameter] = {}
        self._errors: list[SeriesErrors] = []
        self._names: list[dict[str, str]] = []
        self._columns: list[slice] = []
        self._slices = series_slices(series)
        for one, setting in zip(series, settings, strict=True):
            try:
                self._add(SeriesErrors(one, setting))
            except InputError as error:
                raise InputError(f"noise of {one.name!r}: {error}") from None
        if not any(errors.calibrated for errors in self._errors):
            raise InputError("every observation is held out; leave some to calibrate on")
        self.descriptions = tuple(errors.specification.description for errors in self._errors)

    def _add(self, errors: SeriesErrors) -> None:
        several, name = len(self.series) > 1, errors.series.name
        suffix = "_" + re.sub(r"[^\w.-]+", "_", name) if several else ""
        names = {key: f"noise_{key}{suffix}" for key in errors.specification.inferred}
        if self.parameters.keys() & names.values():
            raise InputError("another series has the same name; give each its own `name`")
        self._columns.append(slice(len(self.parameters), len(self.parameters) + len(names)))
        for key, parameter in errors.specification.inferred.items():
            label = f"{parameter.label} ({name})" if several else parameter.label
            self.parameters[names[key]] = replace(parameter, label=label)
        self._errors.append(errors)
        self._names.append(names)

    def parameter_names(self, position: int) -> dict[str, str]:
        """One series' inferred parameters: {"sd": "noise_sd", "timescale": ...}."""
        return self._names[position]

    def by_series(
        self, theta: Floats, held_out: bool = False
    ) -> Iterator[tuple[SeriesErrors, slice, Values]]:
        """Each series' errors, its place among the outputs, and its parameters at theta (n, k).

        Series that are wholly held out are left out, unless `held_out`.
        """
        for errors, outputs, columns in zip(self._errors, self._slices, self._columns, strict=True):
            if errors.calibrated or held_out:
                yield errors, outputs, errors.values(theta[:, columns])

    def log_likelihood(
        self,
        predicted: Floats,
        theta: Floats,
        modes: Floats | None = None,
        mode_scale: Floats | None = None,
    ) -> Floats:
        """The normalised log density of the values that are not held out, (n,).

        Parameters
        ----------
        predicted, theta
            (n, m) and (n, k). A prediction with NaN gives NaN; an impossible one gives -inf.
        modes, mode_scale
            (r, m) and (n,). The surrogate's error, with covariance mode_scale² modesᵀ modes, is
            integrated out: exactly for Gaussian errors of the values themselves, to first order
            on a log scale, and by a lower bound for Student-t errors.
        """
        n, m = predicted.shape
        modes = np.empty((0, m)) if modes is None else modes
        size = np.ones(n) if mode_scale is None else mode_scale
        step = max(_BATCH_NUMBERS // (m + len(modes) ** 2), 1)
        result = np.empty(n)
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            for start in range(0, n, step):
                rows = slice(start, start + step)
                result[rows] = self._batch(predicted[rows], theta[rows], modes, size[rows])
        if not np.isfinite(result).all():
            failed = ~np.isfinite(result)
            result[failed] = np.where(np.isnan(predicted[failed]).any(axis=1), np.nan, -np.inf)
        return result

    def _batch(self, predicted: Floats, theta: Floats, modes: Floats, size: Floats) -> Floats:
        first, *others = (
            errors.terms(predicted[:, outputs], values, modes[:, outputs], size)
            for errors, outputs, values in self.by_series(theta)
        )
        constant = sum((terms.constant for terms in others), first.constant)
        products = sum((terms.products for terms in others), first.products)
        if not len(modes):
            return constant - 0.5 * products[:, 0, 0]
        overflowed = ~np.isfinite(np.einsum("ijj->i", products))
        products[overflowed] = 0
        # Woodbury's identity in one factorisation: the last pivot holds the squared residual
        # that the modes leave (plus 1), and the others hold the determinant.
        pivots = np.einsum("ijj->ij", np.linalg.cholesky(with_unit_prior(products)))
        log_density = constant - np.log(pivots[:, :-1]).sum(axis=1) - 0.5 * (pivots[:, -1] ** 2 - 1)
        return np.where(overflowed, -np.inf, log_density)

    def whiten(self, vectors: Floats, predicted: Floats, theta: Floats) -> Floats:
        """Differences of outputs (j, m) in units of the noise at one point, (j, m calibrated)."""
        return np.hstack(
            [
                errors.whiten(vectors[:, outputs], predicted[outputs], values)
                for errors, outputs, values in self.by_series(theta[None])
            ]
        )

    def standardised_residuals(self, predicted: Floats, theta: Floats) -> Floats:
        """Residuals that are independent and standard normal if the model is right."""
        return np.concatenate(
            [
                errors.standardised_residuals(predicted[outputs], values)
                for errors, outputs, values in self.by_series(theta[None])
            ]
        )

    def replicate(self, predicted: Floats, theta: Floats, rng: np.random.Generator) -> Floats:
        """Observations as they could have been, held-out ones included, (n, m)."""
        return np.hstack(
            [
                errors.replicate(predicted[:, outputs], values, rng)
                for errors, outputs, values in self.by_series(theta, held_out=True)
            ]
        )
