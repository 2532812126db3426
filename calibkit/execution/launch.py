"""Life under mpiexec or srun: who coordinates, who serves, and how the whole job ends."""

import atexit
import os
import signal
import sys
import traceback
from collections.abc import Callable
from contextlib import nullcontext
from functools import cache, partial
from typing import TYPE_CHECKING, NoReturn

from calibkit.errors import InputError
from calibkit.execution.stopping import Stop
from calibkit.execution.supervisor import Link

if TYPE_CHECKING:
    from mpi4py.MPI import Intracomm

    from calibkit.execution.mpi import Ranks
    from calibkit.execution.settings import ExecutionSettings
    from calibkit.execution.transports import Transport

# In order of trust: an mpiexec within Slurm uses srun, with one task for each node.
_SIZE_VARIABLES = ("OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS")
_RELEASE_SECONDS = 5.0


def launched_ranks() -> int:
    """How many copies of this program a launcher started; 0 unless there are several."""
    size = next((int(os.environ[name]) for name in _SIZE_VARIABLES if name in os.environ), 0)
    return size if size > 1 else 0


def run_on_ranks(main: Callable[[], int]) -> int:
    """Call `main`, which returns an exit status: under a launcher, on rank 0 alone."""
    if not launched_ranks():
        return main()
    ranks, link = _coordinate(), Link.inherited()
    assert ranks is not None
    atexit.unregister(_release_at_exit)
    status = 1
    try:
        with link.beating() if link else nullcontext():
            status = main()
    except Exception:
        traceback.print_exc()
    finally:
        if link:
            link.report_exit(status, Stop.ever_signalled)
        _release(ranks, status)
    return status


def join_ranks(settings: "ExecutionSettings") -> "Transport":
    """On rank 0, the other ranks as workers; or a local process, if there are none."""
    from calibkit.execution.transports import LocalProcesses

    if (ranks := _coordinate()) is None:
        return LocalProcesses(1, settings.threads)
    ranks.configure(settings)
    return ranks


@cache
def _coordinate() -> "Ranks | None":
    """Returns on rank 0 only. The others serve, and then exit."""
    world = _start_mpi()
    from calibkit.execution import mpi

    if world.size == 1:
        return None
    if world.rank == 0:
        ranks = mpi.Ranks(partial(_abort, 1) if Link.inherited() else None)
        atexit.register(_release_at_exit, ranks)
        return ranks
    # Rank 0 gets these signals too, and ends the job in good order.
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: None)
    try:
        mpi.serve()
    except BaseException:
        traceback.print_exc()
        _abort(1)
    raise SystemExit(0)


def _start_mpi() -> "Intracomm":
    import mpi4py

    mpi4py.rc(initialize=False, finalize=True)
    try:
        from mpi4py import MPI
    except (ImportError, RuntimeError) as error:
        raise InputError(
            "no MPI library was found; load your site's MPI module, or install calibkit[mpich] "
            f"({str(error).splitlines()[0]})"
        ) from None
    vendor = MPI.get_vendor()[0]
    # Under Open MPI's launcher, other libraries abort on starting with no hint of the cause.
    foreign = _SIZE_VARIABLES[0] in os.environ and vendor != "Open MPI"
    if not foreign and not MPI.Is_initialized():
        MPI.Init_thread(MPI.THREAD_FUNNELED)
    size = 1 if foreign else MPI.COMM_WORLD.size
    if foreign or launched_ranks() not in (0, size):
        raise InputError(
            f"the launcher started {launched_ranks() or 1} tasks, but MPI reports {size}, so the "
            f"launcher does not belong to the MPI library in use ({vendor}); use that library's "
            "mpiexec, or srun --mpi=pmi2 or --mpi=pmix"
        )
    return MPI.COMM_WORLD


def _release_at_exit(ranks: "Ranks") -> None:
    _release(ranks, int(hasattr(sys, "last_value")))


def _release(ranks: "Ranks", status: int) -> None:
    if not ranks.release(_RELEASE_SECONDS):
        _abort(status)


def _abort(status: int) -> NoReturn:
    from mpi4py import MPI

    sys.stdout.flush()
    sys.stderr.flush()
    MPI.COMM_WORLD.Abort(status)
