"""Reproduce §7 of the SAChES report with the classic method: Tables 1-2 and Figs. 6-20."""

import argparse
import itertools
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import calibkit as ck
from calibkit import diagnostics

ITERATIONS = {1: 100_000, 4: 20_000, 16: 5_000}
REPORTED = {  # Thousands of draws for P1 and P2: Raftery-Lewis at two accuracies, Gelman-Rubin.
    "gaussian": {
        1: ("10, 10", "41, 41", "-"),
        4: ("10, 10", "39, 40", "6, 6"),
        16: ("9, 9", "36, 39", "3, 3"),
    },
    "rosenbrock": {
        1: ("14, 4", "82, 22", "-"),
        4: ("10.5, 4", "62, 22", "5, 3"),
        16: ("13, 4", "79, 23", "3, 3"),
    },
}
LEVELS = (0.05, 0.5, 0.95)


def gaussian(x):
    a, b = x[:, 0] - 1, x[:, 1] - 3
    return -(a**2 - 1.6 * a * b + b**2) / (2 * (1 - 0.8**2))


def rosenbrock(x):
    return -(100 * (x[:, 1:] - x[:, :-1] ** 2) ** 2 + (1 - x[:, :-1]) ** 2).sum(axis=1)


def box(low, high, d):
    return ck.ParameterSpace({f"P{j + 1}": (low, high) for j in range(d)})


def classic(log_likelihood, space, steps, seed, **options):
    return ck.sample(
        log_likelihood,
        space,
        vectorized=True,
        method="classic",
        warmup_steps=steps // 5,
        n_steps=steps,
        seed=seed,
        **options,
    )


def thousands(counts):
    return ", ".join("never" if np.isnan(count) else f"{count / 1000:.3g}" for count in counts)


def generations_to_agree(values):
    """For each parameter, the length from which Gelman-Rubin's upper limit stays below 1.1."""
    lengths = np.unique(np.geomspace(20, values.shape[1], 40).astype(int))
    apart = np.array([~(diagnostics.gelman_rubin(values[:, :n]).upper < 1.1) for n in lengths])
    settled = ~np.logical_or.accumulate(apart[::-1])[::-1]
    return np.where(settled[-1], lengths[settled.argmax(axis=0)], np.nan)


def two_dimensions(log_likelihood, space, scale, out):
    """One of Tables 1-2, and the figures that go with it."""
    name = log_likelihood.__name__
    print(f"\n### {name.title()}\n")
    print("| Chains | r = 0.01 | report | r = 0.005 | report | Gelman-Rubin | report | Bootstrap |")
    print("|---" * 8 + "|")
    figure = Figure(figsize=(12, 7), layout="constrained")
    (scatter, *densities), (bootstrap, *traces) = figure.subplots(2, 3)
    for colour, (n_chains, steps) in zip(("C0", "C1", "C2"), ITERATIONS.items(), strict=True):
        values = classic(log_likelihood, space, int(scale * steps), 1, n_chains=n_chains).values
        lengths = np.geomspace(values.shape[1] / 50, values.shape[1], 6).astype(int)
        metrics = [
            diagnostics.bootstrap_metric(values[:, :n], n_resamples=100, seed=1) for n in lengths
        ]
        ours = [thousands(diagnostics.mcgibbsit(values, 0.05, r).total) for r in (0.01, 0.005)]
        ours.append(thousands(generations_to_agree(values)) if n_chains > 1 else "-")
        cells = itertools.chain(*zip(ours, REPORTED[name][n_chains], strict=True))
        print(f"| {n_chains} | {' | '.join(cells)} | {metrics[-1][0]:.3f}, {metrics[-1][1]:.3f} |")

        bootstrap.loglog(lengths, np.max(metrics, axis=1), colour, label=f"{n_chains} chains")
        counts, quantiles = diagnostics.quantile_trace(values, LEVELS)
        for j, parameter in enumerate(space.names):
            densities[j].hist(
                values[..., j].ravel(), 60, density=True, histtype="step", color=colour
            )
            densities[j].set(xlabel=parameter, ylabel="density")
            traces[j].semilogx(counts, quantiles[..., j], colour)
            traces[j].set(xlabel="generation", ylabel=f"5%, 50% and 95% of {parameter}")
        for chain in values if n_chains == 4 else ():
            scatter.plot(*chain[::10].T, ".", markersize=2)
    scatter.set(xlabel="P1", ylabel="P2", title="4 chains")
    bootstrap.set(xlabel="generation", ylabel="error of the interquartile range, in sds")
    bootstrap.legend()
    figure.savefig(out / f"{name}.png", dpi=110)


