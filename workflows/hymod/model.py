"""HYMOD (Boyle 2001): a probability-distributed soil store that feeds quick and slow reservoirs."""

from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.signal import lfilter

from calibkit.observations import read_table

LITRES_PER_SECOND = 1.783e6 / 86_400
"""The discharge of 1 mm a day from the catchment's 1.783 km²."""


@cache
def read_forcing(path: Path) -> tuple[pd.Index, list[list[float]]]:
    """The days, and each one's rain and potential evaporation in mm."""
    table = read_table(path, time="Date")
    return table.index, table[["rainfall[mm]", "TURC [mm d-1]"]].to_numpy().tolist()


def excess_rain(weather: list[list[float]], cmax: float, bexp: float) -> np.ndarray:
    """What spills from soil stores whose capacities have a Pareto distribution up to `cmax`."""
    power = 1 + bexp
    full = cmax / power
    dryness, spilled = 1.0, []  # the empty share of the catchment's capacity
    for rain, demand in weather:
        if rain:
            room = dryness ** (1 / power) - rain / cmax
            wetter = room**power if room > 0 else 0.0
            spilled.append(rain - full * (dryness - wetter))
            dryness = wetter
        else:
            spilled.append(0.0)
        dryness += (1 - dryness) * (demand / full if demand < full else 1.0)
    return np.array(spilled)


def reservoir(inflow: np.ndarray, rate: float) -> np.ndarray:
    """Outflow of a linear reservoir that releases the share `rate` of its water each day."""
    return lfilter([rate], [1, rate - 1], inflow)


def simulate(parameters: dict[str, float], forcing: Path) -> pd.Series:
    """Daily discharge in litres a second."""
    days, weather = read_forcing(forcing)
    excess = excess_rain(weather, parameters["cmax"], parameters["bexp"])
    quick = parameters["alpha"] * excess
    slow = reservoir(excess - quick, parameters["Ks"])
    for _ in range(3):
        quick = reservoir(quick, parameters["Kq"])
    return pd.Series(LITRES_PER_SECOND * (quick + slow), index=days)
