"""A polynomial chaos with its coefficients fitted."""

from functools import cached_property
from itertools import product

import numpy as np

from calibkit_surrogates.arrays import Floats, Ints
from calibkit_surrogates.polynomials import Basis, next_terms
from calibkit_surrogates.ridge import Ridge

_OMITTED_TERMS = 40


class Expansion:
    """Columns `z` on the given terms, whose coefficients have the given prior precisions."""

    def __init__(
        self, polynomials: Floats, terms: Ints, precisions: Floats, x: Floats, z: Floats
    ) -> None:
        self.terms, self._polynomials, self._precisions, self._x = terms, polynomials, precisions, x
        self._basis = Basis(polynomials, terms)
        self.ridge = Ridge(self._basis(x), precisions, z)

    def mean(self, x: Floats) -> Floats:
        return self._basis(x).T.dot(self.ridge.coefficients) + self.ridge.level

    def variance(self, x: Floats) -> Floats:
        """Noise, uncertain coefficients, and the terms that the runs were too few to reveal."""
        basis, imitation, largest, misfit = self._omitted
        kept, omitted = np.split(basis(x), [len(self.terms)])
        unexplained = omitted.T - kept.T @ imitation.coefficients - imitation.level
        beyond = np.maximum(unexplained**2 - largest, 0)
        return 1 + self.ridge.leverage(kept) + beyond @ (4 / misfit)

    @cached_property
    def _omitted(self) -> tuple[Basis, Ridge, Floats, Floats]:
        """The likeliest further terms, their imitation by the kept ones, and its squared errors.

        A term could be two standard errors large and have gone unnoticed. Cross-validation has
        seen what that does among the runs; away from them, it is most of the error.
        """
        further = next_terms(self.terms, self.ridge.coefficients, _OMITTED_TERMS)
        further = further[further.max(axis=1) < self._polynomials.shape[1]]
        basis = Basis(self._polynomials, np.concatenate([self.terms, further]))
        kept, omitted = np.split(basis(self._x), [len(self.terms)])
        imitation = Ridge(kept, self._precisions, omitted.T)
        squares = imitation.leave_one_out[0] ** 2 + 1e-20
        return basis, imitation, squares.max(axis=0), squares.sum(axis=0)

    def monomials(self) -> tuple[Ints, Floats]:
        """The mean as exponents (k, d), the first of them all 0, and their coefficients (k, q)."""
        sums = {(0,) * self.terms.shape[1]: self.ridge.level}
        for term, coefficient in zip(self.terms, self.ridge.coefficients, strict=True):
            factors = self._polynomials[range(len(term)), term]
            for powers in product(*map(np.flatnonzero, factors)):
                weight = factors[range(len(term)), powers].prod()
                sums[powers] = sums.get(powers, 0) + weight * coefficient
        return np.array(list(sums)), np.array(list(sums.values()))

    def leave_one_out(self) -> tuple[Floats, Floats]:
        return self.ridge.leave_one_out
