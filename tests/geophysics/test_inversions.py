"""Reduced inversions, from the workflows' own study files."""

import shutil
import subprocess
import sys

import numpy as np
import pytest

import calibkit as ck

pytestmark = pytest.mark.slow
pytest.importorskip("numba")

RADAR, RESERVOIR = "gpr_soil_moisture", "gas_reservoir"


@pytest.fixture
def calibkit_run(repository, tmp_path):
    """Run a study with additions to its [sampler] table, and return the results' folder."""

    def run(workflow, study, sampler, *arguments, status=0):
        folder = tmp_path / workflow
        ignored = shutil.ignore_patterns("out")
        shutil.copytree(
            repository / "workflows" / workflow, folder, ignore=ignored, dirs_exist_ok=True
        )
        text = (folder / study).read_text()
        text += "" if "[sampler]" in text else "[sampler]\n"
        (folder / study).write_text(text.replace("[sampler]", f"[sampler]\n{sampler}"))
        command = [
            sys.executable,
            "-m",
            "calibkit",
            "run",
            folder / study,
            "--out",
            tmp_path / "out",
        ]
        done = subprocess.run([*command, *arguments], capture_output=True, text=True)
        assert done.returncode == status, done.stdout + done.stderr
        assert (tmp_path / "out" / "report.pdf").exists()
        return tmp_path / "out"

    return run


def assert_recovers(folder, truth):
    result = ck.load_calibration(folder)
    draws = result.draws.pooled
    z = (draws.mean(axis=0) - np.hstack(list(truth.values()))) / draws.std(axis=0)
    assert np.abs(z).max() < 4
    assert result.draws.rhat.max() < 1.01
    assert result.draws.ess.min() >= 400
    return result


def test_radar_on_the_raw_simulator_under_mpi(calibkit_run, workflow_module):
    folder = calibkit_run(RADAR, "study.toml", "target_ess = 400", "--mpi", "3")
    assert assert_recovers(folder, workflow_module(RADAR, "synthetic").TRUTH).n_runs <= 100_000


def test_radar_in_exact_mode(calibkit_run, workflow_module):
    folder = calibkit_run(RADAR, "exact.toml", "target_ess = 400")
    assert assert_recovers(folder, workflow_module(RADAR, "synthetic").TRUTH).n_runs <= 5000


def test_joint_reservoir_inversion(calibkit_run, workflow_module):
    truth = workflow_module(RESERVOIR, "twin").TRUTH
    assert_recovers(calibkit_run(RESERVOIR, "study.toml", "target_ess = 400"), truth)


@pytest.mark.parametrize(
    ("workflow", "study"),
    [(RADAR, "simulated.toml"), (RADAR, "pilots24.toml"), (RESERVOIR, "seismic.toml")],
)
def test_a_study_cut_short_is_reported_as_not_reliable(calibkit_run, workflow, study):
    calibkit_run(workflow, study, "max_evaluations = 3000", status=3)


def test_arrenaes_predicts_held_out_paths(calibkit_run, workflow_module, external_data, tmp_path):
    table = tmp_path / RADAR / "out" / "arrenaes.csv"
    table.parent.mkdir(parents=True)
    workflow_module(RADAR, "arrenaes").write_rays(
        external_data("gpr_arrenaes/AM13_data.eas"), table
    )
    rays = np.loadtxt(table, delimiter=",", skiprows=1)
    fitted, tested = ({tuple(ray) for ray in rays[rays[:, 3] == flag, :2]} for flag in (0, 1))
    assert (len(fitted), len(tested), len(fitted & tested)) == (489, 122, 0)
    result = ck.load_calibration(calibkit_run(RADAR, "arrenaes.toml", "target_ess = 400"))
    posterior, prior = (result.predictive[name].held_out for name in ("posterior", "prior"))
    assert posterior.crps < prior.crps / 2
    assert abs(posterior.coverage - 0.9) < 3 * np.sqrt(0.9 * 0.1 / posterior.n_effective)
