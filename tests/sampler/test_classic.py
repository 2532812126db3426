import numpy as np
import pytest

from benchmarks.sampler_targets import AWKWARD, STANDARD, modes
from calibkit.sampling import sample
from tests.sampler.checks import assert_right, run

GAUSS = STANDARD["gauss2"]


@pytest.mark.parametrize("options", [{}, {"dream": False}, {"communicate": False}])
def test_each_variant_is_right(options):
    assert_right(GAUSS, run(GAUSS, method="classic", **options))


def test_chains_from_one_far_start_reach_a_narrow_posterior():
    target = AWKWARD["needle3"]
    draws = run(target, method="classic", start=[0.9, 0.9, 0.9])
    assert_right(target, draws)
    assert draws.acceptance > 0.1


@pytest.mark.parametrize("seed", range(1, 5))
def test_a_lone_chain_keeps_moving_in_every_direction(seed):
    options = {"n_chains": 1, "warmup_steps": 1500, "n_steps": 500, "seed": seed}
    assert run(STANDARD["rosen2"], method="classic", **options).pooled.std(axis=0).min() > 0.05


def test_fixed_lengths_and_starts_are_kept():
    start = np.array([[0.0, 0.0], [5.0, 5.0]])
    draws = run(GAUSS, method="classic", start=start, warmup_steps=60, n_steps=90, keep_warmup=True)
    assert draws.values.shape == (2, 90, 2) and draws.warmup.shape == (2, 60, 2)
    assert draws.warmup[:, 0] == pytest.approx(start)
    assert not draws.converged


def test_a_chain_in_a_poor_mode_is_respawned_in_warm_up():
    target = modes([1 - 1e-30, 1e-30], [[0, 0], [7, 7]], [0.01, 0.01], (-9, 9))
    start = [[0, 0]] * 7 + [[7, 7]]
    draws = run(target, method="classic", dream=False, start=start)
    assert_right(target, draws)
    assert len(draws.faults) == 1 and "Chain 7 was respawned" in draws.faults[0]
    assert not run(
        target, method="classic", dream=False, start=start, respawn=False, max_evaluations=8000
    ).converged


def test_a_low_wide_mode_that_holds_half_the_mass_is_not_erased():
    target = modes([0.5, 0.5], [[-20] * 6, [20] * 6], [1, 0.005], (-30, 30))
    start = [[-20] * 6] * 2 + [[20] * 6] * 6
    draws = sample(
        target.log_likelihood,
        target.space,
        vectorized=True,
        method="classic",
        dream=False,
        start=start,
        max_evaluations=12_000,
        seed=1,
    )
    assert not draws.faults and not draws.converged
