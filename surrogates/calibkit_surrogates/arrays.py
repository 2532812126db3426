"""Array types used in signatures throughout, and batching."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]


def in_chunks(function: Callable[[Floats], Floats], x: Floats, size: int) -> Floats:
    """`function(x)`, `size` rows at a time: the work stays in the cache, and memory is bounded."""
    if len(x) <= size:
        return function(x)
    first = function(x[:size])
    whole = np.empty((len(x), *first.shape[1:]))
    whole[:size] = first
    for start in range(size, len(x), size):
        whole[start : start + size] = function(x[start : start + size])
    return whole
