from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from calibkit.noise import check_residuals
from tests.noise.cases import make_model, make_series


def objections(series, made_with, checked_with, count=1):
    """The statements on residuals drawn from one error model and checked against another."""
    maker, truth = make_model(series, made_with)
    drawn = maker.replicate(
        np.zeros((count, len(series.values))), np.tile(truth, (count, 1)), np.random.default_rng(0)
    )
    checker, theta = make_model(series, checked_with)
    return [check_residuals(checker, series.values - errors, theta) for errors in drawn]


@pytest.mark.parametrize(
    ("fields", "made_with", "expected"),
    [
        ({"coordinates": None}, {"timescale": 6}, "correlated in time"),
        (
            {"coordinates": None, "time": None},
            {"model": "ar1", "timescale": 3},
            "along their order",
        ),
        ({"time": None}, {"model": "spatial", "range": 0.1, "nugget": 0.2}, "correlated in space"),
        ({}, {"model": "iid", "sd": 0.6}, "times as large"),
    ],
)
def test_names_what_is_contradicted(fields, made_with, expected):
    ((statement,),) = objections(make_series(300, **fields), made_with, {"model": "iid"})
    assert expected in statement
    assert "flux" in statement


def test_finds_a_weak_but_lasting_correlation():
    series = make_series(4000, coordinates=None)
    ((statement,),) = objections(series, {"timescale": 300, "nugget": 0.9}, {"model": "iid"})
    assert "between means of" in statement


def test_ignores_values_that_are_held_out():
    series = make_series(100, held_out=np.arange(100) >= 50)
    model, theta = make_model(series, {"model": "iid"})
    errors = np.random.default_rng(0).normal(0, 0.3, 100) + 50 * series.held_out
    assert check_residuals(model, series.values - errors, theta) == []


@pytest.mark.parametrize("settings", [{"model": "iid"}, {}, {"distribution": "student"}])
def test_false_alarms_are_rare(settings):
    series = replace(make_series(200), coordinates=None)
    alarms = sum(map(bool, objections(series, settings, settings, count=2000)))
    assert stats.binomtest(alarms, 2000, 1e-3, alternative="greater").pvalue > 0.01


def test_false_alarms_in_space_are_rare():
    iid = {"model": "iid"}
    alarms = sum(map(bool, objections(make_series(100, time=None), iid, iid, count=1000)))
    assert stats.binomtest(alarms, 1000, 1e-3, alternative="greater").pvalue > 0.01
