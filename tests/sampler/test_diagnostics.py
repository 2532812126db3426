import json

import numpy as np
import pandas as pd
import pytest
from scipy import signal

from calibkit import InputError, diagnostics

SINGLE = ["ar1.csv", "sticky_metropolis.csv"]
FOUR = ["four_mixed.csv", "four_shifted.csv", "four_coupled.csv"]


def autoregression(correlation, shape, seed):
    noise = np.random.default_rng(seed).standard_normal(shape) * np.sqrt(1 - correlation**2)
    return signal.lfilter([1], [1, -correlation], noise, axis=1)


@pytest.fixture
def reference(external_data):
    """The draws of a file, their names, and what an R package made of them."""

    def load(file, package):
        table = pd.read_csv(external_data(f"diagnostics/{file}"))
        n_chains = table["chain"].nunique() if "chain" in table else 1
        table = table.drop(columns=["chain", "draw"], errors="ignore")
        results = json.loads(external_data(f"diagnostics/{package}_reference.json").read_text())
        return table.to_numpy().reshape(n_chains, -1, table.shape[1]), table.columns, results[file]

    return load


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("correlation", [-0.6, 0, 0.9, 0.999])
@pytest.mark.parametrize("shape", [(2, 9), (4, 301), (3, 1000)])
def test_rank_diagnostics_equal_arviz(correlation, shape):
    arviz = pytest.importorskip("arviz")
    smooth = autoregression(correlation, shape, 1)
    draws = np.stack([smooth, smooth.round(1), np.exp(smooth) + np.arange(shape[0])[:, None]], 2)
    for j, series in enumerate(np.moveaxis(draws, 2, 0)):
        assert diagnostics.rhat(draws)[j] == pytest.approx(arviz.rhat(series))
        assert diagnostics.ess_bulk(draws)[j] == pytest.approx(arviz.ess(series, method="bulk"))
        assert diagnostics.ess_tail(series) == pytest.approx(arviz.ess(series, method="tail"))


@pytest.mark.parametrize("file", FOUR)
def test_gelman_rubin_equals_coda(reference, file):
    draws, names, results = reference(file, "coda")
    expected, found = results["gelman_autoburnin_false"], diagnostics.gelman_rubin(draws)
    assert found.point == pytest.approx([expected["psrf"][name]["point"] for name in names])
    assert found.upper == pytest.approx([expected["psrf"][name]["upper95"] for name in names])
    # coda has the number of parameters where the paper has the number of chains.
    m, n, d = draws.shape
    ratio = (expected["mpsrf"] ** 2 - (n - 1) / n) / (1 + 1 / d)
    assert found.multivariate**2 == pytest.approx((n - 1) / n + (1 + 1 / m) * ratio)


@pytest.mark.parametrize("file", SINGLE)
def test_geweke_and_raftery_lewis_equal_coda(reference, file):
    draws, names, results = reference(file, "coda")
    assert diagnostics.geweke(draws)[0] == pytest.approx([results["geweke_z"][n] for n in names])
    for case in results["raftery"]:
        found = diagnostics.raftery_lewis(draws, case["q"], case["r"], case["s"])
        assert found.burn_in[0].tolist() == [case["result"][name]["M"] for name in names]
        assert found.total[0].tolist() == [case["result"][name]["N"] for name in names]


@pytest.mark.parametrize("file", SINGLE + FOUR)
def test_mcgibbsit_equals_the_r_package(reference, file):
    draws, names, results = reference(file, "mcgibbsit")
    for case in results["default"]:
        found = diagnostics.mcgibbsit(draws, case["q"], case["r"], case["s"])
        expected = pd.DataFrame(case["result"])[names]
        assert found.burn_in.tolist() == expected.loc["M"].tolist()
        assert found.total.tolist() == expected.loc["Total"].tolist()
        assert found.dependence == pytest.approx(expected.loc["I"].tolist(), rel=0.005)


def test_the_bootstrap_gives_the_true_error_of_correlated_draws():
    draws = autoregression(0.9, (4, 5000, 6), 2)
    metric = diagnostics.bootstrap_metric(draws, lambda x: x.mean(axis=0), n_resamples=200, seed=1)
    exact = np.sqrt(1.9 / 0.1 / 20_000)
    # Each estimate rests on 26 blocks, so the mean of six has a standard error of 6%.
    assert metric.mean() == pytest.approx(exact, rel=0.24)


def test_a_quantile_trace_pools_the_first_generations():
    draws = np.arange(200.0).reshape(100, 2, 1).swapaxes(0, 1)
    counts, quantiles = diagnostics.quantile_trace(draws, [0.5])
    assert counts[-1] == 100
    assert quantiles[:, 0, 0] == pytest.approx(counts - 0.5)


def test_a_chain_that_never_moves_gets_no_run_length():
    assert np.isnan(diagnostics.raftery_lewis(np.ones((1, 5000, 1))).total).all()


@pytest.mark.parametrize(
    ("function", "draws", "message"),
    [
        (diagnostics.rhat, np.zeros(100), "single chain"),
        (diagnostics.rhat, np.zeros((100, 2)), "axes are"),
        (diagnostics.ess_bulk, np.full((2, 20), np.nan), "NaN"),
        (diagnostics.gelman_rubin, np.zeros((1, 20)), "two or more"),
        (diagnostics.raftery_lewis, np.zeros((1, 100)), "pilot of 3746"),
    ],
)
def test_unusable_draws_are_refused(function, draws, message):
    with pytest.raises(InputError, match=message):
        function(draws)
