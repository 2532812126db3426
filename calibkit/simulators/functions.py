"""A function that a study file names as "model.py:simulate"."""

import importlib
import sys
import traceback
import types
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import ValidationInfo
from pydantic_core import core_schema

from calibkit.errors import InputError
from calibkit.settings import study_folder
from calibkit.simulators.dependencies import is_users_file

_sibling_modules: set[str] = set()


@dataclass(frozen=True)
class PythonFunction:
    """The type of such a key in a `Section`."""

    file: Path
    name: str
    source: bytes = field(repr=False)
    """Workers get the text, so that editing the file cannot change a calibration midway."""

    def __str__(self) -> str:
        return f"{self.file}:{self.name}"

    def load(self) -> Callable[..., Any]:
        """Run the file, with its folder first on the import path."""
        function = getattr(_import_file(self.file, self.source), self.name, None)
        if not callable(function):
            raise InputError(f"{self.file} defines no function {self.name!r}")
        return function

    @classmethod
    def __get_pydantic_core_schema__(cls, source: Any, handler: Any) -> core_schema.CoreSchema:
        return core_schema.with_info_plain_validator_function(
            cls._parse, serialization=core_schema.to_string_ser_schema(when_used="unless-none")
        )

    @classmethod
    def _parse(cls, value: Any, info: ValidationInfo) -> "PythonFunction":
        file, _, name = str(value).rpartition(":")
        if not file or not name.isidentifier():
            raise ValueError(f'{value!r} must name a file and a function, as "model.py:simulate"')
        path = (study_folder(info) / Path(file).expanduser()).resolve()
        if not path.is_file():
            raise ValueError(f"{path} does not exist; paths are relative to the study file")
        return cls(path, name, path.read_bytes())


def describe_exception(error: BaseException, base: Path) -> str:
    """The exception, and the innermost line of the user's code that it passed through."""
    places = [(f.f_code.co_filename, line) for f, line in traceback.walk_tb(error.__traceback__)]
    own = [place for place in places if is_users_file(Path(place[0]).resolve(), base)]
    file, line = (own or places)[-1]
    if isinstance(error, SyntaxError) and error.filename and error.lineno:
        return f"SyntaxError: {error.msg} ({error.filename}, line {error.lineno})"
    return f"{type(error).__name__}: {error} ({file}, line {line})"


def _import_file(path: Path, source: bytes) -> types.ModuleType:
    # Another study in this process may have had siblings of the same names.
    while _sibling_modules:
        sys.modules.pop(_sibling_modules.pop(), None)
    importlib.invalidate_caches()
    folder = str(path.parent)
    sys.path[:] = [folder, *(entry for entry in sys.path if entry != folder)]
    known = set(sys.modules)
    # Under its own name, the model's file can be imported by processes that it starts.
    taken = path.stem in known or path.stem in sys.stdlib_module_names
    module = types.ModuleType(f"calibkit_model_{path.stem}" if taken else path.stem)
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    # Cached bytecode would hide an edit made within the same second.
    setting, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    try:
        exec(compile(source, path, "exec"), vars(module))
    except (Exception, SystemExit) as error:
        raise InputError(
            f"importing {path.name} failed: {describe_exception(error, path.parent)}"
        ) from None
    finally:
        sys.dont_write_bytecode = setting
        for name in sys.modules.keys() - known:
            file = Path(getattr(sys.modules[name], "__file__", None) or "/")
            if file.is_relative_to(folder) and is_users_file(file, path.parent):
                _sibling_modules.add(name)
    return module
