"""chaospy's distributions and design rules, and its polynomials as a form of export."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from calibkit_surrogates.arrays import Floats
from calibkit_surrogates.emulator import Emulator
from calibkit_surrogates.errors import SurrogateError
from calibkit_surrogates.expansion import Expansion
from calibkit_surrogates.extras import import_extra

# The grid rules are left out: they make n^d points, not n.
RULES = (
    "additive_recursion",
    "halton",
    "hammersley",
    "korobov",
    "latin_hypercube",
    "random",
    "sobol",
)


def distribution(name: str, arguments: Mapping[str, Any]) -> Any:
    chaospy = import_extra("chaospy")
    family = getattr(chaospy, name, None)
    if not (isinstance(family, type) and issubclass(family, chaospy.Distribution)):
        raise SurrogateError(f"chaospy has no distribution {name!r}; try Beta, Gamma or Triangle")
    try:
        made = family(**arguments)
        # chaospy checks most arguments only when it first uses them.
        usable = np.isfinite(made.inv(0.5)).all()
    except (TypeError, ValueError, AssertionError) as error:
        raise SurrogateError(f"chaospy.{name} refuses {dict(arguments)}: {error}") from None
    if not usable:
        raise SurrogateError(f"chaospy.{name} is not a distribution with {dict(arguments)}")
    return made


def design(rule: str, n: int, d: int, rng: np.random.Generator) -> Floats:
    if rule not in RULES:
        raise SurrogateError(f"the chaospy rule {rule!r} cannot be used; try {', '.join(RULES)}")
    chaospy = import_extra("chaospy")
    # Its random rules take no generator, so the global one is borrowed and put back as it was.
    state = np.random.get_state()  # noqa: NPY002
    np.random.seed(rng.integers(2**32))  # noqa: NPY002
    try:
        points = chaospy.generate_samples(n, d, rule).T
    except AssertionError as error:
        raise SurrogateError(f"chaospy's {rule} rule cannot make this design: {error}") from None
    finally:
        np.random.set_state(state)  # noqa: NPY002
    if len(np.unique(points, axis=0)) < n:
        raise SurrogateError(f"chaospy's {rule} rule repeats points at {n} runs; change either")
    return points


def to_polynomial(emulator: Emulator) -> Any:
    """One polynomial for each output, in the emulator's inputs q0, q1, ..."""
    model = emulator.model
    expansion = model.parts[0].regressor if model.parts else None
    if not isinstance(expansion, Expansion) or model.transform.knee is not None:
        raise SurrogateError('only a polynomial can be exported; fit kind="pce", transform="none"')
    chaospy = import_extra("chaospy")
    exponents, weights = expansion.monomials()
    coefficients = np.zeros((len(exponents), len(emulator.constants)))
    coefficients[0] = emulator.constants
    coefficients[:, emulator.varying] = weights @ model.loadings[0]
    coefficients[0, emulator.varying] += model.offset
    names = tuple(f"q{j}" for j in range(exponents.shape[1]))
    return chaospy.polynomial_from_attributes(exponents, coefficients, names, retain_names=True)
