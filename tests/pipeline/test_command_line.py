"""The `calibkit` command, used as a user would."""

import json
import subprocess
import sys

import numpy as np
import pytest

import calibkit as ck
from calibkit.cli import main
from tests.pipeline.linear import MODEL, STUDY, calls, error_in_sds, write_study


def run(study, *options):
    return main(["run", str(study), "--out", str(study.parent / "out"), *options])


def test_the_starter_runs_to_a_report_and_finds_its_truth(tmp_path, capsys):
    import arviz

    assert main(["init", str(tmp_path)]) == 0
    assert main(["check", str(tmp_path / "study.toml")]) == 0
    assert run(tmp_path / "study.toml") == 0
    out = tmp_path / "out"
    summary = json.loads((out / "summary.json").read_text())
    assert (summary["reliable"], summary["reasons"]) == (True, [])
    assert (summary["n_observations"], summary["failed_runs"]) == (30, 0)
    assert summary["crps"] < summary["predictive"]["prior"]["crps"]
    data = arviz.from_netcdf(out / "posterior.nc")
    for name, truth in {"peak": 12, "recession": 6, "base": 1.5, "noise_sd": 0.3}.items():
        stated = summary["parameters"][name]
        assert abs(stated["mean"] - truth) < 3.5 * stated["sd"]
        assert data.posterior[name].dims == ("chain", "draw")
        assert float(data.posterior[name].mean()) == pytest.approx(stated["mean"])
        assert stated["rhat"] < 1.01
        assert float(arviz.ess(data)[name]) > 900

    (out / "report.pdf").unlink()
    assert main(["report", str(out)]) == 0
    assert (out / "report.pdf").read_bytes().startswith(b"%PDF")
    assert main(["status", str(out)]) == 0
    assert f"{summary['simulator_runs']} succeeded" in capsys.readouterr().out
    assert main(["init", str(tmp_path)]) == 2


def test_resuming_repeats_no_run_and_gives_the_same_draws(tmp_path):
    (tmp_path / "whole").mkdir()
    whole = ck.run_study(write_study(tmp_path / "whole"), tmp_path / "whole/out", until="predict")
    study = write_study(tmp_path)
    for stage, file in [("design",) * 2, ("screen",) * 2, ("surrogate",) * 2, ("sample", "draws")]:
        assert not (tmp_path / f"out/{file}.h5").exists()
        assert run(study, "--until", stage) == 0
        assert (tmp_path / f"out/{file}.h5").exists()
    assert run(study, "--until", "predict") == 0
    assert calls(tmp_path) == calls(tmp_path / "whole")
    assert (ck.load_calibration(tmp_path / "out").draws.values == whole.draws.values).all()
    assert error_in_sds(whole.draws.pooled) < 0.15


def test_raising_the_sampler_budget_repeats_no_run(tmp_path):
    exact = STUDY + "[sampler]\nexact = true\nmax_evaluations = "
    assert run(write_study(tmp_path, exact + "800")) == 3
    first = len(calls(tmp_path))
    assert run(write_study(tmp_path, exact + "5000")) == 0
    result = ck.load_calibration(tmp_path / "out")
    assert first < len(calls(tmp_path)) == result.n_runs
    assert error_in_sds(result.draws.pooled) < 0.15


def test_other_noise_reuses_the_runs_and_another_model_does_not(tmp_path):
    study = write_study(tmp_path)
    assert run(study, "--until", "predict") == 0
    made = calls(tmp_path)

    study.write_text(STUDY.replace("sd = 0.2", "sd = 0.4"))
    assert run(study, "--until", "predict") == 0
    assert main(["compare", str(study), "--noise", "iid", "iid+student"]) == 0
    assert len(json.loads((tmp_path / "out/comparison.json").read_text())["models"]) == 2
    assert calls(tmp_path) == made
    wider = ck.load_calibration(tmp_path / "out").draws.pooled
    assert error_in_sds(wider, 0.16 * np.eye(25)) < 0.15

    (tmp_path / "model.py").write_text(MODEL.replace('return p["a"]', 'return 1 + p["a"]'))
    assert run(study, "--until", "predict") == 0
    shifted = ck.load_calibration(tmp_path / "out").draws.pooled
    assert wider[:, 0].mean() - shifted[:, 0].mean() == pytest.approx(1, abs=0.1)


def test_the_order_of_parameters_changes_no_run_and_no_draw(tmp_path):
    first = ck.run_study(write_study(tmp_path), tmp_path / "out", until="predict")
    made, lines = calls(tmp_path), STUDY.splitlines()
    lines[3:7] = [lines[i] for i in (5, 6, 3, 4)]
    second = ck.run_study(
        write_study(tmp_path, "\n".join(lines)), tmp_path / "out", until="predict"
    )
    assert calls(tmp_path) == made
    assert second.draws.names == second.parameters.names == ("c", "a", "b")
    assert all((second.draws_of(name) == first.draws_of(name)).all() for name in "abc")
    assert (second.runs.x == first.runs.x[:, [2, 0, 1]]).all()


