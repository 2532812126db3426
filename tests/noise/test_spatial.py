from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from calibkit.noise.specification import places_of
from tests.noise.cases import make_model, make_series, moments

SPATIAL = {"model": "spatial"}


@pytest.fixture(scope="module")
def field():
    series = make_series(400)
    return series, make_model(series, SPATIAL)[0]


@pytest.mark.parametrize(("length", "nugget"), [(0.03, 0.02), (0.1, 0.2), (0.3, 0.01), (0.3, 0.5)])
def test_states_the_uncertainty_of_a_mean_and_a_trend_within_five_percent(field, length, nugget):
    series, model = field
    given = {"sd": 1.0, "range": length, "nugget": nugget}
    _, covariance = moments(series, SPATIAL, series.values, given)
    white = model.whiten(np.eye(400), series.values, np.array(list(given.values())))
    precision, design = white @ white.T, np.column_stack([np.ones(400), series.coordinates])
    stated = np.linalg.inv(design.T @ precision @ design)
    estimator = stated @ design.T @ precision
    actual = estimator @ covariance @ estimator.T
    np.testing.assert_allclose(np.sqrt(np.diag(stated) / np.diag(actual)), 1, atol=0.05)


def test_is_a_normalised_gaussian_with_the_surrogates_error_added(field):
    series, model = field
    rng = np.random.default_rng(0)
    theta = np.array([[0.3, 0.21, 0.13], [0.5, 0.04, 0.6], [0.2, 0.22, 0.12]])
    predicted, modes = series.values + rng.normal(0, 0.3, (3, 400)), rng.normal(size=(4, 400))
    found = model.log_likelihood(predicted, theta, modes, np.array([0.1, 1, 2]))
    for i, size in enumerate([0.1, 1, 2]):
        white = model.whiten(np.eye(400), predicted[i], theta[i])
        covariance = np.linalg.inv(white @ white.T) + size**2 * modes.T @ modes
        exact = stats.multivariate_normal(predicted[i], covariance).logpdf(series.values)
        assert found[i] == pytest.approx(exact, abs=1e-5)


def test_is_continuous_across_the_grid(field):
    _, model = field
    # A range of 1 and a nugget of a half lie on a node, where four cells meet.
    theta = np.array([0.3, 1, 0.5]) + 1e-9 * np.array([[0, a, b] for a in (-1, 1) for b in (-1, 1)])
    assert np.ptp(model.log_likelihood(np.full((4, 400), 5.5), theta)) < 1e-5


def test_the_order_of_rows_changes_nothing(field):
    series, model = field
    order = np.random.default_rng(0).permutation(400)
    shuffled = replace(series, values=series.values[order], coordinates=series.coordinates[order])
    arguments = np.full((1, 400), 5.5), np.array([[0.3, 0.2, 0.3]])
    again = make_model(shuffled, SPATIAL)[0].log_likelihood(*arguments)
    np.testing.assert_allclose(again, model.log_likelihood(*arguments))


def test_places_may_repeat():
    series = make_series(60, coordinates=np.repeat([[0.0, 0], [0, 1], [2, 2]], 20, axis=0))
    model, _ = make_model(series, SPATIAL)
    assert np.isfinite(model.log_likelihood(np.full((1, 60), 5.5), np.array([[0.3, 1, 0.0]])))


def test_distances_on_the_globe_cross_the_date_line():
    series = make_series(2, coordinates=np.array([[60, 179.5], [60, -179.5]]), geographic=True)
    assert np.linalg.norm(np.diff(places_of(series), axis=0)) == pytest.approx(55.6, abs=0.1)
