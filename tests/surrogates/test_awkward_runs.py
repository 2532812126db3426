import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.model_selection import cross_val_score

import calibkit as ck
from benchmarks.surrogate_problems import cube
from calibkit.surrogate_estimator import SurrogateRegressor
from calibkit.surrogate_settings import SurrogateSettings
from calibkit.surrogates import Surrogate, load_surrogate

pytestmark = pytest.mark.filterwarnings("error")
SPACE = cube(3)
X, FRESH = np.split(np.random.default_rng(0).uniform(-1, 1, (260, 3)), [60])
both_kinds = pytest.mark.parametrize("kind", ["pce", "gp"])


def simulate(x):
    a, b, c = x.T
    return np.column_stack([np.sin(a + b), np.exp(c) * b, a * c, np.cos(c)])


def fit(x=X, y=None, kind="gp", **options):
    y = simulate(x) if y is None else y
    return ck.fit_surrogate(SPACE, x, y, kind, 1, **{"effort": "quick"} | options)


def errors(predicted, truth):
    return np.sqrt(np.mean((predicted - truth) ** 2, axis=0)) / truth.std(axis=0)


@both_kinds
@pytest.mark.parametrize("n_varying", [0, 4])
def test_constant_outputs_are_exact_and_have_no_nan(kind, n_varying):
    y = np.column_stack([np.full(60, 0.1), simulate(X)[:, :n_varying], np.zeros(60)])
    surrogate = fit(y=y, kind=kind)
    assert (surrogate.predict(FRESH)[:, [0, -1]] == [0.1, 0]).all()
    assert (surrogate.predict_std(FRESH)[:, [0, -1]] == 0).all()
    records = [*vars(surrogate.validation).values(), *vars(surrogate.sobol(64)).values()]
    assert all(np.isfinite(record).all() for record in [*records, surrogate.error_scale(FRESH)])


@both_kinds
def test_tiny_outputs_are_fitted_beside_huge_ones(kind):
    units = np.array([1e12, 1e-12, 1.0, 1e-30])
    surrogate = fit(y=simulate(X) * units, kind=kind)
    assert errors(surrogate.predict(FRESH) / units, simulate(FRESH)).max() < 0.05


@both_kinds
def test_failed_runs_and_the_order_of_runs_change_nothing(kind):
    x, y = np.vstack([FRESH[:2], X[::-1]]), np.vstack([np.full((2, 4), np.nan), simulate(X[::-1])])
    y[1] = np.inf
    messy, clean = fit(x, y, kind), fit(kind=kind)
    np.testing.assert_array_equal(messy.predict(FRESH), clean.predict(FRESH))
    np.testing.assert_array_equal(messy.validation.rows, np.arange(2, 62))
    np.testing.assert_array_equal(messy.validation.predicted, clean.validation.predicted[::-1])


@both_kinds
def test_repeated_runs_do_not_validate_each_other(kind):
    twice, once = fit(np.vstack([X, X]), kind=kind), fit(kind=kind)
    assert twice.validation.relative_error == pytest.approx(once.validation.relative_error)
    assert len(twice.validation.rows) == 120


@both_kinds
def test_missing_outputs_are_left_out(kind):
    y = np.column_stack([simulate(X), np.full(60, np.nan)])
    y[np.random.default_rng(1).random(y.shape) < 0.15] = np.nan
    surrogate = fit(y=y, kind=kind)
    predicted = surrogate.predict(FRESH)
    assert np.isnan(predicted[:, 4]).all()
    found = errors(predicted[:, :4], simulate(FRESH))
    assert found.max() < 0.08
    assert surrogate.validation.relative_error > found.mean() / 2


