"""Write the twin experiment's synthetic weather, its observations, and the truth behind them.

Run `python data/flux_twin/make.py [FOLDER]`.
"""

import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parents[1] / "workflows" / "flux_tower"))

import land  # noqa: E402
from model import VEGETATION  # noqa: E402

SEED = 1
TRUTH = {"fdrai": 1.5, "qdm": 2e-4, "gmax": 22.0, "sy": 0.2}
NOISE_SD = 3.0  # W/m²
NOISE_DAYS = 30.0  # e-folding time of the errors' correlation


def red_noise(days: np.ndarray, e_folding: float, rng: np.random.Generator) -> np.ndarray:
    """Standard normal values whose correlation decays with the time between them."""
    values = rng.standard_normal(len(days))
    for i, kept in enumerate(np.exp(-np.diff(days) / e_folding), start=1):
        values[i] = kept * values[i - 1] + np.sqrt(1 - kept**2) * values[i]
    return values


def make_weather(rng: np.random.Generator) -> pd.DataFrame:
    """Seven years of a continental climate near 39°N, with wet and dry spells."""
    dates = pd.date_range("2001-01-01", "2007-12-31")
    days = np.arange(len(dates))

    def season(peak_day: int) -> np.ndarray:
        return np.cos(2 * np.pi * (days - peak_day) / 365.25)

    rain_chance = (0.3 + 0.06 * season(120)) * np.exp(0.4 * red_noise(days, 120, rng))
    wet = rng.random(len(days)) < rain_chance
    cloud = np.where(wet, rng.beta(5, 2, len(days)), rng.beta(1.2, 3, len(days)))
    celsius = 13 + 13 * season(200) + 3.5 * red_noise(days, 4, rng)
    humidity = 0.5 + 0.4 * cloud
    emissivity = 0.76 + 0.06 * season(200) + 0.16 * cloud
    weather = {
        "TA_F": celsius,
        "SW_IN_F": (235 + 115 * season(172)) * (1 - 0.7 * cloud),
        "LW_IN_F": emissivity * land.STEFAN_BOLTZMANN * (celsius + 273.15) ** 4,
        "VPD_F": 10 * land.saturation_pressure(celsius) * (1 - humidity),
        "PA_F": 99.0,
        "WS_F": rng.gamma(8, 0.35, len(days)),
        "P_F": wet * rng.gamma(0.7, 12, len(days)),
    }
    return pd.DataFrame(weather, index=dates).round(1)


def main(folder: Path) -> None:
    rng = np.random.default_rng(SEED)
    weather = make_weather(rng)
    daily = land.latent_heat(land.prepare(weather, *VEGETATION["forest"]), **TRUTH)
    monthly = daily.resample("MS").mean().loc["2002":]
    middle = (monthly.index - monthly.index[0]).days + monthly.index.days_in_month / 2
    observed = monthly + NOISE_SD * red_noise(middle.to_numpy(), NOISE_DAYS, rng)

    weather.to_csv(folder / "weather.csv", index_label="TIMESTAMP", date_format="%Y%m%d")
    observed.round(2).to_csv(folder / "tower.csv", index_label="TIMESTAMP", date_format="%Y%m")
    truth = TRUTH | {"noise_sd": NOISE_SD, "noise_timescale": NOISE_DAYS}
    (folder / "truth.json").write_text(json.dumps(truth, indent=2) + "\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]) if len(sys.argv) > 1 else HERE)
