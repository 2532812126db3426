import numpy as np
import pytest
from scipy import stats

import calibkit as ck
from benchmarks.surrogate_problems import PROBLEMS, cube, regions, synthetic
from calibkit_surrogates import gp, interpolators, selection

MIXED = ck.ParameterSpace({"a": (1e3, 1e3 + 1), "b": stats.norm(2, 3), "c": stats.gamma(3)})


def uniform(n, d, seed=0):
    return np.random.default_rng(seed).uniform(-1, 1, (n, d))


def fit(problem, kind="auto", **options):
    return ck.fit_surrogate(problem.space, problem.x, problem.y, kind, 1, **options)


@pytest.mark.parametrize(("kind", "tolerance"), [("auto", 1e-9), ("pce", 1e-9), ("gp", 1e-3)])
@pytest.mark.parametrize("n", [12, 64])
def test_a_linear_model_is_reproduced(kind, tolerance, n):
    rng = np.random.default_rng(0)
    x, fresh, slopes = MIXED.sample(n, rng), MIXED.sample(200, rng), rng.standard_normal((3, 7))
    surrogate = ck.fit_surrogate(MIXED, x, x @ slopes, kind, 1)
    errors = (surrogate.predict(fresh) - fresh @ slopes) / (fresh @ slopes).std(axis=0)
    assert np.sqrt(np.mean(errors**2)) < tolerance


@pytest.mark.parametrize("prior", ["relevance", "laplace"])
def test_a_sparse_polynomial_of_100_inputs_is_recovered_from_150_runs(prior):
    def model(x):
        return (x[:, 3] + 2 * x[:, 70] * x[:, 3] + x[:, 41] ** 3 + 0.01 * x[:, 99])[:, None]

    problem = synthetic(model, 100, 150, 3, n_test=200)
    assert problem.error(fit(problem, "pce", sparsity_prior=prior, folds=2).predict) < 1e-8


def test_degree_and_q_norm_limit_the_terms():
    surrogate = fit(PROBLEMS["ishigami"](), "pce", degree=6, q_norm=0.5)
    terms = surrogate.emulator.model.parts[0].learner.terms
    assert terms.max() == 6 and (np.sqrt(terms).sum(axis=1) <= np.sqrt(6) + 1e-9).all()
    assert ((terms > 0).sum(axis=1) == 2).any()


def test_auto_picks_the_family_that_suits():
    assert fit(PROBLEMS["ishigami"]()).kind == "pce"
    ridge = synthetic(lambda x: np.tanh(2 * x.sum(axis=1, keepdims=True)), 5, 80, 3)
    surrogate = fit(ridge)
    assert surrogate.kind == "gp" and "full metric" in surrogate.description


def test_warps_resolve_a_parameter_that_acts_through_its_logarithm():
    problem = synthetic(lambda x: np.sin(np.log(x[:, :1] + 1.01) + x[:, 1:]), 2, 50, 3)
    plain, warped = (fit(problem, "gp", warps=w, metric="diagonal") for w in (False, True))
    assert problem.error(warped.predict) < problem.error(plain.predict) / 3


def test_outputs_that_feel_different_inputs_get_their_own_kernels():
    problem = synthetic(lambda x: np.sin(2 * x + np.roll(x, 1, axis=1))[:, ::2], 8, 60, 3)
    shared, chosen = (fit(problem, "gp", groups=groups, folds=3) for groups in (1, None))
    assert "4 groups" in chosen.description
    assert problem.error(chosen.predict) < problem.error(shared.predict) / 5


def test_the_log_transform_is_chosen_where_it_helps_and_survives_zeros():
    def model(x):
        growth = np.exp(x @ [2.0, 1.5, 1.0, 1.0])
        return np.column_stack([growth, np.maximum(x[:, 0], 0) / 1e3, growth / 2])

    problem = synthetic(model, 4, 60, 3)
    chosen, plain = (fit(problem, "pce", transform=name) for name in ("auto", "none"))
    assert "log" in chosen.description
    assert problem.error(chosen.predict) < problem.error(plain.predict) / 10


