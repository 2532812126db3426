"""The radar workflow's solver beside scikit-fmm: 30 x 30 rays across 4 m x 15 m, against theory."""

import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from calibkit.arrays import Floats
from workflows.gpr_soil_moisture.travel_times import first_arrivals

WIDTH, DEPTH = 4.0, 15.0
ANTENNAS = np.arange(0.25, DEPTH, 0.5)
SOURCE, RECEIVER = np.meshgrid(ANTENNAS, ANTENNAS, indexing="ij")
DISTANCE = np.hypot(WIDTH, RECEIVER - SOURCE)


@dataclass(frozen=True)
class Medium:
    velocity: Callable[[Floats, Floats], Floats]
    """m/ns at (x, depth)."""
    times: Floats
    """Exact first arrivals in ns, (source, receiver)."""


def gradient(start: float, along_x: float, along_z: float) -> Medium:
    """Velocity linear in position, in which rays are arcs of circles."""

    def velocity(x: Floats, z: Floats) -> Floats:
        return start + along_x * x + along_z * z

    slope = np.hypot(along_x, along_z)
    ends = velocity(0 * SOURCE, SOURCE) * velocity(WIDTH + 0 * RECEIVER, RECEIVER)
    return Medium(velocity, 2 / slope * np.arcsinh(slope * DISTANCE / (2 * np.sqrt(ends))))


def two_layers(slow: float, fast: float, interface: float) -> Medium:
    """A slow layer over a fast one, with direct, refracted and head waves."""
    source, receiver = np.abs(SOURCE - interface), np.abs(RECEIVER - interface)
    first, last = (np.where(z < interface, slow, fast) for z in (SOURCE, RECEIVER))
    x = np.linspace(0, WIDTH, 2001)[:, None, None]
    refracted = (np.hypot(x, source) / first + np.hypot(WIDTH - x, receiver) / last).min(axis=0)
    critical = np.arcsin(slow / fast)
    head = WIDTH / fast + (source + receiver) * np.cos(critical) / slow
    has_head = (first == slow) & ((source + receiver) * np.tan(critical) < WIDTH)
    one_side = np.minimum(DISTANCE / first, np.where(has_head, head, np.inf))
    times = np.where(first == last, one_side, refracted)
    return Medium(lambda x, z: np.where(z < interface, slow, fast) + 0 * x, times)


MEDIA = {
    "uniform": Medium(lambda x, z: 0.1 + 0 * x * z, DISTANCE / 0.1),
    "gradient": gradient(0.07, 0.002, 0.005),
    "layered": two_layers(0.08, 0.13, 7.555),
}


def by_strips(medium: Medium, spacing: float = 1 / 8, strip: float = 0.5) -> Callable[[], Floats]:
    """The defaults are the workflow's grid."""
    x, z = np.arange(strip / 2, WIDTH, strip), np.arange(0, DEPTH + 1e-9, spacing)
    slowness = 1 / medium.velocity(x[:, None], z)
    return lambda: first_arrivals(slowness, WIDTH, spacing, ANTENNAS, ANTENNAS)


def by_fast_marching(medium: Medium, spacing: float) -> Callable[[], Floats]:
    """Second order, with the two usual remedies for the error that a point source causes.

    The front starts from a small straight-ray isochron, and times are scaled by the factor that
    makes a uniform medium exact. Neither is timed.
    """
    import skfmm

    start = 3.0
    x, z = np.arange(0, WIDTH + 1e-9, spacing)[:, None], np.arange(0, DEPTH + 1e-9, spacing)
    nodes = np.rint(ANTENNAS / spacing).astype(int)

    def solver(medium: Medium) -> Callable[[], Floats]:
        velocity = medium.velocity(x, z)
        fronts = [
            np.hypot(x, z - s) / medium.velocity(x / 2, (z + s) / 2) - start for s in ANTENNAS
        ]
        return lambda: (
            start
            + np.array([skfmm.travel_time(front, velocity, spacing)[-1, nodes] for front in fronts])
        )

    factor, solve = MEDIA["uniform"].times / solver(MEDIA["uniform"])(), solver(medium)
    return lambda: factor * solve()


def rms_error(times: Floats, medium: Medium) -> float:
    return float(np.sqrt(np.mean((times - medium.times) ** 2)))


def measure(solve: Callable[[], Floats], medium: Medium) -> tuple[float, float]:
    """The RMS error in ns, and the CPU time of a run in ms."""
    error, start, runs = rms_error(solve(), medium), time.process_time(), 0
    while time.process_time() - start < 0.3:
        solve()
        runs += 1
    return error, 1000 * (time.process_time() - start) / runs


def main() -> None:
    print("| Medium | RMS error (ns) | ms | scikit-fmm grid | RMS error (ns) | ms | Ratio |")
    print("|---" * 7 + "|")
    for name, medium in MEDIA.items():
        error, cost = measure(by_strips(medium), medium)
        # The coarsest grid that is as accurate, or the finest tried.
        for per_metre in (4, 8, 12, 16, 24, 32, 48, 64):
            peer_error, peer_cost = measure(by_fast_marching(medium, 1 / per_metre), medium)
            if peer_error <= error:
                break
        print(
            f"| {name} | {error:.4f} | {cost:.2f} | 1/{per_metre} m | {peer_error:.4f} "
            f"| {peer_cost:.0f} | {peer_cost / cost:.0f} |"
        )


if __name__ == "__main__":
    main()
