import numpy as np
import pytest
from scipy import stats

import calibkit as ck
from benchmarks.surrogate_problems import PROBLEMS, cube, ishigami
from calibkit.surrogates import sobol_indices
from calibkit_surrogates.marginals import NORMAL, UNIFORM, Marginal

# Ishigami's variances: the first two main effects, and the pair of the first and the third.
V1, V2, V13 = (1 + np.pi**4 / 50) ** 2 / 2, 49 / 8, 8 * np.pi**8 / 22500
EXACT = np.array([V1, V2, 0, V1 + V13, V2, V13, 0, V13, 0]) / (V1 + V2 + V13)


def flat(indices):
    return np.concatenate([indices.first_order, indices.total, indices.pairs[[0, 0, 1], [1, 2, 2]]])


def test_indices_of_a_pce_are_exact():
    problem = PROBLEMS["ishigami"]()
    indices = ck.fit_surrogate(problem.space, problem.x, problem.y, "pce", 1).sobol()
    np.testing.assert_allclose(flat(indices), EXACT, atol=1e-7)


def test_sampled_indices_are_right_within_their_standard_error():
    found = np.array([flat(sobol_indices(ishigami, cube(3), 1024, seed)) for seed in range(16)])
    errors = found.std(axis=0, ddof=1) / 4
    assert errors.max() < 0.003
    assert (np.abs(found.mean(axis=0) - EXACT) <= 4 * errors + 1e-12).all()


@pytest.mark.parametrize("kind", ["pce", "gp"])
def test_indices_follow_the_priors_and_pool_by_variance(kind):
    space = ck.ParameterSpace({"a": stats.beta(2, 5), "b": stats.norm(1, 2), "c": (0, 1)})
    x = space.sample(60, np.random.default_rng(0))
    y = np.column_stack([10 * x[:, 0], x[:, 0] * x[:, 1] + 0.01 * x[:, 2]])
    indices = ck.fit_surrogate(space, x, y, kind, 1).sobol()
    mean, variance = stats.beta(2, 5).stats()
    product = np.array([variance, 4 * mean**2, 4 * variance])
    whole = 100 * variance + product.sum()
    np.testing.assert_allclose(indices.first_order_by_output[0], [1, 0, 0], atol=0.01)
    assert indices.pairs_by_output[1, 1, 0] == pytest.approx(product[2] / product.sum(), abs=0.01)
    assert indices.total[1] == pytest.approx(product[1:].sum() / whole, abs=0.01)
    assert indices.unconstrained(0.1).tolist() == [False, False, True]


@pytest.mark.parametrize(
    ("marginal", "distribution"),
    [
        (UNIFORM, stats.uniform(-1, 2)),
        (NORMAL, stats.norm()),
        *((Marginal("other", d.ppf), d) for d in (stats.beta(2, 5, -1, 2), stats.gamma(3, -2))),
    ],
)
def test_polynomials_are_orthonormal_under_their_prior(marginal, distribution):
    moments = np.array([distribution.expect(lambda x, k=k: x**k) for k in range(7)])
    rows = marginal.polynomials[:4, :4]
    gram = rows @ moments[np.add.outer(range(4), range(4))] @ rows.T
    np.testing.assert_allclose(gram, np.eye(4), atol=1e-5)
