"""The evaluations of the current epoch: wanted, out with a worker, or told."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from calibkit.arrays import Bools, Floats, Ints

_EMPTY, _WANTED, _ASKED, _TOLD = range(4)
_VERSIONS = 2**10


@dataclass
class Ledger:
    """A window on the run's rows. It keeps results, so an epoch can be replayed at no cost."""

    first_row: int
    points: Floats
    values: Floats
    status: NDArray[np.int8]
    version: Ints
    """Changes with a row's point, so that a late result for the old point is not taken."""
    piece: Ints
    """Rows with the same number make one vectorised call."""
    n_told: int

    @classmethod
    def empty(cls, d: int) -> "Ledger":
        status, (version, piece) = np.zeros(0, dtype=np.int8), np.zeros((2, 0), dtype=np.int64)
        return cls(0, np.empty((0, d)), np.empty(0), status, version, piece, 0)

    def window(self, first: int, size: int) -> None:
        """Forget the rows before `first`, and hold `size` from there."""
        self.first_row += first
        for name in ("points", "values", "status", "version", "piece"):
            old = getattr(self, name)[first : first + size]
            new = np.zeros((size, *old.shape[1:]), dtype=old.dtype)
            new[: len(old)] = old
            setattr(self, name, new)
        self.piece -= first

    def recall(self) -> None:
        """Want again whatever is out with workers."""
        self.status[self.status == _ASKED] = _WANTED

    def post(self, rows: Ints, points: Floats, possible: Bools, piece_size: int) -> None:
        """Want `points` at `rows`, unless already there. Impossible ones get -inf at once."""
        new = self.status[rows] == _EMPTY
        if not new.all():
            new[~new] = (self.points[rows[~new]] != points[~new]).any(axis=1)
            rows, points, possible = rows[new], points[new], possible[new]
        self.points[rows] = points
        self.values[rows] = -np.inf
        self.status[rows] = np.where(possible, _WANTED, _TOLD)
        self.version[rows] += 1
        wanted = rows[possible]
        self.piece[wanted] = wanted[np.arange(len(wanted)) // piece_size * piece_size]

    def told(self, rows: slice) -> Bools:
        return self.status[rows] == _TOLD

    def n_told_from(self, first: int) -> int:
        """How many rows from `first` on were evaluated."""
        return int(np.count_nonzero((self.status[first:] == _TOLD) & (self.piece[first:] >= first)))

    @property
    def settled(self) -> bool:
        """Whether nothing is wanted or out."""
        return not ((self.status == _WANTED) | (self.status == _ASKED)).any()

    def wanted(self, stop: int | None = None) -> Ints:
        return np.flatnonzero(self.status[:stop] == _WANTED)

    def hand_out(self, rows: Ints) -> Ints:
        """Mark `rows` as out with a worker, and return their ids."""
        self.status[rows] = _ASKED
        return (self.first_row + rows) * _VERSIONS + self.version[rows] % _VERSIONS

    def tell(self, ids: Ints, values: Floats) -> None:
        rows, version = np.divmod(ids, _VERSIONS)
        rows -= self.first_row
        current = np.flatnonzero((rows >= 0) & (rows < len(self.status)))
        rows, version = rows[current], version[current]
        awaited = (self.status[rows] == _ASKED) & (self.version[rows] % _VERSIONS == version)
        self.values[rows[awaited]] = values[current[awaited]]
        self.status[rows[awaited]] = _TOLD
        self.n_told += int(awaited.sum())
