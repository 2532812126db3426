"""The land model at one site or at both: what the study files call."""

from functools import cache
from pathlib import Path
from typing import Any

import land
import pandas as pd

from calibkit.observations import read_table

# Green leaf area by month, and aerodynamic conductance over wind speed. These are plausible for
# an oak forest and for winter wheat, and are not measurements.
VEGETATION = {
    "forest": ((0.1, 0.1, 0.1, 0.5, 2.5, 4.2, 4.2, 4.0, 3.6, 2.0, 0.3, 0.1), 0.02),
    "wheat": ((0.6, 0.9, 1.8, 2.5, 1.8, 0.8, 0.5, 0.5, 0.5, 0.6, 0.6, 0.6), 0.005),
}


@cache
def read_forcing(path: Path, vegetation: str) -> land.Forcing:
    """From a daily or monthly FLUXNET file. With monthly means, each day gets its month's."""
    weather = read_table(path, time="TIMESTAMP")
    if weather.index.is_month_start.all():
        last_day = weather.index[-1] + pd.offsets.MonthEnd()
        weather = weather.reindex(pd.date_range(weather.index[0], last_day), method="ffill")
    return land.prepare(weather, *VEGETATION[vegetation])


def simulate(parameters: dict[str, float], weather: Path, vegetation: str = "forest") -> pd.Series:
    """Daily latent heat at one site."""
    return land.latent_heat(read_forcing(weather, vegetation), **parameters)


def simulate_both(parameters: dict[str, Any], moz: Path, arm: Path) -> dict[str, pd.Series]:
    """Daily latent heat at both towers. A parameter with `per` arrives as a dict by site."""

    def at(site: str) -> dict[str, float]:
        return {
            name: value[site] if isinstance(value, dict) else value
            for name, value in parameters.items()
        }

    return {
        "US-MOz": simulate(at("US-MOz"), moz, "forest"),
        "US-ARM": simulate(at("US-ARM"), arm, "wheat"),
    }
