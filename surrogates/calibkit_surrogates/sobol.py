"""Shares of the outputs' variance under the prior that each input, or pair of inputs, causes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from calibkit_surrogates.arrays import Bools, Floats
from calibkit_surrogates.emulator import Emulator
from calibkit_surrogates.expansion import Expansion
from calibkit_surrogates.marginals import Marginal

_BLOCK_VALUES = 10_000_000


@dataclass(frozen=True)
class SobolIndices:
    """Pooled indices weigh each output by its variance. A constant output has indices of 0."""

    first_order: Floats
    """Pooled, (d,)."""
    total: Floats
    pairs: Floats
    """Pooled share of each two inputs' interaction alone: symmetric, 0 on the diagonal, (d, d)."""
    first_order_by_output: Floats
    """(m, d)"""
    total_by_output: Floats
    pairs_by_output: Floats
    """(m, d, d)"""
    variance: Floats
    """Of each output, (m,)."""

    def unconstrained(self, noise_sd: ArrayLike) -> Bools:
        """Inputs that move all the outputs together by less than independent noise does, (d,)."""
        return (self.variance / np.square(noise_sd)) @ self.total_by_output < 1


def emulator_indices(
    emulator: Emulator,
    marginals: Sequence[Marginal],
    n_samples: int | None,
    rng: np.random.Generator,
) -> SobolIndices:
    """Exact for a polynomial chaos of untransformed outputs, and otherwise sampled."""
    model = emulator.model
    expansion = model.parts[0].regressor if model.parts else None
    if not isinstance(expansion, Expansion) or model.transform.knee is not None:
        return sampled_indices(emulator.predict, marginals, n_samples, rng)
    energy = np.zeros((len(expansion.terms), len(emulator.constants)))
    energy[:, emulator.varying] = (expansion.ridge.coefficients @ model.loadings[0]) ** 2
    involved = expansion.terms > 0
    effects = np.zeros((energy.shape[1], len(marginals), len(marginals)))
    for inputs, share in zip(map(np.flatnonzero, involved), energy, strict=True):
        if len(inputs) <= 2:
            effects[:, inputs, inputs[::-1]] += share[:, None]
    return _as_shares(energy.sum(axis=0), energy.T @ involved, effects)


def sampled_indices(
    model: Callable[[Floats], Floats],
    marginals: Sequence[Marginal],
    n_samples: int | None,
    rng: np.random.Generator,
) -> SobolIndices:
    """From Saltelli's (2002) design, which swaps each input between two samples.

    The mean product of the changes that swapping j makes in one sample and k in the other is
    the variance of the pair, or -2 times the main effect if j = k. As only changes enter, the
    error of a small index is small too. By default, large problems get fewer samples.
    """
    from scipy.stats import qmc

    def quantiles(unit: Floats) -> Floats:
        return np.stack([p.quantile(unit[..., j]) for j, p in enumerate(marginals)], axis=-1)

    d = len(marginals)
    reference = model(quantiles(np.full((1, d), 0.5)))
    m = reference.shape[1]

    def deviation(x: Floats) -> Floats:
        # Exactly zero for an output that is constant.
        return model(x.reshape(-1, d)) - reference

    n_samples = n_samples or int(np.clip(1e8 / (d * (m + 1000)), 256, 4096))
    unit = qmc.Sobol(2 * d, rng=rng).random_base2(int(np.ceil(np.log2(n_samples))))
    points = quantiles(unit.reshape(-1, 2, d).clip(1e-12))
    moments, total, products = np.zeros((2, m)), np.zeros((m, d)), np.zeros((m, d, d))
    size = int(np.clip(_BLOCK_VALUES // (2 * d * m), 8, 256))
    for block in np.split(points, range(size, len(points), size)):
        base = deviation(block)
        changes = np.empty((d, *base.shape))
        for j in range(d):
            swapped = block.copy()
            swapped[:, :, j] = block[:, ::-1, j]
            changes[j] = deviation(swapped) - base
        first, second = (changes[:, side::2].transpose(2, 0, 1).copy() for side in (0, 1))
        moments += base.sum(axis=0), (base**2).sum(axis=0)
        total += np.einsum("jnm,jnm->mj", changes, changes)
        products += first @ second.transpose(0, 2, 1)
    count = 2 * len(points)
    effects = (products + products.transpose(0, 2, 1)) / count
    effects[:, range(d), range(d)] /= -2
    variance = moments[1] / count - (moments[0] / count) ** 2
    # An output that has no values gives NaN.
    return _as_shares(*map(np.nan_to_num, (variance, total / (2 * count), effects.clip(0))))


def _as_shares(variance: Floats, total: Floats, effects: Floats) -> SobolIndices:
    """From variances. `effects` (m, d, d) holds the pairs, with main effects on the diagonal."""
    diagonal = np.arange(total.shape[1])
    first = effects[:, diagonal, diagonal]
    effects[:, diagonal, diagonal] = 0
    pooled, own = variance.sum() or 1.0, np.where(variance > 0, variance, 1)[:, None]
    return SobolIndices(
        first_order=first.sum(axis=0) / pooled,
        total=total.sum(axis=0) / pooled,
        pairs=effects.sum(axis=0) / pooled,
        first_order_by_output=first / own,
        total_by_output=total / own,
        pairs_by_output=effects / own[:, None],
        variance=variance,
    )
