"""`ck.calibrate` gives the right posterior, or says that it has not."""

import numpy as np
import pytest
from scipy import special, stats

import calibkit as ck
from tests.pipeline import linear
from tests.pipeline.linear import NOISE_SD, OBSERVED, SPACE, error_in_sds, simulate

TIME = np.linspace(0, 5, 30)
DECAY = ck.ParameterSpace({"start": (0.5, 10), "rate": stats.loguniform(0.05, 5)})


def decay(x):
    return x[..., :1] * np.exp(-x[..., 1:] * TIME)


def decay_data(noise_sd):
    return decay(np.array([4.0, 0.7])) + noise_sd * np.random.default_rng(1).standard_normal(30)


def error_against_grid(result, log_likelihood):
    """Distance of the mean from a dense grid's, and of the sd, in the grid's sds."""
    draws = DECAY.to_scaled(result.draws.pooled[:, :2])
    centre, reach = draws.mean(axis=0), 12 * draws.std(axis=0)
    axes = np.linspace(np.maximum(centre - reach, -1), np.minimum(centre + reach, 1), 150).T
    grid = np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, 2)
    values = log_likelihood(decay(DECAY.from_scaled(grid)))
    weights = np.exp(values - values.max())
    mean = np.average(grid, axis=0, weights=weights)
    sd = np.sqrt(np.average((grid - mean) ** 2, axis=0, weights=weights))
    return max(np.abs((centre - mean) / sd).max(), np.abs(draws.std(axis=0) / sd - 1).max())


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"kind": "pce"},
        {"kind": "gp"},
        {"kind": "none"},
        {"kind": "auto", "refine": False, "runs": 40},
        {"kind": "pce", "refine": False, "runs": 40},
        {"kind": "gp", "refine": False, "runs": 40},
        {"exact": True},
        {"sampler": {"method": "classic"}},
        {"sampler": {"method": "vgopt"}},
        pytest.param({"kind": "gpy"}, marks=pytest.mark.slow),
    ],
    ids=str,
)
def test_a_linear_gaussian_posterior_is_exact(settings):
    if settings.get("kind") == "gpy":
        pytest.importorskip("GPy")
    result = ck.calibrate(simulate, SPACE, OBSERVED, noise_sd=NOISE_SD, seed=1, **settings)
    assert result.reliable, result.reasons
    assert error_in_sds(result.draws.pooled) < 0.15


def test_correlated_noise_of_known_size_is_exact():
    days = np.arange(25.0)
    covariance = 0.04 * np.exp(-np.abs(days[:, None] - days) / 3)
    observed = np.random.default_rng(2).multivariate_normal(simulate([0.5, 2, -0.3]), covariance)
    result = ck.calibrate(
        simulate, SPACE, observed, time=days, noise={"sd": 0.2, "timescale": 3}, seed=1
    )
    assert result.reliable, result.reasons
    assert error_in_sds(result.draws.pooled, covariance, observed) < 0.15
    assert error_in_sds(result.draws.pooled, observed=observed) > 0.3


@pytest.mark.parametrize("noise_sd", [0.3, 0.003])
def test_refinement_finds_a_nonlinear_posterior_and_its_noise_in_few_runs(noise_sd):
    observed, made = decay_data(noise_sd), []
    result = ck.calibrate(lambda x: made.append(x) or decay(x), DECAY, observed, seed=2)
    assert result.reliable, result.reasons
    assert result.n_runs == len(made) <= 40
    # With a log-uniform prior on the sd integrated out, the likelihood is RSS^(-m/2).
    assert error_against_grid(result, lambda y: -15 * np.log(((y - observed) ** 2).sum(1))) < 0.15
    inferred = result.draws.pooled[:, 2]
    assert abs(inferred.mean() - noise_sd) < 3 * inferred.std()


def test_a_coarse_ensemble_is_not_reliable_until_its_next_batches_are_run():
    observed, x = decay_data(0.003), ck.qmc_design(DECAY, 10, seed=1)
    verdicts = []
    while not any(verdicts) and len(verdicts) < 4:
        result = ck.calibrate((x, decay(x)), DECAY, observed, noise_sd=0.003, seed=1)
        verdicts.append(result.reliable)
        x = np.vstack([x, result.next_batch])
    assert verdicts[-1] and not verdicts[0]
    assert (
        error_against_grid(result, lambda y: -0.5 * (((y - observed) / 0.003) ** 2).sum(1)) < 0.15
    )


def test_the_budget_is_kept_and_named():
    result = ck.calibrate(decay, DECAY, decay_data(0.001), noise_sd=0.001, max_runs=10, seed=1)
    assert result.n_runs == 10
    assert not result.reliable
    assert "max_runs" in result.verdict.reasons[0].remedy


def test_failures_are_counted_and_change_nothing():
    def flaky(x):
        chance = np.random.default_rng(x.view(np.uint64)).random()
        if chance < 0.1:
            raise RuntimeError("node lost")
        return simulate(x) + (np.nan if chance < 0.15 else 1e300 if chance < 0.2 else 0)

    result = ck.calibrate(flaky, SPACE, OBSERVED, noise_sd=NOISE_SD, runs=40, seed=1)
    assert result.reliable, result.reasons
    assert result.n_failed == result.runs.failed.sum() > 2
    assert any("node lost" in fault for fault in result.faults)
    assert error_in_sds(result.draws.pooled) < 0.15


