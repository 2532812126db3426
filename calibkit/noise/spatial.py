"""Correlation exp(-distance / range) with a nugget, in time linear in the number of places.

Each place is conditioned on its nearest earlier neighbours alone (Vecchia 1988), in an order from
coarse to fine (Guinness 2018), which makes W sparse and triangular. W is computed on a grid of
ranges and nuggets as the sampler reaches its nodes, and interpolated between them. Any triangular
W defines a Gaussian, so the density is normalised exactly and is continuous in both parameters.
"""

from collections.abc import Iterator

import numpy as np
from scipy import sparse, special
from scipy.sparse.linalg import spsolve_triangular
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from calibkit.arrays import Floats, Ints
from calibkit.noise.correlation import Projector, Values
from calibkit.seeds import stream

_NEIGHBOURS = 20
_LOG_RANGE_STEP = 0.4
_LOGIT_NUGGET_STEP = 0.6
_NUGGET_LIMITS = (1e-4, 1 - 1e-3)
_CACHE_BYTES = 256e6
_PLACES_AT_ONCE = 1024
_SPREAD_PLACES = 1000
_CORNERS = ((0, 0), (0, 1), (1, 0), (1, 1))

Node = tuple[int, int]


def exponential(distances: Floats, length: float, nugget: float) -> Floats:
    """Correlation matrices from square matrices of distances, (..., k, k)."""
    return (1 - nugget) * np.exp(distances / -length) + nugget * np.eye(distances.shape[-1])


class Spatial:
    def __init__(self, places: Floats) -> None:
        m = len(places)
        self._order = _coarse_to_fine(places)
        self._rank = np.argsort(self._order)
        self._places = places
        neighbours = _earlier_neighbours(places[self._order])
        self._sets = np.column_stack([self._order[neighbours], self._order])[self._rank]
        """Each place's neighbours, then itself."""
        self._present = np.column_stack([neighbours >= 0, np.full(m, True)])[self._rank]
        self._indices = self._sets[self._present].astype(np.int32)
        self._pointers = np.append(0, np.cumsum(self._present.sum(axis=1))).astype(np.int32)
        self._nodes: dict[Node, tuple[sparse.csr_array, Floats]] = {}

    def _node(self, node: Node) -> tuple[sparse.csr_array, Floats]:
        """W and its diagonal at a node of the grid."""
        if node not in self._nodes:
            _make_room(self._nodes, 8 * len(self._indices))
            length = np.exp(node[0] * _LOG_RANGE_STEP)
            nugget = special.expit(node[1] * _LOGIT_NUGGET_STEP)
            starts = range(0, len(self._sets), _PLACES_AT_ONCE)
            rows = np.vstack(
                [self._rows(slice(i, i + _PLACES_AT_ONCE), length, nugget) for i in starts]
            )
            matrix = sparse.csr_array((rows[self._present], self._indices, self._pointers))
            self._nodes[node] = matrix, rows[:, -1].copy()
        return self._nodes[node]

    def _rows(self, chosen: slice, length: float, nugget: float) -> Floats:
        present = self._present[chosen]
        offsets = self._places[self._sets[chosen]] - self._places[chosen, None]
        products = offsets @ offsets.transpose(0, 2, 1)
        squares = np.einsum("ijj->ij", products)
        distances = np.sqrt(np.abs(squares[:, :, None] + squares[:, None] - 2 * products))
        linked = (present[:, :, None] & present[:, None]) | np.eye(present.shape[1], dtype=bool)
        correlation = exponential(distances, length, nugget) * linked
        # The last column of the precision, scaled, is the place's row of W.
        column = np.linalg.solve(correlation, np.eye(present.shape[1])[-1])
        return column / np.sqrt(column[:, -1:])

    def _cells(self, n: int, values: Values) -> Iterator[tuple[Ints, tuple[Node, ...], Floats]]:
        """The points in each cell of the grid, its corners, and their weights (points, 4)."""
        nugget = np.clip(values.get("nugget", 0.0), *_NUGGET_LIMITS)
        position = np.empty((2, n))
        position[0] = np.log(values["range"]) / _LOG_RANGE_STEP
        position[1] = special.logit(nugget) / _LOGIT_NUGGET_STEP
        low = np.floor(position).astype(int)
        shares = np.stack([1 - (position - low), position - low])
        weights = np.column_stack([shares[a, 0] * shares[b, 1] for a, b in _CORNERS])
        for i, j in set(zip(*low.tolist(), strict=True)):
            points = np.flatnonzero((low[0] == i) & (low[1] == j))
            yield points, tuple((i + a, j + b) for a, b in _CORNERS), weights[points]

    def whiten(self, vectors: Floats, values: Values) -> tuple[Floats, Floats]:
        n, j, m = vectors.shape
        white, log_det = np.empty((n, j, m)), np.empty(n)
        for points, corners, weights in self._cells(n, values):
            matrices, diagonals = zip(*map(self._node, corners), strict=True)
            columns = np.ascontiguousarray(vectors[points].reshape(-1, m).T)
            blend = sum(
                (matrix @ columns) * weight
                for matrix, weight in zip(matrices, weights.repeat(j, axis=0).T, strict=True)
            )
            white[points] = np.transpose(blend).reshape(-1, j, m)
            log_det[points] = -2 * np.log(weights @ np.array(diagonals)).sum(axis=1)
        return white, log_det

    def colour(self, white: Floats, values: Values) -> Floats:
        errors = np.empty_like(white)
        for points, corners, weights in self._cells(len(white), values):
            matrices = [self._node(node)[0][self._order][:, self._order] for node in corners]
            entries, blend = np.array([matrix.data for matrix in matrices]), matrices[0]
            for point, weight in zip(points, weights, strict=True):
                blend = sparse.csr_array((weight @ entries, blend.indices, blend.indptr))
                errors[point] = spsolve_triangular(blend, white[point, self._order])[self._rank]
        return errors

    def projector(self, modes: Floats) -> Projector:
        r = len(modes)
        cells: dict[tuple[Node, ...], tuple[Floats, Floats]] = {}

        def project(white: Floats, values: Values) -> tuple[Floats, Floats]:
            cross, gram = np.empty((len(white), r)), np.empty((len(white), r * r))
            for points, corners, weights in self._cells(len(white), values):
                if corners not in cells:
                    _make_room(cells, 4 * modes.nbytes)
                    at_corners = np.hstack([self._node(node)[0] @ modes.T for node in corners])
                    products = (at_corners.T @ at_corners).reshape(4, r, 4, r).swapaxes(1, 2)
                    cells[corners] = at_corners, products.reshape(16, r * r)
                at_corners, products = cells[corners]
                by_corner = (white[points] @ at_corners).reshape(-1, 4, r)
                cross[points] = np.einsum("nc,ncr->nr", weights, by_corner)
                gram[points] = (weights[:, :, None] * weights[:, None]).reshape(-1, 16) @ products
            return cross, gram.reshape(-1, r, r)

        return project


