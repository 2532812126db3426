import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from calibkit.errors import InputError, PausedError
from calibkit.execution.runner import Runner
from calibkit.execution.settings import ExecutionSettings
from tests.execution import mpi_program
from tests.execution.processes import PATIENCE, lines, needs_mpich
from tests.execution.slurm_cluster import MAX_ARRAY, slurm_cluster
from tests.simulators.models import build, shell_model, values, write

slow = pytest.mark.slow


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with slurm_cluster(tmp_path_factory.mktemp("slurm")) as enter:
        yield enter


def put_on_path(monkeypatch, **scripts):
    for name, text in scripts.items():
        write(f"bin/{name}", f"#!/bin/sh\n{text}\n")
    monkeypatch.setenv("PATH", f"{Path('bin').resolve()}{os.pathsep}{os.environ['PATH']}")


@pytest.fixture
def slurm(cluster, monkeypatch):
    """Slurm's own commands, made to run on the cluster's network."""
    prefix = f"PATH='{os.environ['PATH']}' exec {' '.join(cluster)}"
    commands = ("sbatch", "squeue", "scontrol", "scancel", "srun")
    put_on_path(monkeypatch, **{name: f'{prefix} {name} "$@"' for name in commands})


def points(n):
    return np.c_[np.arange(n) / 256, np.ones(n)]


def run(simulator, n, wall_time=PATIENCE, **slurm):
    settings = ExecutionSettings(wall_time=wall_time, slurm={"poll": 0.5, **slurm})
    out = Path("out 100%j's")
    return Runner(simulator, None, out, settings, "slurm").run(points(n), "design")


@slow
def test_runs_outlive_the_command_and_each_is_made_once(slurm):
    gate = Path("gate").resolve()
    wait = f'until test -e "{gate}"; do sleep 0.1; done; test $a = 0.0 && exit $STATUS'
    simulator, n = shell_model(wait), 2 * MAX_ARRAY + 1
    for _ in range(2):
        with pytest.raises(PausedError):
            run(simulator, n, wall_time=3, setup=["export STATUS=5"])
    gate.touch()
    results = run(simulator, n, setup=["export STATUS=5"])
    assert results[0].reason == "the command exited with status 5"
    assert [values(r.outputs) for r in results[1:]] == points(n)[1:].tolist()
    assert len(lines("calls.log")) == n
    assert len(list(Path().glob("out*/runs/*/slurm/*.runs"))) == 3


@slow
def test_a_cancelled_job_is_submitted_again(slurm):
    once = f'mkdir "{Path("once").resolve()}" && scancel $SLURM_JOB_ID && sleep 600'
    assert values(run(shell_model(once), 1)[0].outputs) == [0, 1]
    assert len(lines("calls.log")) == 2


@slow
def test_a_python_model_runs_as_jobs(slurm):
    write("study/model.py", "def f(p):\n    return [1 / p['a']]")
    failed, good = run(build(python="model.py:f"), 2, max_queued=1)
    assert "ZeroDivisionError" in failed.reason
    assert values(good.outputs) == [256]


@slow
def test_a_refusal_is_an_error(slurm):
    with pytest.raises(InputError, match=r"Slurm refused the job: .*partition"):
        run(shell_model(), 2, options=["--partition=nowhere"])


@slow
@needs_mpich
def test_srun(slurm):
    def srun(*options):
        command = ["srun", *options, "-K1", "-n3", sys.executable, mpi_program.__file__, "library"]
        return subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE)

    assert "started 3 tasks, but MPI reports 1" in srun("--mpi=none").stderr
    assert srun("--mpi=pmi2").returncode == 0
    expected = mpi_program.draw(mpi_program.gaussian).values
    np.testing.assert_array_equal(np.load("draws.npy"), expected)


@pytest.mark.parametrize(
    ("n", "stated", "real"), [pytest.param(2500, 1001, 1001, marks=slow), (9, 1001, 4)]
)
def test_arrays_are_split_to_a_sites_stated_and_unstated_limits(n, stated, real, monkeypatch):
    sbatch = f"""
    for word; do case $word in --array=*) last=${{word#*-*-*-}};; esac; done
    test $last -ge {real} && echo 'sbatch: error: QOSMaxSubmitJobPerUserLimit' >&2 && exit 1
    echo $last >> arrays
    for task in $(seq 0 $last); do SLURM_ARRAY_TASK_ID=$task sh "$word"; done
    """
    put_on_path(monkeypatch, sbatch=sbatch, squeue="", scontrol=f"echo MaxArraySize = {stated}")
    assert [values(r.outputs) for r in run(shell_model(), n)] == points(n).tolist()
    assert len(lines("calls.log")) == n
    assert len(lines("arrays")) == 3
