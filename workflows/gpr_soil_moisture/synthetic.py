"""The synthetic truth. Run this file to write its surveys into data/."""

from pathlib import Path

import numpy as np
from radar import simulate

TRUTH = {"eps": np.array([6.0, 9, 14, 11, 7, 12, 16, 10]), "range": 2.0}
SIMULATION_SEED = 1
SURVEYS = {
    # name: antenna spacing (m), noise sd (ns), seed of the sequential simulation
    "base": (0.5, 0.5, None),
    "noisy": (0.5, 2.0, None),
    "dense": (0.25, 0.5, None),
    "simulated": (0.5, 0.5, SIMULATION_SEED),
}


def write_surveys(folder: Path) -> None:
    rng = np.random.default_rng(0)
    folder.mkdir(exist_ok=True)
    for name, (spacing, noise_sd, seed) in SURVEYS.items():
        path = folder / f"{name}.csv"
        depths = np.arange(0.25, 14.8, spacing)
        rays = np.column_stack([np.repeat(depths, len(depths)), np.tile(depths, len(depths))])
        np.savetxt(path, rays, "%g", ",", header="source,receiver", comments="")
        times = rng.normal(simulate(TRUTH, path, simulation_seed=seed), noise_sd)
        table = np.column_stack([rays, times])
        np.savetxt(path, table, "%g,%g,%.2f", header="source,receiver,time", comments="")


if __name__ == "__main__":
    write_surveys(Path(__file__).parent / "data")