@pytest.mark.parametrize("kind", ["pce", "gp"])
def test_validation_foretells_the_error_on_new_runs(kind):
    """Many inputs and noise invite overfitting, which plain leave-one-out would hide."""
    ratios, coverages, scales = [], [], []
    for seed in range(4):
        problem = synthetic(lambda x: regions(x, 2, 0.2), 25, 100, 2, seed, 2000)
        surrogate = fit(problem, kind, metric="full", groups=1)
        ratios.append(surrogate.validation.relative_error / problem.error(surrogate.predict))
        coverages.append(problem.coverage(surrogate))
        scales.append(np.mean(surrogate.error_scale(problem.x_test) ** 2))
        validation = surrogate.validation
        residuals = problem.y[validation.rows] - validation.predicted
        standardised = residuals / residuals.std(axis=0) / validation.error_scale[:, None]
        assert np.mean(standardised**2) == pytest.approx(1, abs=0.15)
        assert surrogate.validation.learning_error < surrogate.validation.relative_error
    # From 800 residuals, the standard errors are about 0.03 and 0.01.
    assert 0.88 < np.mean(ratios) < 1.25
    assert 0.92 < np.mean(coverages) < 0.98
    assert 0.6 < np.mean(scales) < 1.3


@pytest.mark.parametrize("kind", ["pce", "gp"])
def test_pure_noise_is_not_mistaken_for_signal(kind):
    x, y = uniform(80, 10), np.random.default_rng(1).standard_normal((80, 300))
    surrogate = ck.fit_surrogate(cube(10), x, y, kind, 1, groups=2)
    assert surrogate.validation.relative_error > 0.99
    assert np.mean(surrogate.predict_std(uniform(50, 10, 2))) == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize("kind", ["pce", "gp"])
def test_the_error_grows_away_from_the_runs(kind):
    def model(x):
        return np.sin(3 * x[:, :1] + x[:, 1:])

    among_and_beyond, growths = np.array([[-0.5, 0], [0.9, 0]]), []
    for seed in range(4):
        x = uniform(40, 2, seed) * [0.5, 1] - [0.5, 0]
        surrogate = ck.fit_surrogate(cube(2), x, model(x), kind, 1)
        errors = surrogate.predict(among_and_beyond) - model(among_and_beyond)
        # Errors grow up to a millionfold, and the bars keep to their order of magnitude.
        assert (np.abs(errors) < 10 * surrogate.predict_std(among_and_beyond)).all()
        growths.append(np.divide(*surrogate.error_scale(among_and_beyond[::-1])))
    assert np.median(growths) > 10


def test_many_runs_all_count_in_the_sparse_process(monkeypatch):
    monkeypatch.setattr(interpolators, "EXACT_RUNS", 60)
    monkeypatch.setattr(selection, "_MANY_RUNS", 200)
    monkeypatch.setattr(gp, "LEARNING_RUNS", 150)
    x, fresh = uniform(2000, 2), uniform(500, 2, 1)
    noise = 0.1 * np.random.default_rng(2).standard_normal(2000)
    surrogate = ck.fit_surrogate(cube(2), x, np.sin(2 * x.sum(axis=1)) + noise, "gp", 1)
    # The 60 anchors alone would leave about 0.04.
    assert np.std(surrogate.predict(fresh)[:, 0] - np.sin(2 * fresh.sum(axis=1))) < 0.015
    assert len(surrogate.validation.rows) == 400
    assert np.mean(surrogate.predict_std(fresh)) == pytest.approx(0.1, rel=0.2)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "best_peer"),
    [("ishigami", 8.7e-5), ("borehole", 0.0025), ("wing", 0.0056), ("clm3", 0.8 * 0.0105)],
)
def test_defaults_beat_the_best_peer(name, best_peer):
    problem = PROBLEMS[name]()
    assert problem.error(fit(problem).predict) < best_peer


@pytest.mark.slow
def test_real_clm5_runs_are_predicted_with_half_of_gpys_error(external_data):
    external_data("clm5_ppe_dagon2020/derived")
    problem = PROBLEMS["clm5"]()
    surrogate = fit(problem)
    assert problem.error(surrogate.predict) < 0.127 / 2
    assert 0.9 < problem.coverage(surrogate) < 0.98
