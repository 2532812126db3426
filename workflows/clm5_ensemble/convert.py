"""Make the study's three tables from the files of Dagon et al. (2020); see data/README.md.

Run `python workflows/clm5_ensemble/convert.py FOLDER`, where FOLDER holds those files.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

PARAMETERS = ["medlynslope", "dleaf", "kmax", "fff", "dint", "baseflow_scalar"]
EARTH_RADIUS = 6_371_220.0  # m
CELL = np.radians([4.0, 5.0])  # in latitude and longitude


def flux_tables(folder: Path) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Latent heat in W/m²: the runs' (member, cell), and the observed mean of each cell."""
    runs = xr.load_dataset(folder / "outputdata_LHF_forSVD_100.nc")["O"].stack(cell=["lat", "lon"])
    seen = xr.load_dataset(folder / "MR_LHF_4x5_2000_2004.nc")["LHF"].stack(cell=["lat", "lon"])
    runs = runs.dropna("cell")
    seen = seen.sel(cell=runs.cell).mean("month")
    lat, lon = runs.lat.to_numpy().astype(float), runs.lon.to_numpy().astype(float)
    names = pd.Index(
        [f"lat{a:.0f}_lon{b:03.0f}" for a, b in zip(lat, lon, strict=True)], name="cell"
    )
    # The runs are labelled W/m² but are terawatts for the whole cell.
    area = EARTH_RADIUS**2 * CELL[1] * 2 * np.cos(np.radians(lat)) * np.sin(CELL[0] / 2)
    observed = pd.DataFrame({"lat": lat, "lon": lon, "obs": seen.to_numpy()}, index=names)
    return by_member(1e12 * runs.to_numpy() / area, list(names)), observed


def by_member(values: np.ndarray, columns: list[str]) -> pd.DataFrame:
    return pd.DataFrame(values, pd.RangeIndex(1, len(values) + 1, name="member"), columns)


def main(folder: Path) -> None:
    outputs, observed = flux_tables(folder)
    # The authors saved the design as a pickle, so take it from their repository only.
    design = np.load(folder / "lhc_100.npy", allow_pickle=True, encoding="latin1").astype(float)
    derived = folder / "derived"
    derived.mkdir(exist_ok=True)
    by_member(design, PARAMETERS).to_csv(derived / "design_train.csv")
    outputs.round(4).to_csv(derived / "lhf_train.csv")
    observed.round(4).to_csv(derived / "lhf_obs.csv")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
