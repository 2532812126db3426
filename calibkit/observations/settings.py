"""The tables of a study file that describe observations and output files."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import AliasChoices, BeforeValidator, Field, field_validator, model_validator

from calibkit.noise.settings import NoiseSettings
from calibkit.settings import InputPath, Section

Stamp = Literal["start", "middle", "end", "instant"]
"""Where a time stamp lies in the interval that its value covers."""


def as_list(given: Any) -> Any:
    return given if isinstance(given, list | tuple) else [given]


def _names(given: Any) -> Any:
    return [str(name) if isinstance(name, int) else name for name in as_list(given)]


def _periods(given: Any) -> Any:
    """One period or several, with TOML's dates and numbers as text."""
    periods = as_list(given)
    if not isinstance(given, list | tuple):
        periods = [[given, given]]
    elif given and not isinstance(given[0], list | tuple):
        periods = [given]
    if any(len(as_list(period)) != 2 for period in periods):
        raise ValueError('a period is its first and last time, such as ["2005-01", "2008-12"]')
    return [[str(end) for end in period] for period in periods]


Names = Annotated[tuple[str, ...], BeforeValidator(_names)]
Periods = Annotated[tuple[tuple[str, str], ...], BeforeValidator(_periods)]
Hours = Annotated[float, Field(ge=-12, le=14)]
SPIN_UP = re.compile(r"(?i)^(\d+\.?\d*) *(|h|hours?|d|days?|mo|months?|y|yr|years?)$")


class FileFormat(Section):
    """What a table or NetCDF file may leave open."""

    missing: Annotated[tuple[float | str, ...], BeforeValidator(as_list)] | None = Field(
        default=None, description="Numbers and words that mark a missing value."
    )
    sheet: str | None = Field(default=None, description="The sheet of a workbook.")
    skip_rows: int = Field(default=0, ge=0, description="Lines to ignore at the top.")
    names: Names = Field(
        default=(), description="Names for the columns, in place of the file's own."
    )
    decimal: Literal[".", ","] | None = Field(default=None, description="The decimal mark.")
    date_format: str | None = Field(
        default=None, description='A strptime format, such as "%d/%m/%Y".'
    )
    time_units: str | None = Field(default=None, description='Such as "days since 2005-01-01".')
    calendar: str | None = Field(default=None, description="The CF calendar of `time_units`.")
    select: dict[str, float | str] = Field(
        default={},
        description="The rows to use, by a column's value; in NetCDF, the nearest coordinate.",
    )


class VariableSettings(FileFormat):
    """One variable in a file."""

    column: str = Field(validation_alias=AliasChoices("column", "variable"))
    time: Names = Field(
        default=(), description="The column of times, or columns such as year, month, day."
    )
    label: str | None = Field(default=None, description="The column that names each value.")
    units: str | None = Field(default=None, description="The units after `scale` and `offset`.")
    scale: float = Field(default=1.0, allow_inf_nan=False)
    offset: float = Field(default=0.0, allow_inf_nan=False)
    name: str | None = Field(default=None, min_length=1)

    @field_validator("column", "label", mode="before")
    @classmethod
    def _position_as_name(cls, given: Any) -> Any:
        return _names(given)[0] if isinstance(given, int) else given


class OutputSettings(VariableSettings):
    """An output of an external simulator."""

    file: str = Field(description="A name or pattern in the run's folder; matches are joined.")

    @property
    def key(self) -> str:
        """The name of the output among a run's outputs."""
        return self.name or self.column


class QualitySettings(Section):
    """A quality flag and the values of it that pass."""

    column: str
    min: float | None = Field(default=None, description="The least fraction of good data.")
    max: float | None = Field(default=None, description="The worst class of flag.")


class ObservationSettings(VariableSettings):
    """One `[[observations]]` table."""

    file: InputPath
    site: str = ""
    output: str | None = Field(default=None, description="The model's variable to compare with.")
    sd_column: str | None = Field(default=None, description="Each value's standard deviation.")
    coordinates: Names = Field(default=(), description="Columns that place each value.")
    quality: QualitySettings | None = None
    average: Literal["hour", "day", "month", "year", "climatology"] | None = None
    min_coverage: float = Field(
        default=0.8, ge=0, le=1, description="The share that an average needs."
    )
    calibration: Periods = Field(default=(), description="Periods to calibrate on, ends included.")
    validation: Periods = Field(default=(), description="Periods to test predictions on.")
    exclude: Periods = Field(default=(), description="Periods to leave out.")
    held_out: str | None = Field(default=None, description="A column, true for values to test on.")
    spin_up: str | None = Field(
        default=None, description='The start of the run to ignore, such as "1y".'
    )
    utc_offset: Hours | None = Field(default=None, description="The observations' clock minus UTC.")
    model_utc_offset: Hours | None = Field(default=None, description="The model's clock minus UTC.")
    stamp: Stamp | None = None
    model_stamp: Stamp | None = None
    noise: NoiseSettings = Field(default_factory=NoiseSettings)

    model_config = Section.model_config | {"protected_namespaces": ()}

    @field_validator("quality", mode="before")
    @classmethod
    def _quality_column(cls, given: Any) -> Any:
        return {"column": given} if isinstance(given, str) else given

    @field_validator("noise", mode="before")
    @classmethod
    def _noise_model(cls, given: Any) -> Any:
        return {"model": given} if isinstance(given, str) else given

    @field_validator("spin_up", mode="before")
    @classmethod
    def _duration(cls, given: Any) -> Any:
        if given is not None and not SPIN_UP.fullmatch(str(given)):
            raise ValueError(f'give a duration such as "90d", "6 months" or "1y", not {given!r}')
        return None if given is None else str(given)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.scale == 0:
            raise ValueError("scale must not be 0")
        if self.sd_column and self.noise.covariance:
            raise ValueError("sd_column and noise.covariance both state the errors; remove one")
        return self
