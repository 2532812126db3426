"""The crosshole radar model: pilot-point permittivities and a range, to travel times in ns."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from permittivity import LIGHT_SPEED, Kriging, SequentialSimulation
from travel_times import first_arrivals

from calibkit.arrays import Floats, Ints

SPACING = 0.125
STRIP_WIDTH = 0.5
SIMULATION_SD = 2.0


@dataclass(frozen=True)
class Site:
    """The panel between two boreholes. Lengths are in metres."""

    width: float
    depth: float
    anisotropy: float
    """The horizontal range over the vertical one."""
    pilots: Floats
    """(x, depth) of each pilot point. A study with n values uses the first n."""

    @property
    def x(self) -> Floats:
        return np.arange(STRIP_WIDTH / 2, self.width, STRIP_WIDTH)

    @property
    def z(self) -> Floats:
        return np.arange(0, self.depth + SPACING / 2, SPACING)


def _zigzag(x: list[float], first: float, last: float, n: int) -> Floats:
    return np.column_stack([np.resize(x, n), np.linspace(first, last, n)])


SITES = {
    "synthetic": Site(
        4,
        15,
        10,
        np.vstack([_zigzag([1, 3], 1.375, 13.625, 8), _zigzag([3, 1, 1, 3], 0.9375, 14.0625, 16)]),
    ),
    "arrenaes": Site(5, 13, 1, _zigzag([1, 4], 1, 12, 12)),
}


def permittivity_field(
    parameters: dict[str, Any], site: str = "synthetic", simulation_seed: int | None = None
) -> Floats:
    """Relative permittivity, (strip, node): kriged, or simulated if a seed is given."""
    interpolate = _interpolator(site, len(parameters["eps"]), simulation_seed)
    field = interpolate(parameters["eps"], parameters["range"])
    # Kriging can undershoot its data, but nothing is faster than a vacuum.
    return np.maximum(field, 1).reshape(len(SITES[site].x), -1)


def simulate(
    parameters: dict[str, Any],
    rays: Path,
    site: str = "synthetic",
    simulation_seed: int | None = None,
) -> Floats:
    """The travel time of each row of `rays`, a table that begins with source and receiver depth."""
    slowness = np.sqrt(permittivity_field(parameters, site, simulation_seed)) / LIGHT_SPEED
    sources, source_of, receivers, receiver_of = read_geometry(rays)
    times = first_arrivals(slowness, SITES[site].width, SPACING, sources, receivers)
    return times[source_of, receiver_of]


@cache
def read_geometry(rays: Path) -> tuple[Floats, Ints, Floats, Ints]:
    """The distinct source depths and each ray's index into them; then the same for receivers."""
    source, receiver = np.loadtxt(rays, delimiter=",", skiprows=1, usecols=(0, 1), unpack=True)
    return (*np.unique(source, return_inverse=True), *np.unique(receiver, return_inverse=True))


@cache
def _interpolator(name: str, n_pilots: int, seed: int | None) -> Kriging | SequentialSimulation:
    site = SITES[name]
    if n_pilots > len(site.pilots):
        raise ValueError(f"site {name!r} has {len(site.pilots)} pilot points, not {n_pilots}")
    nodes = np.stack(np.meshgrid(site.x, site.z, indexing="ij"), axis=-1).reshape(-1, 2)
    pilots, nodes = (points / [site.anisotropy, 1] for points in (site.pilots[:n_pilots], nodes))
    if seed is None:
        return Kriging(pilots, nodes)
    return SequentialSimulation(pilots, nodes, SIMULATION_SD, seed)
