"""The flux-tower twin beside the same job glued from GPy, scikit-learn and emcee.

`python -m benchmarks.end_to_end`. Both sides get the same model, data, priors and error model.
The glue stops at 1,000 effective draws, and calibkit at its default of 2,000. The reference samples
the simulator itself.
"""

import argparse
import sys
import time
from pathlib import Path

import emcee
import GPy
import numpy as np
import pandas as pd
from scipy.stats import qmc
from sklearn.decomposition import PCA
from sklearn.svm import SVC

import calibkit as ck
from benchmarks.calibration_problems import posterior_error
from calibkit.pipeline.study import load_study

ROOT = Path(__file__).parents[1]
sys.path.insert(0, str(ROOT / "workflows/flux_tower"))
import model  # noqa: E402

SPACE = load_study(ROOT / "workflows/flux_tower/study.toml").space()
OBSERVED = pd.read_csv(ROOT / "data/flux_twin/tower.csv")["LE"].to_numpy()[:48]
MONTHS = pd.period_range("2002-01", periods=49, freq="M").to_timestamp()
DAYS = (MONTHS - MONTHS[0]).days.to_numpy()
MIDDLES = (DAYS[1:] + DAYS[:-1]) / 2
NOISE = {"model": "ar1", "sd": (0.1, 100.0), "timescale": (5.0, 1000.0)}
GLUE_RUNS = 282


def simulate(x):
    daily = model.simulate(SPACE.as_dict(x), ROOT / "data/flux_twin/weather.csv")
    first = daily.index.get_loc(MONTHS[0])
    return np.add.reduceat(daily.to_numpy()[first : first + DAYS[-1]], DAYS[:-1]) / np.diff(DAYS)


def with_calibkit(seed, **settings):
    result = ck.calibrate(
        simulate, SPACE, OBSERVED, time=MIDDLES, noise=NOISE, seed=seed, **settings
    )
    assert result.reliable, result.reasons
    return result.draws.pooled[:, : len(SPACE)], result.n_runs


def with_glue(seed):
    """The report's recipe, vectorised, on the unit cube."""
    d, rng = len(SPACE), np.random.default_rng(seed)
    unit = qmc.Sobol(d, rng=rng).random_base2(9)[:GLUE_RUNS]
    y = np.array([simulate(x) for x in SPACE.from_unit(unit)])
    rmse = np.sqrt(((y - OBSERVED) ** 2).mean(axis=1))
    screen = SVC(C=100).fit(unit, rmse <= np.quantile(rmse, 0.7))
    pca = PCA(0.9999, whiten=True).fit(y)
    processes = []
    for scores in pca.transform(y).T:
        process = GPy.models.GPRegression(unit, scores[:, None], GPy.kern.Matern52(d, ARD=True))
        process.optimize()
        processes.append(process)
    low, high = np.log([NOISE["sd"], NOISE["timescale"]]).T

    def log_density(points):
        inside = ((points > 0) & (points < 1)).all(axis=1)
        u = np.clip(points, 0, 1)
        scores = np.hstack([process.predict(u[:, :d])[0] for process in processes])
        sd, timescale = np.exp(low + (high - low) * u[:, d:]).T[:, :, None]
        z = (pca.inverse_transform(scores) - OBSERVED) / sd
        rho = np.exp(-np.diff(MIDDLES) / timescale)
        steps = (z[:, 1:] - rho * z[:, :-1]) ** 2 / (1 - rho**2) + np.log1p(-(rho**2))
        value = -0.5 * (z[:, 0] ** 2 + steps.sum(axis=1)) - len(OBSERVED) * np.log(sd[:, 0])
        return np.where(inside & screen.predict(u[:, :d]), value, -np.inf)

    candidates = rng.random((2000, d + 2))
    state = emcee.State(
        candidates[np.argsort(log_density(candidates))[-32:]],
        random_state=np.random.RandomState(seed).get_state(),
    )
    sampler = emcee.EnsembleSampler(
        32, d + 2, log_density, moves=emcee.moves.DEMove(), vectorize=True
    )
    ess = 0
    while ess < 1000 and sampler.iteration < 20_000:
        state = sampler.run_mcmc(state, 200)
        chain = sampler.get_chain(discard=sampler.iteration // 2)
        ess = chain[..., 0].size / emcee.autocorr.integrated_time(chain, tol=0).max()
    return SPACE.from_unit(chain.reshape(-1, d + 2)[:, :d]), GLUE_RUNS


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    seeds = range(1, parser.parse_args().seeds + 1)
    reference, _ = with_calibkit(0, kind="none", target_ess=5000)
    print("| | Simulator runs | CPU s | Error, in posterior sds |\n|---|---|---|---|")
    for name, method in {"calibkit": with_calibkit, "GPy, scikit-learn, emcee": with_glue}.items():
        rows = []
        for seed in seeds:
            start = time.process_time()
            draws, runs = method(seed)
            rows.append(
                (runs, time.process_time() - start, posterior_error(SPACE, draws, reference))
            )
        print("| {} | {:g} | {:.2f} | {:.2f} |".format(name, *np.median(rows, axis=0)), flush=True)


if __name__ == "__main__":
    main()
