"""Array types used in signatures throughout, and batching."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]

_CHUNK = 192


def in_chunks(function: Callable[[Floats], Floats], x: Floats) -> Floats:
    """`function(x)`, a few rows at a time: the work stays in the cache, and memory is bounded."""
    if len(x) <= _CHUNK:
        return function(x)
    first = function(x[:_CHUNK])
    whole = np.empty((len(x), *first.shape[1:]))
    whole[:_CHUNK] = first
    for start in range(_CHUNK, len(x), _CHUNK):
        whole[start : start + _CHUNK] = function(x[start : start + _CHUNK])
    return whole
