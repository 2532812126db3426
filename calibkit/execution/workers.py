"""A set of workers, whatever carries their messages, with the faults that they have had."""

import os
from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from contextlib import contextmanager
from numbers import Integral
from pathlib import Path
from typing import Literal, TypeAlias

from calibkit.errors import InputError, PausedError
from calibkit.execution.settings import ExecutionSettings
from calibkit.execution.stopping import Stop
from calibkit.execution.transports import ExecutorSlots, InProcess, LocalProcesses, Transport
from calibkit.simulators.base import is_disk_full
from calibkit.storage.faults import FaultLog

WorkerChoice: TypeAlias = "int | Executor | Literal['mpi'] | Workers | None"


class Workers:
    """Made by `open_workers`, and given work through a `Dispatch`."""

    def __init__(
        self, transport: Transport, settings: ExecutionSettings, stop: Stop, log: FaultLog
    ) -> None:
        self.transport = transport
        self.settings = settings
        self.stop = stop
        self.log = log
        self.loaded: set[tuple[int, str]] = set()
        """Which worker has been sent which function."""
        self.frozen: set[int] = set()
        self.at_close: set[Callable[[], None]] = set()

    @property
    def size(self) -> int:
        return self.transport.size

    @property
    def faults(self) -> list[str]:
        """Lost, frozen and lagging workers, in plain words."""
        return self.log.lines()

    def check_stop(self) -> None:
        """Raise PausedError if the wall time is over."""
        self.stop.check()

    def in_process(self) -> "Workers":
        """This process alone, under the same wall time: for work too cheap to send anywhere."""
        return Workers(InProcess(self.stop), self.settings, self.stop, self.log)

    def go_local(self, size: int) -> None:
        """Change to local processes."""
        self.transport.close()
        self.transport = LocalProcesses(min(size, os.cpu_count() or 1), self.settings.threads)
        self.loaded.clear()


@contextmanager
def open_workers(
    workers: WorkerChoice, settings: ExecutionSettings | None = None, folder: Path | None = None
) -> Iterator[Workers]:
    """Workers for simulator runs and likelihoods. None is left running on exit.

    Parameters
    ----------
    workers
        None for this process; a number of child processes; an Executor, which stays open;
        "mpi" for the other ranks of the job, on which this call serves and never returns; or
        Workers that are open already.
    folder
        Where faults are logged, so that they outlast a restart.
    """
    if isinstance(workers, Workers):
        yield workers
        return
    settings = settings or ExecutionSettings()
    stop = Stop(settings.wall_time)
    opened = Workers(_transport(workers, settings, stop), settings, stop, FaultLog(folder))
    try:
        with stop.listening():
            yield opened
    except OSError as error:
        if not is_disk_full(error):
            raise
        raise PausedError(
            "the disk is full; free some space and repeat the command to go on from what was saved"
        ) from error
    finally:
        opened.transport.close()
        for action in opened.at_close:
            action()


def _transport(workers: object, settings: ExecutionSettings, stop: Stop) -> Transport:
    if workers is None:
        return InProcess(stop)
    if workers == "mpi":
        from calibkit.execution.launch import join_ranks

        return join_ranks(settings)
    if isinstance(workers, Integral) and int(workers) > 0:
        return LocalProcesses(int(workers), settings.threads)
    if isinstance(workers, Executor):
        size = settings.workers if "workers" in settings.model_fields_set else None
        return ExecutorSlots(workers, size, settings.threads)
    raise InputError(
        f'workers must be a positive whole number, an Executor, "mpi" or None; got {workers!r}'
    )
