"""Seismic-only and joint inversions at several noise levels: Figs. 4 and 5, and their table."""

import argparse
from pathlib import Path

import numpy as np
from layer_figures import densities
from reservoir import joint, seismic
from twin import TRUTH, observe

import calibkit as ck
from calibkit.arrays import Floats
from calibkit.results import Calibration

SPACE = ck.ParameterSpace(
    {"gas": ck.Parameter((0, 0.95), index=5), "porosity": ck.Parameter((0.05, 0.35), index=5)}
)
SURVEYS = {"seismic": ["seismic"], "joint": ["seismic", "csem"]}


def simulate(x: Floats, data: str) -> Floats:
    parameters = SPACE.as_dict(x)
    if data == "seismic":
        return seismic(parameters)
    return np.concatenate(list(joint(parameters).values()))


def invert(data: str, level: float) -> Calibration:
    surveys = observe(level)
    values, sd = np.hstack([surveys[name] for name in SURVEYS[data]])
    return ck.calibrate(
        lambda x: simulate(x, data), SPACE, values, noise_sd=sd, kind="none", seed=1
    )


def table_row(data: str, level: float, result: Calibration) -> str:
    draws, truth = result.draws, np.concatenate(list(TRUTH.values()))
    low, high = np.quantile(draws.pooled, [0.05, 0.95], axis=0)
    gas_sd, porosity_sd = np.split(draws.pooled.std(axis=0), 2)
    cells = [
        f"{100 * level:g}%",
        data,
        f"{result.n_runs:,}",
        f"{draws.rhat.max():.3f}",
        f"{draws.ess.min():.0f}",
        " ".join(f"{sd:.3f}" for sd in gas_sd),
        f"{porosity_sd.mean():.4f}",
        f"{((low <= truth) & (truth <= high)).sum()}",
        "yes" if result.reliable else "no",
    ]
    return f"| {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--levels", type=float, nargs="+", default=[0.005, 0.05, 0.1, 0.25, 0.5])
    parser.add_argument("--out", type=Path, default=Path(__file__).parent)
    arguments = parser.parse_args()
    print("| Noise | Data | Runs | R-hat | ESS | Gas sds | Porosity sd | Covered | Reliable |")
    print("|---" * 9 + "|")
    results = {}
    for level in arguments.levels:
        for data in SURVEYS:
            results[data, level] = invert(data, level)
            print(table_row(data, level, results[data, level]), flush=True)
    arguments.out.mkdir(parents=True, exist_ok=True)
    for level in sorted(arguments.levels)[:2]:
        figure = densities({data: results[data, level] for data in SURVEYS})
        figure.savefig(arguments.out / f"figure4_noise{100 * level:g}.png", dpi=75)
    by_level = {f"{100 * level:g}%": results["seismic", level] for level in arguments.levels}
    densities(by_level).savefig(arguments.out / "figure5.png", dpi=75)


if __name__ == "__main__":
    main()