def starting_points(space):
    """Eight points each at the lower 0.1 and 0.001 quantiles of the log density on a 15⁵ grid."""
    axis = np.linspace(*space.bounds[:, 0], 15)
    grid = np.stack(np.meshgrid(*[axis] * 5), axis=-1).reshape(-1, 5)
    ranked = grid[np.argsort(rosenbrock(grid), kind="stable")]
    return [ranked[int(level * len(grid)) :][:8] for level in (0.1, 0.001)]


def five_dimensions(scale, repeats, out):
    """Figs. 18-20: starting points and communication, by the error of the running quantiles."""
    space, steps = box(-2, 3, 5), int(scale * 10_000)
    reference = ck.sample(rosenbrock, space, vectorized=True, target_ess=50_000, seed=1).pooled
    truth, sd = np.quantile(reference, LEVELS, axis=0), reference.std(axis=0)
    good, bad = starting_points(space)
    cases = {
        "good starts": (good, True),
        "bad starts": (bad, True),
        "mixed starts": (np.r_[good[:4], bad[:4]], True),
        "good starts, no communication": (good, False),
        "bad starts, no communication": (bad, False),
    }
    print(
        f"\n### 5-D Rosenbrock\n\n| 8 chains | After a tenth | After {steps:,} steps | Converged |"
    )
    print("|---" * 4 + "|")
    figure = Figure(figsize=(16, 3.8), layout="constrained")
    axes = figure.subplots(1, 5)
    for colour, (label, (start, communicate)) in enumerate(cases.items()):
        errors, converged = [], 0
        for seed in range(repeats):
            draws = classic(
                rosenbrock,
                space,
                steps,
                seed,
                start=start,
                communicate=communicate,
                dream=False,
                keep_warmup=True,
            )
            parts = (draws.values[:, : steps // 10], draws.values)
            gaps = [(np.quantile(part, LEVELS, axis=(0, 1)) - truth) / sd for part in parts]
            errors.append(np.median(np.abs(gaps), axis=(1, 2)))
            converged += draws.converged
        early, late = np.median(errors, axis=0)
        print(f"| {label} | {early:.2f} | {late:.2f} | {converged} of {repeats} |")
        whole = np.concatenate([draws.warmup, draws.values], axis=1)
        counts, quantiles = diagnostics.quantile_trace(whole, LEVELS)
        for j, panel in enumerate(axes):
            panel.semilogx(counts, quantiles[..., j], f"C{colour}")[0].set_label(label)
    for j, panel in enumerate(axes):
        panel.hlines(truth[:, j], 1, counts[-1], "k", "dashed", linewidth=0.8)
        panel.set(xlabel="generation", title=f"5%, 50% and 95% of {space.names[j]}")
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=5)
    figure.savefig(out / "rosenbrock5.png", dpi=110)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("out"), help="folder for the figures")
    parser.add_argument(
        "--scale", type=float, default=1.0, help="of the chains' lengths, 0.1 or more"
    )
    parser.add_argument("--repeats", type=int, default=5, help="of each 5-D case")
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    two_dimensions(gaussian, box(-5, 8, 2), options.scale, options.out)
    two_dimensions(rosenbrock, box(-2, 3, 2), options.scale, options.out)
    five_dimensions(options.scale, options.repeats, options.out)


if __name__ == "__main__":
    main()
