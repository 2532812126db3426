import subprocess
import sys

import numpy as np
import pytest
from scipy import stats

import calibkit as ck
from calibkit.surrogates import chaospy_design, chaospy_distribution, load_surrogate
from calibkit_surrogates.chaospy_bridge import RULES
from calibkit_surrogates.kernels import Kernel
from calibkit_surrogates.process import Process

# GPy's transform of a large variance overflows in a branch that it does not use.
pytestmark = pytest.mark.filterwarnings("ignore:overflow encountered in expm1")
SPACE = ck.ParameterSpace({"a": (10, 14), "b": stats.norm(1, 0.5), "c": stats.loguniform(1, 9)})
X, FRESH = np.split(SPACE.sample(100, np.random.default_rng(0)), [50])


def simulate(x):
    a, b, c = x.T
    return np.column_stack([np.sin(a / 2) + b * np.log(c), np.full(len(x), 3.0), b**2 - a])


@pytest.fixture
def gpy():
    return pytest.importorskip("GPy")


@pytest.fixture
def chaospy():
    from calibkit_surrogates.extras import import_extra

    try:
        return import_extra("chaospy")
    except ValueError:
        pytest.skip("chaospy is not installed")


@pytest.mark.parametrize("shape", ["matern32", "matern52", "rbf"])
def test_process_agrees_with_gpy_at_equal_hyperparameters(gpy, shape):
    x, fresh = SPACE.to_scaled(X), SPACE.to_scaled(FRESH)
    y, lengths = simulate(X)[:, :1], np.array([0.7, 2.0, 1.3])
    ours = Process(Kernel(shape, lengths, 1e-3), x, y)
    family = getattr(gpy.kern, "RBF" if shape == "rbf" else shape.capitalize())
    # A wide bias stands for the unknown mean.
    kernel = family(3, lengthscale=lengths, ARD=True) + gpy.kern.Bias(3, variance=1e5)
    theirs = gpy.models.GPRegression(x, y, kernel, noise_var=1e-3 - 1e-8)
    mean, covariance = theirs.predict_noiseless(fresh, full_cov=True)
    np.testing.assert_allclose(ours.mean(fresh), mean, atol=1e-5)
    np.testing.assert_allclose(ours.covariance(fresh, fresh), covariance, atol=1e-5)


@pytest.mark.parametrize("as_text", [True, False])
def test_gpy_kind_fits_saves_and_loads_a_users_kernel(gpy, as_text, tmp_path):
    kernel = "RBF(active_dims=[0, 1, 2]) + Linear(ARD=False)"
    given = kernel if as_text else gpy.kern.RBF(3, ARD=True) + gpy.kern.Linear(3)
    surrogate = ck.fit_surrogate(SPACE, X, simulate(X), "gpy", 1, gpy_kernel=given, folds=2)
    assert surrogate.kind == "gpy" and "Linear" in surrogate.description
    np.testing.assert_allclose(surrogate.predict(FRESH), simulate(FRESH), atol=0.02)
    surrogate.save(tmp_path / "s.h5")
    loaded = load_surrogate(tmp_path / "s.h5", SPACE)
    np.testing.assert_allclose(loaded.predict(FRESH), surrogate.predict(FRESH), atol=1e-6)
    assert as_text or (given.param_array == 1).all()


@pytest.mark.parametrize("text", ["Matern", "RBF +", "RBF(variance=print(1))", "RBF(size=3)", "1"])
def test_unreadable_gpy_kernels_are_explained(gpy, text):
    with pytest.raises(ck.InputError, match="gpy_kernel"):
        ck.fit_surrogate(SPACE, X, simulate(X), "gpy", gpy_kernel=text)


@pytest.mark.parametrize("kind", ["gp", "gpy"])
def test_exported_gpy_models_predict_the_same(gpy, kind):
    y = simulate(X) + [0.01, 0, 0.01] * np.random.default_rng(1).standard_normal((50, 3))
    surrogate = ck.fit_surrogate(SPACE, X, y, kind, 1, transform="none", groups=2, folds=2)
    predicted = np.full((50, 3), 3.0)
    for part in surrogate.to_gpy():
        scores = part.model.predict(part.inputs(FRESH))[0]
        predicted[:, part.columns] = scores @ part.loadings + part.offset
    np.testing.assert_allclose(predicted, surrogate.predict(FRESH), atol=1e-5)


