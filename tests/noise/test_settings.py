import numpy as np
import pytest
from pydantic import ValidationError

from benchmarks.observations import coverage_trial
from calibkit import InputError
from calibkit.noise.settings import NoiseSettings
from tests.noise.cases import make_model, make_series, prior_space


@pytest.mark.parametrize(
    ("series", "settings", "names"),
    [
        (make_series(9), {}, ["noise_sd", "noise_timescale", "noise_nugget"]),
        (make_series(9), {"model": "ar1"}, ["noise_sd", "noise_timescale"]),
        (make_series(9), {"sd": 0.2, "timescale": 3}, []),
        (make_series(9, time=None), {}, ["noise_sd"]),
        (make_series(1), {"sd": 1}, []),
        (make_series(9, ["sd"], time=None), {}, []),
        (make_series(9, ["covariance"]), {}, []),
        (make_series(9), {"model": "spatial"}, ["noise_sd", "noise_range", "noise_nugget"]),
    ],
)
def test_defaults_follow_from_the_data(series, settings, names):
    assert list(make_model(series, settings)[0].parameters) == names


@pytest.mark.parametrize("size", [1e-12, 1.0, 1e9])
@pytest.mark.parametrize("share", [1e-4, 1.0, 30.0])
def test_the_prior_on_the_sd_leaves_room_around_any_noise(size, share):
    signal = size * (280 + np.sin(np.arange(50)))
    values = signal + np.random.default_rng(0).normal(0, share * size, 50)
    model, _ = make_model(make_series(50, values=values), {"model": "iid"})
    low, high = prior_space(model).bounds[:, 0]
    assert 5 * low < share * size < high / 5


@pytest.mark.parametrize("value", [0.0, 0.1])
def test_constant_observations_have_a_prior_too(value):
    model, _ = make_model(make_series(7, values=np.full(7, value)), {"model": "iid"})
    assert (prior_space(model).bounds > 1e-8).all()


def test_a_range_is_the_prior_and_the_description_is_plain():
    series = make_series(9, units="W m-2", dated=True)
    model, _ = make_model(series, {"sd": [1, 20], "timescale": 30})
    assert prior_space(model).priors[0].description == "log-uniform on [1, 20]"
    assert model.parameters["noise_sd"].units == "W m-2"
    assert model.descriptions == (
        "Gaussian errors, correlated in time; error sd inferred, correlation time 30 days",
    )


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"sd": -1}, "sd must be positive"),
        ({"sd": "guess"}, 'a number, "infer" or a prior range'),
        ({"sd": float("nan")}, "a number"),
        ({"sd": [2, 1]}, "reversed"),
        ({"sd": [0, 1]}, "above 0"),
        ({"timescale": 0}, "must be positive"),
        ({"nugget": 2}, "from 0 to 1"),
        ({"dof": 4}, "student"),
        ({"log": True, "relative": 0.1}, "relative already"),
    ],
)
def test_settings_that_make_no_sense_are_refused(settings, message):
    with pytest.raises(ValidationError, match=message) as caught:
        NoiseSettings(**settings)
    assert caught.value.error_count() == 1


@pytest.mark.parametrize(
    ("changes", "settings", "message"),
    [
        ({}, {"sd": 0}, "sd must be positive"),
        ({}, {"sd_factor": 2}, "sd_column"),
        ({}, {"model": "iid", "timescale": 3}, "does nothing"),
        ({}, {"model": "covariance"}, "needs a matrix"),
        ({"coordinates": None}, {"model": "spatial"}, "coordinates ="),
        ({"coordinates": np.ones((4, 2))}, {"model": "spatial"}, "one place"),
        ({"time": np.array([1.0, 2, 2, 3])}, {}, "times that increase"),
        ({"values": np.array([1.0, 0, 2, 3])}, {"log": True}, "positive observations"),
        ({"held_out": np.full(4, True)}, {}, "every value is held out"),
        ({"covariance": np.ones((4, 4))}, {}, "not positive definite"),
    ],
)
def test_settings_that_do_not_suit_the_series_are_refused(changes, settings, message):
    with pytest.raises(InputError, match=f"noise of 'flux': .*{message}"):
        make_model(make_series(4, **changes), settings)


@pytest.mark.slow
@pytest.mark.parametrize(("model", "nugget"), [("ar1", 0), (None, 0), (None, 0.5)])
def test_intervals_cover_the_truth_under_correlated_noise(model, nugget):
    covered, flagged = zip(
        *(coverage_trial(seed, model, nugget) for seed in range(100)), strict=True
    )
    assert 0.85 <= np.mean(covered) <= 0.95
    assert sum(flagged) <= 1
