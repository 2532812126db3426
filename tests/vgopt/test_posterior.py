import numpy as np
import pytest
from scipy import special, stats

import calibkit as ck
from workflows.saches_report.vgopt import figures
from workflows.saches_report.vgopt.figures import LEVELS, error

SQUARE = ck.ParameterSpace({"a": (-6, 6), "b": (-6, 6)})
TIMES = np.linspace(0, 5, 15)


def gaussian(x, mean=0.0, sd=1.0):
    return stats.norm.logpdf(x, mean, sd).sum(axis=-1)


def decay(x):
    misfit = x[:, :1] * np.exp(-x[:, 1:] * TIMES) - 2 * np.exp(-0.7 * TIMES)
    return -0.5 * ((misfit / 0.2) ** 2).sum(axis=1)


SHAPES = {
    "banana": lambda x: figures.rosenbrock(x, 20),
    "ring": lambda x: -0.5 * ((np.hypot(*x.T) - 2) / 0.15) ** 2 + x[:, 0] / 2,
    "two modes": lambda x: np.logaddexp(gaussian(x, -2, 0.6), gaussian(x, 3, 0.2) - 0.5),
    "heavy tails": lambda x: -3 * np.log1p(3 * ((x - 1) ** 2).sum(axis=1)),
    "at the edge": lambda x: -3 * x[:, 0] + gaussian(x[:, 1:]),
    "cliffs": decay,
    "NaN beyond a line": lambda x: np.where(x.sum(axis=1) > 0.3, np.nan, gaussian(x)),
    "-inf beyond a line": lambda x: np.where(x[:, 0] < -0.5, -np.inf, gaussian(x)),
    "-1e10 beyond a line": lambda x: np.where(x[:, 0] < -0.5, -1e10, gaussian(x)),
}


def grid_quantiles(log_likelihood, n=600):
    edges = np.linspace(-6, 6, n + 1)
    middles = (edges[1:] + edges[:-1]) / 2
    grid = np.stack(np.meshgrid(middles, middles), axis=-1).reshape(-1, 2)
    mass = special.softmax(np.nan_to_num(log_likelihood(grid), nan=-np.inf)).reshape(n, n)
    return np.column_stack(
        [np.interp(LEVELS, np.r_[0, mass.sum(axis=j).cumsum()], edges) for j in (0, 1)]
    )


@pytest.mark.parametrize("shape", SHAPES)
def test_500_evaluations_give_a_right_and_reliable_posterior(shape):
    posterior = ck.vgopt_posterior(SHAPES[shape], SQUARE, vectorized=True, seed=1)
    assert error(posterior.sample(5000), grid_quantiles(SHAPES[shape])) < 0.1
    assert posterior.reasons == ()


@pytest.mark.slow
@pytest.mark.parametrize("shape", SHAPES)
def test_a_reliable_posterior_is_right_whatever_the_method(shape):
    truth = grid_quantiles(SHAPES[shape])
    for seed, method in enumerate(figures.METHODS.values()):
        posterior = ck.vgopt_posterior(SHAPES[shape], SQUARE, 200, True, seed, **method)
        assert not posterior.reliable or error(posterior.sample(5000), truth) < 0.1


def test_priors_of_every_kind_with_a_posterior_in_one_tail():
    priors = {"a": stats.norm(), "b": stats.gamma(2), "c": stats.loguniform(1e-6, 1e-2)}
    posterior = ck.vgopt_posterior(
        lambda x: gaussian(x[:1], 5, 0.5) + stats.poisson.logpmf(7, x[1]),
        ck.ParameterSpace(priors),
        budget=300,
        seed=1,
    )
    exact = [stats.norm(4, 0.2**0.5), stats.gamma(9, scale=0.5), priors["c"]]
    assert error(posterior.sample(10_000), np.column_stack([p.ppf(LEVELS) for p in exact])) < 0.1
    assert posterior.reliable


def test_a_narrow_posterior_in_five_dimensions():
    space = ck.ParameterSpace({"x": ck.Parameter((-10, 10), index=5)})
    sd = np.geomspace(1e-3, 1, 5)
    posterior = ck.vgopt_posterior(lambda x: gaussian(x, 1, sd), space, vectorized=True, seed=1)
    assert error(posterior.sample(5000), stats.norm.ppf(LEVELS[:, None], 1, sd)) < 0.1
    assert posterior.reliable


