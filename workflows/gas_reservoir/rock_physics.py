"""A gas sand's elastic and electrical properties from porosity and gas saturation, in SI units."""

import numpy as np

from calibkit.arrays import Floats

GRAIN_BULK, GRAIN_SHEAR, GRAIN_DENSITY = 36.6e9, 45e9, 2650.0
BRINE_BULK, BRINE_DENSITY, BRINE_RESISTIVITY = 2.8e9, 1030.0, 0.1
GAS_BULK, GAS_DENSITY = 0.05e9, 160.0
CRITICAL_POROSITY, CONTACTS, EFFECTIVE_PRESSURE = 0.4, 9, 15e6
CEMENTATION_EXPONENT, SATURATION_EXPONENT = 1.8, 2.0


def dry_frame(porosity: Floats) -> tuple[Floats, Floats]:
    """Bulk and shear moduli of the soft-sand model (Dvorkin and Nur 1996).

    A lower Hashin-Shtrikman bound joins a Hertz-Mindlin pack at critical porosity to the mineral.
    """
    poisson = (3 * GRAIN_BULK - 2 * GRAIN_SHEAR) / (6 * GRAIN_BULK + 2 * GRAIN_SHEAR)
    contact = CONTACTS * (1 - CRITICAL_POROSITY) * GRAIN_SHEAR / (np.pi * (1 - poisson))
    pack_bulk = (contact**2 * EFFECTIVE_PRESSURE / 18) ** (1 / 3)
    pack_shear = 0.6 * (5 - 4 * poisson) / (2 - poisson) * pack_bulk
    share = porosity / CRITICAL_POROSITY

    def bound(pack: float, grain: float, shift: float) -> Floats:
        return 1 / (share / (pack + shift) + (1 - share) / (grain + shift)) - shift

    shear_shift = pack_shear / 6 * (9 * pack_bulk + 8 * pack_shear) / (pack_bulk + 2 * pack_shear)
    return (
        bound(pack_bulk, GRAIN_BULK, 4 / 3 * pack_shear),
        bound(pack_shear, GRAIN_SHEAR, shear_shift),
    )


def gassmann(dry_bulk: Floats, fluid_bulk: Floats, porosity: Floats) -> Floats:
    """The bulk modulus of the frame with its pores filled."""
    biot = 1 - dry_bulk / GRAIN_BULK
    return dry_bulk + biot**2 / (porosity / fluid_bulk + (biot - porosity) / GRAIN_BULK)


def elastic_properties(porosity: Floats, gas: Floats) -> Floats:
    """P velocity, S velocity and density, (3, layer), with gas and brine finely mixed."""
    dry_bulk, shear = dry_frame(porosity)
    fluid_bulk = 1 / (gas / GAS_BULK + (1 - gas) / BRINE_BULK)
    fluid_density = BRINE_DENSITY + gas * (GAS_DENSITY - BRINE_DENSITY)
    density = GRAIN_DENSITY + porosity * (fluid_density - GRAIN_DENSITY)
    p_modulus = gassmann(dry_bulk, fluid_bulk, porosity) + 4 / 3 * shear
    return np.array([np.sqrt(p_modulus / density), np.sqrt(shear / density), density])


def resistivity(porosity: Floats, gas: Floats) -> Floats:
    """Archie's law."""
    return BRINE_RESISTIVITY / (porosity**CEMENTATION_EXPONENT * (1 - gas) ** SATURATION_EXPONENT)
