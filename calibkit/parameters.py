"""The parameters of a model, with independent priors."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from calibkit.arrays import Floats
from calibkit.errors import InputError
from calibkit.priors import Prior, as_prior


@dataclass(frozen=True)
class Parameter:
    """A prior with what a report needs beside it.

    `index` repeats the parameter. A count gives `name[0]`, `name[1]`, ..., which the model gets
    as one array; a list of keys, such as sites, gives `name[key]`, which it gets as a dict.
    """

    prior: Any
    default: float | Sequence[float] | None = None
    units: str = ""
    label: str = ""
    index: int | Sequence[str] | None = None

    @property
    def suffixes(self) -> list[str]:
        if self.index is None:
            return [""]
        keys = range(self.index) if isinstance(self.index, int) else self.index
        return [f"[{key}]" for key in keys]

    def defaults(self) -> list[float]:
        """One default for each repeat; the prior's median where none was given."""
        prior, count = as_prior(self.prior), len(self.suffixes)
        if self.default is None:
            return prior.quantile(np.full(count, 0.5)).tolist()
        values = np.ravel(np.asarray(self.default, dtype=float))
        if len(values) not in (1, count):
            raise InputError(f"give one default or {count}, not {len(values)}")
        if not ((prior.low <= values) & (values <= prior.high)).all():
            raise InputError(
                f"the default {self.default} is outside the prior ({prior.description}); "
                "change one of them"
            )
        return np.broadcast_to(values, count).tolist()


