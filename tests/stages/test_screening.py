import numpy as np
import pytest

import calibkit as ck
from calibkit.screening import failures_cluster

SPACE = ck.ParameterSpace({"a": (-1, 1), "b": (-1, 1)})
X = ck.qmc_design(SPACE, 256, seed=1)
# Each parameter is observed 20 times at 0, so the RMSE grows with the distance from the origin.
Y, OBSERVED = np.repeat(X, 20, axis=1), np.zeros(40)
FRESH = SPACE.sample(4000, np.random.default_rng(0))


def test_the_region_is_the_disc_that_holds_the_best_quantile():
    support = ck.screen_support(SPACE, X, Y, OBSERVED, quantile=0.7, seed=1)
    assert support.kept.sum() == 179
    assert support.contains(X[support.kept]).all()
    area = np.pi * (FRESH**2).sum(axis=1) / 4
    assert support.contains(FRESH[area < 0.65]).all()
    assert not support.contains(FRESH[area > 0.85]).any()
    assert not support.contains([0.0, 1.5])[0]


def test_a_screen_that_cuts_into_the_posterior_is_widened():
    wide = np.random.default_rng(1).normal(0, 0.5, (6000, 2))
    wide = wide[(np.abs(wide) < 1).all(axis=1)]
    asked = ck.screen_support(SPACE, X, Y, OBSERVED, draws=wide, widen=False, seed=1)
    widened = ck.screen_support(SPACE, X, Y, OBSERVED, draws=wide, seed=1)
    assert asked.mass_removed == pytest.approx(1 - asked.contains(wide).mean())
    assert asked.mass_removed > 0.03
    assert widened.summary.mass_removed_asked == asked.mass_removed
    assert widened.contains(wide).mean() >= 0.99


def test_noisy_data_widen_the_screen_without_draws():
    noisy = OBSERVED + 8 * np.tile([1, -1], 20)
    assert ck.screen_support(SPACE, X, Y, noisy, seed=1).summary.quantile > 0.7


def test_a_region_of_crashes_is_left_out_but_random_crashes_are_not():
    crashed = Y.copy()
    crashed[X[:, 0] > 0.4] = np.nan
    support = ck.screen_support(SPACE, X, crashed, OBSERVED, seed=1)
    assert not support.contains(FRESH[FRESH[:, 0] > 0.55]).any()
    crashed = Y.copy()
    crashed[np.random.default_rng(2).random(256) < 0.2] = np.nan
    support = ck.screen_support(SPACE, X, crashed, OBSERVED, seed=1)
    assert support.contains(FRESH[(FRESH**2).sum(axis=1) < 0.6]).all()


def test_random_failures_are_taken_for_a_region_about_once_in_a_hundred():
    rng = np.random.default_rng(3)
    alarms = sum(failures_cluster(X[:60], rng.random(60) < 0.2) for _ in range(300))
    assert alarms <= 3 + 3 * np.sqrt(3)


def test_a_missing_observation_is_left_out():
    gappy = np.append(OBSERVED, np.nan)
    with_gap = ck.screen_support(SPACE, X, np.c_[Y, 1e9 * X[:, 0]], gappy, seed=1)
    assert (with_gap.kept == ck.screen_support(SPACE, X, Y, OBSERVED, seed=1).kept).all()


def test_lengths_that_differ_are_refused():
    with pytest.raises(ck.InputError, match="39 observations"):
        ck.screen_support(SPACE, X, Y, OBSERVED[1:])
