"""Tests of whether residuals contradict their error model."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse, special
from scipy.sparse.csgraph import minimum_spanning_tree
from scipy.spatial import KDTree

from calibkit.arrays import Floats
from calibkit.noise.errors import SeriesErrors
from calibkit.noise.model import ErrorModel
from calibkit.noise.specification import places_of

_FALSE_ALARMS = 1e-3
# With many values, tests detect faults too small to matter. These widen an interval by a fifth.
_MIN_CORRELATION = 0.2
_MIN_EXCESS = 1.2
_MIN_PAIRS = 10
_BLOCK_GROWTH = 4


def check_residuals(error_model: ErrorModel, predicted: Floats, theta: Floats) -> list[str]:
    """What the residuals of the best fit clearly contradict, with remedies, in plain words.

    If the error model is right, the list is empty at least 999 times in 1000.
    """
    # A series has three tests: of size, of correlation in space, and in time or along its order.
    level = _FALSE_ALARMS / (3 * len(error_model.series))
    statements = []
    for errors, outputs, values in error_model.by_series(theta[None]):
        white = errors.standardised_residuals(predicted[outputs], values)
        faults = [*_too_large(white, level), *_correlated(white, errors, level)]
        statements += [f"The residuals of {errors.series.name} {fault}" for fault in faults]
    return statements


def _too_large(white: Floats, level: float) -> Iterator[str]:
    excess = np.sqrt(np.mean(white**2))
    if excess > _MIN_EXCESS and special.chdtrc(len(white), white @ white) < level:
        yield (
            f"are {excess:.3g} times as large as the error model allows, so the intervals are "
            'too narrow. Set noise.sd = "infer", or look for what the model leaves out.'
        )


def _correlated(white: Floats, errors: SeriesErrors, level: float) -> Iterator[str]:
    series = errors.series
    if series.coordinates is not None and len(white) > _MIN_PAIRS:
        first, second = _neighbours(places_of(series)[errors.used])
        if found := _clear_correlation(white[first], white[second], level):
            yield _statement(f"in space ({found:.2f} between neighbours)", errors, "spatial")
    if series.time is None and series.coordinates is not None:
        return
    # A weak but long-lived correlation shows only between the means of blocks.
    block = 1
    while len(white) // block > _MIN_PAIRS:
        means = white[: len(white) // block * block].reshape(-1, block).mean(axis=1)
        level /= 2
        if found := _clear_correlation(means[1:], means[:-1], level):
            between = "neighbours" if block == 1 else f"means of {block} values"
            along = "in time" if series.time is not None else "along their order"
            yield _statement(f"{along} ({found:.2f} between {between})", errors, "ar1")
            return
        block *= _BLOCK_GROWTH


def _statement(how: str, errors: SeriesErrors, apt_model: str) -> str:
    model, length = errors.specification.model, "timescale" if apt_model == "ar1" else "range"
    if model != apt_model:
        remedy = f'Set noise.model = "{apt_model}".'
        if errors.series.time is None and errors.series.coordinates is None:
            remedy = 'Give their times or coordinates, and set noise.model to "ar1" or "spatial".'
    elif {length, "nugget"} <= errors.specification.inferred.keys():
        remedy = "Average the observations more, or look for what the model leaves out."
    else:
        remedy = f'Set noise.{length} and noise.nugget to "infer".'
    assumed = "but are taken as independent" if model == "iid" else "beyond their error model"
    return f"are correlated {how} {assumed}, so the intervals are too narrow. {remedy}"


def _clear_correlation(first: Floats, second: Floats, level: float) -> float | None:
    """The pairs' correlation about zero, if it is both large and significant.

    Pairs that form no loop have products with independent signs. Their sum over its own root sum
    of squares then has tails no heavier than the normal's, even if the sds differ.
    """
    products = first * second
    if not products.sum() > -special.ndtri(level) * np.linalg.norm(products):
        return None
    correlation = float(products.sum() / (np.linalg.norm(first) * np.linalg.norm(second)))
    return correlation if correlation > _MIN_CORRELATION else None


def _neighbours(places: Floats) -> tuple[np.ndarray, np.ndarray]:
    """The ends of the shortest links that join near places without a loop."""
    count = 6
    distances, nearest = KDTree(places).query(places, count)
    starts = np.arange(0, nearest.size + 1, count)
    # A distance of zero would mean no link.
    graph = sparse.csr_matrix((distances.ravel() + 1, nearest.ravel(), starts), (len(places),) * 2)
    return minimum_spanning_tree(graph).nonzero()
