"""The `noise` table of a study file."""

import math
from numbers import Real
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from calibkit.settings import InputPath, Section


def _is_number(given: Any) -> bool:
    return isinstance(given, Real) and not isinstance(given, bool) and math.isfinite(given)


def _inferable(given: Any) -> Any:
    # Left to itself, pydantic would report each member of the union as a fault of its own.
    if isinstance(given, list | tuple) and len(given) == 2 and all(map(_is_number, given)):
        if not given[0] < given[1]:
            raise ValueError(f"the range {list(given)} is reversed or empty; put the lower first")
    elif not (given is None or _is_number(given) or (isinstance(given, str) and given == "infer")):
        raise ValueError(f'give a number, "infer" or a prior range [low, high], not {given!r}')
    return given


Inferable = Annotated[
    float | Literal["infer"] | tuple[float, float] | None, BeforeValidator(_inferable)
]
"""A fixed value, "infer" for a default prior, or the range of a prior."""

_MAY_BE_ZERO = ("sd", "relative", "nugget")
_POSITIVE = ("sd_factor", "timescale", "range", "dof", "gain")


class NoiseSettings(Section):
    """The error model of one series."""

    model: Literal["iid", "ar1", "spatial", "covariance"] | None = Field(
        default=None,
        description="How errors are correlated; by default in time, if there are times.",
    )
    sd: Inferable = Field(
        default=None, description="Inferred, unless the observations state their own."
    )
    sd_factor: Inferable = Field(
        default=None, description="Multiplies the stated standard deviations."
    )
    relative: Inferable = Field(
        default=None, description="A further sd, as a share of the prediction."
    )
    log: bool = Field(default=False, description="Compare logarithms.")
    timescale: Inferable = Field(
        default=None, description="Days over which correlation falls to 1/e."
    )
    range: Inferable = Field(
        default=None, description="Distance over which correlation falls to 1/e."
    )
    nugget: Inferable = Field(
        default=None, description="The share of the variance that is independent."
    )
    distribution: Literal["normal", "student"] = "normal"
    dof: Inferable = Field(default=None, description="Degrees of freedom of Student's t.")
    bias: Inferable = Field(default=None, description="Added to the prediction.")
    gain: Inferable = Field(default=None, description="Multiplies the prediction.")
    covariance: InputPath | None = Field(
        default=None, description="A matrix with a row and a column for each row of observations."
    )

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        for key in (*_MAY_BE_ZERO, *_POSITIVE):
            given = getattr(self, key)
            if isinstance(given, tuple) and given[0] <= 0 and key != "nugget":
                raise ValueError(f"the prior on {key} is log-uniform, so start its range above 0")
            lowest = given[0] if isinstance(given, tuple) else given
            if isinstance(lowest, float) and (lowest < 0 or (lowest == 0 and key in _POSITIVE)):
                raise ValueError(f"{key} must be positive, not {lowest:g}")
        highest = self.nugget[1] if isinstance(self.nugget, tuple) else self.nugget
        if isinstance(highest, float) and highest > 1:
            raise ValueError("nugget is a share of the variance, from 0 to 1")
        if self.dof is not None and self.distribution != "student":
            raise ValueError('dof needs distribution = "student"')
        if self.log and self.relative is not None:
            raise ValueError("with log = true the sd is relative already; remove `relative`")
        if self.covariance is not None and self.model not in (None, "covariance"):
            raise ValueError(f'a covariance matrix replaces model = "{self.model}"; remove one')
        return self