@pytest.mark.parametrize("kind", ["auto", "none"])
def test_a_simulator_that_fails_inside_the_posterior_is_not_reliable(kind):
    def half(x):
        return simulate(x) if x[1] < 2.0 else np.full(25, np.nan)

    result = ck.calibrate(half, SPACE, OBSERVED, noise_sd=NOISE_SD, kind=kind, seed=1)
    assert any("fails in a region" in reason for reason in result.reasons)


@pytest.mark.parametrize(("change", "reason"), [(0, None), (1, "disagree"), (np.nan, "fails")])
def test_predictive_runs_put_the_surrogate_to_the_test(change, reason):
    needed, made = ck.calibrate(simulate, SPACE, OBSERVED, noise_sd=NOISE_SD, seed=1).n_runs, []

    def changing(x):
        made.append(x)
        return simulate(x) + (change if len(made) > needed else 0)

    result = ck.calibrate(
        changing, SPACE, OBSERVED, noise_sd=NOISE_SD, predictive={"runs": 20}, seed=1
    )
    assert needed + 15 < result.n_runs <= needed + 21
    assert any(reason in text for text in result.reasons) if reason else result.reliable


def test_a_model_that_cannot_fit_is_not_reliable():
    result = ck.calibrate(
        simulate, SPACE, OBSERVED + 3 * np.cos(20 * linear.TIME), noise_sd=0.2, seed=1
    )
    assert not result.reliable


def test_a_missing_observation_is_as_good_as_none():
    padded = ck.calibrate(
        lambda x: np.append(simulate(x), 1e9), SPACE, [*OBSERVED, np.nan], noise_sd=0.2, seed=1
    )
    plain = ck.calibrate(simulate, SPACE, OBSERVED, noise_sd=0.2, seed=1)
    assert (padded.draws.values == plain.draws.values).all()


def test_one_seed_fixes_all_and_the_global_generator_is_untouched():
    before = np.random.get_state()[1].copy()  # noqa: NPY002
    first = ck.calibrate(simulate, SPACE, OBSERVED)
    again = ck.calibrate(simulate, SPACE, OBSERVED, seed=first.seed)
    assert (first.draws.values == again.draws.values).all()
    assert (np.random.get_state()[1] == before).all()  # noqa: NPY002


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"runs": 3}, "too few"),
        ({"target_es": 3}, "unknown key"),
        ({"noise_sd": -1}, "positive"),
        ({"kind": "spline"}, "surrogate.kind"),
    ],
)
def test_bad_settings_cost_no_run(arguments, words):
    with pytest.raises(ck.InputError, match=words):
        ck.calibrate(pytest.fail, SPACE, OBSERVED, **arguments)


MIRRORED = {"east": (-6, 6), "north": (-5, 9), "speed": (2, 5)}


def arrival_times(x):
    """At stations along north = 1, so that both sides of that line fit alike."""
    return np.hypot(np.linspace(-8, 8, 12) - x[0], x[1] - 1) / x[2]


@pytest.mark.parametrize(
    "seed", [*range(3), *(pytest.param(s, marks=pytest.mark.slow) for s in range(3, 10))]
)
def test_refinement_finds_a_mirror_image(seed):
    observed = arrival_times([2, -3, 3]) + 0.03 * np.random.default_rng(seed).standard_normal(12)
    result = ck.calibrate(arrival_times, MIRRORED, observed, noise_sd=0.03, seed=seed)
    assert result.reliable, result.reasons
    assert (result.draws_of("north") > 1).mean() == pytest.approx(0.5, abs=0.07)


def test_an_ensemble_that_leaves_another_mode_open_is_not_reliable():
    near = {"east": (1.5, 2.5), "north": (-3.5, -2.5), "speed": (2.8, 3.2)}
    x = np.vstack([ck.qmc_design(near, 30, seed=1), ck.qmc_design(MIRRORED, 12, seed=1)])
    y = [arrival_times(point) for point in x]
    result = ck.calibrate((x, y), MIRRORED, arrival_times([2, -3, 3]), noise_sd=0.03, seed=1)
    assert "another mode" in result.reasons[0]
    assert result.next_batch[0, 1] > 1


def test_a_peak_far_narrower_than_the_gaps_between_runs_is_found():
    """A pumping test, whose drawdowns span many orders of magnitude across the prior."""
    space = {"T": stats.loguniform(1e-5, 1e-1), "S": stats.loguniform(1e-6, 1e-2)}

    def drawdown(x):
        return special.exp1(25 * x[1] / x[0] / np.geomspace(10, 1e5, 30)) / (1257 * x[0])

    truth = np.array([1.4e-5, 1.3e-3])
    result = ck.calibrate(drawdown, space, drawdown(truth), noise_sd=0.02, seed=0)
    assert result.reliable, result.reasons
    assert (
        np.abs(result.draws.pooled.mean(axis=0) - truth) < 0.15 * result.draws.pooled.std(axis=0)
    ).all()
