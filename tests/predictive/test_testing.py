import numpy as np
import pytest
from scipy import signal

from calibkit.predictive import coverage, crps, mae, predictive_test
from calibkit.predictive.flatness import SIGNIFICANCE, variance_inflation
from calibkit.scores import PredictiveTest
from calibkit.series import Series
from calibkit.storage.stages import read_stage, write_stage


def series_of(values, n_held_out=0, **fields):
    return Series("y", values, np.arange(len(values))[::-1] < n_held_out, **fields)


def red_noise(rng, shape, correlation):
    white = rng.normal(size=(shape[0], shape[1] + 100)) * np.sqrt(1 - correlation**2)
    return signal.lfilter([1], [1, -correlation], white)[:, 100:]


def test_scores_are_split_by_series_and_period_and_survive_storage(tmp_path):
    rng = np.random.default_rng(1)
    observed, predicted = rng.normal(size=3000), rng.normal(size=(50, 3000))
    replicates = predicted + rng.normal(size=predicted.shape)
    series = [
        series_of(observed[:2500], 500),
        series_of(observed[2500:2900]),
        series_of(observed[2900:], 100),
    ]
    failed = np.full((1, 3000), np.nan)
    result = predictive_test(np.vstack([failed, replicates]), predicted, series, seed=1)
    write_stage(tmp_path / "test.h5", "", result)
    result = read_stage(tmp_path / "test.h5", PredictiveTest)

    for scores, at in [
        (result, np.r_[:2000, 2500:2900]),
        (result.held_out, np.r_[2000:2500, 2900:3000]),
        (result.series[0].held_out, np.r_[2000:2500]),
        (result.series[1], np.r_[2500:2900]),
    ]:
        assert scores.n == len(at)
        assert scores.crps == pytest.approx(crps(replicates[:, at], observed[at]))
        assert scores.coverage == pytest.approx(coverage(replicates[:, at], observed[at]))
        assert scores.mae == pytest.approx(mae(predicted[:, at], observed[at]))
        error = predicted[:, at].mean(axis=0) - observed[at]
        assert (scores.bias, scores.rmse**2) == pytest.approx((error.mean(), np.mean(error**2)))
    assert (result.members, result.series[1].held_out, result.series[2].n) == (50, None, 0)
    expected = np.quantile(replicates, [0.05, 0.5, 0.95], axis=0, method="weibull")
    np.testing.assert_allclose(result.band, expected, atol=1e-12)


@pytest.mark.parametrize(
    ("mean", "sd", "word"),
    [
        (0, 0.5, "under-dispersive"),
        (0.1, 0.1, "under-dispersive"),
        (0, 2, "over-dispersive"),
        (9, 10, "over-dispersive"),
        (0.7, 1, "biased"),
        (-20, 1, "biased"),
    ],
)
def test_faults_are_named(mean, sd, word):
    rng = np.random.default_rng(2)
    replicates = rng.normal(mean, sd, size=(200, 150))
    result = predictive_test(replicates, replicates, [series_of(rng.normal(size=150))], seed=1)
    assert result.dispersion == word


def test_a_trifling_fault_is_not_named_however_significant():
    rng = np.random.default_rng(6)
    replicates = rng.normal(0.05, 1.04, size=(30, 50_000))
    result = predictive_test(replicates, replicates, [series_of(rng.normal(size=50_000))], seed=1)
    assert result.flatness_p < 1e-6
    assert result.dispersion == "consistent"


@pytest.mark.parametrize("correlation", [0, 0.8])
def test_a_calibrated_ensemble_is_seldom_faulted_even_with_correlated_errors(correlation):
    rng, trials = np.random.default_rng(3), 500
    faulted = 0
    for _ in range(trials):
        values = red_noise(rng, (41, 120), correlation)
        result = predictive_test(values[1:], values[1:], [series_of(values[0])], seed=1)
        faulted += result.dispersion != "consistent"
    assert faulted / trials < SIGNIFICANCE + 3 * np.sqrt(SIGNIFICANCE / trials)


def test_inflation_of_red_noise_is_the_exact_one():
    values = red_noise(np.random.default_rng(4), (40, 20_000), 0.8)
    inflation = variance_inflation(values, series_of(values[0]), np.ones(20_000, bool))
    assert inflation.mean() == pytest.approx(1.8 / 0.2, rel=0.05)


def test_inflation_in_space_follows_the_coordinates_not_the_order():
    rng = np.random.default_rng(5)
    points = rng.random((600, 2))
    correlation = np.exp(-np.linalg.norm(points[:, None] - points, axis=-1) / 0.04)
    values = rng.normal(size=(60, 600)) @ np.linalg.cholesky(correlation).T
    series = series_of(values[0], coordinates=points)
    inflation = variance_inflation(values, series, np.ones(600, bool))
    assert inflation.mean() == pytest.approx(correlation.sum() / 600, rel=0.3)
