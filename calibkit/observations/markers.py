"""Numbers that stand for a missing value."""

import numpy as np

from calibkit.arrays import Floats
from calibkit.errors import InputError
from calibkit.observations.settings import FileFormat

_FLUXNET = -9999.0
_USUAL = [-999, -999.9, -999.99, -6999, -9999, -9999.9, -9999.99, -99999, -999999]
_USUAL += [1e20, 1e30, -1e30, 1e35, 1e36, -1e34, 9.96921e36, 9.969209968386869e36]


class UndeclaredMarkerError(InputError):
    def __init__(self, row: int, column: int, value: float) -> None:
        super().__init__(
            f"{value:.7g} looks like a mark for a missing value; set missing = [{value:.7g}] if it "
            "is, or missing = [] if it is not"
        )
        self.row, self.column = row, column


def without_markers(values: Floats, form: FileFormat, fluxnet: bool = False) -> Floats:
    """Values (rows, columns) with NaN for declared markers. The usual ones must be declared."""
    declared = [marker for marker in form.missing or () if not isinstance(marker, str)]
    for marker in declared + [_FLUXNET] * fluxnet:
        values = np.where(_equal(values, marker), np.nan, values)
    if form.missing is None:
        rows, columns = np.nonzero((values <= -999) | (values >= 1e19))
        extreme = values[rows, columns]
        for i in np.flatnonzero(sum(_equal(extreme, marker) for marker in _USUAL))[:1]:
            raise UndeclaredMarkerError(int(rows[i]), int(columns[i]), extreme[i])
    return values


def _equal(values: Floats, marker: float) -> np.ndarray:
    """Whether values are the marker, which may have been stored in single precision."""
    with np.errstate(over="ignore"):
        return (values == marker) | (values == float(np.float32(marker)))
