"""All the places where a command gets its parameters: templates, NetCDF files and arguments."""

from contextlib import suppress
from pathlib import Path

import numpy as np

from calibkit.arrays import Floats
from calibkit.errors import InputError
from calibkit.parameters import ParameterSpace
from calibkit.records import fingerprint
from calibkit.simulators.base import RunError
from calibkit.simulators.formats import FieldOverflowError
from calibkit.simulators.parameter_files import ParameterFile
from calibkit.simulators.settings import ModelSettings
from calibkit.simulators.templates import Field, Template

# Bytes that are not UTF-8, and line endings, reach the model as they were.
_CODEC = ("utf-8-sig", "surrogateescape")
_MAX_ROUNDING = 0.01
"""The share of the prior that rounding may move a value across."""


class ModelInputs:
    def __init__(self, settings: ModelSettings, space: ParameterSpace) -> None:
        self._space = space
        self._modes = {name: path.stat().st_mode for name, path in settings.templates.items()}
        self.templates = {
            name: Template(path.read_bytes().decode(*_CODEC), str(path), space)
            for name, path in settings.templates.items()
        }
        self._files = {
            name: ParameterFile(file, space) for name, file in settings.parameter_files.items()
        }
        self._words = [Template(word, "model.command", space) for word in settings.command or ()]
        self.fingerprint = fingerprint(
            settings.templates,
            {name: file.model_dump() for name, file in settings.parameter_files.items()},
        )
        self._fields: dict[str, list[Field]] = {name: [] for name in (*space.names, *space.fixed)}
        writers: list[Template | ParameterFile] = [*self.templates.values(), *self._words]
        for writer in [*writers, *self._files.values()]:
            for field in writer.fields:
                self._fields[field.name].append(field)
        self._check_fields()

    def as_written(self, x: Floats) -> Floats:
        pairs = zip(self._space.names, np.asarray(x, dtype=float).tolist(), strict=True)
        return np.array([self._rounded(name, value) for name, value in pairs])

    def write(self, x: Floats, folder: Path) -> list[str]:
        """Write the files for a point that `as_written` gave, and return the command's words."""
        values = dict(zip(self._space.names, x.tolist(), strict=True)) | self._space.fixed
        try:
            for name, template in self.templates.items():
                text = template.render(values).encode("utf-8", _CODEC[1])
                _write(folder / name, text).chmod(self._modes[name] & 0o777 | 0o600)
            for name, file in self._files.items():
                _write(folder / name, file.render(values))
            return [word.render(values) for word in self._words]
        except FieldOverflowError as error:
            raise RunError(f"{error}; widen the field") from None

    def _rounded(self, name: str, value: float) -> float:
        """Round until all of a parameter's fields hold the same number."""
        fields = self._fields[name]
        with suppress(FieldOverflowError):  # `write` fails the run
            for field in fields * len(fields):
                value = field.rounded(value)
        return value

    def _check_fields(self) -> None:
        space = self._space
        shares = np.linspace(1e-4, 1 - 1e-4, 38)
        for name, fields in self._fields.items():
            prior = space.priors[space.names.index(name)] if name in space.names else None
            if prior is not None and not fields:
                raise InputError(
                    f"the parameter {name!r} never reaches the model; put {{{{{name}}}}} in a "
                    "template or the command, set it in a parameter file, or remove it"
                )
            values = prior.quantile(shares) if prior is not None else np.array([space.fixed[name]])
            for field in fields:
                try:
                    written = np.array([field.rounded(value) for value in values.tolist()])
                except FieldOverflowError as error:
                    raise InputError(f"{field.place}: {name} = {error}; widen the field") from None
                if prior is None:
                    coarse = not np.allclose(written, values, rtol=1e-6, atol=0)
                else:
                    with np.errstate(all="ignore"):
                        moved = np.abs(prior.cdf(written) - shares)
                    coarse = not field.whole and not (moved < _MAX_ROUNDING).all()
                if coarse:
                    raise InputError(
                        f"{field.place}: the format has too few digits for {name!r}; give it more"
                    )


def _write(path: Path, content: bytes) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    return path