class ParameterSpace:
    """Named parameters: `ParameterSpace({"a": (0, 1), "b": scipy.stats.norm(), "c": 0.2})`.

    A pair is uniform and a number is fixed. Arrays have one column for each free parameter, in
    the order of `names`, in physical units; `as_dict` adds the fixed values.

    Stages work in scaled coordinates (see `Prior`), where every prior has a spread near 1.
    """

    def __init__(self, parameters: Mapping[str, Any]) -> None:
        if not isinstance(parameters, Mapping):
            raise InputError('give the parameters by name, as in {"a": (0, 1), "b": (5, 9)}')
        self.parameters: dict[str, Parameter] = {}
        self.fixed: dict[str, float] = {}
        names, labels, units, priors, defaults = [], [], [], [], []
        for name, given in parameters.items():
            parameter = given if isinstance(given, Parameter) else Parameter(given)
            self.parameters[name] = parameter
            if isinstance(parameter.prior, Real):
                self.fixed[name] = float(parameter.prior)
                continue
            suffixes = parameter.suffixes
            try:
                prior = as_prior(parameter.prior)
                defaults += parameter.defaults()
            except InputError as error:
                raise InputError(f"parameter {name!r}: {error}") from None
            names += [name + suffix for suffix in suffixes]
            labels += [(parameter.label or name) + suffix for suffix in suffixes]
            units += [parameter.units] * len(suffixes)
            priors += [prior] * len(suffixes)
        if not names:
            raise InputError("no parameter is free: give at least one a range or a distribution")
        if len(set(names)) < len(names):
            raise InputError(f"parameter names repeat: {', '.join(names)}")
        self.names: tuple[str, ...] = tuple(names)
        self.labels: tuple[str, ...] = tuple(labels)
        self.units: tuple[str, ...] = tuple(units)
        self.priors: tuple[Prior, ...] = tuple(priors)
        self.default: Floats = np.array(defaults)
        """The default values, or the prior's median where none was given."""
        self.bounds: Floats = np.array([(prior.low, prior.high) for prior in priors]).T
        """Lower and upper ends of the support, (2, d); infinite where there is none."""

        self._centre = np.array([prior.centre for prior in priors])
        self._spread = np.array([prior.spread for prior in priors])
        self._logs = np.flatnonzero([prior.log for prior in priors])
        self._curved = [j for j, prior in enumerate(priors) if prior.shape != "uniform"]
        self.scaled_bounds: Floats = self.to_scaled(self.bounds)

    @classmethod
    def of(cls, given: "SpaceLike") -> "ParameterSpace":
        """A space as it is, or one made from a mapping."""
        return given if isinstance(given, ParameterSpace) else cls(given)

    def __len__(self) -> int:
        return len(self.names)

    def __repr__(self) -> str:
        lines = [f"  {n}: {p.description}" for n, p in zip(self.names, self.priors, strict=True)]
        lines += [f"  {name}: fixed at {value:g}" for name, value in self.fixed.items()]
        return "\n".join(["ParameterSpace", *lines])

    def extended(self, parameters: Mapping[str, Any]) -> "ParameterSpace":
        """This space with more parameters after its own."""
        if taken := sorted(self.parameters.keys() & parameters.keys()):
            raise InputError(f"the parameter name {taken[0]!r} is used twice; rename yours")
        return ParameterSpace({**self.parameters, **parameters})

    def as_points(self, x: ArrayLike) -> Floats:
        """`x` as an (n, d) array. A table's columns are taken by name."""
        if hasattr(x, "columns"):
            if missing := [name for name in self.names if name not in x.columns]:
                raise InputError(f"the table has no column for parameter {missing[0]!r}")
            x = x[list(self.names)]  # type: ignore[index,call-overload]
        points = np.asarray(x, dtype=float)
        if points.ndim < 2:
            points = points.reshape((-1, 1) if len(self) == 1 else (1, -1))
        if points.ndim != 2 or points.shape[1] != len(self):
            raise InputError(
                f"expected one column for each of {len(self)} free parameters "
                f"({', '.join(self.names)}), but the array has shape {np.shape(x)}"
            )
        return points

    def as_dict(self, point: Floats) -> dict[str, Any]:
        """One point by name, with fixed values included and repeated parameters gathered."""
        free = iter(np.asarray(point, dtype=float).tolist())
        values: dict[str, Any] = {}
        for name, parameter in self.parameters.items():
            if name in self.fixed:
                values[name] = self.fixed[name]
            elif parameter.index is None:
                values[name] = next(free)
            elif isinstance(parameter.index, int):
                values[name] = np.array([next(free) for _ in range(parameter.index)])
            else:
                values[name] = {key: next(free) for key in parameter.index}
        return values

    def from_unit(self, u: Floats) -> Floats:
        """Map the unit cube to the prior, through each parameter's quantile function."""
        return np.stack([p.quantile(u[..., j]) for j, p in enumerate(self.priors)], axis=-1)

    def quantiles(self, levels: Floats) -> Floats:
        """Each prior's quantiles, (len(levels), d)."""
        return self.from_unit(np.tile(levels[:, None], len(self)))

    def to_unit(self, x: Floats) -> Floats:
        return np.stack([p.cdf(x[..., j]) for j, p in enumerate(self.priors)], axis=-1)

    def sample(self, n: int, rng: np.random.Generator) -> Floats:
        """Independent draws from the prior, (n, d)."""
        return self.from_unit(rng.random((n, len(self))))

    def to_scaled(self, x: Floats) -> Floats:
        if self._logs.size:
            x = np.array(x, dtype=float)
            with np.errstate(divide="ignore", invalid="ignore"):
                x[..., self._logs] = np.log(x[..., self._logs])
        return (x - self._centre) / self._spread

    def from_scaled(self, scaled: Floats) -> Floats:
        x = self._centre + self._spread * scaled
        if self._logs.size:
            x[..., self._logs] = np.exp(x[..., self._logs])
        return x

    def log_prior_scaled(self, scaled: Floats) -> Floats:
        """Log prior density of scaled points (n, d); -inf outside the support."""
        inside = ((scaled > self.scaled_bounds[0]) & (scaled < self.scaled_bounds[1])).all(axis=1)
        log_density = np.where(inside, (len(self._curved) - len(self)) * np.log(2), -np.inf)
        for j in self._curved:
            log_density[inside] += self.priors[j].log_density_scaled(scaled[inside, j])
        return log_density


SpaceLike = ParameterSpace | Mapping[str, Any]
