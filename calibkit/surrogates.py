"""Surrogates in physical units: the door to the package `calibkit_surrogates`."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import ValidationError

from calibkit.arrays import Floats, Model
from calibkit.errors import InputError
from calibkit.parameters import ParameterSpace, SpaceLike
from calibkit.progress import report_progress
from calibkit.seeds import resolve_seed, stream
from calibkit.surrogate_settings import SurrogateSettings
from calibkit_surrogates import chaospy_bridge, gpy_export
from calibkit_surrogates.emulator import Emulator, fit_emulator
from calibkit_surrogates.errors import SurrogateError
from calibkit_surrogates.hdf5 import read_tree, write_tree
from calibkit_surrogates.marginals import NORMAL, UNIFORM, Marginal
from calibkit_surrogates.options import Options
from calibkit_surrogates.sobol import SobolIndices, emulator_indices, sampled_indices
from calibkit_surrogates.validation import Validation


@contextmanager
def _input_errors() -> Iterator[None]:
    try:
        yield
    except SurrogateError as error:
        raise InputError(str(error)) from None


class Surrogate:
    """A fitted stand-in for a simulator. Points are (n, d) in physical units."""

    def __init__(self, space: ParameterSpace, emulator: Emulator, seed: int) -> None:
        self.space, self.emulator, self.seed = space, emulator, seed
        self.kind = emulator.kind
        self.description = emulator.model.describe()

    def __repr__(self) -> str:
        return f"Surrogate: {self.description}; held-out error {self.validation.relative_error:.3g}"

    @property
    def validation(self) -> Validation:
        """How well runs are predicted that the fit has not seen."""
        return self.emulator.assessment.validation

    def predict(self, x: ArrayLike) -> Floats:
        """The outputs, (n, m)."""
        return self.emulator.predict(self._scaled(x))

    def predict_std(self, x: ArrayLike) -> Floats:
        """The sd of the prediction's error, calibrated on held-out runs, (n, m)."""
        return self.emulator.predict_std(self._scaled(x))

    def error_scale(self, x: ArrayLike) -> Floats:
        """The size of the error at each point, relative to the rms held-out residual, (n,)."""
        return self.emulator.error_scale(self._scaled(x))

    def sobol(self, n_samples: int | None = None) -> SobolIndices:
        """Sobol indices under the prior. If sampled, they take 2 (d + 1) n_samples predictions."""
        rng = stream(self.seed, "sobol")
        return emulator_indices(self.emulator, _marginals(self.space), n_samples, rng)

    @_input_errors()
    def to_chaospy(self) -> Any:
        """A PCE as chaospy polynomials (m,) in q0, q1, ...: the columns of `space.to_scaled(x)`."""
        return chaospy_bridge.to_polynomial(self.emulator)

    @_input_errors()
    def to_gpy(self) -> list[gpy_export.GpyExport]:
        """A GP as one GPy model for each group of outputs."""
        return gpy_export.to_gpy(self.emulator, self._scaled)

    @_input_errors()
    def to_tree(self) -> dict[str, Any]:
        """Arrays, numbers and text, from which `from_tree` makes the same surrogate."""
        priors = _describe(self.space)
        return {"priors": priors, "seed": self.seed, "emulator": self.emulator.to_tree()}

    @classmethod
    @_input_errors()
    def from_tree(cls, tree: dict[str, Any], space: ParameterSpace) -> Self:
        if list(tree["priors"]) != _describe(space):
            raise InputError(
                "the surrogate was fitted with other parameters or priors; give the same, in "
                f"this order: {'; '.join(tree['priors'])}"
            )
        return cls(space, Emulator.from_tree(tree["emulator"]), tree["seed"])

    def save(self, path: str | Path) -> None:
        """Write an HDF5 file for `load_surrogate`."""
        write_tree(Path(path), self.to_tree())

    def _scaled(self, x: ArrayLike) -> Floats:
        return self.space.to_scaled(self.space.as_points(x))


