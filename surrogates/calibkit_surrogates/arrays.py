"""Array types used in signatures throughout, and batching."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]

_CHUNK = 128


def in_chunks(function: Callable[[Floats], Floats], x: Floats) -> Floats:
    """`function(x)`, a few rows at a time: the work stays in the cache, and memory is bounded."""
    if len(x) <= _CHUNK:
        return function(x)
    return np.concatenate([function(x[i : i + _CHUNK]) for i in range(0, len(x), _CHUNK)])
