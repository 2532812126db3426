import numpy as np
import pytest
from scipy import stats

import calibkit as ck

SPACE = ck.ParameterSpace({"a": (0.1, 5), "b": stats.loguniform(1e-6, 1e-2), "c": stats.norm(4, 1)})


@pytest.mark.parametrize("method", ["sobol", "lhs"])
def test_each_stratum_of_each_prior_holds_one_run(method):
    strata = (SPACE.to_unit(ck.qmc_design(SPACE, 64, method=method, seed=1)) * 64).astype(int)
    assert (np.sort(strata, axis=0) == np.arange(64)[:, None]).all()


@pytest.mark.parametrize("method", ["sobol", "halton"])
def test_sequences_beat_random_points_and_continue(method):
    short, long = (ck.qmc_design(SPACE, n, method=method, seed=2) for n in (37, 100))
    assert (long[:37] == short).all()
    assert (ck.qmc_design(SPACE, 100, method=method, existing=short, seed=2) == long).all()
    expected_of_random = (1.25**3 - (13 / 12) ** 3) / 100
    assert stats.qmc.discrepancy(SPACE.to_unit(long)) < expected_of_random / 4


def test_a_doubled_latin_hypercube_is_one_too():
    first = ck.qmc_design(SPACE, 20, method="lhs", seed=3)
    both = ck.qmc_design(SPACE, 40, method="lhs", existing=first, seed=4)
    assert (both[:20] == first).all()
    assert (np.sort((SPACE.to_unit(both) * 40).astype(int), axis=0) == np.arange(40)[:, None]).all()


def test_seeds_differ_and_bad_requests_are_refused():
    assert (ck.qmc_design(SPACE, 8, seed=1) != ck.qmc_design(SPACE, 8, seed=2)).all()
    with pytest.raises(ck.InputError, match="unknown design"):
        ck.qmc_design(SPACE, 8, method="grid")
    with pytest.raises(ck.InputError, match="whole number"):
        ck.qmc_design(SPACE, 0)
