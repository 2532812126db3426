"""Kernel hyperparameters by maximum restricted likelihood, under weak priors."""

from dataclasses import replace

import numpy as np
from scipy import optimize
from scipy.linalg import blas

from calibkit_surrogates.arrays import Floats
from calibkit_surrogates.kernels import (
    DISTANCE_FACTOR,
    Kernel,
    KernelShape,
    correlate,
    distance_terms,
    distances,
)
from calibkit_surrogates.process import Conditioned, Process

# For each block of the optimiser's vector: bounds, and the sd of the weak and the sparse prior.
_BLOCKS = {
    "length_scales": (np.log(1e-2), np.log(1e4), 3.0, np.inf),
    "nugget": (np.log(1e-12), np.log(1e2), np.inf, np.inf),
    "warps": (-10.0, 10.0, 3.0, 2.0),
    "mixing": (-30.0, 30.0, 1.0, 1.0),
}
# Beyond this length scale an input is all but ignored.
_IRRELEVANT = 100.0
_IN_LOGS = ("length_scales", "nugget")


def cold_kernel(
    d: int, shape: KernelShape = "matern52", *, full_metric: bool = False, warps: bool = False
) -> Kernel:
    """A neutral start for inputs with a spread near 1."""
    return Kernel(
        shape,
        np.full(d, 1.5 * np.sqrt(d)),
        warps=np.zeros(d) if warps else None,
        mixing=np.eye(d) if full_metric else None,
    )


def fit_kernel(
    start: Kernel,
    x: Floats,
    y: Floats,
    *,
    common_scale: bool = False,
    noise: Floats | float = 0.0,
    sparse: bool = False,
    max_iterations: int = 60,
    tolerance: float = 1e-5,
) -> Kernel:
    """Improve every hyperparameter that `start` has, for a `Process` with these arguments.

    The priors are weak unless `sparse`, which favours ignoring an input, and weighs the priors
    against the columns' effective number. That suits runs that span the whole prior.
    The search ends when a step gains less than about `tolerance` in log-likelihood per value.
    """
    names = [name for name in _BLOCKS if getattr(start, name) is not None]
    sizes = [np.size(getattr(start, name)) for name in names]
    places = [slice(end - size, end) for end, size in zip(np.cumsum(sizes), sizes, strict=True)]
    low, high, weak_sd, sparse_sd = np.repeat([_BLOCKS[name] for name in names], sizes, axis=0).T

    def pack(kernel: Kernel) -> Floats:
        blocks = [(name, np.ravel(getattr(kernel, name))) for name in names]
        return np.concatenate([np.log(v) if name in _IN_LOGS else v for name, v in blocks])

    def unpack(vector: Floats) -> Kernel:
        values = {}
        for name, place in zip(names, places, strict=True):
            block = np.exp(vector[place]) if name in _IN_LOGS else vector[place]
            values[name] = block.reshape(np.shape(getattr(start, name)))[()]
        return replace(start, **values)  # type: ignore[arg-type]

    d = x.shape[1]
    prior_mean = pack(cold_kernel(d, full_metric=True, warps=True))
    prior_sd, sparsity, prior_weight = weak_sd, 0.0, 1.0
    if sparse:
        # The more inputs there are, the smaller the share of them that matters.
        prior_sd, sparsity = sparse_sd, min(d / 15, 1.5)
    if sparse and y.shape[1] > 1:
        process = Process(start, x, y, common_scale=common_scale, noise=noise)
        prior_weight = y.shape[1] / process.effective_columns(y)

    def penalty(vector: Floats) -> tuple[float, Floats]:
        deviation, relevance = (vector - prior_mean) / prior_sd, _IRRELEVANT * np.exp(-vector[:d])
        gradient = deviation / prior_sd
        gradient[:d] -= sparsity * relevance / (1 + relevance)
        return deviation @ deviation / 2 + sparsity * np.log1p(relevance).sum(), gradient

    def objective(vector: Floats) -> tuple[float, Floats]:
        value, gradients = log_likelihood_and_gradients(unpack(vector), x, y, common_scale, noise)
        gradient = np.concatenate([np.ravel(gradients[name]) for name in names])
        cost, cost_gradient = penalty(vector)
        # Per value, so that the optimiser's first step has a sensible length.
        return (
            (prior_weight * cost - value) / y.size,
            (prior_weight * cost_gradient - gradient) / y.size,
        )

    found = optimize.minimize(
        objective,
        np.clip(pack(start), low, high),
        jac=True,
        method="L-BFGS-B",
        bounds=optimize.Bounds(low, high),
        options={"maxiter": max_iterations, "ftol": tolerance, "maxls": 8, "maxcor": 20},
    )
    return unpack(found.x)


def log_likelihood_and_gradients(
    kernel: Kernel, x: Floats, y: Floats, common_scale: bool, noise: Floats | float
) -> tuple[float, dict[str, Floats]]:
    """Gradients are with respect to the logarithms of the length scales and the nugget."""
    n, q = y.shape
    scaled = (x if kernel.warp is None else kernel.warp(x)) / kernel.length_scales
    z = scaled if kernel.mixing is None else scaled @ kernel.mixing
    slope = np.empty((n, n))
    correlation = correlate(kernel.shape, distances(z, distance_terms(kernel.shape, z)), slope)
    fit = Conditioned(correlation, kernel.nugget + noise, y, common_scale)

    # The lower triangle of the derivative with respect to the matrix, then to the distances.
    weights = fit.weights / np.sqrt(fit.scale)
    pull = blas.dsyrk(0.5, weights, beta=-q / 2, c=fit.precision(), lower=1, overwrite_c=1)
    gradients = {"nugget": kernel.nugget * pull.trace()}
    pull *= slope.T
    np.fill_diagonal(pull, 0)
    sums = blas.dsymm(1.0, pull, np.column_stack([np.ones(n), z]), lower=1)
    by_feature = 4 * DISTANCE_FACTOR[kernel.shape] * (sums[:, :1] * z - sums[:, 1:])
    if kernel.mixing is not None:
        gradients["mixing"] = scaled.T @ by_feature
        by_feature = by_feature @ kernel.mixing.T
    gradients["length_scales"] = -(by_feature * scaled).sum(axis=0)
    if kernel.warp is not None:
        by_warp = by_feature * kernel.warp.derivative(x)
        gradients["warps"] = by_warp.sum(axis=0) / kernel.length_scales
    return fit.log_likelihood, gradients
