"""Sparse polynomial chaos, on a basis that grows where the fit finds it useful."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal, Self

import numpy as np

from calibkit_surrogates.arrays import Floats, Ints
from calibkit_surrogates.bcs import SparseFit
from calibkit_surrogates.expansion import Expansion
from calibkit_surrogates.marginals import Marginal
from calibkit_surrogates.options import Options
from calibkit_surrogates.polynomials import factor_rows, multiply, next_terms, tabulate, within

_MAX_TERMS = 600
_MAX_ROUNDS = 25
_STRICTNESS = 0.5


@dataclass(frozen=True)
class Chaos:
    """A choice of orthonormal terms, with the prior precision of each one's coefficient."""

    kind: ClassVar[str] = "pce"
    polynomials: Floats
    """Each input's polynomials, up to the highest degree allowed: (d, size, size)."""
    q_norm: float
    prior: Literal["relevance", "laplace"]
    target_error: float
    terms: Ints
    precisions: Floats

    @classmethod
    def start(cls, marginals: Sequence[Marginal], options: Options) -> Self:
        size = options.degree + 1
        polynomials = np.array([marginal.polynomials[:size, :size] for marginal in marginals])
        settings = options.q_norm, options.sparsity_prior, options.target_error
        return cls(polynomials, *settings, np.empty((0, 0), dtype=np.int64), np.empty(0))

    def learn(self, x: Floats, z: Floats) -> Self:
        """Start from the linear terms; then add neighbours and prune, while the evidence grows."""
        (n, d), size = x.shape, self.polynomials.shape[1]
        table = tabulate(self.polynomials, x)

        def evaluate(terms: Ints) -> Floats:
            values = multiply(table, factor_rows(terms, size))
            values -= values.sum(axis=1, keepdims=True) / n
            return values

        z = z - z.mean(axis=0)
        most = max(1, min(_MAX_TERMS, int(0.7 * n)))
        linear = np.eye(d, dtype=np.int64)
        terms = linear[np.argsort(-np.linalg.norm(evaluate(linear) @ z, axis=1))[: max(1, n - 3)]]
        fit = SparseFit(evaluate(terms), z, self.prior == "laplace")
        terms, stalls = terms[fit.prune(_STRICTNESS)], 0
        best, evidence, cost = (terms, fit.precisions), fit.log_evidence, fit.costs.sum()
        for _ in range(_MAX_ROUNDS):
            room = min(most - len(terms), 6 + len(terms) // 2)
            if stalls == 3 or room <= 0 or (not stalls and fit.error < self.target_error):
                break
            candidates = next_terms(terms, fit.coefficients, min(3 * n // 2, 1500) + 2 * d)
            candidates = candidates[within(candidates, size - 1, self.q_norm)]
            # Many missing terms look like noise, so a search that stalls lets weaker ones in.
            strictness = _STRICTNESS / 1.5**stalls
            costs = np.log(3 + np.arange(len(candidates)))
            added = fit.add(evaluate(candidates), costs, strictness, room)
            terms = np.concatenate([terms, candidates[added]])[fit.prune(strictness)]
            stalls += 1
            gain = fit.n_columns * (fit.log_evidence - evidence)
            if gain > 1 + _STRICTNESS * (fit.costs.sum() - cost):
                best, evidence, cost = (terms, fit.precisions), fit.log_evidence, fit.costs.sum()
                stalls = 0
        return replace(self, terms=best[0], precisions=best[1])

    def condition(self, x: Floats, z: Floats) -> Expansion:
        return Expansion(self.polynomials, self.terms, self.precisions, x, z)

    def describe(self) -> str:
        count, degree = len(self.terms) + 1, self.terms.sum(axis=1).max()
        return f"polynomial chaos of degree {degree} with {count} terms"

    def to_tree(self) -> dict[str, Any]:
        return dict(vars(self))

    @classmethod
    def from_tree(cls, tree: dict[str, Any]) -> Self:
        return cls(**tree)
