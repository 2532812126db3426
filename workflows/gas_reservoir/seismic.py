"""Seismic amplitude versus angle: Zoeppritz reflectivities, convolved with a Ricker wavelet."""

import numpy as np

from calibkit.arrays import Floats

SHALE = np.array([[3000.0], [1500.0], [2350.0]])
"""P velocity, S velocity and density above and below the reservoir."""
ANGLES = np.arange(0.0, 31, 5)
"""Degrees from the vertical, in the shale."""
TIMES = np.arange(-0.024, 0.145, 0.004)
"""Two-way time from the reservoir's top, in seconds."""
PEAK_FREQUENCY = 30.0


def zoeppritz(upper: Floats, lower: Floats, ray_parameter: Floats) -> Floats:
    """The exact P-P reflection coefficient below any critical angle (Aki and Richards, Eq. 5.40).

    `upper` and `lower` hold P velocity, S velocity and density on their first axis.
    """
    p2 = ray_parameter**2
    (vp1, vs1, density1), (vp2, vs2, density2) = upper, lower
    qp1, qs1, qp2, qs2 = (np.sqrt(velocity**-2 - p2) for velocity in (vp1, vs1, vp2, vs2))
    d = 2 * (density2 * vs2**2 - density1 * vs1**2)
    a, b, c = density2 - density1 - d * p2, density2 - d * p2, density1 + d * p2
    f, h = b * qs1 + c * qs2, (a - d * qp2 * qs1) * p2
    cross = d * qp1 * qs2
    return ((b * qp1 - c * qp2) * f - (a + cross) * h) / ((b * qp1 + c * qp2) * f + (a - cross) * h)


def gather(layers: Floats, thickness: float) -> Floats:
    """Primary reflections after moveout correction, (angle, time), from `layers` (3, layer)."""
    column = np.hstack([SHALE, layers, SHALE])
    ray_parameter = np.sin(np.radians(ANGLES))[:, None] / SHALE[0]
    reflectivity = zoeppritz(column[:, :-1], column[:, 1:], ray_parameter)
    arrivals = np.append(0, np.cumsum(2 * thickness / layers[0]))
    phase = (np.pi * PEAK_FREQUENCY * (TIMES - arrivals[:, None])) ** 2
    return reflectivity @ ((1 - 2 * phase) * np.exp(-phase))
