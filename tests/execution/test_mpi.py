import os
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.execution import mpi_program
from tests.execution.processes import MPICH, finish, needs_mpich, start

pytestmark = needs_mpich
PROGRAM = (sys.executable, mpi_program.__file__)
OPEN_MPI = shutil.which("mpiexec.openmpi")
needs_open_mpi = pytest.mark.skipif(not OPEN_MPI, reason="Open MPI is not installed")
FAILURE = range(1, 256)
slow = pytest.mark.slow


@pytest.fixture(scope="module")
def serial():
    return mpi_program.draw(mpi_program.gaussian).values


@pytest.fixture(params=["mpich", pytest.param("openmpi", marks=[slow, needs_open_mpi])])
def mpiexec(request, monkeypatch):
    if request.param == "mpich":
        return MPICH
    use_open_mpi(monkeypatch)
    monkeypatch.setenv("MPI4PY_LIBMPI", "libmpi.so.40")
    monkeypatch.setenv("MPI4PY_MPIABI", "openmpi")
    return OPEN_MPI


def use_open_mpi(monkeypatch):
    monkeypatch.setenv("MPIEXEC", OPEN_MPI)
    for name in ("ALLOW_RUN_AS_ROOT", "ALLOW_RUN_AS_ROOT_CONFIRM", "MCA_rmaps_base_oversubscribe"):
        monkeypatch.setenv(f"OMPI_{name}", "1")
    monkeypatch.setenv("OMPI_MCA_btl", "self,vader")
    monkeypatch.setenv("OMPI_MCA_oob_tcp_if_include", "lo")


def test_ranks_serve_several_calls_with_the_serial_draws(mpiexec, serial):
    finish(start(mpiexec, "-n", 4, *PROGRAM, "library"))
    for name in ("first.npy", "draws.npy"):
        np.testing.assert_array_equal(np.load(name), serial)


@slow
def test_an_exception_ends_the_whole_job(mpiexec):
    output = finish(start(mpiexec, "-n", 3, *PROGRAM, "raise"), FAILURE)
    assert "ZeroDivisionError: in the model" in output
    assert "mpi_program.py" in output


@slow
def test_a_stopped_rank_is_done_without(mpiexec, serial):
    output = finish(start(mpiexec, "-n", 3, *PROGRAM, "SIGSTOP-rank"), 3)
    assert "execution.silence); its work was reassigned" in output
    np.testing.assert_array_equal(np.load("draws.npy"), serial)


@pytest.mark.parametrize(
    "fault",
    [
        "SIGKILL-rank",
        pytest.param("SIGSTOP-rank", marks=slow),
        pytest.param("SIGKILL-coordinator", marks=slow),
        pytest.param("SIGSTOP-coordinator", marks=slow),
    ],
)
def test_the_supervisor_restarts_dead_and_frozen_ranks(mpiexec, fault, serial):
    output = finish(start(*PROGRAM, fault, "--supervise"), 3)
    assert "all ranks were restarted" in output
    np.testing.assert_array_equal(np.load("draws.npy"), serial)


@slow
def test_sigterm_ends_the_job_with_a_checkpoint(mpiexec, serial):
    finish(start(mpiexec, "-n", 3, *PROGRAM, "SIGTERM-coordinator"), 4)
    finish(start(*PROGRAM, "none"), 3)
    np.testing.assert_array_equal(np.load("draws.npy"), serial)


@slow
@needs_open_mpi
def test_a_foreign_launcher_is_refused_before_anything_is_written(monkeypatch):
    use_open_mpi(monkeypatch)
    output = finish(start(OPEN_MPI, "-n", 2, *PROGRAM, "none"), FAILURE)
    assert "started 2 tasks, but MPI reports 1" in output
    assert [path.name for path in Path().iterdir()] == ["output.txt"]


def test_tasks_that_mpi_does_not_know_of_are_refused():
    environment = os.environ | {"SLURM_STEP_NUM_TASKS": "20"}
    output = finish(start(*PROGRAM, "none", env=environment), FAILURE)
    assert "started 20 tasks, but MPI reports 1" in output
