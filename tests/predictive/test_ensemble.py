import numpy as np
import pytest
import scoringrules
from scipy import stats

from calibkit.errors import InputError
from calibkit.predictive import coverage, crps, mae, rank_histogram


@pytest.mark.parametrize("members", [1, 2, 7, 200])
def test_crps_agrees_with_scoringrules(members):
    rng = np.random.default_rng(1)
    ensemble, observed = rng.gamma(2, size=(members, 30)).round(1), rng.normal(2, size=30)
    expected = scoringrules.crps_ensemble(observed, ensemble.T, estimator="nrg", backend="numpy")
    np.testing.assert_allclose(crps(ensemble, observed, pointwise=True), expected, atol=1e-12)
    assert crps(ensemble, observed) == pytest.approx(expected.mean())


def test_crps_of_normal_quantiles_is_the_closed_form_far_from_zero():
    ensemble = 1e9 + stats.norm.ppf((np.arange(20_000) + 0.5) / 20_000)
    exact = scoringrules.crps_normal(0.75, 0.0, 1.0, backend="numpy")
    assert crps(ensemble, 1e9 + 0.75) == pytest.approx(exact, rel=1e-5)


@pytest.mark.parametrize("score", [crps, mae, coverage, lambda *a: rank_histogram(*a, seed=1)])
def test_masking_equals_deleting_and_changes_no_input(score):
    rng = np.random.default_rng(2)
    ensemble, observed = rng.normal(size=(20, 9)), rng.normal(size=9)
    expected = score(ensemble[:, 1:], observed[1:])
    np.testing.assert_equal(score(ensemble, np.ma.array(observed, mask=[1] + 8 * [0])), expected)
    observed[0] = ensemble[3, 0] = np.nan
    np.testing.assert_equal(score(ensemble, observed), expected)
    column_major = np.asfortranarray(ensemble[:, 1:])
    score(column_major, observed[1:])
    np.testing.assert_equal(column_major, ensemble[:, 1:])


def test_ranks_count_the_members_below():
    ensemble = np.tile([[3.0], [1.0], [2.0]], 5)
    assert rank_histogram(ensemble, [0, 1.5, 1.6, 9, 9]).tolist() == [1, 2, 0, 2]


@pytest.mark.parametrize("bins", [None, 4])
def test_tied_ranks_and_uneven_bins_give_a_flat_histogram(bins):
    rain = np.random.default_rng(3).poisson(0.3, size=(7, 20_000))
    counts = rank_histogram(rain[1:], rain[0], seed=1, bins=bins)
    assert len(counts) == (bins or 7)
    assert stats.chisquare(counts).pvalue > 1e-3


def test_a_small_calibrated_ensemble_has_nominal_coverage():
    values = np.random.default_rng(4).normal(size=(40, 40_000))
    assert coverage(values[1:], values[0]) == pytest.approx(0.9, abs=4 * np.sqrt(0.09 / 40_000))


def test_mae_is_that_of_the_median():
    assert mae([[0, 0], [1, 2], [100, 4]], [2, 5]) == 2


@pytest.mark.parametrize(
    ("ensemble", "observed", "message"),
    [
        (np.ones((3, 5)), np.ones(3), r"\(members, m\)"),
        (np.ones((0, 2)), np.ones(2), r"\(members, m\)"),
        (np.ones((3, 1)), [np.nan], "every observation is missing"),
        (np.ones((3, 1)), [np.inf], "infinite"),
        ([[1.0], [np.nan]], [1.0], "first member 1"),
    ],
)
def test_bad_input_is_named(ensemble, observed, message):
    with pytest.raises(InputError, match=message):
        crps(ensemble, observed)
