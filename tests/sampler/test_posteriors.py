"""The draws against exact answers, and against published reference posteriors."""

import json

import numpy as np
import pytest

from benchmarks.sampler_targets import AWKWARD, STANDARD
from calibkit import ParameterSpace, priors
from calibkit.sampling import sample
from tests.sampler.checks import assert_right, run

TARGETS = STANDARD | AWKWARD
QUICK = ["gauss2", "rosen2", "bimodal10", "funnel3", "far_tail3", "scales5", "needle3", "unequal8"]
LONG = [pytest.param(n, marks=pytest.mark.slow) for n in TARGETS if n not in [*QUICK, "pinhole4"]]


@pytest.mark.parametrize("name", QUICK + LONG)
def test_the_default_method_is_right(name):
    assert_right(TARGETS[name], run(TARGETS[name]))


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(4))
def test_a_thin_ridge_is_followed_to_both_ends(seed):
    """Only a product is known, and the noise is inferred, so the ridge narrows abruptly."""
    t = np.linspace(0.1, 20, 60)
    observed = 3 * t / (5 + t) + 0.05 * np.random.default_rng(0).standard_normal(60)

    def log_likelihood(x):
        return normal_log_density(observed - x[:, :1] * x[:, 1:2] * t / (x[:, 2:3] + t), x[:, 3:])

    ranges = {"a": (0.1, 5), "b": (0.1, 5), "k": (0.5, 20), "sd": priors.loguniform(1e-3, 10)}
    draws = sample(log_likelihood, ParameterSpace(ranges), vectorized=True, seed=seed)
    a, b = draws.pooled.T[:2]
    place = np.log(5 / a) / np.log(25 / (a * b))  # Uniform, whatever the product.
    assert draws.converged
    for p in (0.05, 0.5, 0.95):
        assert abs((place < p).mean() - p) < 4.5 * np.sqrt(p * (1 - p) / 1000)


def test_a_wider_search_finds_a_mode_with_a_tiny_basin():
    assert_right(TARGETS["pinhole4"], run(TARGETS["pinhole4"], n_search=100_000))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["gauss2", "rosen2", "rosen5", "bimodal10"])
def test_the_draws_are_worth_what_was_asked_for(name):
    target = TARGETS[name]
    errors = [target.squared_error(run(target, seed=seed).pooled) for seed in range(40)]
    assert 1 / np.mean(errors) > 700


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_arviz_finds_the_effective_size_that_is_claimed():
    arviz = pytest.importorskip("arviz")
    draws = run(TARGETS["rosen2"])
    for series, ess in zip(np.moveaxis(draws.values, 2, 0), draws.ess, strict=True):
        assert min(arviz.ess(series, method=kind) for kind in ("bulk", "tail")) == pytest.approx(
            ess
        )
        assert ess >= 1000


def normal_log_density(residuals, sd):
    return -0.5 * ((residuals / sd) ** 2).sum(axis=1) - residuals.shape[1] * np.log(sd[:, 0])


def positive_normal(mean, sd):
    return priors.truncated(priors.normal(mean, sd), 0)


def temperatures(data):
    slope = priors.normal(data["pmubeta"], data["psbeta"])
    return [
        priors.normal(data["pmualpha"], data["psalpha"]),
        slope,
        (0, 100),
    ], lambda x: normal_log_density(data["y"] - x[:, :1] - x[:, 1:2] * data["x"], x[:, 2:])


def regression(data):
    return [*[priors.normal(0, 10)] * 5, positive_normal(0, 10)], lambda x: normal_log_density(
        data["y"] - x[:, :5] @ np.transpose(data["X"]), x[:, 5:]
    )


def lynx_and_hare(data):
    observed = np.log([data["y_init"], *data["y"]])

    def log_likelihood(x, substeps=5):
        def slope(logs):
            hares, lynx = np.exp(np.minimum(logs, 50))
            return np.array([x[:, 0] - x[:, 1] * lynx, x[:, 3] * hares - x[:, 2]]) / substeps

        path = [logs := np.log(x[:, 4:6].T)]
        for _ in range(substeps * len(data["y"])):
            first = slope(logs)
            second = slope(logs + first / 2)
            third = slope(logs + second / 2)
            path.append(logs := logs + (first + 2 * second + 2 * third + slope(logs + third)) / 6)
        residuals = np.transpose(path[::substeps]) - observed.T
        return sum(normal_log_density(residuals[:, j], x[:, [6 + j]]) for j in range(2))

    rates = [positive_normal(1, 0.5), positive_normal(0.05, 0.05)] * 2
    starts, sds = [priors.lognormal(10, 1)] * 2, [priors.lognormal(np.exp(-1), 1)] * 2
    return rates + starts + sds, log_likelihood


@pytest.mark.parametrize(
    ("folder", "model"),
    [
        ("kilpisjarvi_mod-kilpisjarvi", temperatures),
        ("sblrc-blr", regression),
        pytest.param("hudson_lynx_hare-lotka_volterra", lynx_and_hare, marks=pytest.mark.slow),
    ],
)
def test_a_posteriordb_reference_is_matched(external_data, folder, model):
    data, summary = (
        json.loads(external_data(f"posteriordb/{folder}/{name}.json").read_text())
        for name in ("data", "summary")
    )
    prior, log_likelihood = model(data)
    space = ParameterSpace(dict(zip(summary["names"], prior, strict=True)))
    draws = sample(log_likelihood, space, vectorized=True, seed=1)
    assert draws.converged, draws.reasons
    for name, values in zip(space.names, draws.pooled.T, strict=True):
        for level, quantile in summary["parameters"][name]["quantiles"].items():
            p = float(level)
            error = np.sqrt(p * (1 - p) * (1 / 1000 + 1 / summary["n_draws"]))
            assert abs((values <= quantile).mean() - p) < 4.5 * error, (name, p)
