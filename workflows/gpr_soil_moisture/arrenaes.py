"""Turn the public Arrenæs survey into out/arrenaes.csv, with a fifth of its rays held out."""

from pathlib import Path

import numpy as np

HERE = Path(__file__).resolve().parent


def write_rays(survey: Path, table: Path) -> None:
    # The file's header is wrong: the columns are x and depth of each end, the time, and its sd.
    rays = np.loadtxt(survey, skiprows=8, usecols=(1, 3, 4))
    # Some paths were measured twice. Both go the same way, or a test would have a twin in the fit.
    paths, path_of = np.unique(rays[:, :2], axis=0, return_inverse=True)
    held_out = np.random.default_rng(0).permutation(len(paths)) < len(paths) // 5
    table.parent.mkdir(exist_ok=True)
    columns = np.column_stack([rays, held_out[path_of]])
    np.savetxt(table, columns, "%g", ",", header="source,receiver,time,held_out", comments="")


if __name__ == "__main__":
    write_rays(HERE / "../../data/external/gpr_arrenaes/AM13_data.eas", HERE / "out/arrenaes.csv")
