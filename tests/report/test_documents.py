import dataclasses
import shutil
import subprocess
import sys

import numpy as np
import pytest
from matplotlib.figure import Figure

from benchmarks.report_examples import make_calibration, make_series, make_tests
from calibkit.errors import InputError
from calibkit.report import comparison_rows, write_comparison, write_report
from calibkit.report.phrases import estimate, number
from calibkit.report.text import comparison_text, summary_html, summary_text
from calibkit.results import Finding, Verdict

MARKUP = ("a$^{$b", "#emph[c]*d*", "<b>e</b>\\f@g")
UNRELIABLE = Verdict(reasons=(Finding("The chains disagree", "Run them for longer"),))


def pdf_text(path):
    if not shutil.which("pdftotext"):
        pytest.skip("pdftotext is not installed")
    return subprocess.run(["pdftotext", path, "-"], capture_output=True, text=True).stdout


def test_the_report_opens_with_the_verdict_and_keeps_text_as_text(tmp_path):
    title = '#panic("x") $5 _a_ -- "b"'
    own = Figure()
    own.add_subplot().set_title("drawn by the user")
    calibration = make_calibration(MARKUP, title=title, verdict=UNRELIABLE, faults=("= lost",))
    write_report(calibration, tmp_path / "report.pdf", [("My *caption*", own)])
    assert [path.name for path in tmp_path.iterdir()] == ["report.pdf"]
    text = pdf_text(tmp_path / "report.pdf")
    assert text.split("\n")[:2] == [title, "Not reliable"]
    for part in ["Run them for longer", "My *caption*", "drawn by the user", "= lost", "Seed 7"]:
        assert part in text
    for name in MARKUP:
        assert text.count(name) > 3  # in the table and in several figures


def test_a_raw_simulator_with_one_parameter_and_a_stuck_chain_has_a_report(tmp_path):
    calibration = make_calibration(["k"], [make_series("plain", 1)], raw=True)
    draws = dataclasses.replace(
        calibration.draws,
        values=np.ones((1, 5, 2)),
        log_likelihood=np.zeros((1, 5)),
        rhat=np.full(2, np.nan),
        ess=np.full(2, np.nan),
    )
    predictive = {"posterior": calibration.predictive["posterior"]}
    write_report(
        dataclasses.replace(calibration, draws=draws, predictive=predictive), tmp_path / "r"
    )
    text = pdf_text(tmp_path / "r")
    assert "against 1 observation," in text
    assert "surrogate" not in text and "nan" not in text


@pytest.mark.slow
def test_the_report_of_a_large_study_stays_small(tmp_path):
    series = [make_series("time", 100_000), make_series("map", 20_000)]
    write_report(make_calibration([f"p{j}" for j in range(100)], series), tmp_path / "report.pdf")
    assert (tmp_path / "report.pdf").stat().st_size < 1.5e6
    assert pdf_text(tmp_path / "report.pdf").count("\f") <= 12


def test_a_failed_report_leaves_the_old_one(tmp_path):
    path = tmp_path / "report.pdf"
    path.write_bytes(b"old")
    broken = Figure()
    broken.text(0, 0, "$^{$")
    with pytest.raises(ValueError, match="Expected"):
        write_report(make_calibration(["k"], raw=True), path, [("", broken)])
    assert path.read_bytes() == b"old"


def test_the_summary_names_loose_and_entangled_parameters():
    calibration = make_calibration()
    text = " ".join(summary_text(calibration).split())
    assert text.startswith("Reliable.")
    assert "say little about gmax:" in text
    assert "Strongly correlated: fdrai with qdm" in text
    assert f"is {calibration.predictive['posterior'].held_out.crps:.2f} W/m²" in text


def test_unconverged_chains_say_nothing_about_what_the_data_constrain():
    draws = dataclasses.replace(make_calibration().draws, converged=False)
    assert "say little" not in summary_text(make_calibration(draws=draws))


def test_a_powerless_rank_test_is_not_shown_as_passed():
    assert "too few" in " ".join(
        summary_text(make_calibration(series=[make_series("plain", 6)])).split()
    )


def test_scores_in_different_units_are_not_averaged():
    series = [make_series("time"), dataclasses.replace(make_series("time"), units="mm")]
    assert "CRPS" not in summary_text(make_calibration(series=series))


def test_html_escapes_names():
    html = summary_html(make_calibration(MARKUP))
    assert "&lt;b&gt;e" in html and "<b>e" not in html


def test_summaries_do_not_load_matplotlib():
    code = "import sys, calibkit.report.text; sys.exit('matplotlib' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize(
    ("value", "text"),
    [(0.99971, "1.00"), (-12.345, "-12.3"), (2.5e-5, "2.50e-5"), (12345.6, "12346"), (np.nan, "–")],
)
def test_numbers_have_three_digits(value, text):
    assert number(value) == text


def test_a_narrow_interval_gets_the_digits_that_it_needs():
    assert estimate([273.1492, 273.1503, 273.1514]) == ("273.1503", "273.1492 to 273.1514")
    assert estimate([2e-4, 5e-4, 2e-3]) == ("5.00e-4", "2.00e-4 to 2.00e-3")


def under_noise(sds, **changes):
    series = [make_series("time", 600)]
    return {
        name: make_calibration(
            series=series, predictive=make_tests(series, sd, 400), **changes.get(name, {})
        )
        for name, sd in sds.items()
    }


def test_the_right_error_model_is_preferred(tmp_path):
    calibrations = under_noise({"narrow": 0.5, "right": 5, "wide": 20})
    narrow, right, wide = comparison_rows(calibrations)
    assert right.preferred and narrow.clearly_worse and wide.clearly_worse
    assert (narrow.dispersion, wide.dispersion) == ("under-dispersive", "over-dispersive")
    assert wide.excess == pytest.approx(wide.crps / right.crps - 1)
    write_comparison(calibrations, tmp_path / "comparison.pdf")
    assert "Prefer right" in pdf_text(tmp_path / "comparison.pdf")


def test_the_verdict_decides_a_tie_and_overrules_a_score():
    wary = {"verdict": Verdict(cautions=(Finding("The residuals are correlated"),))}
    text = comparison_text(under_noise({"iid": 5, "ar1": 5}, iid=wary))
    assert text.startswith("Prefer ar1") and "cannot tell" in text
    bad = {"verdict": UNRELIABLE}
    assert comparison_text(under_noise({"a": 5, "b": 20}, a=bad)).startswith("Prefer b")
    assert comparison_text(under_noise({"a": 5, "b": 20}, a=bad, b=bad)).startswith("Prefer none")


def test_calibrations_of_other_observations_are_not_compared():
    other = make_calibration(series=[make_series("time", seed=1)])
    with pytest.raises(InputError, match="different observations"):
        comparison_rows({"a": make_calibration(), "b": other})
