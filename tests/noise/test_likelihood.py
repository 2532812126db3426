from dataclasses import replace

import numpy as np
import pytest
from scipy import integrate, stats

from calibkit.noise import ErrorModel
from calibkit.noise.settings import NoiseSettings
from tests.noise.cases import ALL, GAUSSIAN, TRUTH, make_model, make_series, moments


def points(series, truth, n=5, seed=1):
    rng = np.random.default_rng(seed)
    predicted = series.values + 0.3 * rng.normal(size=(n, len(series.values)))
    return predicted, truth * rng.uniform(0.7, 1.4, (n, len(truth)))


def named(model, theta):
    return dict(zip(model.parameter_names(0), theta, strict=True))


@pytest.mark.parametrize("r", [0, 3])
@pytest.mark.parametrize("case", GAUSSIAN)
def test_equals_the_dense_gaussian_density(case, r):
    settings, fields = GAUSSIAN[case]
    series = make_series(30, fields)
    model, truth = make_model(series, settings)
    predicted, theta = points(series, truth)
    size = np.array([0, 0.1, 1, 3, 30])
    # Twice, since what depends on the modes alone is cached.
    for seed in (2, 3):
        modes = np.random.default_rng(seed).normal(size=(r, 30))
        found = model.log_likelihood(predicted, theta, modes if r else None, size)
        for i in range(5):
            inferred = named(model, theta[i])
            mean, covariance = moments(series, settings, predicted[i], inferred)
            covariance += (size[i] * inferred.get("gain", 1)) ** 2 * modes.T @ modes
            exact = stats.multivariate_normal(mean, covariance).logpdf(series.values)
            assert found[i] == pytest.approx(exact, abs=1e-5)


@pytest.mark.parametrize("r", [0, 2])
@pytest.mark.parametrize("case", ALL)
def test_holding_a_value_out_equals_deleting_it(case, r):
    settings, fields = ALL[case]
    keep = ~np.isin(np.arange(40), [0, 7, 8, 23, 39])
    whole = make_series(40, fields, held_out=~keep)
    shorter = replace(
        whole,
        **{key: getattr(whole, key)[keep] for key in ("values", "held_out", "time", "coordinates")},
        sd=None if whole.sd is None else whole.sd[keep],
        covariance=None if whole.covariance is None else whole.covariance[np.ix_(keep, keep)],
    )
    (masked, truth), (deleted, _) = make_model(whole, settings), make_model(shorter, settings)
    predicted, theta = points(whole, truth)
    modes = np.random.default_rng(2).normal(size=(r, 40))
    assert masked.parameters == deleted.parameters
    np.testing.assert_allclose(
        masked.log_likelihood(predicted, theta, modes),
        deleted.log_likelihood(predicted[:, keep], theta, modes[:, keep]),
        rtol=1e-12,
    )


def test_log_scale_keeps_its_jacobian():
    series = make_series(12)
    model, truth = make_model(series, {"model": "iid", "log": True})
    predicted, theta = points(series, truth)
    exact = stats.lognorm(theta, scale=predicted).logpdf(series.values).sum(axis=1)
    np.testing.assert_allclose(model.log_likelihood(predicted, theta), exact)


def test_small_surrogate_error_on_a_log_scale_is_relative():
    series = make_series(12)
    model, _ = make_model(series, {"model": "iid", "log": True, "sd": 0.01})
    predicted, modes = series.values * 1.02, np.full((1, 12), 0.1)
    covariance = 1e-4 * np.eye(12) + np.outer(0.1 / predicted, 0.1 / predicted)
    exact = stats.multivariate_normal(np.log(predicted), covariance).logpdf(np.log(series.values))
    found = model.log_likelihood(predicted[None], np.empty((1, 0)), modes)
    assert found[0] == pytest.approx(exact - np.log(series.values).sum())


def test_student_t_is_exact_without_modes_and_a_close_lower_bound_with_them():
    series = make_series(25)
    model, truth = make_model(series, {"model": "iid", "distribution": "student"})
    predicted = points(series, truth, n=1)[0] + 0.5
    predicted[0, 3] += 8
    mode = np.linspace(0.5, 1.5, 25)

    def log_density(shift):
        return stats.t(5, predicted[0] + shift * mode, 0.3).logpdf(series.values).sum()

    assert model.log_likelihood(predicted, truth[None])[0] == pytest.approx(log_density(0))
    shifts = np.linspace(-2, 2, 401)
    density = np.exp([log_density(shift) for shift in shifts]) * stats.norm.pdf(shifts)
    shortfall = np.log(integrate.trapezoid(density, shifts)) - model.log_likelihood(
        predicted, truth[None], mode[None]
    )
    assert 0 < shortfall[0] < 0.3


