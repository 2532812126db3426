"""The study file."""

import tomllib
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from pydantic import Field, model_validator

from calibkit.errors import InputError
from calibkit.observations.settings import ObservationSettings
from calibkit.parameters import ParameterSpace
from calibkit.pipeline.parameter_settings import ParameterSettings
from calibkit.pipeline.settings import Method
from calibkit.pipeline.validation import blaming, validated
from calibkit.results import Calibration
from calibkit.settings import Section
from calibkit.simulators.settings import ModelSettings, PythonFunction

if TYPE_CHECKING:
    from calibkit.observations import Observed

MAX_STUDY_BYTES = 2**20


class ReportSettings(Section):
    figures: PythonFunction | None = None

    def source(self) -> Path | None:
        return self.figures.file if self.figures else None

    def draw(self, result: Calibration) -> list[Any]:
        """The study's own figures, each with its caption."""
        return list(self.figures.load()(result)) if self.figures else []


class Study(Method):
    parameters: dict[str, ParameterSettings]
    model: ModelSettings
    observations: list[ObservationSettings] = Field(min_length=1)
    report: ReportSettings = ReportSettings()

    @model_validator(mode="after")
    def _runnable(self) -> Self:
        if self.model.ensemble:
            self.require_no_runs()
        return self

    def space(self) -> ParameterSpace:
        with blaming("parameters"):
            return ParameterSpace({name: one.parameter() for name, one in self.parameters.items()})

    def sorted_space(self) -> ParameterSpace:
        """The space that stages work in, so that the order in the file changes no run or draw."""
        return ParameterSpace(dict(sorted(self.space().parameters.items())))

    def observed(self) -> list["Observed"]:
        from calibkit.observations import read_observations

        read = []
        for number, settings in enumerate(self.observations, start=1):
            with blaming(f"observations[{number}]"):
                read.append(read_observations(settings))
        return read


def load_study(path: Path) -> Study:
    if not path.is_file():
        raise InputError(f"{path} is not a file; give a study.toml (`calibkit init` makes one)")
    with blaming(path):
        return validated(Study, _read_tables(path), folder=path.resolve().parent)


def _read_tables(path: Path, extended_by: tuple[str, ...] = ()) -> dict[str, Any]:
    if path.stat().st_size > MAX_STUDY_BYTES:
        raise InputError("over 1 MB, so not a study file; give the study.toml")
    try:
        tables = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError:
        raise InputError("not UTF-8 text; save it as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        raise InputError(
            f"not valid TOML: {error}. Text needs straight quotes, decimals a point and a "
            "leading digit, and paths forward slashes"
        ) from None
    if (name := tables.pop("extends", None)) is None:
        return tables
    # The same folder, so that the paths in both files mean the same.
    base, seen = path.parent / str(name), (*extended_by, path.name)
    if base.name != name or not base.is_file() or name in seen:
        raise InputError(f"extends: {name!r} must name another study file in the same folder")
    with blaming(name):
        merged = _read_tables(base, seen)
    for key, value in tables.items():
        both = isinstance(value, dict) and isinstance(merged.get(key), dict)
        merged[key] = merged[key] | value if both else value
    return merged
