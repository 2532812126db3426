"""Python callables in other processes: sending them there, and knowing them again."""

import hashlib
import io
import marshal
import pickle
import sys
import types
from pathlib import Path
from typing import Any

import cloudpickle

from calibkit.records import fingerprint
from calibkit.simulators.dependencies import is_users_file


def dumps(value: Any) -> bytes:
    """A pickle of anything, closures included."""
    buffer = io.BytesIO()
    _Sender(buffer).dump(value)
    return buffer.getvalue()


class _Sender(cloudpickle.Pickler):
    """Keeps the file names of code, which cloudpickle drops and tracebacks need."""

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, types.CodeType):
            return marshal.loads, (marshal.dumps(value),)
        return super().reducer_override(value)


def hash_callable(function: Any) -> str:
    """A hash of a callable's code and of the values that it refers to, but not of its position."""
    digest = hashlib.sha256()
    _Hasher(types.SimpleNamespace(write=digest.update), set()).dump(function)
    return digest.hexdigest()


class _Hasher(cloudpickle.Pickler):
    """Pickles the user's code by content, where pickle would give a name or line numbers."""

    def __init__(self, sink: Any, seen: set[int]) -> None:
        super().__init__(sink, pickle.HIGHEST_PROTOCOL)
        self._sink, self._seen = sink, seen

    def persistent_id(self, value: Any) -> str | None:
        if isinstance(value, set | frozenset):  # whose order differs between processes
            return repr(sorted(map(repr, value)))
        if not isinstance(value, types.FunctionType | types.CodeType | types.ModuleType | type):
            return None
        if id(value) not in self._seen:
            self._seen.add(id(value))
            _Hasher(self._sink, self._seen).dump(_content(value))
        return getattr(value, "__name__", "code")


def _content(value: Any) -> Any:
    if isinstance(value, types.CodeType):
        return value.co_code, value.co_names, value.co_consts
    module = value if isinstance(value, types.ModuleType) else sys.modules.get(value.__module__)
    file = Path(getattr(module, "__file__", None) or "").resolve()
    installed = module is not None and module.__name__ != "__main__"
    if installed and not is_users_file(file, Path.cwd()):
        # A library's closure, such as a decorator's, may hold the user's function.
        return [cell.cell_contents for cell in getattr(value, "__closure__", None) or ()]
    if isinstance(value, types.ModuleType):
        return fingerprint(file) if file.is_file() else None
    if isinstance(value, type):
        members = [(name, m) for name, m in vars(value).items() if not name.startswith("_abc")]
        return value.__bases__, [(name, m) for name, m in members if name != "__firstlineno__"]
    used = {name: value.__globals__.get(name) for name in sorted(_names(value.__code__))}
    cells = [cell.cell_contents for cell in value.__closure__ or ()]
    return value.__code__, value.__defaults__, value.__kwdefaults__, cells, used


def _names(code: types.CodeType) -> set[str]:
    inner = (
        _names(constant) for constant in code.co_consts if isinstance(constant, types.CodeType)
    )
    return set(code.co_names).union(*inner)
