import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import calibkit as ck
from tests.workflows.loading import WORKFLOWS, load

FOLDER = WORKFLOWS / "flux_tower"
TWIN = WORKFLOWS.parent / "data" / "flux_twin"
land = load("flux_tower/land.py")


@pytest.fixture(scope="module")
def forcing():
    weather = pd.read_csv(TWIN / "weather.csv", index_col=0, parse_dates=True, date_format="%Y%m%d")
    return land.prepare(weather, [3.0] * 12, 0.02)


def test_evaporation_falls_with_drainage_and_never_exceeds_the_rain(forcing):
    evaporation = [
        land.latent_heat(forcing, 1.0, qdm, 50.0, 0.2).mean() / land.WATTS_PER_MM_DAY
        for qdm in np.geomspace(1e-6, 1e-2, 5)
    ]
    assert np.all(np.diff([np.mean(forcing.rain), *evaporation, 0]) < 0)


def test_the_twin_data_are_what_their_script_makes(tmp_path):
    subprocess.run([sys.executable, TWIN / "make.py", tmp_path], check=True)
    for name in ("weather.csv", "tower.csv", "truth.json"):
        assert (tmp_path / name).read_text() == (TWIN / name).read_text()


def test_the_twin_experiment_recovers_its_truth(tmp_path):
    result = ck.run_study(FOLDER / "study.toml", tmp_path)
    assert result.reliable, result.reasons
    truth = json.loads((TWIN / "truth.json").read_text())
    names = ["fdrai", "qdm", "gmax", "noise_sd", "noise_timescale"]
    draws = np.log(np.column_stack([result.draws_of(name) for name in names]))
    error = draws.mean(axis=0) - np.log([truth[name] for name in names])
    assert np.all(np.abs(error) < 3 * draws.std(axis=0))
    assert np.all(draws.std(axis=0)[:3] < np.log(result.parameters.prior_draws).std(axis=0)[:3] / 3)
    assert (tmp_path / "report.pdf").read_bytes().startswith(b"%PDF")


@pytest.mark.slow
@pytest.mark.parametrize("study", ["us_moz.toml", "two_sites.toml"])
def test_calibration_beats_the_prior_and_the_defaults_on_later_years(
    study, external_data, tmp_path
):
    external_data("flux_US-MOz")
    external_data("flux_US-ARM_monthly")
    result = ck.run_study(FOLDER / study, tmp_path)
    assert result.reliable, result.reasons
    posterior, prior, default = (
        result.predictive[key] for key in ("posterior", "prior", "default")
    )
    assert (posterior.series[0].n, posterior.series[0].held_out.n) == (48, 96)
    assert posterior.held_out.crps < min(prior.held_out.crps, default.held_out.crps)
