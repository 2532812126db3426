"""The synthetic truth and its noisy data. Run this file to write those of the studies to data/."""

from pathlib import Path

import numpy as np
from reservoir import joint

from calibkit.arrays import Floats

TRUTH = {
    "gas": np.array([0.1, 0.9, 0.4, 0.85, 0.1]),
    "porosity": np.array([0.15, 0.25, 0.15, 0.1, 0.12]),
}
STUDY_NOISE = 0.1


def observe(level: float, seed: int = 0) -> dict[str, tuple[Floats, Floats]]:
    """Each survey's values and their sds, with noise of `level` times the signal.

    The seismic signal is the gather's RMS amplitude. The CSEM signal is each field's own size, so
    `level` is the sd of its log amplitude and of its phase.
    """
    rng, exact = np.random.default_rng(seed), joint(TRUTH)
    signal = {"seismic": np.sqrt(np.mean(exact["seismic"] ** 2)), "csem": 1.0}
    sds = {name: np.full(len(exact[name]), level * signal[name]) for name in exact}
    return {name: (rng.normal(exact[name], sd), sd) for name, sd in sds.items()}


def write_surveys(folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    for name, columns in observe(STUDY_NOISE).items():
        table = np.column_stack(columns)
        np.savetxt(folder / f"{name}.csv", table, "%.5f", ",", header="value,sd", comments="")


if __name__ == "__main__":
    write_surveys(Path(__file__).parent / "data")
