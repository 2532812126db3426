"""Fit the mixture to a weighted cloud by EM, splitting and merging components as the data allow.

Each fit starts from the last. That keeps small modes once they are found, and gives each
covariance a shape to shrink towards when there are few points for its many entries.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from calibkit.arrays import Bools, Floats, Ints
from calibkit.saches.cloud import Cloud
from calibkit.saches.mixture import Mixture, n_coefficients, squared_norms
from calibkit.saches.warp import Warp, find_unbounding

MAX_COMPONENTS = 48
_MERGING_PRICE = 0.3
"""Two components that exist need less evidence than new ones, or the ends of ridges are lost."""


@dataclass(frozen=True)
class _Fit:
    mixture: Mixture
    shares: Floats
    distances: Floats
    log_density: Floats


def fit_mixture(
    cloud: Cloud,
    last: Mixture,
    acceptance: float,
    bounds: Floats,
    rng: np.random.Generator,
    grow: bool = True,
) -> Mixture:
    """The lower the `acceptance` of the last mixture's proposals, the heavier the tails."""
    some = cloud.thinned(1000, rng)
    plain = Warp(find_unbounding(some.x, some.weights, _near_bounds(last, bounds), bounds))
    warps = [plain]
    for straight in (plain, Warp()) if plain.unbounding else (plain,):
        if (straight := straight.straightened(some.x, some.weights)).straightens:
            warps.append(straight)
    if len(warps) > 1:
        best = min(warps[1:], key=lambda warp: warp.entropy(some.x, some.weights))
        warps = [best] if last.warp.straightens else [plain, best]
    # Tails this heavy cost far less acceptance than the misfit does, and keep holes shallow.
    most_dof = max(8, 0.6 * cloud.x.shape[1] / max(1 - acceptance, 0.05))
    fits = [_fit(cloud, last.rewarped(warp, bounds), most_dof, rng, grow) for warp in warps]
    return max(fits, key=lambda fit: _score(fit, cloud)) if len(fits) > 1 else fits[0]


def _fit(
    cloud: Cloud, start: Mixture, most_dof: float, rng: np.random.Generator, grow: bool
) -> Mixture:
    cloud = replace(cloud, x=start.warp.forward(cloud.x)[0])
    fit = _em(cloud, start, None, 3)
    dof = min(_tail_dof(fit, cloud), most_dof)
    fit = _unite(cloud, _merge(cloud, fit))
    fit = _split(cloud, fit, rng) if grow else fit
    # A lone component shrinks towards the last fit, not towards a fit of the same points.
    shape = start if len(fit.mixture) == len(start) == 1 else fit.mixture
    return _em(cloud, replace(shape, dof=dof), fit.shares, 3).mixture


def _score(mixture: Mixture, cloud: Cloud) -> float:
    """The log density to be expected of fresh points, by Akaike's criterion."""
    price = len(mixture) * n_coefficients(cloud.x.shape[1]) / cloud.ess
    return float(cloud.weights @ mixture.log_density(cloud.x) - price)


def _heaviest(mixture: Mixture) -> Mixture:
    return mixture.select(mixture.weights.argmax(axis=0, keepdims=True))


def _near_bounds(mixture: Mixture, bounds: Floats) -> Ints:
    """The parameters for which some weighty component comes within 3 sds of a bound."""
    plain = mixture.rewarped(Warp(), bounds)
    gaps = np.abs(plain.means[:, None] - bounds).min(axis=1)
    return np.flatnonzero(plain.weights @ (gaps < 3 * np.linalg.norm(plain.factors, axis=2)) > 0.1)


def _em(cloud: Cloud, start: Mixture, shares: Floats | None, iterations: int) -> _Fit:
    """EM in the standard coordinates of `start`, where all matrices are well conditioned."""
    dof, d = start.dof, cloud.x.shape[1]
    z = start.whiten(cloud.x)
    distances = squared_norms(z)
    if shares is None:
        shares = start.shares(distances)[0]
    for _ in range(iterations if len(start) > 1 or dof < 2 * d + 10 else 1):
        mass = shares * cloud.weights
        sizes = _sizes(mass, cloud)
        alive = (sizes > 2) | (mass.sum(axis=1) == mass.sum(axis=1).max())
        if not alive.any():
            raise np.linalg.LinAlgError("the points' distances have overflowed")
        if not alive.all():
            start = start.select(np.flatnonzero(alive))
            z, mass, sizes, distances = z[alive], mass[alive], sizes[alive], distances[alive]
        pull = mass / (dof + distances)
        pull /= pull.sum(axis=1, keepdims=True)
        shift = z @ pull[..., None]
        centred = z - shift
        centred *= np.sqrt(pull)[:, None]
        roots = np.linalg.cholesky(_shrunk(centred @ centred.mT, sizes))
        means = start.means + (start.factors @ shift)[..., 0]
        weights = mass.sum(axis=1) / mass.sum()
        mixture = Mixture(weights, means, start.factors @ roots, dof, start.warp)
        distances = squared_norms(mixture.whiten(cloud.x))
        shares, log_density = mixture.shares(distances)
    return _Fit(mixture, shares, distances, log_density)


def _sizes(mass: Floats, cloud: Cloud) -> Floats:
    """The effective number of points behind each row of `mass`."""
    squares = np.einsum("kn,kn->k", mass, mass)
    return cloud.independence * mass.sum(axis=1) ** 2 / np.maximum(squares, 1e-300)


