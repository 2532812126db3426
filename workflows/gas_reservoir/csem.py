"""Marine CSEM by empymod: the inline electric field of a horizontal dipole towed near the seabed.

`empymod.dipole` spends most of its time on what never changes here. So it is called once, for the
earth without a reservoir. The reservoir's effect is smooth in wavenumber, so each run needs
empymod's kernel at a few wavenumbers only, and a fixed matrix does the Hankel transform.
"""

from functools import cache

import empymod
import numpy as np
from numpy.typing import NDArray
from scipy.constants import epsilon_0, mu_0
from scipy.interpolate import make_interp_spline

from calibkit.arrays import Floats

Complexes = NDArray[np.complex128]

SEABED, RESERVOIR_TOP, SOURCE_DEPTH = 1000.0, 2400.0, 950.0
AIR, SEA, SHALE = 2e14, 0.3, 1.0
"""Resistivities, in ohm metres."""
FREQUENCIES = np.array([0.25, 0.5, 0.75])
OFFSETS = np.arange(2000.0, 7001, 1000)

_WAVENUMBERS = 1e-4 * np.sinh(np.linspace(0.02, 5.2, 48))


def direct_field(layers: Floats, thickness: float) -> Complexes:
    """The field in V/m for a unit dipole, (frequency, offset), from the layers' resistivities."""
    depth, resistivity = _earth(layers, thickness)
    receivers = [OFFSETS, np.zeros_like(OFFSETS), SEABED]
    return np.asarray(
        empymod.dipole([0, 0, SOURCE_DEPTH], receivers, depth, resistivity, FREQUENCIES, verb=0)
    )


def field_ratio(layers: Floats, thickness: float) -> Complexes:
    """`direct_field` over its value without a reservoir, computed quickly."""
    background, background_kernel, transform = _background()
    return 1 + (_kernel(layers, thickness) - background_kernel) @ transform / background


def _earth(layers: Floats, thickness: float) -> tuple[Floats, Floats]:
    interfaces = RESERVOIR_TOP + thickness * np.arange(len(layers) + 1)
    return np.append([0, SEABED], interfaces), np.concatenate([[AIR, SEA, SHALE], layers, [SHALE]])


def _kernel(layers: Floats, thickness: float) -> Complexes:
    """The integrands of J0 and J1, side by side: (frequency, 2 x wavenumber)."""
    depth, resistivity = _earth(layers, thickness)
    i_omega = 2j * np.pi * FREQUENCIES[:, None]
    eta, zeta = 1 / resistivity + i_omega * epsilon_0, i_omega * np.full(len(resistivity), mu_0)
    in_the_sea, both_along_x = 1, 11
    j0, j1, j0_inline = empymod.kernel.wavenumber(
        *(SOURCE_DEPTH, SEABED, in_the_sea, in_the_sea, np.append(-np.inf, depth)),
        *(eta, eta, zeta, zeta, _WAVENUMBERS[None], both_along_x),
        xdirect=True,
        msrc=False,
        mrec=False,
    )
    return np.hstack([(j0 + j0_inline)[:, 0], j1[:, 0]])


@cache
def _background() -> tuple[Complexes, Complexes, Complexes]:
    hankel = empymod.filters.Hankel().key_201_2009
    needed = hankel.base / OFFSETS[:, None]
    spline = make_interp_spline(_WAVENUMBERS, np.eye(len(_WAVENUMBERS)), k=7)
    # Beyond the last wavenumber, the overburden hides the reservoir completely.
    basis = spline(needed) * (needed < _WAVENUMBERS[-1])[..., None]
    transform = np.vstack([(hankel.j0 @ basis).T / OFFSETS, (hankel.j1 @ basis).T / OFFSETS**2])
    none = np.empty(0)
    return direct_field(none, 0), _kernel(none, 0), transform.astype(complex)
