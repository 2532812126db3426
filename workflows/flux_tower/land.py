"""A small land model: daily soil water and latent heat. It stands in for CLM and is not CLM.

The one state is the depth z of an effective water table. Rain raises it. Drainage lowers it at
CLM's rate, qdm exp(-fdrai z), and so do transpiration and soil evaporation, which follow
Penman-Monteith and Priestley-Taylor and fall off as z deepens. There is no snow or frozen soil.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

SECONDS_PER_DAY = 86_400
WATTS_PER_MM_DAY = 2.45e6 / SECONDS_PER_DAY  # latent heat of vaporisation
STEFAN_BOLTZMANN = 5.67e-8
AIR_HEAT_CAPACITY = 1013.0  # J/kg/K
ALBEDO, EMISSIVITY = 0.17, 0.98
ROOT_REACH = 2.0  # m; the depth of the water table at which transpiration is halved
SOIL_REACH = 1.5  # m; e-folding depth of soil evaporation
RUNOFF_DECAY = 2.5  # 1/m; how fast the saturated share of the land shrinks with depth
SPIN_UP_YEARS = 3


@dataclass(frozen=True)
class Forcing:
    """All that does not depend on the parameters, one value a day."""

    days: pd.DatetimeIndex
    rain: list[float]
    """mm/day"""
    soil_demand: list[float]
    """Evaporation from wet soil, mm/day."""
    wet_canopy_demand: np.ndarray
    """Evaporation from the canopy if it had no stomata, mm/day."""
    half_conductance: np.ndarray
    """The canopy conductance at which transpiration is half of that, mm/s."""


def prepare(weather: pd.DataFrame, leaf_area: Sequence[float], roughness: float) -> Forcing:
    """Turn daily weather into forcing.

    `weather` has FLUXNET's column names and units, `leaf_area` one value for each month, and
    `roughness` is the ratio of aerodynamic conductance to wind speed.
    """
    days = pd.DatetimeIndex(weather.index)
    columns = ["TA_F", "SW_IN_F", "LW_IN_F", "VPD_F", "PA_F", "WS_F", "P_F"]
    celsius, shortwave, longwave, vpd, pressure, wind, rain = weather[columns].to_numpy().T
    kelvin = celsius + 273.15
    emitted = STEFAN_BOLTZMANN * kelvin**4
    radiation = np.maximum((1 - ALBEDO) * shortwave + EMISSIVITY * (longwave - emitted), 0)
    slope = 4098 * saturation_pressure(celsius) / (celsius + 237.3) ** 2  # kPa/K
    psychrometric = 0.000665 * pressure
    aerodynamic = roughness * np.maximum(wind, 0.5)  # m/s
    drying = pressure / (0.287 * kelvin) * AIR_HEAT_CAPACITY * vpd / 10 * aerodynamic
    mid_month = (np.arange(12) + 0.5) * 365.25 / 12
    cover = 1 - np.exp(-0.5 * np.interp(days.day_of_year, mid_month, leaf_area, period=365.25))
    to_mm = 1 / (slope + psychrometric) / WATTS_PER_MM_DAY
    # Stomata close in dry air, and are shut in the dark.
    openness = shortwave / (shortwave + 100) / (1 + vpd / 15)
    return Forcing(
        days=days,
        rain=rain.tolist(),
        soil_demand=(1.26 * (1 - cover) * slope * radiation * to_mm).tolist(),
        wet_canopy_demand=cover * (slope * radiation + drying) * to_mm,
        half_conductance=1000 * aerodynamic * psychrometric / (slope + psychrometric) / openness,
    )


def saturation_pressure(celsius: np.ndarray) -> np.ndarray:
    """In kPa, by Tetens' formula."""
    return 0.6108 * np.exp(17.27 * celsius / (celsius + 237.3))


def latent_heat(forcing: Forcing, fdrai: float, qdm: float, gmax: float, sy: float) -> pd.Series:
    """Daily mean latent heat flux, W/m².

    Parameters
    ----------
    fdrai : decay of drainage with the depth of the water table, 1/m
    qdm : drainage with the water table at the surface, mm/s
    gmax : the largest canopy conductance, mm/s
    sy : specific yield: the water released for each metre that the table falls, m/m
    """
    canopy_demand = forcing.wet_canopy_demand * gmax / (gmax + forcing.half_conductance)
    days = list(zip(forcing.rain, forcing.soil_demand, canopy_demand.tolist(), strict=True))
    metres_per_mm = 0.001 / sy
    drainage = fdrai * qdm * SECONDS_PER_DAY * metres_per_mm
    depth, evaporated = 1.0, []
    for rain, soil, canopy in days[:365] * SPIN_UP_YEARS + days:
        loss = soil * math.exp(-depth / SOIL_REACH) + canopy / (1 + (depth / ROOT_REACH) ** 4)
        infiltration = rain * (1 - math.exp(-RUNOFF_DECAY * depth))
        depth = max(depth + (loss - infiltration) * metres_per_mm, 0.0)
        # The day's drainage is integrated exactly, so that it is stable at any rate.
        depth += math.log1p(drainage * math.exp(-fdrai * depth)) / fdrai
        evaporated.append(loss)
    flux = WATTS_PER_MM_DAY * np.array(evaporated[-len(days) :])
    return pd.Series(flux, index=forcing.days, name="LE")