def _shrunk(scatter: Floats, sizes: Floats) -> Floats:
    """Move each scatter matrix towards a sphere, by the share of its asphericity that is noise."""
    d = scatter.shape[1]
    level = np.maximum(np.trace(scatter, axis1=1, axis2=2) / d, 1e-3)[:, None, None]
    sphere = level * np.eye(d)
    asphericity = ((scatter / level - np.eye(d)) ** 2).sum(axis=(1, 2))
    noise = max(d * (d + 1) - 6, 1) / sizes
    share = np.clip(noise / np.maximum(asphericity, 1e-12), 1e-6, 1)[:, None, None]
    return scatter + share * (sphere - scatter)


def _tail_dof(fit: _Fit, cloud: Cloud) -> float:
    """Match the spread of log distances, which for a t is trigamma(d/2) + trigamma(dof/2)."""
    d = cloud.x.shape[1]
    mass = fit.shares * cloud.weights
    logs = np.log(fit.distances + 1e-3)
    variance = (mass * logs**2).sum() - (mass * logs).sum() ** 2
    excess = variance - special.zeta(2, d / 2)
    return max(2.0, float(1 + 2 / max(excess, 1e-9)))


def _merge(cloud: Cloud, fit: _Fit) -> _Fit:
    """Join overlapping pairs of components where one does as well as two."""
    k = len(fit.mixture)
    overlap = (fit.shares * cloud.weights) @ fit.shares.T
    overlap = np.triu(overlap / np.minimum.outer(fit.mixture.weights, fit.mixture.weights), 1)
    partner = np.arange(k)
    while overlap.max() > 0.1:
        pair = list(np.unravel_index(overlap.argmax(), overlap.shape))
        partner[pair] = max(pair, key=lambda i: fit.mixture.weights[i])
        overlap[pair, :] = overlap[:, pair] = 0
    leaders, group = np.unique(partner, return_inverse=True)
    if len(leaders) == k:
        return fit
    membership = np.eye(len(leaders))[group].T
    coarse = _em(cloud, fit.mixture.select(leaders), membership @ fit.shares, 2)
    return (
        _better_parts(cloud, coarse, fit, group, _MERGING_PRICE)
        if len(coarse.mixture) == len(leaders)
        else fit
    )


def _unite(cloud: Cloud, fit: _Fit) -> _Fit:
    """Fall back on one component where there are too few points to support more."""
    k, d = fit.mixture.means.shape
    if k == 1 or cloud.ess > k * d * d:
        return fit
    return _better_parts(
        cloud, _em(cloud, _heaviest(fit.mixture), None, 1), fit, np.zeros(k, dtype=np.int64), 1
    )


def _split(cloud: Cloud, fit: _Fit, rng: np.random.Generator) -> _Fit:
    """Cut components in two where the halves fit better by more than chance."""
    k, d = fit.mixture.means.shape
    mass = fit.shares * cloud.weights
    sizes = _sizes(mass, cloud)
    cut = np.argsort(-sizes)[: min((sizes > 8 * (d + 1)).sum(), max(0, MAX_COMPONENTS - k))]
    if not cut.size:
        return fit
    above = _cuts(fit.mixture.select(cut), cloud.x, mass[cut], rng)
    shares = np.concatenate([fit.shares, fit.shares[cut] * above])
    shares[cut] *= ~above
    group = np.r_[np.arange(k), cut]
    fine = _em(cloud, fit.mixture.select(group), shares, 5)
    if len(fine.mixture) < len(group):
        group = ((fine.shares * cloud.weights) @ fit.shares.T).argmax(axis=1)
    return _better_parts(cloud, fit, fine, group, 1)


def _cuts(mixture: Mixture, u: Floats, mass: Floats, rng: np.random.Generator) -> Bools:
    """Which side of a cut through each component the points lie on, (k, n).

    The cut is across the longest axis, which suits ridges, or across the direction of least
    kurtosis, which finds two modes however the other axes are scaled.
    """
    z = mixture.whiten(u)
    longest = np.linalg.eigh(mixture.factors.mT @ mixture.factors)[1][..., -1]
    reach = np.minimum(squared_norms(z), 10 * u.shape[1])
    flattest = np.linalg.eigh((z * (mass * reach)[:, None]) @ z.mT)[1][..., 0]
    normals = np.where(rng.random((len(mixture), 1)) < 0.6, longest, flattest)
    return (normals[:, None] @ z)[:, 0] > 0


def _better_parts(cloud: Cloud, coarse: _Fit, fine: _Fit, group: Ints, price: float) -> _Fit:
    """For each coarse component, it or its `group` of fine ones, by Akaike's criterion."""
    d = cloud.x.shape[1]
    mass = coarse.shares * cloud.weights
    gain = mass @ (fine.log_density - coarse.log_density) / mass.sum(axis=1)
    extra = np.bincount(group, minlength=len(mass)) - 1
    refine = (gain * _sizes(mass, cloud) > price * n_coefficients(d)) & (extra > 0)
    if not refine.any():
        return coarse
    kept, taken = ~refine, refine[group]
    old, new = coarse.mixture, fine.mixture
    weights = np.r_[old.weights[kept], new.weights[taken]]
    mixture = replace(
        old,
        weights=weights / weights.sum(),
        means=np.concatenate([old.means[kept], new.means[taken]]),
        factors=np.concatenate([old.factors[kept], new.factors[taken]]),
    )
    distances = np.concatenate([coarse.distances[kept], fine.distances[taken]])
    shares, log_density = mixture.shares(distances)
    return _Fit(mixture, shares, distances, log_density)