@pytest.mark.parametrize(("d", "budget"), [(2, 4), (2, 30), (5, 100), (5, 500)])
def test_the_verdict_says_when_the_budget_was_too_small(d, budget):
    space = ck.ParameterSpace({"x": ck.Parameter((-2, 3), index=d)})
    posterior = ck.vgopt_posterior(lambda x: figures.rosenbrock(x, 100), space, budget, True, 1)
    assert f"budget of {budget} evaluations was too small" in posterior.reasons[0]
    assert not posterior.draws(100).converged


def test_a_noisy_likelihood_is_not_reliable():
    rng = np.random.default_rng(0)
    posterior = ck.vgopt_posterior(lambda x: gaussian(x) + rng.normal(), SQUARE, 200, seed=1)
    assert any("held-out" in reason for reason in posterior.reasons)


def test_a_posterior_beyond_the_search_is_not_reliable():
    space = ck.ParameterSpace({"a": stats.norm()})
    posterior = ck.vgopt_posterior(lambda x: gaussian(x, 9, 0.3), space, 100, seed=1)
    assert any("widen that prior" in reason for reason in posterior.reasons)


def test_constant_cells_draw_each_cell_by_density_times_volume():
    posterior = ck.vgopt_posterior(gaussian, SQUARE, 40, True, 1, "constant", "hull")
    uniform = SQUARE.sample(200_000, np.random.default_rng(0))

    def shares(x):
        home = ((x[:, None] - posterior.x) ** 2).sum(axis=2).argmin(axis=1)
        return np.bincount(home, minlength=40) / len(x)

    expected = shares(uniform) * np.exp(posterior.log_likelihood)
    expected /= expected.sum()
    standard_error = np.sqrt(expected / 2000) + 1e-4
    assert (np.abs(shares(posterior.sample(2000)) - expected) < 4 * standard_error).all()
    assert (np.abs(posterior.masses - expected) < 4 * standard_error).all()
    assert posterior.volumes.sum() == pytest.approx(1)


def test_the_published_search_beats_well_spaced_points():
    truth = figures.true_quantiles(2, 100)
    errors = [
        np.mean([error(figures.solve(2, 100, 250, name, s).sample(2000), truth) for s in range(3)])
        for name in ("VGOpt as published", "well-spaced, constant cells")
    ]
    assert errors[0] < errors[1]


def test_budget_batches_and_seed_are_honoured():
    sizes = []

    def counted(x):
        sizes.append(len(x))
        assert (np.abs(x) < 6).all()
        return gaussian(x)

    first = ck.vgopt_posterior(counted, SQUARE, 100, True, seed=3, batch_size=8)
    assert sum(sizes) == first.n_evaluations == 100
    assert all(size % 8 == 0 for size in sizes[:-1])
    second = ck.vgopt_posterior(gaussian, SQUARE, 100, False, seed=3, batch_size=8)
    np.testing.assert_array_equal(first.sample(50), second.sample(50))
    assert not np.array_equal(first.sample(50), first.sample(50))
    draws = first.draws(400)
    assert draws.values.shape == (4, 100, 2)
    np.testing.assert_allclose(draws.log_likelihood, gaussian(draws.values), atol=1e-4)


def test_a_flat_likelihood_returns_the_prior():
    posterior = ck.vgopt_posterior(lambda x: 0.0, SQUARE, 200, seed=1)
    assert error(posterior.sample(5000), np.tile(12 * LEVELS[:, None] - 6, 2)) < 0.1
    assert posterior.reliable


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"budget": 3}, "budget must be"),
        ({"budget": 10**9}, "budget must be"),
        ({"batch_size": 0}, "batch_size"),
        ({"cells": "cubic"}, "spline, constant"),
        ({"space": ck.ParameterSpace({"x": ck.Parameter((0, 1), index=11)})}, "at most 10"),
        ({"log_likelihood": lambda x: np.nan, "budget": 20}, "not finite at any"),
        ({"log_likelihood": lambda x: 0.0, "vectorized": True}, "one number for each point"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(ck.InputError, match=message):
        ck.vgopt_posterior(**{"log_likelihood": gaussian, "space": SQUARE, **arguments})


@pytest.mark.slow
def test_the_figures_are_made(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(figures, "BUDGETS", (40, 60))
    monkeypatch.setattr("sys.argv", ["figures.py", "--repeats", "1", "--out", str(tmp_path)])
    figures.main()
    assert len(list(tmp_path.glob("figure2[3-6].png"))) == 4
    assert capsys.readouterr().out.count("VGOpt, default") == 3
