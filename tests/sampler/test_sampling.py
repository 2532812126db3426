"""`sample` on awkward likelihoods, budgets and options."""

import numpy as np
import pytest

from benchmarks.sampler_targets import STANDARD
from calibkit import InputError, ParameterSpace, priors
from calibkit.draws import Draws
from calibkit.sampling import sample
from calibkit.storage.stages import read_stage, write_stage
from tests.sampler.checks import assert_right, run

GAUSS = STANDARD["gauss2"]
SQUARE = ParameterSpace({"a": (-1, 1), "b": (-1, 1)})
METHODS = ["auto", "classic"]


def bell(x):
    return -50 * (x**2).sum(axis=-1)


@pytest.mark.parametrize("method", METHODS)
def test_a_flat_likelihood_returns_the_prior_and_never_leaves_it(method):
    space = ParameterSpace({"a": priors.loguniform(1e-6, 1e-2), "b": priors.lognormal(1, 30)})

    def flat(x):
        assert ((x > space.bounds[0]) & (x < space.bounds[1])).all()
        return np.zeros(len(x))

    draws = sample(flat, space, vectorized=True, method=method, seed=1)
    assert draws.converged
    assert space.to_unit(draws.pooled).mean(axis=0) == pytest.approx(0.5, abs=4 / np.sqrt(12_000))


def test_a_seed_fixes_the_draws_with_or_without_vectorising():
    first = sample(bell, SQUARE, target_ess=300)
    again = sample(bell, SQUARE, target_ess=300, vectorized=True, seed=first.seed)
    assert np.array_equal(first.values, again.values)
    assert np.array_equal(first.log_likelihood, bell(first.values))


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_non_finite_values_are_rejected_counted_and_replayable(bad):
    failures = []

    def flaky(x):
        failed = np.sin(1e6 * x[:, 0]) > 0.9995
        failures.append(failed.sum())
        return np.where(failed, bad, GAUSS.log_likelihood(x))

    draws = sample(flaky, GAUSS.space, vectorized=True, seed=1)
    assert_right(GAUSS, draws)
    assert draws.n_nonfinite == sum(failures) > 20
    assert not np.isfinite(flaky(draws.nonfinite_points)).any()


@pytest.mark.parametrize("penalty", [-np.inf, -1e300, -1e10])
def test_an_excluded_region_is_an_ordinary_rejection(penalty):
    draws = sample(
        lambda x: np.where(x[:, 0] > 0, bell(x), penalty), SQUARE, vectorized=True, seed=1
    )
    assert draws.converged and draws.n_nonfinite == 0
    assert draws.pooled[:, 0].mean() == pytest.approx(0.1 * np.sqrt(2 / np.pi), abs=4 * 0.06 / 31)


def test_a_start_leads_to_a_region_that_the_prior_would_never_hit():
    def speck(x):
        return np.where(np.abs(x - 0.3).max(axis=1) < 1e-3, 0, -np.inf)

    draws = sample(speck, SQUARE, vectorized=True, start=[0.3, 0.3], seed=1)
    assert draws.converged
    assert draws.pooled.std(axis=0) == pytest.approx(1e-3 / np.sqrt(3), rel=0.06)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("budget", [50, 77, 600, 1500])
def test_a_budget_is_kept_and_running_out_is_said(method, budget):
    calls = []
    draws = sample(
        lambda x: calls.append(1) or bell(x), SQUARE, method=method, max_evaluations=budget, seed=1
    )
    assert draws.n_evaluations == len(calls) <= budget
    assert not draws.converged and "max_evaluations" in draws.reasons[-1]


def test_a_random_likelihood_is_not_called_converged():
    rng = np.random.default_rng(1)
    noisy = lambda x: bell(x) + 2 * rng.standard_normal(len(x))  # noqa: E731
    draws = sample(noisy, SQUARE, vectorized=True, max_evaluations=8000, seed=1)
    assert "varied by" in draws.reasons[-1]


def test_the_draws_held_do_not_grow_with_the_steps():
    draws = run(STANDARD["rosen5"], method="classic", n_chains=200, max_evaluations=100_000)
    assert draws.n_evaluations > 99_000 and draws.values[..., 0].size <= 8 * 1600


def test_draws_can_be_stored(tmp_path):
    draws = run(GAUSS, target_ess=300, n_chains=3)
    write_stage(tmp_path / "draws.h5", "", draws)
    stored = read_stage(tmp_path / "draws.h5", Draws)
    assert stored.values.shape[0] == 3 and np.array_equal(stored.values, draws.values)


@pytest.mark.parametrize(
    ("log_likelihood", "options", "message"),
    [
        (bell, {"target_es": 10}, "target_es: no such option"),
        (bell, {"target_ess": 0}, "target_ess"),
        (bell, {"dream": False}, "only with method"),
        (bell, {"start": [0, 2]}, "b = 2, outside its prior"),
        (bell, {"filter": bell, "method": "classic"}, "filter needs"),
        (lambda x: 0.0, {"vectorized": True}, "one number for each point"),
        (lambda x: None, {}, "one number for each point"),
        (lambda x: np.nan, {"max_evaluations": 2000}, "not finite at any"),
        (lambda x: np.nan, {"max_evaluations": 500, "method": "classic"}, "not finite at any"),
    ],
)
def test_bad_input_names_its_cause(log_likelihood, options, message):
    with pytest.raises(InputError, match=message):
        sample(log_likelihood, SQUARE, seed=1, **options)


def test_a_flat_likelihood_costs_little_whatever_its_level():
    draws = sample(lambda x: np.full(len(x), -1234.5678), SQUARE, vectorized=True, seed=1)
    assert draws.converged and draws.n_evaluations < 20_000


def test_rounding_in_a_very_steep_likelihood_is_not_taken_for_corruption():
    def steep(x):
        rounding = 1 + 1e-5 * (len(x) == 1)
        return -rounding * (((x - 0.3) / 1e-6) ** 2).sum(axis=1)

    draws = sample(steep, SQUARE, vectorized=True, seed=1)
    assert draws.converged and not draws.faults
