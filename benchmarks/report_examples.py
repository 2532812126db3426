"""Made-up calibrations of any size, to time and test the report without the pipeline."""

import numpy as np

from calibkit import results
from calibkit.draws import Draws
from calibkit.predictive import predictive_test
from calibkit.series import Series, observed_values


def make_series(kind, count=72, site="", seed=0):
    rng = np.random.default_rng(seed)
    steps = np.arange(count)
    values = 50 + 40 * np.sin(steps / 1.91) + rng.normal(0, 5, count)
    labels = tuple(f"well {k}" for k in steps)
    axes = {
        "time": {"time": 12_800 + steps * min(30.4, 7000 / count), "dated": True},
        "labels": {"labels": labels},
        "plain": {},
        "profile": {"coordinates": rng.random((count, 1))},
        "map": {"coordinates": rng.uniform([-50, 0], [70, 360], (count, 2)), "geographic": True},
    }[kind]
    held_out = steps >= (2 * count / 3 if kind == "time" else count)
    return Series("LE", values, held_out, units="W/m²", site=site, notes=("2 masked",), **axes)


def make_tests(series, noise_sd=5.0, members=100, seed=0):
    rng, observed = np.random.default_rng(seed), observed_values(series)
    truth = observed + np.random.default_rng(99).normal(0, 5, len(observed))
    tests = {}
    for key, gain, spread in [("posterior", 1, 0.02), ("prior", 0.9, 0.3), ("default", 0.7, 0)]:
        predicted = truth * rng.normal(gain, spread, (members, 1))
        replicates = predicted + rng.normal(0, noise_sd, predicted.shape)
        tests[key] = predictive_test(replicates, predicted, series, seed)
    return tests


def make_calibration(names=("fdrai", "qdm", "gmax"), series=None, raw=False, **changes):
    """The first two parameters are correlated, the second on a log scale; the third is loose."""
    rng, n_model = np.random.default_rng(1), len(names)
    series = tuple(series or [make_series("time")])
    names, count = (*names, "noise_sd"), n_model + 1
    log = np.arange(count) % 5 == 1

    def physical(unit):
        return np.where(log, 10 ** (4 * unit - 6), 5 * unit)

    unit = rng.normal(rng.uniform(0.3, 0.7, count), 0.05, (8, 250, count))
    if n_model > 2:
        unit[..., 1] = unit[..., 0] + 0.3 * (unit[..., 1] - 0.5)
        unit[..., 2] = rng.random((8, 250))
    fields = {
        "title": "A made-up study",
        "seed": 7,
        "verdict": results.Verdict(passed=("The chains agree",)),
        "parameters": results.ParameterTable(
            names=names,
            labels=names,
            units=tuple("mm/s" if j % 2 else "" for j in range(count)),
            priors=tuple("log-uniform, 1e-6 to 0.01" if on else "uniform, 0 to 5" for on in log),
            log=log,
            default=physical(np.full(count, 0.4)),
            prior_draws=physical(rng.random((4000, count))),
            n_model=n_model,
            fixed={"sy": 0.2},
        ),
        "series": series,
        "error_models": ("independent",) * len(series),
        "draws": Draws(
            names=names,
            values=physical(unit),
            log_likelihood=-rng.chisquare(count, (8, 250)),
            rhat=1 + 0.005 * rng.random(count),
            ess=np.full(count, 2000.0),
            converged=True,
            reasons=(),
            n_evaluations=10_000,
            n_nonfinite=0,
            method="auto",
            seed=7,
        ),
        "predictive": make_tests(series),
        "n_runs": 40,
        "n_failed": 1,
        "methods": "These numbers were drawn at random.",
        "versions": {"calibkit": "0.1.0"},
    }
    if not raw:
        x = physical(rng.random((40, count)))[:, :n_model]
        fields |= _surrogate_fields(x, observed_values(series), rng)
    return results.Calibration(**fields | changes)


def _surrogate_fields(x, observed, rng):
    y = observed * rng.normal(1, 0.3, (len(x), 1)) + 1
    y[-1] = np.nan
    rmse = np.sqrt(np.mean((y - observed) ** 2, axis=1))
    threshold, log_likelihood = np.nanquantile(rmse, 0.8), -(rmse[:-1] ** 2)
    total = rng.dirichlet(np.ones(x.shape[1]))
    return {
        "runs": results.Runs(x, y, np.zeros(len(x), int)),
        "screen": results.ScreenSummary(rmse, rmse <= threshold, threshold, 0.7, 0.8, 0.05, 0.001),
        "surrogate_check": results.SurrogateCheck(
            description="Gaussian process",
            runs=np.arange(len(x) - 1),
            predicted=y[:-1] + rng.normal(size=y[:-1].shape),
            relative_error=0.05,
            coverage=0.94,
            log_likelihood=log_likelihood,
            predicted_log_likelihood=log_likelihood * rng.normal(1, 0.02, len(x) - 1),
            near_posterior=log_likelihood > -20,
            n_in_bulk=10,
            log_likelihood_error=0.2,
        ),
        "sensitivity": results.Sensitivity(0.8 * total, total),
        "rounds": (
            results.Round(28, np.nan, np.nan, 9.0, 2.0),
            results.Round(34, 3.0, 1.2, 0.9, 0.4),
            results.Round(40, 0.1, 0.1, 0.2, 0.06),
        ),
    }