def test_series_add_up_and_share_the_surrogates_modes():
    both = [make_series(9, name="LE"), make_series(14, seed=1, name="H/2", time=None)]
    model = ErrorModel(both, [NoiseSettings(model="ar1"), NoiseSettings()])
    assert list(model.parameters) == ["noise_sd_LE", "noise_timescale_LE", "noise_sd_H_2"]
    observed = np.concatenate([one.values for one in both])
    modes = np.random.default_rng(0).normal(size=(2, 23))
    covariance = modes.T @ modes
    covariance[:9, :9] += moments(both[0], {}, observed[:9], {"sd": 0.3, "timescale": 4})[1]
    covariance[9:, 9:] += 0.25 * np.eye(14)
    found = model.log_likelihood(observed[None] + 0.2, np.array([[0.3, 4, 0.5]]), modes)
    exact = stats.multivariate_normal(observed + 0.2, covariance).logpdf(observed)
    assert found[0] == pytest.approx(exact)


@pytest.mark.parametrize("r", [0, 2])
@pytest.mark.parametrize("case", ALL)
def test_a_failed_prediction_spoils_only_its_own_row(case, r):
    settings, fields = ALL[case]
    series = make_series(15, fields)
    model, truth = make_model(series, settings)
    predicted, theta = points(series, truth)
    modes = np.ones((r, 15))
    clean = model.log_likelihood(predicted, theta, modes)
    predicted[1, -1], predicted[3, 0] = np.nan, np.inf
    found = model.log_likelihood(predicted, theta, modes)
    np.testing.assert_allclose(found, [clean[0], np.nan, clean[2], -np.inf, clean[4]])


def test_a_negative_prediction_is_impossible_on_a_log_scale():
    model, truth = make_model(make_series(5), {"log": True})
    assert model.log_likelihood(np.array([[5, 5, -1, 5, 5.0]]), truth[None])[0] == -np.inf


def test_surrogate_error_far_above_the_noise_does_not_break_the_factorisation():
    series = make_series(20)
    model, _ = make_model(series, {})
    modes = np.tile(np.linspace(1, 2, 20), (6, 1))
    found = model.log_likelihood(
        series.values + 1e3 * modes[:1], np.array([[1e-7, 40, 0.01]]), modes
    )
    assert np.isfinite(found).all()


def test_batches_do_not_change_the_result():
    series = make_series(3000)
    model, truth = make_model(series, {})
    predicted, theta = points(series, truth, n=50)
    alone = [model.log_likelihood(predicted[[i]], theta[[i]])[0] for i in range(50)]
    np.testing.assert_allclose(model.log_likelihood(predicted, theta), alone)


@pytest.mark.parametrize("case", [*GAUSSIAN, "spatial"])
def test_whitened_noise_has_unit_covariance(case):
    settings, fields = ALL[case]
    series = make_series(18, fields)
    model, truth = make_model(series, settings)
    _, covariance = moments(series, settings, series.values, named(model, truth))
    gain = TRUTH["gain"] if "gain" in settings else 1
    white = model.whiten(np.linalg.cholesky(covariance).T / gain, series.values, truth)
    interpolated = case == "spatial"
    np.testing.assert_allclose(white.T @ white, np.eye(18), atol=0.02 if interpolated else 1e-9)


@pytest.mark.parametrize("case", ALL)
def test_replicates_have_standard_normal_residuals(case):
    settings, fields = ALL[case]
    series = make_series(30, fields)
    model, truth = make_model(series, settings)
    n, predicted = 60, series.values
    replicates = model.replicate(
        np.tile(predicted, (n, 1)), np.tile(truth, (n, 1)), np.random.default_rng(5)
    )
    white = np.array(
        [
            make_model(replace(series, values=values), settings)[0].standardised_residuals(
                predicted, truth
            )
            for values in replicates
        ]
    )
    assert stats.kstest(white.ravel(), "norm").pvalue > 1e-3
    assert abs(np.mean(white[:, 1:] * white[:, :-1])) < 4 / np.sqrt(white.size)


def test_replicates_cover_held_out_values_with_the_same_correlation():
    series = make_series(6, held_out=np.arange(6) >= 4)
    model, truth = make_model(series, {"nugget": "infer"})
    n = 20_000
    replicates = model.replicate(np.zeros((n, 6)), np.tile(truth, (n, 1)), np.random.default_rng(0))
    _, covariance = moments(series, {}, np.zeros(6), named(model, truth))
    np.testing.assert_allclose(np.cov(replicates.T), covariance, atol=4 * 0.09 * np.sqrt(2 / n))


def test_a_series_can_be_wholly_held_out():
    tested = make_series(6, name="test site", held_out=np.full(6, True))
    both = ErrorModel([tested, make_series(9)], [NoiseSettings(sd=1, timescale=2), NoiseSettings()])
    alone, truth = make_model(make_series(9), {})
    predicted = np.full((1, 15), 5.5)
    found = both.log_likelihood(predicted, truth[None])
    assert found == alone.log_likelihood(predicted[:, 6:], truth[None])
    assert both.replicate(predicted, truth[None], np.random.default_rng(0)).shape == (1, 15)
