"""Figs. 23-26 of the report: VGOpt against well-spaced sampling on Rosenbrock's function."""

import argparse
from functools import partial
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from scipy.spatial import Voronoi, voronoi_plot_2d

import calibkit as ck
from calibkit.arrays import Floats
from calibkit.vgopt import VoronoiPosterior

LOW, HIGH = -2.0, 3.0
BUDGETS = (100, 250, 500)
CASES = ((2, 10), (2, 100), (5, 10))
METHODS = {
    "well-spaced, constant cells": {"search": "well-spaced", "cells": "constant"},
    "VGOpt as published": {"search": "hull", "cells": "constant"},
    "well-spaced, spline cells": {"search": "well-spaced", "cells": "spline"},
    "VGOpt, default": {},
}
LEVELS = (np.arange(1000) + 0.5) / 1000


def rosenbrock(x: Floats, c: float) -> Floats:
    """Eq. 11, summed over successive pairs of parameters."""
    return -((1 - x[:, :-1]) ** 2 + c * (x[:, 1:] - x[:, :-1] ** 2) ** 2).sum(axis=1)


def true_quantiles(d: int, c: float, n: int = 2000) -> Floats:
    """Marginal quantiles at `LEVELS`, (level, d), by quadrature along the chain of pairs."""
    edges = np.linspace(LOW, HIGH, n + 1)
    x = (edges[1:] + edges[:-1]) / 2
    link = np.exp(-((1 - x[:, None]) ** 2) - c * (x - x[:, None] ** 2) ** 2)
    before, after = [np.ones(n)], [np.ones(n)]
    for _ in range(d - 1):
        before.append(before[-1] @ link)
        after.insert(0, link @ after[0])
    cdfs = np.cumsum(np.multiply(before, after), axis=1)
    return np.column_stack([np.interp(LEVELS, np.r_[0, cdf / cdf[-1]], edges) for cdf in cdfs])


def error(draws: Floats, truth: Floats) -> float:
    """The largest Wasserstein distance between a marginal and its truth, in true sds."""
    gaps = np.abs(np.quantile(draws, LEVELS, axis=0) - truth)
    return float((gaps.mean(axis=0) / truth.std(axis=0)).max())


def solve(d: int, c: float, budget: int, method: str, seed: int) -> VoronoiPosterior:
    space = ck.ParameterSpace({"x": ck.Parameter((LOW, HIGH), index=d)})
    return ck.vgopt_posterior(
        partial(rosenbrock, c=c), space, budget, vectorized=True, seed=seed, **METHODS[method]
    )


def illustration(c: float, methods: list[str]) -> Figure:
    """Evaluated points and draws, with a row for each method and a column for each budget."""
    figure = Figure(figsize=(7.5, 2.6 * len(methods)), layout="constrained")
    rows = figure.subplots(len(methods), len(BUDGETS), sharex=True, sharey=True, squeeze=False)
    axis = np.linspace(LOW, HIGH, 300)
    exact = rosenbrock(np.stack(np.meshgrid(axis, axis), axis=-1).reshape(-1, 2), c)
    for row, method in zip(rows, methods, strict=True):
        for axes, budget in zip(row, BUDGETS, strict=True):
            posterior = solve(2, c, budget, method, seed=0)
            axes.plot(*posterior.sample(2000).T, ".", color="tab:orange", markersize=1.5)
            if METHODS[method]:  # The default's cells are drawn in a learned metric.
                diagram = Voronoi(posterior.x)
                voronoi_plot_2d(
                    diagram, axes, show_points=False, show_vertices=False, line_width=0.2
                )
            axes.plot(*posterior.x.T, "k.", markersize=1.5)
            axes.contour(axis, axis, exact.reshape(300, 300), [-3], linewidths=0.7, colors="C0")
            axes.set(xlim=(LOW, HIGH), ylim=(LOW, HIGH), title=f"N = {budget}")
        row[0].set_ylabel(method)
    return figure


def convergence(repeats: int) -> Figure:
    """Fig. 26, and its numbers as a Markdown table."""
    figure = Figure(figsize=(9, 3.4), layout="constrained")
    print("| Case | Method |", *(f"N = {n} |" for n in BUDGETS), "Reliable | Worst of those |")
    print("|---" * (len(BUDGETS) + 4) + "|")
    for axes, (d, c) in zip(figure.subplots(1, len(CASES), sharey=True), CASES, strict=True):
        truth, case = true_quantiles(d, c), f"{d}-D, c = {c}"
        for method in METHODS:
            errors = np.empty((len(BUDGETS), repeats))
            reliable = np.empty_like(errors, dtype=bool)
            for i, seed in np.ndindex(errors.shape):
                posterior = solve(d, c, BUDGETS[i], method, seed)
                errors[i, seed] = error(posterior.sample(5000), truth)
                reliable[i, seed] = posterior.reliable
            axes.loglog(BUDGETS, errors.mean(axis=1), "o-", label=method)
            worst = f"{errors[reliable].max():.3f}" if reliable.any() else "-"
            means = (f"{mean:.3f} |" for mean in errors.mean(axis=1))
            count = f"{reliable.sum()} of {reliable.size}"
            print(f"| {case} | {method} |", *means, f"{count} | {worst} |", flush=True)
        axes.set(title=case, xlabel="evaluations")
        axes.set_xticks(BUDGETS, [str(n) for n in BUDGETS])
        axes.set_xticks([], minor=True)
    figure.axes[0].set_ylabel("error (posterior sds)")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=4)
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=20)
    parser.add_argument("--out", type=Path, default=Path(__file__).parent)
    arguments = parser.parse_args()
    adaptive = ["VGOpt as published", "VGOpt, default"]
    figures = {
        23: illustration(10, adaptive),
        24: illustration(100, adaptive),
        25: illustration(100, ["well-spaced, constant cells"]),
        26: convergence(arguments.repeats),
    }
    arguments.out.mkdir(parents=True, exist_ok=True)
    for number, figure in figures.items():
        figure.savefig(arguments.out / f"figure{number}.png", dpi=80)


if __name__ == "__main__":
    main()