def test_exported_polynomial_predicts_the_same_and_has_the_same_variance(chaospy):
    surrogate = ck.fit_surrogate(SPACE, X, simulate(X), "pce", 1, transform="none", degree=4)
    polynomial = surrogate.to_chaospy()
    np.testing.assert_allclose(polynomial(*SPACE.to_scaled(FRESH).T).T, surrogate.predict(FRESH))
    joint = chaospy.J(chaospy.Uniform(-1, 1), chaospy.Normal(), chaospy.Uniform(-1, 1))
    np.testing.assert_allclose(
        chaospy.Var(polynomial, joint), surrogate.sobol().variance, atol=1e-9
    )


@pytest.mark.parametrize(
    ("name", "args", "same"),
    [
        ("Beta", {"alpha": 2, "beta": 5}, stats.beta(2, 5)),
        ("Gamma", {"shape": 3, "scale": 2}, stats.gamma(3, scale=2)),
        ("Normal", {"mu": 1, "sigma": 2}, stats.norm(1, 2)),
        ("LogNormal", {"mu": 0, "sigma": 1}, stats.lognorm(1)),
        ("Triangle", {"lower": 0, "midpoint": 1, "upper": 4}, stats.triang(0.25, 0, 4)),
    ],
)
def test_chaospy_priors_equal_scipys_and_carry_a_surrogate(chaospy, name, args, same):
    space = ck.ParameterSpace({"p": chaospy_distribution(name, args)})
    (prior,), u = space.priors, np.linspace(0.01, 0.99, 20)
    x = space.from_unit(u[:, None])
    np.testing.assert_allclose(x[:, 0], same.ppf(u), rtol=1e-6)
    density = np.exp(space.log_prior_scaled(space.to_scaled(x))) / prior.spread
    np.testing.assert_allclose(density, same.pdf(x[:, 0]), rtol=1e-6)
    surrogate = ck.fit_surrogate(space, x, 3 * x, "pce", 1)
    assert surrogate.sobol().variance[0] == pytest.approx(9 * same.var(), rel=1e-4)


@pytest.mark.parametrize(
    ("name", "args"), [("beta", {}), ("Beta", {"a": 1}), ("Gamma", {"shape": -1}), ("E", {})]
)
def test_bad_chaospy_priors_are_explained(chaospy, name, args):
    with pytest.raises(ck.InputError, match="chaospy"):
        chaospy_distribution(name, args)


@pytest.mark.parametrize("rule", RULES)
def test_chaospy_designs_are_seeded_and_leave_the_global_generator(chaospy, rule):
    before = np.random.get_state()[1].copy()  # noqa: NPY002
    first, again = (chaospy_design(rule, 100, 3, np.random.default_rng(1)) for _ in range(2))
    assert first.shape == (100, 3) and first.min() > 0 and first.max() < 1
    np.testing.assert_allclose(first.mean(axis=0), 0.5, atol=4 / np.sqrt(1200))
    np.testing.assert_array_equal(first, again)
    np.testing.assert_array_equal(before, np.random.get_state()[1])  # noqa: NPY002


def test_chaospy_leaves_the_root_logger_alone(chaospy):
    code = (
        "import logging; from calibkit_surrogates.extras import import_extra;"
        "import_extra('chaospy'); logging.getLogger('user').warning('heard');"
        "assert logging.root.level == logging.WARNING"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert "heard" in done.stderr


def test_missing_extras_name_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "GPy", None)
    monkeypatch.setitem(sys.modules, "chaospy", None)
    with pytest.raises(ck.InputError, match=r'pip install "calibkit\[gpy\]"'):
        ck.fit_surrogate(SPACE, X, simulate(X), "gpy")
    with pytest.raises(ck.InputError, match=r'pip install "calibkit\[chaospy\]"'):
        chaospy_distribution("Beta", {})
