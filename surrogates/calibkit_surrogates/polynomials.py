"""Products of univariate polynomials. A term is a row of degrees, one for each input."""

from functools import cache

import numpy as np

from calibkit_surrogates.arrays import Bools, Floats, Ints


class Basis:
    """Evaluates `terms` of the inputs' `polynomials` at points (n, d), as (terms, n)."""

    def __init__(self, polynomials: Floats, terms: Ints) -> None:
        size = terms.max() + 1
        self._polynomials, self._rows = (
            polynomials[:, :size, :size].copy(),
            factor_rows(terms, size),
        )

    def __call__(self, x: Floats) -> Floats:
        return multiply(tabulate(self._polynomials, x), self._rows)


def tabulate(polynomials: Floats, x: Floats) -> Floats:
    """Every input's polynomials (d, size, size) at points (n, d), as rows: (d * size, n)."""
    d, size, _ = polynomials.shape
    powers = np.empty((size, d, len(x)))
    powers[0] = 1.0
    powers[1] = x.T
    known = 1
    while (step := min(known, size - 1 - known)) > 0:
        np.multiply(powers[1 : step + 1], powers[known], powers[known + 1 : known + step + 1])
        known += step
    return (polynomials @ powers.transpose(1, 0, 2)).reshape(d * size, len(x))


def factor_rows(terms: Ints, size: int) -> Ints:
    """The rows of that table to multiply for each term, padded with the row of ones."""
    term, column = np.nonzero(terms)
    position = np.arange(len(term)) - np.searchsorted(term, term)
    rows = np.zeros((position.max(initial=0) + 1, len(terms)), dtype=np.int64)
    rows[position, term] = column * size + terms[term, column]
    return rows


def multiply(table: Floats, rows: Ints) -> Floats:
    """Values of the terms, (terms, n)."""
    values = table.take(rows[0], 0)
    for k in range(1, len(rows)):
        values *= table.take(rows[k], 0)
    return values


def within(terms: Ints, degree: int, q_norm: float) -> Bools:
    """Hyperbolic truncation: a `q_norm` below 1 leaves out interactions of high degree."""
    powers = np.arange(terms.max(initial=0) + 1) ** q_norm
    return powers[terms].sum(axis=1) <= degree**q_norm + 1e-9


def next_terms(terms: Ints, coefficients: Floats, limit: int) -> Ints:
    """New terms, likeliest first: next to the constant, then to strong terms."""
    strength = np.linalg.norm(coefficients, axis=1)
    importance = strength @ (terms > 0)
    importance += importance.mean() / 20
    parents = np.concatenate([terms, 0 * terms[:1]])
    promise = np.outer(np.append(strength, 1e3 * strength.sum()), importance)
    found = _neighbours(parents, promise, limit)
    if 2 * len(found) < limit:
        # There is room to look a step further, past terms that happen to be weak.
        parents = np.concatenate([parents, found])
        further = _neighbours(parents, np.ones(parents.shape), limit - len(found))
        found = np.concatenate([found, further])
    return found


def _neighbours(terms: Ints, promise: Floats, limit: int) -> Ints:
    """Up to `limit` new terms that raise one degree of a given term by one or two.

    A step of two finds the next term of an even or odd function. `promise` (terms, d) ranks the
    steps.
    """
    # Terms are told apart by a hash that is additive, so that the candidates need not be built.
    known = terms @ _unit_keys(terms.shape[1])
    promise = promise[:, :, None] * [1.0, 0.1]
    raised = (known[:, None, None] + np.outer(_unit_keys(terms.shape[1]), [1, 2])).ravel()
    _, first, inverse = np.unique(np.append(known, raised), return_index=True, return_inverse=True)
    # A term that can be reached in several ways is the more likely to matter.
    total = np.bincount(inverse[len(known) :], promise.ravel(), minlength=len(first))
    new = first >= len(known)
    chosen = first[new][np.argsort(-total[new], kind="stable")[:limit]] - len(known)
    parent, column, step = np.unravel_index(chosen, promise.shape)
    found = terms[parent]
    found[np.arange(len(found)), column] += step + 1
    return found


@cache
def _unit_keys(d: int) -> Ints:
    return np.random.default_rng(0).integers(2**62, size=d)
