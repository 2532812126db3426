"""Array types used in signatures throughout."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]

Model = Callable[[Floats], Floats]
"""A simulator or surrogate: parameters (n, d) to outputs (n, m), with NaN rows for failures."""
