"""Simulator runs to a correct posterior, beside PyVBMC: `python -m benchmarks.refinement`."""

import argparse
import time
import warnings
from dataclasses import replace

import numpy as np

import calibkit as ck
from benchmarks.calibration_problems import HARD, STANDARD, posterior_error

CORRECT = 0.15


def calibrate(case, seed, **settings):
    return ck.calibrate(
        case.run, case.space, case.observed, noise_sd=case.noise_sd, seed=seed, **settings
    )


def timed(function, *arguments):
    start = time.process_time()
    return function(*arguments), time.process_time() - start


def pyvbmc(case, seed):
    """Its draws and its number of runs, with its defaults, on the scaled box."""
    from pyvbmc import VBMC

    space, observed, ones = case.space, case.observed, np.ones((1, len(case.space)))

    def log_density(scaled):
        residuals = case.run(space.from_scaled(np.ravel(scaled))) - observed
        return -0.5 * ((residuals / case.noise_sd) ** 2).sum()

    np.random.seed(seed)  # noqa: NPY002
    with warnings.catch_warnings(action="ignore"):
        vbmc = VBMC(log_density, 0 * ones, -ones, ones, -0.8 * ones, 0.8 * ones, {"display": "off"})
        posterior, outcome = vbmc.optimize()
    return space.from_scaled(posterior.sample(20_000)[0]), outcome["func_count"]


def runs_table(cases, seeds, peer_seeds):
    print(
        "| Problem | Median runs | Right | Not reliable | Neither | Worst reliable error ", end=""
    )
    print("| CPU s | PyVBMC runs | PyVBMC error | PyVBMC CPU s |\n" + "|---" * 10 + "|")
    for name, make in cases.items():
        case = make()
        reference = case.reference()

        def errors(samples, case=case, reference=reference):
            return np.array([posterior_error(case.space, one, reference) for one in samples])

        results, seconds = zip(*(timed(calibrate, case, seed) for seed in seeds), strict=True)
        error = errors(result.draws.pooled for result in results)
        reliable = np.array([result.reliable for result in results])
        cells = [
            name,
            f"{np.median([result.n_runs for result in results]):g}",
            f"{(reliable & (error < CORRECT)).sum()} of {len(seeds)}",
            (~reliable).sum(),
            (reliable & (error >= CORRECT)).sum(),
            f"{error[reliable].max():.2f}" if reliable.any() else "",
            f"{np.median(seconds):.1f}",
        ]
        if peer_seeds:
            peers, seconds = zip(*(timed(pyvbmc, case, seed) for seed in peer_seeds), strict=True)
            samples, runs = zip(*peers, strict=True)
            cells += [f"{np.median(runs):g}", f"{np.median(errors(samples)):.2f}"]
            cells.append(f"{np.median(seconds):.0f}")
        print("|", " | ".join(map(str, cells)), "|", flush=True)


def exact_table(cases, seeds):
    print("| Problem | Effective draws per run, training included | Worst error |\n|---|---|---|")
    for name, make in cases.items():
        case = make()
        reference = case.reference()
        results = [calibrate(case, seed, exact=True) for seed in seeds]
        yields = [result.draws.ess.min() / result.n_runs for result in results]
        errors = [posterior_error(case.space, result.draws.pooled, reference) for result in results]
        print(f"| {name} | {np.median(yields):.2f} | {max(errors):.2f} |", flush=True)


def coverage_table(cases, seeds):
    print("| Problem | Truths | Reliable | 90% intervals that cover |\n|---|---|---|---|")
    for name, make in cases.items():
        covered, reliable = [], 0
        for seed in seeds:
            case = make()
            truth = case.space.sample(1, np.random.default_rng([seed, 1]))[0]
            result = calibrate(replace(case, truth=truth, noise_seed=1000 + seed), seed)
            low, high = np.quantile(result.draws.pooled, [0.05, 0.95], axis=0)
            covered.append((low <= truth) & (truth <= high))
            reliable += result.reliable
        print(f"| {name} | {len(seeds)} | {reliable} | {np.mean(covered):.1%} |", flush=True)


def main():
    problems = STANDARD | HARD
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", nargs="?", choices=["runs", "exact", "coverage"], default="runs")
    parser.add_argument("--problems", nargs="+", choices=problems, default=list(STANDARD))
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--first-seed", type=int, default=100)
    parser.add_argument("--peer-seeds", type=int, default=1)
    args = parser.parse_args()
    cases = {name: problems[name] for name in args.problems}
    seeds = range(args.first_seed, args.first_seed + args.seeds)
    if args.table == "runs":
        runs_table(cases, seeds, range(args.peer_seeds))
    else:
        {"exact": exact_table, "coverage": coverage_table}[args.table](cases, seeds)


if __name__ == "__main__":
    main()
