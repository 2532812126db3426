"""The reservoir model: gas saturation and porosity of each layer, to seismic and CSEM data."""

from typing import Any

import numpy as np
from csem import field_ratio
from rock_physics import elastic_properties, resistivity
from seismic import gather

from calibkit.arrays import Floats

THICKNESS = 25.0
"""Of each layer, in metres."""


def seismic(parameters: dict[str, Any]) -> Floats:
    """The amplitudes of the angle gather, trace after trace."""
    return gather(elastic_properties(parameters["porosity"], parameters["gas"]), THICKNESS).ravel()


def joint(parameters: dict[str, Any]) -> dict[str, Floats]:
    """Both surveys. CSEM data are the field ratio's log amplitudes, then its phases in radians."""
    ratio = field_ratio(resistivity(parameters["porosity"], parameters["gas"]), THICKNESS)
    csem = np.append(np.log(np.abs(ratio)), np.unwrap(np.angle(ratio)))
    return {"seismic": seismic(parameters), "csem": csem}
