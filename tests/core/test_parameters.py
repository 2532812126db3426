import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats

import calibkit as ck

DISTRIBUTIONS = {
    "pair": ((2.0, 5.0), stats.uniform(2, 3)),
    "loguniform": (stats.loguniform(1e-6, 1e-2),) * 2,
    "shifted loguniform": (stats.loguniform(1, 100, loc=5),) * 2,
    "normal": (stats.norm(3e11, 1e10),) * 2,
    "lognormal": (stats.lognorm(0.7, scale=2e-9),) * 2,
    "gamma": (stats.gamma(2.5, scale=3),) * 2,
    "beta": (stats.beta(2, 5, loc=-1, scale=4),) * 2,
    "new interface": (stats.Normal(mu=1, sigma=2), stats.norm(1, 2)),
    "truncated": (ck.truncated(stats.norm(1, 2), 0, 3), stats.truncnorm(-0.5, 1, 1, 2)),
    "half": (ck.truncated(stats.norm(), low=0), stats.halfnorm()),
    "truncated log": (ck.truncated(stats.loguniform(1, 1e4), 10, 100), stats.loguniform(10, 100)),
}


@pytest.mark.parametrize("name", DISTRIBUTIONS)
def test_quantiles_and_density_agree_with_scipy(name):
    given, oracle = DISTRIBUTIONS[name]
    space = ck.ParameterSpace({"p": given})
    levels = np.array([0.01, 0.3, 0.5, 0.95])
    x = space.quantiles(levels)
    np.testing.assert_allclose(x[:, 0], oracle.ppf(levels), rtol=1e-8)
    np.testing.assert_allclose(space.to_unit(x)[:, 0], levels, rtol=1e-7)
    np.testing.assert_allclose(space.from_scaled(space.to_scaled(x)), x, rtol=1e-12)
    low, high = space.to_scaled(x)[[0, -1], 0]
    mass, _ = integrate.quad(
        lambda s: np.exp(space.log_prior_scaled(np.array([[s]]))[0]), low, high
    )
    assert mass == pytest.approx(0.94, abs=1e-6)


def test_prior_is_zero_outside_its_support():
    space = ck.ParameterSpace({"a": (0, 1), "b": stats.gamma(2)})
    scaled = space.to_scaled(np.array([[0.5, 1.0], [1.1, 1.0], [0.5, -0.1]]))
    assert np.isfinite(space.log_prior_scaled(scaled)).tolist() == [True, False, False]


def test_fixed_and_repeated_parameters_reach_the_model_by_name():
    space = ck.ParameterSpace(
        {
            "layers": ck.Parameter((0, 1), index=2),
            "known": 0.2,
            "depth": ck.Parameter((0, 9), index=["north", "south"], default=[1, 2]),
        }
    )
    assert space.names == ("layers[0]", "layers[1]", "depth[north]", "depth[south]")
    values = space.as_dict(space.default)
    assert values["layers"].tolist() == [0.5, 0.5]
    assert (values["known"], values["depth"]) == (0.2, {"north": 1, "south": 2})


def test_table_columns_are_taken_by_name():
    space = ck.ParameterSpace({"a": (0, 1), "b": (0, 1)})
    assert space.as_points(pd.DataFrame({"b": [0.2], "a": [0.1]})).tolist() == [[0.1, 0.2]]


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ((5, 1), "reversed"),
        ((0, np.inf), "finite"),
        ("wide", "not a prior"),
        (stats.poisson(3), "not a prior"),
        (stats.gamma, "its parameters"),
        (stats.norm(0, -1), "not valid"),
        (ck.Parameter((0, 1), default=2), "outside the prior"),
    ],
)
def test_bad_priors_name_the_parameter(given, words):
    with pytest.raises(ck.InputError, match=f"'depth'.*{words}"):
        ck.ParameterSpace({"depth": given})


def test_every_stage_takes_a_plain_dict_as_the_space():
    priors = {"a": (0, 1), "b": (2, 3)}
    x = ck.qmc_design(priors, 16, seed=1)
    assert (x == ck.qmc_design(ck.ParameterSpace(priors), 16, seed=1)).all()
    assert ck.screen_support(priors, x, x, [0.5, 2.5], widen=False, seed=1).kept.sum() == 11
    np.testing.assert_allclose(ck.fit_surrogate(priors, x, x, "pce").predict(x), x, atol=1e-6)
    assert ck.sobol_indices(lambda x: x[:, :1], priors, seed=1).total[1] == 0
    assert ck.sample(lambda x: -x @ x, priors, target_ess=100, seed=1).names == ("a", "b")
    assert ck.vgopt_posterior(lambda x: -x @ x, priors, 50, seed=1).draws(99).names == ("a", "b")
    with pytest.raises(ck.InputError, match="by name"):
        ck.qmc_design([(0, 1), (2, 3)], 16)
