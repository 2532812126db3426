"""What each released format stored must open, whole, in this release.

`v1` has the output folder of `v1/study.toml` without its report, two surrogates and a checkpoint.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import xarray

import calibkit as ck
from calibkit.cli import main
from calibkit.draws import Draws
from calibkit.execution.status import status
from calibkit.refinement.rounds import Refinement
from calibkit.results import Runs, ScreenSummary
from calibkit.storage.stages import FORMAT_VERSION, read_stage

VERSIONS = [Path(__file__).with_name(f"v{n}") for n in range(1, FORMAT_VERSION + 1)]


@pytest.fixture(params=VERSIONS, ids=lambda path: path.name)
def out(request, tmp_path):
    return shutil.copytree(request.param, tmp_path / "study") / "results"


def test_a_stored_calibration_gives_its_summary_and_report_again(out):
    stated = json.loads((out / "summary.json").read_text())
    result = ck.load_calibration(out)
    with xarray.open_dataset(out / "posterior.nc", group="posterior") as posterior:
        for name, figures in stated["parameters"].items():
            assert result.draws_of(name).mean() == pytest.approx(figures["mean"])
            assert (posterior[name].values.ravel() == result.draws_of(name)).all()
    assert main(["report", str(out)]) == 0
    again = json.loads((out / "summary.json").read_text())
    assert all(again[key] == stated[key] for key in ("reliable", "crps", "predictive", "screen"))


def test_stored_stages_and_runs_open(out):
    result = ck.load_calibration(out)
    design = read_stage(out / "design.h5", Runs)
    assert (design.y == result.runs.y[: len(design.y)]).all()
    assert (read_stage(out / "screen.h5", ScreenSummary).kept == result.screen.kept).all()
    assert len(read_stage(out / "surrogate.h5", Refinement).x) == result.n_runs
    assert (read_stage(out / "draws.h5", Draws).values == result.draws.values).all()
    assert status(out)["succeeded"] == result.n_runs


@pytest.mark.parametrize("kind", ["gp", "pce"])
def test_a_stored_surrogate_still_predicts(out, kind):
    """Each was fitted to sin(3 a) at 16 points."""
    surrogate = ck.load_surrogate(out.parent / f"{kind}.h5", ck.ParameterSpace({"a": (0, 1)}))
    x = np.linspace(0.1, 0.9, 9)[:, None]
    np.testing.assert_allclose(surrogate.predict(x), np.sin(3 * x), atol=1e-3)
    assert (surrogate.predict_std(x) < 1e-2).all()


def test_stored_chains_go_on(out):
    """They stopped at a budget of 1,600."""
    calls = []
    draws = ck.sample(
        lambda x: calls.append(x) or -(x[0] ** 2) / 2,
        {"a": (-5, 5)},
        checkpoint=out.parent / "chains.h5",
        identity="bell",
    )
    assert draws.converged and draws.n_evaluations > len(calls) + 1500
    assert abs(draws.pooled.mean()) < 4 / np.sqrt(draws.ess[0])