@_input_errors()
def fit_surrogate(
    space: SpaceLike,
    x: ArrayLike,
    y: ArrayLike,
    kind: str = "auto",
    seed: int | None = None,
    **options: Any,
) -> Surrogate:
    """Fit and validate a surrogate of runs `x` (n, d) with outputs `y` (n, m).

    `kind` is "pce", "gp", "gpy", or "auto" for the better of the first two. A row of NaN is a
    failed run, and any other NaN a missing output. `SurrogateSettings` lists the options.
    """
    space, seed = ParameterSpace.of(space), resolve_seed(seed)
    checked = _check_options(kind, options)
    scaled, outputs = _check_runs(space, x, y)
    rng, progress = stream(seed, "surrogate"), partial(report_progress, "Fitting the surrogate")
    emulator = fit_emulator(scaled, outputs, _marginals(space), checked, rng, progress)
    return Surrogate(space, emulator, seed)


def load_surrogate(path: str | Path, space: SpaceLike) -> Surrogate:
    """Open what `Surrogate.save` wrote. `space` is the one that it was fitted with."""
    try:
        return Surrogate.from_tree(read_tree(Path(path)), ParameterSpace.of(space))
    except (OSError, KeyError) as error:
        raise InputError(f"{path} cannot be read as a saved surrogate ({error})") from None


def sobol_indices(
    model: Model, space: SpaceLike, n_samples: int | None = None, seed: int | None = None
) -> SobolIndices:
    """Sampled Sobol indices of any cheap model (n, d) -> (n, m), under the prior."""
    space, rng = ParameterSpace.of(space), stream(resolve_seed(seed), "sobol")
    return sampled_indices(lambda s: model(space.from_scaled(s)), _marginals(space), n_samples, rng)


@_input_errors()
def chaospy_distribution(name: str, args: Mapping[str, Any]) -> Any:
    """`chaospy.NAME(**args)`, for use as a prior."""
    return chaospy_bridge.distribution(name, args)


@_input_errors()
def chaospy_design(rule: str, n: int, d: int, rng: np.random.Generator) -> Floats:
    """Points in the unit cube by one of chaospy's rules, (n, d)."""
    return chaospy_bridge.design(rule, n, d, rng)


def _check_options(kind: str, options: dict[str, Any]) -> Options:
    if kind == "none":
        raise InputError('kind = "none" means no surrogate; choose "auto", "pce", "gp" or "gpy"')
    try:
        return Options(**SurrogateSettings.model_validate(options | {"kind": kind}).options())
    except ValidationError as error:
        fault = error.errors()[0]
        raise InputError(
            f"surrogate option {fault['loc'][0]!r}: {fault['msg']}. The options are "
            f"{', '.join(SurrogateSettings.model_fields)}"
        ) from None


def _check_runs(space: ParameterSpace, x: ArrayLike, y: ArrayLike) -> tuple[Floats, Floats]:
    points = space.as_points(x)
    try:
        outputs = np.asarray(y, dtype=float)
    except (TypeError, ValueError) as error:
        raise InputError(f"outputs must be numbers, as many in every run ({error})") from None
    outputs = outputs[:, None] if outputs.ndim == 1 else outputs
    if outputs.ndim != 2 or len(outputs) != len(points):
        raise InputError(
            f"y needs one row for each of the {len(points)} runs, but has shape {np.shape(y)}"
        )
    scaled = space.to_scaled(points)
    for run, column in np.argwhere(~np.isfinite(scaled))[:1]:
        raise InputError(
            f"run {run} (counting from 0) has {space.names[column]} = {points[run, column]:g}, "
            f"which its prior ({space.priors[column].description}) cannot give; leave the run out"
        )
    succeeded = scaled[np.isfinite(outputs).any(axis=1)]
    if len(succeeded) > 1:
        for column in np.flatnonzero(np.ptp(succeeded, axis=0) == 0)[:1]:
            raise InputError(
                f"{space.names[column]} has the same value in every successful run, so its "
                "effect cannot be learned; fix it, or make runs that vary it"
            )
    return scaled, outputs


def _marginals(space: ParameterSpace) -> list[Marginal]:
    known = {"uniform": UNIFORM, "normal": NORMAL}
    return [known.get(p.shape) or Marginal(p.shape, p.scaled_quantile) for p in space.priors]


def _describe(space: ParameterSpace) -> list[str]:
    return [f"{n}: {p.description}" for n, p in zip(space.names, space.priors, strict=True)]
