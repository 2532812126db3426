import numpy as np
import pytest

from benchmarks.sampler_targets import STANDARD
from calibkit.sampling import sample
from tests.sampler.checks import assert_right, run

GAUSS, BANANA, BIMODAL = (STANDARD[name] for name in ("gauss2", "rosen2", "bimodal10"))
true = GAUSS.log_likelihood


@pytest.mark.parametrize("target", [GAUSS, BANANA])
def test_a_good_filter_makes_most_expensive_calls_count(target):
    batches = []

    def expensive(x):
        batches.append(len(x))
        return target.log_likelihood(x)

    def close(x):
        return target.log_likelihood(x) + 0.1 * np.sin(3 * x[:, 0])

    runs = [
        sample(expensive, target.space, vectorized=True, filter=close, seed=s) for s in range(5)
    ]
    assert_right(target, runs[0])
    assert sum(draws.n_evaluations for draws in runs) == sum(batches) < 5 * 1000 / 0.7
    assert np.median(batches) >= 30


@pytest.mark.parametrize(
    "biased",
    [
        lambda x: true(x - 0.4),
        lambda x: true(x - 2),
        lambda x: 10 * true(x),
        lambda x: true(x) / 3,
        lambda x: np.where(x[:, 0] < 2.3, true(x), -np.inf),
        lambda x: np.zeros(len(x)),
        lambda x: np.full(len(x), np.nan),
    ],
    ids=["nudged", "shifted", "narrow", "wide", "cut", "flat", "broken"],
)
def test_a_biased_filter_leaves_the_posterior_exact(biased):
    assert_right(GAUSS, run(GAUSS, filter=biased))


def test_a_mode_that_the_filter_underrates_is_restored():
    draws = run(BIMODAL, filter=lambda x: BIMODAL.log_likelihood(x) - 30 * (x[:, 0] < 0))
    assert_right(BIMODAL, draws)
    assert "underrated a mode" in draws.faults[0]
