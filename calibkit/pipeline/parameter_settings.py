"""One entry of a study file's [parameters] table."""

from typing import Any, Self

from pydantic import PositiveInt, field_validator, model_validator

from calibkit import priors
from calibkit.errors import InputError
from calibkit.parameters import Parameter
from calibkit.settings import Section

_NEEDS = {
    "uniform": ("range",),
    "loguniform": ("range",),
    "normal": ("mean", "sd"),
    "lognormal": ("median", "log_sd"),
    "scipy": ("args",),
    "chaospy": ("args",),
}
_SHAPE_KEYS = {key for keys in _NEEDS.values() for key in keys}


class ParameterSettings(Section):
    prior: str = "uniform"
    range: tuple[float, float] | None = None
    mean: float | None = None
    sd: float | None = None
    median: float | None = None
    log_sd: float | None = None
    args: dict[str, float] | None = None
    fixed: float | None = None
    default: float | list[float] | None = None
    units: str = ""
    label: str = ""
    size: PositiveInt | None = None
    per: list[str] | None = None

    @model_validator(mode="before")
    @classmethod
    def _shorthand(cls, given: Any) -> Any:
        """As in the library, a pair is uniform and a number is fixed."""
        if isinstance(given, list):
            return {"range": given}
        return {"fixed": given} if isinstance(given, int | float) else given

    @field_validator("prior")
    @classmethod
    def _known(cls, name: str) -> str:
        library, dot, distribution = name.strip().partition(".")
        family = "".join(filter(str.isalpha, library.lower()))
        if family not in _NEEDS or bool(dot) != (family in ("scipy", "chaospy")):
            raise ValueError(
                f"unknown prior {name!r}; use uniform, loguniform, normal, lognormal, "
                "scipy.NAME or chaospy.NAME"
            )
        return family + dot + distribution

    @model_validator(mode="after")
    def _complete(self) -> Self:
        given = self.model_fields_set
        if self.fixed is not None:
            if extra := sorted(given - {"fixed", "units", "label"}):
                raise ValueError(f"a fixed value takes no {extra[0]}; remove one of the two")
            return self
        needs = _NEEDS[self.prior.partition(".")[0]]
        if missing := [key for key in needs if key not in given]:
            raise ValueError(f"a {self.prior} prior needs {' and '.join(missing)}")
        if extra := sorted(given & _SHAPE_KEYS - {*needs, "range"}):
            raise ValueError(f"a {self.prior} prior takes {' and '.join(needs)}, not {extra[0]}")
        if self.size and self.per:
            raise ValueError("give size or per, not both")
        self.parameter().defaults()
        return self

    def parameter(self) -> Parameter:
        prior = self._prior() if self.fixed is None else self.fixed
        return Parameter(prior, self.default, self.units, self.label, self.size or self.per)

    def _prior(self) -> priors.Prior:
        family, _, name = self.prior.partition(".")
        if family in ("uniform", "loguniform"):
            return getattr(priors, family)(*self.range or ())
        if name:
            whole = priors.as_prior(_distribution(family, name, self.args or {}))
        else:
            whole = getattr(priors, family)(*(getattr(self, key) for key in _NEEDS[family]))
        return priors.truncated(whole, *self.range) if self.range else whole


def _distribution(library: str, name: str, args: dict[str, float]) -> Any:
    if library == "chaospy":
        from calibkit.surrogates import chaospy_distribution

        return chaospy_distribution(name, args)
    from scipy import stats

    family = getattr(stats, name.removeprefix("stats."), None)
    if not isinstance(family, stats.rv_continuous):
        raise InputError(f"scipy.stats has no continuous distribution {name!r}")
    try:
        return family(**args)
    except TypeError:
        keys = ", ".join(filter(None, [family.shapes, "loc, scale"]))
        raise InputError(f"the args of scipy.{name} are {keys}; got {', '.join(args)}") from None
