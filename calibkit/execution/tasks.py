"""What passes between the coordinator and a worker, and what a worker does with it."""

import pickle
import signal
import time
import traceback
import uuid
from collections.abc import Callable
from functools import cached_property
from typing import Any, Literal, NamedTuple

from calibkit.errors import InputError
from calibkit.simulators.base import RunError, RunKilledError
from calibkit.simulators.pickling import dumps


class Parcel:
    """A function that is pickled once, and unpickled only by the process that calls it."""

    def __init__(self, function: Callable[[Any], Any]) -> None:
        self.token = uuid.uuid4().hex
        self.function = function

    @cached_property
    def function(self) -> Callable[[Any], Any]:
        return pickle.loads(self.payload)

    @cached_property
    def payload(self) -> bytes:
        try:
            return dumps(self.function)
        except (TypeError, pickle.PicklingError) as error:
            raise InputError(
                f"the model cannot be sent to workers ({error}); open files, locks and "
                "connections inside the function, or run without workers"
            ) from None

    def __getstate__(self) -> dict[str, Any]:
        return {"token": self.token, "payload": self.payload}


class Task(NamedTuple):
    number: int
    token: str
    parcel: Parcel | None
    """None if the worker should have the function already."""
    argument: Any
    timeout: float | None


Kind = Literal[
    "done",
    "failed",  # the function raised RunError
    "crashed",  # it took its process down
    "timeout",
    "raised",  # any other exception, which is the value, pickled
    "lost",  # the process was killed or stopped from outside
    "frozen",  # the worker no longer answers
    "alive",  # it answers again
    "unloaded",  # it lacks the function
]


class Outcome(NamedTuple):
    number: int
    kind: Kind
    value: Any = None
    reason: str = ""
    seconds: float = 0.0


_MAX_FUNCTIONS = 4
_functions: dict[str, Callable[[Any], Any]] = {}


def perform(task: Task) -> Outcome:
    """Do a task on a worker."""
    try:
        function = _functions.get(task.token)
        if function is None:
            if task.parcel is None:
                return Outcome(task.number, "unloaded")
            function = _functions[task.token] = task.parcel.function
            for token in list(_functions)[:-_MAX_FUNCTIONS]:
                _functions.pop(token, None)
        return call(function, task)
    except Exception as error:
        return Outcome(task.number, "raised", _pickled(error))


def call(function: Callable[[Any], Any], task: Task) -> Outcome:
    """Time one call. A task with a timeout must be in a process of its own."""
    start = time.perf_counter()
    try:
        if task.timeout:
            # Unhandled, the alarm ends the process even while compiled code holds the interpreter.
            signal.setitimer(signal.ITIMER_REAL, task.timeout)
        value = function(task.argument)
    except RunError as error:
        kind: Kind = "lost" if isinstance(error, RunKilledError) else "failed"
        return Outcome(task.number, kind, None, str(error), time.perf_counter() - start)
    finally:
        if task.timeout:
            signal.setitimer(signal.ITIMER_REAL, 0)
    return Outcome(task.number, "done", value, "", time.perf_counter() - start)


def _pickled(error: Exception) -> bytes:
    note = "On a worker:\n" + "".join(traceback.format_exception(error)).rstrip()
    try:
        copy = pickle.loads(dumps(error))
    except Exception:
        copy = RuntimeError(f"{type(error).__name__}: {error}")
    copy.add_note(note)
    return dumps(copy)
