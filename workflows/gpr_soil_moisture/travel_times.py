"""Curved-ray first arrivals between two boreholes, by Fermat's principle.

The panel is cut into vertical strips. The time to a node on a strip's far side is the least, over
all points of its near side, of the time to that point and a straight crossing. So rays bend, and
head waves and shadow zones are found, but no ray turns back towards the source's borehole.
"""

import numba
import numpy as np

from calibkit.arrays import Floats

_TICKS = 2**21
"""Times are compared as whole numbers up to this, with the node's index in the bits below."""
_INDEX_BITS = 9


def first_arrivals(
    slowness: Floats, width: float, spacing: float, sources: Floats, receivers: Floats
) -> Floats:
    """Travel times, (source, receiver).

    `slowness` is (strip, node): values along each strip's centre line, at depths 0, `spacing`, ...
    and linear between them. Sources and receivers are depths of nodes, `width` apart.
    """
    n_strips, n_nodes = slowness.shape
    if n_nodes > 2**_INDEX_BITS:
        raise ValueError(f"at most {2**_INDEX_BITS} nodes in depth, not {n_nodes}")
    position = np.concatenate([sources, receivers]) / spacing
    node = np.rint(position).astype(np.int64)
    if np.abs(position - node).max() > 1e-6 or node.min() < 0 or node.max() >= n_nodes:
        raise ValueError(f"antennas must be inside the panel, at multiples of {spacing} m")
    return _sweep(slowness, width / n_strips, spacing, node[: len(sources)], node[len(sources) :])


@numba.njit(fastmath=True, error_model="numpy")
def _sweep(slowness, step, spacing, sources, receivers):
    n_strips, n = slowness.shape
    gap = np.abs(np.arange(1 - n, n))
    length_per_gap = np.hypot(step, spacing * gap) / np.maximum(gap, 1)
    tick = slowness.max() * (n_strips * step + 2 * n * spacing) / _TICKS
    crossing = np.empty((n, n))
    # Padding to whole vector registers lets the search run without a scalar remainder.
    padded = -(-n // 32) * 32
    crossing_keys = np.zeros((n, padded), np.int32)
    time_keys = np.full(padded, _TICKS << _INDEX_BITS, np.int32)
    times, reached = np.empty((len(sources), n)), np.empty(n)
    everywhere = np.arange(n)

    for strip in range(n_strips):
        _fill_crossings(crossing, slowness[strip], step, length_per_gap)
        if strip == 0:
            times[:] = crossing[sources]
            continue
        targets = receivers if strip == n_strips - 1 else everywhere
        for j in targets:
            for i in range(n):
                crossing_keys[j, i] = (np.int32(crossing[j, i] / tick) << _INDEX_BITS) + i
        for s in range(len(sources)):
            for i in range(n):
                reached[i] = times[s, i]
                time_keys[i] = np.int32(reached[i] / tick) << _INDEX_BITS
            for j in targets:
                least = np.int32(2**31 - 1)
                for i in range(padded):
                    least = min(least, np.int32(time_keys[i] + crossing_keys[j, i]))
                best = least & (2**_INDEX_BITS - 1)
                times[s, j] = _least_between_nodes(reached, crossing[j], best)
    return times[:, receivers]


@numba.njit(fastmath=True, error_model="numpy", inline="always")
def _least_between_nodes(reached, crossing, best):
    """The bottom of a parabola between the best node and its better neighbour."""
    last = len(reached) - 1

    def time(i):
        return reached[i] + crossing[i]

    if best == 0 or best == last:
        return time(best)
    side = 1 if time(best + 1) < time(best - 1) else -1
    rise = time(best + side) - time(best)
    near = max(rise + time(best - side) - time(best), 1e-12)
    beyond = min(max(best + 2 * side, 0), last)
    far = max(time(beyond) - time(best + side) - rise, 1e-12)
    # The harmonic mean ignores a kink, where a head wave would otherwise gain time in every strip.
    curvature = 2 * near * far / (near + far)
    # Rounding to ticks can leave the neighbour slightly the lower of the two.
    return time(best) + min(rise, 0) - max(curvature / 2 - abs(rise), 0) ** 2 / (2 * curvature)


@numba.njit(fastmath=True, error_model="numpy")
def _fill_crossings(crossing, slowness, step, length_per_gap):
    """The time of a straight crossing between every pair of nodes on a strip's two sides."""
    n = len(slowness)
    integral = np.cumsum(slowness) - slowness / 2
    for j in range(n):
        lengths = length_per_gap[n - 1 - j :]
        for i in range(n):
            crossing[j, i] = abs(integral[i] - integral[j]) * lengths[i]
        crossing[j, j] = slowness[j] * step