@given(
    n=st.integers(5, 12),
    d=st.integers(1, 14),
    m=st.integers(1, 3),
    style=st.sampled_from(["noise", "spike", "step"]),
    kind=st.sampled_from(["pce", "gp"]),
    transform=st.sampled_from(["auto", "log"]),
)
def test_few_strange_runs_give_finite_answers(n, d, m, style, kind, transform):
    rng = np.random.default_rng(n * d)
    x = rng.uniform(-1, 1, (n, d))
    y = {
        "noise": rng.standard_normal((n, m)),
        "spike": np.eye(n, m),
        "step": np.tile(x[:, :1] > np.median(x[:, 0]), m),
    }[style]
    surrogate = ck.fit_surrogate(cube(d), x, y, kind, 1, transform=transform, folds=2)
    fresh = rng.uniform(-1, 1, (5, d))
    for method in (surrogate.predict, surrogate.predict_std, surrogate.error_scale):
        assert np.isfinite(method(fresh)).all()
    assert np.isfinite(surrogate.validation.predicted).all()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"x": X[:4]}, "at least 5 distinct"),
        ({"y": np.full((60, 2), np.nan)}, "there are 0 among the 60"),
        ({"y": np.ones((59, 2))}, "one row for each of the 60 runs"),
        ({"y": ["high"] * 60}, "must be numbers"),
        ({"x": X * [1, 0, 1]}, "p1 has the same value"),
        ({"x": X + np.where(X > 0.99, np.nan, 0), "y": X}, "cannot give"),
        ({"y": np.column_stack([X[:, 0], [1, 2] + [np.nan] * 58])}, "output 1 .* only 2 runs"),
        ({"kind": "none"}, "no surrogate"),
        ({"kind": "kriging"}, "'kind'"),
        ({"degre": 3}, "'degre'.*degree"),
        ({"folds": 1}, "'folds'"),
    ],
)
def test_bad_input_is_explained(arguments, message):
    with pytest.raises(ck.InputError, match=message):
        fit(**arguments)


@pytest.mark.parametrize(
    "options", [{"kind": "pce", "transform": "log"}, {"metric": "full", "groups": 3}]
)
def test_a_saved_or_pickled_surrogate_is_the_same(options, tmp_path):
    pickled, surrogate = pickle.loads(pickle.dumps(fit(**options))), fit(**options)
    surrogate.save(tmp_path / "s.h5")
    for copy in (load_surrogate(tmp_path / "s.h5", SPACE), pickled):
        for method in ("predict", "predict_std", "error_scale"):
            ours, theirs = (getattr(s, method)(FRESH) for s in (surrogate, copy))
            np.testing.assert_allclose(ours, theirs, rtol=1e-7)
        assert repr(copy) == repr(surrogate)


def test_loading_refuses_other_priors_newer_formats_and_other_files(tmp_path):
    tree = fit().to_tree()
    with pytest.raises(ck.InputError, match="other parameters or priors"):
        Surrogate.from_tree(tree, ck.ParameterSpace({"p0": (0, 1), "p1": (-1, 1), "p2": (-1, 1)}))
    tree["emulator"]["format_version"] += 1
    with pytest.raises(ck.InputError, match="upgrade"):
        Surrogate.from_tree(tree, SPACE)
    (tmp_path / "text.h5").write_text("not HDF5")
    for name in ("text.h5", "absent.h5"):
        with pytest.raises(ck.InputError, match=name):
            load_surrogate(tmp_path / name, SPACE)


def test_tables_are_read_by_name_and_settings_are_options():
    table = pd.DataFrame(X, columns=SPACE.names).iloc[:, ::-1]
    options = SurrogateSettings(kind="gp", effort="quick").options()
    surrogate = ck.fit_surrogate(SPACE, table, pd.DataFrame(simulate(X)), seed=1, **options)
    np.testing.assert_allclose(surrogate.predict(table), fit().predict(X), atol=1e-5)


def test_scikit_learn_can_cross_validate_the_estimator():
    estimator, y = SurrogateRegressor(kind="pce", seed=1), simulate(X)[:, 0]
    assert cross_val_score(estimator, X, y, cv=3).min() > 0.999
    mean, std = estimator.fit(X, y).predict(FRESH, return_std=True)
    assert mean.shape == std.shape == (200,)