def _make_room(cache: dict, entry_bytes: int) -> None:
    if cache and len(cache) * entry_bytes > _CACHE_BYTES:
        del cache[next(iter(cache))]


def _coarse_to_fine(places: Floats) -> Ints:
    """An order that starts with places far from all before them, and goes on scrambled."""
    # Sorting first makes the result independent of the order of the user's rows.
    order = np.lexsort(places.T)[stream(0, "places").permutation(len(places))]
    scrambled, nearest = places[order], np.full(len(places), np.inf)
    chosen: list[int] = []
    for _ in range(min(_SPREAD_PLACES, len(places))):
        chosen.append(farthest := int(nearest.argmax()))
        np.minimum(nearest, cdist(scrambled[[farthest]], scrambled)[0], out=nearest)
        nearest[farthest] = -1
    return np.append(order[chosen], order[nearest >= 0])


def _earlier_neighbours(places: Floats) -> Ints:
    """The nearest places listed before each one, (m, neighbours); -1 where there are too few."""
    neighbours = np.full((len(places), _NEIGHBOURS), -1)
    start = 1
    while start < len(places):
        # At least half of the places searched are earlier, so a wider query finds enough.
        stop = min(2 * start, len(places))
        _, found = KDTree(places[:stop]).query(places[start:stop], 4 * _NEIGHBOURS)
        found[found >= np.arange(start, stop)[:, None]] = -1
        nearest = np.argsort(found < 0, axis=1, kind="stable")[:, :_NEIGHBOURS]
        neighbours[start:stop] = np.take_along_axis(found, nearest, axis=1)
        start = stop
    return neighbours