@pytest.mark.parametrize("method", ["sobol", "lhs"])
def test_a_larger_design_keeps_the_earlier_runs(tmp_path, method):
    for runs in (20, 23):
        study = write_study(tmp_path, f'{STUDY}[design]\nruns = {runs}\nmethod = "{method}"')
        assert run(study, "--until", "design") == 0
    assert len(calls(tmp_path)) == 23


def test_failed_runs_are_made_again_only_on_request(tmp_path):
    flaky = MODEL.replace(
        "    t = ", '    assert p["a"] <= 0 or os.environ.get("MENDED")\n    t = '
    )
    study = write_study(tmp_path, model=flaky)
    assert run(study, "--until", "design") == 0
    made = len(calls(tmp_path))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MENDED", "1")
        assert run(study, "--until", "design") == 0
        assert len(calls(tmp_path)) == made
        assert run(study, "--until", "predict", "--retry-failed") == 0
    assert ck.load_calibration(tmp_path / "out").n_failed == 0


def test_an_ensemble_that_is_too_coarse_exits_3_with_the_next_batch(tmp_path):
    x = np.random.default_rng(0).normal(size=(10, 3))
    y = np.sin(3 * x) @ np.random.default_rng(1).normal(size=(3, 25))
    for name, header, rows in [("x", "a,b,c", x), ("y", ",".join(f"t{j}" for j in range(25)), y)]:
        lines = [f"r{i}," + ",".join(map(str, row)) for i, row in enumerate(rows)]
        (tmp_path / f"{name}.csv").write_text("\n".join([f"run,{header}", *lines]))
    ensemble = 'ensemble = { parameters = "x.csv", outputs = "y.csv" }'
    assert run(write_study(tmp_path, STUDY.replace('python = "model.py:simulate"', ensemble))) == 3
    assert "too inaccurate" in json.loads((tmp_path / "out/summary.json").read_text())["reasons"][0]
    batch = (tmp_path / "out/next_batch.csv").read_text().splitlines()
    assert (batch[0], len(batch)) == ("run,a,b,c,speed", 13)

    study = (tmp_path / "study.toml").read_text()
    for old, new in [('"x.csv"', '["x.csv", "out/next_batch.csv"]'), ("c = { prior", "c = 0\n#")]:
        assert run(write_study(tmp_path, study.replace(old, new))) == 2


@pytest.mark.parametrize(
    ("old", "new", "words", "most_runs"),
    [
        ("seed", "sede", ["sede", "did you mean 'seed'"], 0),
        ("mean = 1", "maen = 1", ["parameters.b.maen", "'mean'"], 0),
        (
            '"normal", mean = 0, sd = 1',
            '"uniform", range = [2, 1]',
            ["parameters.a", "reversed"],
            0,
        ),
        (
            '"normal", mean = 0, sd = 1',
            '"loguniform", range = [0, 1]',
            ["parameters.a", "positive"],
            0,
        ),
        ('"normal", mean = 1', '"gauss", mean = 1', ["parameters.b.prior", "use uniform"], 0),
        ('column = "y"', 'column = "flow"', ["data.csv", "flow"], 0),
        ("data.csv", "absent.csv", ["observations[1].file", "absent.csv"], 0),
        ("sd = 0.2", "sdev = 0.2", ["observations[1].noise.sdev", "'sd'"], 0),
        ("[[observations]]", "[observations]", ["double brackets"], 0),
        ("[model]", "[design]\nruns = 3\n[model]", ["design.runs", "too few"], 0),
        ("[model]", "[model", ["TOML", "line 9"], 0),
        (":simulate", ":simulat", ["simulat"], 0),
        ("1, 25)", "1, 24)", ["24", "25"], 1),
        ('p["speed"]', 'p["pace"]', ["KeyError", "pace", "model.py"], 8),
    ],
)
def test_bad_input_exits_2_with_one_message(tmp_path, capfd, old, new, words, most_runs):
    assert run(write_study(tmp_path, STUDY.replace(old, new), MODEL.replace(old, new))) == 2
    message = capfd.readouterr().err
    assert message.count("calibkit: error") == 1
    assert "Traceback" not in message
    assert all(word in message for word in ["study.toml", *words]), message
    assert len(calls(tmp_path)) <= most_runs


def test_help_imports_nothing_heavy():
    code = (
        "import sys, calibkit.cli as cli\n"
        "try: cli.main(['--help'])\n"
        "except SystemExit: sys.exit(len({'numpy', 'pydantic', 'rich'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True).returncode == 0
