"""Coverage of the two geophysical inversions, over truths drawn from the prior."""

import argparse
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np

import calibkit as ck
from calibkit.arrays import Floats

WORKFLOWS = Path(__file__).resolve().parents[1] / "workflows"

Inversion = tuple[Callable[[Floats], Floats], ck.ParameterSpace, Floats | float]
"""The simulator, its parameters and the noise sd."""


def radar_inversion() -> Inversion:
    from radar import simulate

    space = ck.ParameterSpace({"eps": ck.Parameter((4, 18), index=8), "range": (1, 3)})
    rays = WORKFLOWS / "gpr_soil_moisture" / "data" / "base.csv"
    return lambda x: simulate(space.as_dict(x), rays), space, 0.5


def reservoir_inversion() -> Inversion:
    from noise_levels import SPACE, simulate
    from twin import STUDY_NOISE, observe

    sd = np.concatenate([sd for _, sd in observe(STUDY_NOISE).values()])
    return lambda x: simulate(x, "joint"), SPACE, sd


INVERSIONS = {"gpr_soil_moisture": radar_inversion, "gas_reservoir": reservoir_inversion}


def trial(inversion: Inversion, seed: int) -> tuple[Floats, int, bool]:
    """Each true value's quantile in its posterior, the number of runs, and the verdict."""
    simulate, space, sd = inversion
    rng = np.random.default_rng(seed)
    truth = space.sample(1, rng)[0]
    observed = rng.normal(simulate(truth), sd)
    result = ck.calibrate(
        simulate, space, observed, noise_sd=sd, kind="none", target_ess=400, seed=seed
    )
    return (result.draws.pooled < truth).mean(axis=0), result.n_runs, result.reliable


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--truths", type=int, default=3)
    parser.add_argument("--workflows", nargs="+", choices=INVERSIONS, default=INVERSIONS)
    arguments = parser.parse_args()
    print("| Workflow | Reliable | Median runs | Most runs | 50% intervals | 90% intervals |")
    print("|---" * 6 + "|")
    for name in arguments.workflows:
        sys.path.insert(0, str(WORKFLOWS / name))
        inversion = INVERSIONS[name]()
        trials = [trial(inversion, seed) for seed in range(arguments.truths)]
        quantiles, runs, reliable = map(np.array, zip(*trials, strict=True))
        cells = [name, f"{reliable.sum()} of {len(runs)}", f"{np.median(runs):,.0f}"]
        cells.append(f"{runs.max():,}")
        for level in (0.5, 0.9):
            # One truth's parameters are correlated, so the truth is the unit of the standard error.
            covered = (np.abs(quantiles - 0.5) < level / 2).mean(axis=1)
            cells.append(f"{covered.mean():.1%} ± {covered.std(ddof=1) / len(runs) ** 0.5:.1%}")
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
