"""Faults, met through the real command."""

import json
import shlex
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from benchmarks import kills
from calibkit.execution.status import status
from tests.execution.processes import MPICH, finish, needs_mpich, start, wait_until

pytestmark = pytest.mark.slow
CALIBKIT = (sys.executable, "-m", "calibkit")
RAW = '[surrogate]\nkind = "none"\n[sampler]\ntarget_ess = 100\n'
FINISHED = (0, 3)


@pytest.fixture(scope="module")
def uninterrupted(tmp_path_factory):
    return kills.uninterrupted(tmp_path_factory.mktemp("whole"))


def once(action, after=5):
    """A line of the model that acts on one call."""
    calls = 'len(open("calls.log").readlines())'
    claim = 'not os.path.exists("happened") and open("happened", "w")'
    return f"import os, psutil, ctypes\n    if {calls} > {after} and {claim}: {action}"


def summary(folder):
    return (folder / "out" / "summary.json").read_text()


def test_kill_9_in_every_stage(uninterrupted, tmp_path):
    expected, durations = uninterrupted
    hits, redone = kills.interrupted(tmp_path, durations, np.random.default_rng(1))
    assert hits
    assert redone == 0
    np.testing.assert_array_equal(kills.draws(tmp_path), expected)


def test_raw_sampling_survives_sigterm_and_kill_9_while_status_is_polled(tmp_path):
    whole, broken = tmp_path / "whole", tmp_path / "broken"
    finish(start(*kills.write_study(whole, 0, tables=RAW)), FINISHED)
    total, command = len(kills.calls(whole)), kills.write_study(broken, 3e-4, tables=RAW)
    for share, number, code in [(0.2, signal.SIGKILL, -9), (0.5, signal.SIGTERM, 1)]:
        process = start(*command, "--workers", 2)
        wait_until(lambda n=share * total: status(broken / "out") and len(kills.calls(broken)) > n)
        process.send_signal(number)
        output = finish(process, code)
    assert "paused: stopped by SIGTERM" in output
    finish(start(*command), FINISHED)
    np.testing.assert_array_equal(kills.draws(broken), kills.draws(whole))
    assert len(kills.calls(broken)) <= total + 2 * 3 * 70  # the blocks that were under way


def test_a_second_run_is_refused_and_a_kill_takes_the_model_along(tmp_path):
    command = kills.write_study(tmp_path, 0, once('os.system("sleep 600")', after=0))
    first = start(*command)
    wait_until(Path("happened").exists)
    second = subprocess.run(command, capture_output=True, text=True)
    first.kill()
    first.wait()
    assert second.returncode == 2
    assert f"in use by process {first.pid}" in second.stderr


def test_a_segfault_and_a_hang_are_survived_and_reported(tmp_path):
    hang = once("time.sleep(600)", after=6).replace("happened", "hung")
    command = kills.write_study(tmp_path, 0, f"{once('ctypes.memset(0, 0, 1)', 3)}\n    {hang}")
    study = Path("study.toml")
    study.write_text(study.read_text().replace("[model]", '[model]\ntimeout = "2s"'))
    finish(start(*command), FINISHED)
    assert json.loads(summary(tmp_path))["failed_runs"] == 2
    assert "Segmentation fault" in summary(tmp_path)
    assert "model.timeout" in summary(tmp_path)


@needs_mpich
@pytest.mark.parametrize("name", ["kill", "suspend"])
def test_a_killed_or_stopped_rank_is_respawned(name, uninterrupted, tmp_path):
    fault = once(f"psutil.Process().parent().{name}()")
    command = kills.write_study(tmp_path, 0, fault, '[execution]\nsilence = "4s"\n')
    finish(start(*command, "--mpi", 3))
    np.testing.assert_array_equal(kills.draws(tmp_path), uninterrupted[0])
    assert "all ranks were restarted" in summary(tmp_path)


@needs_mpich
@pytest.mark.parametrize("launcher", ["mpiexec", "supervisor"])
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_signal_to_the_launcher_leaves_nothing_running(launcher, number, tmp_path):
    command = kills.write_study(tmp_path, 600)
    words = [MPICH, "-n", 3, *command] if launcher == "mpiexec" else [*command, "--mpi", 3]
    process = start(*words)
    wait_until(lambda: kills.calls(tmp_path))
    process.send_signal(number)
    finish(process, -9 if number == signal.SIGKILL else range(1, 256))
    wait_until(lambda: not status(tmp_path / "out")["running"])
    assert status(tmp_path / "out")["failed"] == 0


def test_a_full_disk_stops_cleanly_and_loses_nothing(uninterrupted, tmp_path):
    Path("out").mkdir()
    mount = ["unshare", "-rm", "sh", "-c"]
    probe = [*mount, "mount -t tmpfs disk out"]
    if not shutil.which("unshare") or subprocess.run(probe).returncode:
        pytest.skip("cannot mount a small file system")
    run = shlex.join(kills.write_study(tmp_path, 0))
    script = f"""
    mount -t tmpfs -o size=4k disk out
    for size in 4k 48k 200k 20m; do mount -o remount,size=$size out; {run}; echo "status $?"; done
    mkdir -p copy/out; cp out/posterior.nc copy/out
    """
    output = finish(start(*mount, script))
    assert [line[7:] for line in output.splitlines() if line[:7] == "status "] == list("1110")
    assert output.count("the disk is full") == 3
    assert "Traceback" not in output
    np.testing.assert_array_equal(kills.draws(tmp_path / "copy"), uninterrupted[0])
    assert len(kills.calls(tmp_path)) <= len(set(kills.calls(tmp_path))) + 2


@pytest.mark.skipif(not shutil.which("gfortran"), reason="gfortran is not installed")
def test_the_fortran_workflow_offline_matches_a_fit_of_the_program_itself(repository):
    from scipy.optimize import least_squares

    from calibkit.pipeline.study import load_study
    from calibkit.simulators.build import build_simulator

    shutil.copytree(repository / "workflows" / "fortran_column", ".", dirs_exist_ok=True)
    subprocess.run(["gfortran", "-O2", "column.f90", "-o", "column.exe"], check=True)
    while "No more runs" not in finish(start(*CALIBKIT, "export", "study.toml")):
        subprocess.run(["sh", "out/bundle/run_all.sh"], check=True)
        finish(start(*CALIBKIT, "import", "study.toml"))
    finish(start(*CALIBKIT, "run", "study.toml"))
    assert not list(Path("out/runs").glob("*/run-*"))
    found = json.loads(summary(Path()))["parameters"]

    study = load_study(Path("study.toml"))
    space = study.space()
    simulator = build_simulator(study.model, space)
    probes = np.genfromtxt("probes.csv", delimiter=",", names=True)

    def residuals(x):
        return np.concatenate(
            [
                (output.values[30::4] - probes[name]) / found[f"noise_sd_{name}"]["q50"]
                for name, output in simulator(x).items()
            ]
        )

    fit = least_squares(residuals, space.default, bounds=space.bounds, diff_step=1e-3)
    sds = np.sqrt(np.linalg.inv(fit.jac.T @ fit.jac).diagonal())
    for name, best, sd in zip(space.names, fit.x, sds, strict=True):
        assert abs(found[name]["q50"] - best) < 0.3 * sd
        assert found[name]["sd"] == pytest.approx(sd, rel=0.15)
