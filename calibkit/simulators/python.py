"""Models that are Python functions."""

import inspect
import pickle
import sys
import threading
from abc import abstractmethod
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, chdir, nullcontext, suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from calibkit.arrays import Floats
from calibkit.errors import InputError, PausedError
from calibkit.observations import as_outputs
from calibkit.parameters import ParameterSpace
from calibkit.records import fingerprint
from calibkit.series import Outputs
from calibkit.simulators.base import RunError, Simulator, is_disk_full, layout_hash
from calibkit.simulators.dependencies import is_users_file, noting_reads
from calibkit.simulators.folders import hash_contents
from calibkit.simulators.functions import PythonFunction, describe_exception
from calibkit.simulators.pickling import dumps, hash_callable

JOB_FILE = "job.pickle"
RESULT_FILE = "result.h5"
_first_states: dict[str, str] = {}


class PythonSimulator(Simulator):
    def __init__(self, space: ParameterSpace, base: Path, timeout: float | None) -> None:
        self.space = space
        self.base = base
        self.timeout = self.job_timeout = timeout
        self._read: set[Path] = set()

    @abstractmethod
    def _evaluate(self, x: Floats) -> Any: ...

    def __call__(self, x: Floats) -> Outputs:
        try:
            result = self._evaluate(x)
        except (Exception, SystemExit) as error:
            if isinstance(error, PausedError) or is_disk_full(error):
                raise
            raise RunError(describe_exception(error, self.base)) from error
        try:
            return as_outputs(result)
        except InputError as error:
            raise RunError(str(error)) from None

    def run_in(self, x: Floats, folder: Path) -> Outputs:
        with noting_reads(self._read, self.base):
            return self(x)

    def files_read(self) -> set[Path]:
        found = set(self._read)
        self._read -= found
        return self.without_ignored(found)

    def prepare(self, x: Floats, folder: Path, copies: Path | None = None) -> list[str]:
        (folder / JOB_FILE).write_bytes(dumps((self, x)))
        return [sys.executable, "-m", "calibkit.simulators.job"]

    def collect(self, folder: Path) -> Outputs:
        from calibkit.simulators.job import read_result

        result = read_result(folder)
        self._read.update(map(Path, result.files_read))
        if result.outputs is None:
            raise RunError(result.reason)
        return result.outputs


class FunctionSimulator(PythonSimulator):
    """A callable that takes the free parameters as a (d,) array."""

    def __init__(
        self, function: Callable[[Floats], Any], space: ParameterSpace, timeout: float | None = None
    ) -> None:
        super().__init__(space, Path.cwd(), timeout)
        self.function = function

    def _evaluate(self, x: Floats) -> Any:
        return self.function(np.array(x, dtype=float))  # a copy, which the model may change

    @cached_property
    def setup(self) -> str:
        state = self._state()
        return _first_states.get(state, state)

    def after_use(self) -> None:
        # What a function did to itself, such as counting calls, makes it no other model.
        with suppress(InputError):
            _first_states[self._state()] = self.setup

    def _state(self) -> str:
        try:
            return fingerprint(hash_callable(self.function), layout_hash(self.space))
        except (TypeError, ValueError, pickle.PicklingError) as error:
            raise InputError(
                f"stored runs cannot be matched to this model, since it refers to something that "
                f"cannot be hashed ({error}); create that object inside the function"
            ) from None


class FileSimulator(PythonSimulator):
    """A study's "model.py:function", called in the study's folder with a dict of parameters."""

    def __init__(
        self,
        function: PythonFunction,
        keywords: Mapping[str, Any],
        space: ParameterSpace,
        base: Path,
        timeout: float | None,
    ) -> None:
        super().__init__(space, base, timeout)
        self._named, self._keywords = function, keywords
        self._load()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_function": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._load()  # now, so that it counts neither in a run's time nor against its timeout

    @cached_property
    def setup(self) -> str:
        keywords = {
            key: hash_contents(value) if isinstance(value, Path) else value
            for key, value in self._keywords.items()
        }
        return fingerprint(self._named.source, self._named.name, keywords, layout_hash(self.space))

    def _load(self) -> None:
        with self._in_study_folder(), noting_reads(self._read, self.base):
            self._function = self._named.load()
        # A module that this process had imported before is not read again, and so is not seen.
        for value in getattr(self._function, "__globals__", {}).values():
            file = Path(getattr(inspect.getmodule(value), "__file__", None) or "/").resolve()
            if file != self._named.file and is_users_file(file, self.base):
                self._read.add(file)

    def _evaluate(self, x: Floats) -> Any:
        with self._in_study_folder():
            return self._function(self.space.as_dict(x), **self._keywords)

    def _in_study_folder(self) -> AbstractContextManager[None]:
        # Threads share one working folder, so only the main one may change it.
        alone = threading.current_thread() is threading.main_thread()
        return chdir(self.base) if alone else nullcontext()
