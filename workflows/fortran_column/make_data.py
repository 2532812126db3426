"""Make weather.csv and probes.csv: synthetic weather, and the model at known values plus noise."""

import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.signal import lfilter

HERE = Path(__file__).parent
TRUTH = {"conductivity": 1.4, "exchange": 9.0, "absorptance": 0.15}
NOISE_SD = {"t_5cm": 0.3, "t_50cm": 0.15}


def main() -> None:
    rng = np.random.default_rng(1)
    days = pd.date_range("2021-03-01", "2021-10-31", name="date")
    season = np.cos(2 * np.pi * (days.day_of_year.to_numpy() - 190) / 365)
    spells = lfilter([1], [1, -0.7], rng.normal(0, 2.2, len(days)))
    weather = {
        "air": 9 + 11 * season + spells,
        "sunshine": (200 + 120 * season) * rng.uniform(0.3, 1, len(days)),
    }
    pd.DataFrame(weather, days).round(1).to_csv(HERE / "weather.csv")

    values = TRUTH | {"heat_capacity": 2.2e6, "deep_temperature": 11.0}
    with tempfile.TemporaryDirectory() as folder:
        shutil.copy(HERE / "weather.csv", folder)
        entries = "".join(f"{name} = {value}\n" for name, value in values.items())
        Path(folder, "column.nml").write_text(f"&soil\n{entries}/\n")
        subprocess.run([HERE.resolve() / "column.exe"], cwd=folder, check=True)
        soil = pd.read_csv(Path(folder, "soil.csv"), index_col="date")
    visits = soil.iloc[30::4]
    noise = rng.normal(0, list(NOISE_SD.values()), visits.shape)
    (visits + noise).round(2).to_csv(HERE / "probes.csv")


if __name__ == "__main__":
    main()
