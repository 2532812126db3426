"""The [model] table of a study file."""

from pathlib import Path, PurePosixPath
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PositiveInt,
    PrivateAttr,
    ValidationInfo,
    field_validator,
    model_validator,
)

from calibkit.observations.settings import OutputSettings
from calibkit.settings import InputPath, Section, study_folder
from calibkit.simulators.durations import Duration
from calibkit.simulators.ensemble import EnsembleSettings
from calibkit.simulators.folders import RESERVED
from calibkit.simulators.functions import PythonFunction

_KEYS = {
    "python": {"options", "inputs", "timeout", "ignore"},
    "command": {
        *("templates", "parameter_files", "inputs", "output", "timeout"),
        *("threads", "keep", "scratch", "ignore"),
    },
    "ensemble": set(),
}


def _inside_run_folder(name: str) -> str:
    path = PurePosixPath(name)
    if path.is_absolute() or ".." in path.parts or not path.parts:
        raise ValueError(
            f"{name!r} must be a name within the run's folder, which runs do not share"
        )
    if str(path) in RESERVED:
        raise ValueError(f"calibkit writes {name!r} itself; choose another name")
    return str(path)


def _file(path: Path) -> Path:
    if not path.is_file():
        raise ValueError(f"{path} is not a file")
    return path


def _listed(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


RunFile = Annotated[str, AfterValidator(_inside_run_folder)]
InputFile = Annotated[InputPath, AfterValidator(_file)]


class ParameterFileSettings(Section):
    source: InputFile
    set: dict[str, str] = Field(
        default={}, description='Parameter for each "variable" or "variable[3]".'
    )
    scale: dict[str, str] = Field(
        default={}, description="The same, to multiply the file's values by."
    )
    labels: str | None = Field(
        default=None, description="A variable of names to index by, as pftname."
    )


class ModelSettings(Section):
    python: PythonFunction | None = Field(default=None, description='"model.py:function"')
    options: dict[str, Any] = Field(default={}, description="Keyword arguments of the function.")

    command: tuple[str, ...] | None = Field(default=None, min_length=1)
    templates: dict[RunFile, InputFile] = Field(default={}, description="By name in the run.")
    parameter_files: dict[RunFile, ParameterFileSettings] = Field(default={})
    output: Annotated[tuple[OutputSettings, ...], BeforeValidator(_listed)] = ()
    threads: PositiveInt | None = Field(default=None, description="OMP_NUM_THREADS of the command.")
    keep: Literal["all", "failed"] = Field(default="all", description="Which run folders to keep.")
    scratch: InputPath | None = Field(
        default=None, description="Where runs that are not kept are made."
    )

    inputs: dict[RunFile, InputPath] = Field(
        default={}, description="Files that the model is given."
    )
    timeout: Duration | None = None
    ignore: tuple[str, ...] = Field(default=(), description="Files whose changes retire no runs.")

    ensemble: EnsembleSettings | None = None

    _folder: Path = PrivateAttr(default_factory=Path.cwd)

    @property
    def folder(self) -> Path:
        """The folder of the study file."""
        return self._folder

    @field_validator("command", mode="before")
    @classmethod
    def _not_one_string(cls, value: Any) -> Any:
        if isinstance(value, str):
            raise ValueError('no shell is used, so give a list, as ["./model.exe", "lnd_in"]')
        return value

    @field_validator("inputs", mode="before")
    @classmethod
    def _by_name(cls, value: Any) -> Any:
        if not isinstance(value, list | tuple):
            return value
        named = {Path(str(path)).name: path for path in value}
        if len(named) < len(value):
            raise ValueError('two inputs have one name; give a table, as { "name" = "path" }')
        return named

    @model_validator(mode="after")
    def _one_form(self, info: ValidationInfo) -> Self:
        forms = [form for form in _KEYS if getattr(self, form) is not None]
        if len(forms) != 1:
            raise ValueError("give exactly one of python, command and ensemble")
        if stray := sorted(self.model_fields_set - _KEYS[forms[0]] - _KEYS.keys()):
            raise ValueError(f"{stray[0]} has no meaning beside {forms[0]}; remove it")
        if self.command and not self.output:
            raise ValueError('a command needs its output, as { file = "out.csv", column = "LE" }')
        names = [*self.templates, *self.parameter_files, *self.inputs, *self.options]
        for given in names, [output.key for output in self.output]:
            if repeated := [name for name in given if given.count(name) > 1]:
                raise ValueError(f"the name {repeated[0]!r} is used twice; rename one")
        for name in names:
            if linked := [key for key in self.inputs if name.startswith(f"{key}/")]:
                raise ValueError(f"{name!r} lies in the input {linked[0]!r}, which all runs share")
        self._folder = study_folder(info).resolve()
        return self
