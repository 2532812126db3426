"""The VGOpt call and its result."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal, get_args

import numpy as np

from calibkit.arrays import Floats
from calibkit.draws import Draws
from calibkit.errors import InputError
from calibkit.parameters import ParameterSpace, SpaceLike
from calibkit.seeds import resolve_seed, stream
from calibkit.vgopt.cells import ConstantCells, fit_splines, seeds_for_splines
from calibkit.vgopt.cube import Cube
from calibkit.vgopt.integration import Kernels, fit_kernels, resample
from calibkit.vgopt.search import Search, explore, log_densities
from calibkit.vgopt.verdict import judge

CellModel = Literal["spline", "constant"]

MAX_PARAMETERS = 10
MAX_BUDGET = 10_000
_CLOUD = 20_000
_CHAINS = 4


@dataclass(frozen=True)
class VoronoiPosterior:
    """A posterior that is known cell by cell, so that draws cost no further evaluations."""

    x: Floats
    """The evaluated points in their order, (n, d), in physical units."""
    log_likelihood: Floats
    """Their log-likelihoods, (n,)."""
    volumes: Floats
    """Each point's Voronoi cell as a share of the search box, (n,)."""
    masses: Floats
    """The posterior probability of each cell, (n,)."""
    reasons: tuple[str, ...]
    """Why the posterior should not be believed, in plain words."""
    seed: int
    _cube: Cube = field(repr=False)
    _cells: ConstantCells = field(repr=False)
    _kernels: Kernels = field(repr=False)
    _points_per_draw: float = field(repr=False)
    _rng: np.random.Generator = field(repr=False)

    @property
    def reliable(self) -> bool:
        return not self.reasons

    @property
    def n_evaluations(self) -> int:
        return len(self.x)

    @property
    def n_nonfinite(self) -> int:
        return int((~np.isfinite(self.log_likelihood)).sum())

    def sample(self, n: int, seed: int | None = None) -> Floats:
        """`n` draws, (n, d), in physical units. Without a seed, each call gives new ones."""
        rng = self._rng if seed is None else stream(resolve_seed(seed), "vgopt draws")
        return self._cube.to_physical(self._draw(n, rng))

    def draws(self, n: int) -> Draws:
        """At least `n` draws in the form that MCMC gives, converged if the verdict is good.

        The draws are independent, so R-hat and ESS are 1 and their number by construction and
        say nothing of the cells' error. Log-likelihoods are the cells' estimates.
        """
        d, length = self.x.shape[1], -(-n // _CHAINS)
        points = self._draw(_CHAINS * length, stream(self.seed, "vgopt draws"))
        log_density = self._cells.log_density(points, self._cells.locate(points))
        return Draws(
            names=self._cube.space.names,
            values=self._cube.to_physical(points).reshape(_CHAINS, length, d),
            log_likelihood=(log_density - self._cube.log_prior(points)).reshape(_CHAINS, length),
            rhat=np.ones(d),
            ess=np.full(d, float(len(points))),
            converged=self.reliable,
            reasons=self.reasons,
            n_evaluations=self.n_evaluations,
            n_nonfinite=self.n_nonfinite,
            method="vgopt",
            seed=self.seed,
        )

    def _draw(self, n: int, rng: np.random.Generator) -> Floats:
        """Invert the CDF over fresh clouds, each large enough that points seldom repeat."""
        if not isinstance(n, int | np.integer) or n < 0:
            raise InputError(f"the number of draws must be a whole number, 0 or more; got {n!r}")
        points = np.empty((n, self.x.shape[1]))
        step = int(_CLOUD / self._points_per_draw)
        for start in range(0, n, step):
            cloud = self._kernels.cloud(self._cells, _CLOUD, rng)
            picks = resample(cloud.weights, min(step, n - start), rng)
            points[start : start + step] = cloud.points[rng.permutation(picks)]
        return points


def vgopt_posterior(
    log_likelihood: Callable[[Floats], Any],
    space: SpaceLike,
    budget: int = 500,
    vectorized: bool = False,
    seed: int | None = None,
    cells: CellModel = "spline",
    search: Search = "guided",
    batch_size: int = 1,
) -> VoronoiPosterior:
    """Approximate a posterior on the Voronoi cells of `budget` evaluations (report §8).

    Parameters
    ----------
    log_likelihood
        (d,) to a number, or (n, d) to (n,) if `vectorized`; physical units. A value that is not
        finite counts as zero likelihood.
    cells
        "spline" interpolates the log density within each cell; "constant" is as published.
    search
        "hull" is the published search, and "guided" adds points chosen with the splines.
        "well-spaced" does not adapt, for comparison.
    batch_size
        Points are asked for in multiples of this, such as the number of workers.
    """
    space = ParameterSpace.of(space)
    _check_settings(len(space), budget, cells, search, batch_size)
    seed = resolve_seed(seed)
    cube, rng = Cube(space), stream(seed, "vgopt")

    def evaluate(x: Floats) -> Floats:
        found = log_likelihood(x) if vectorized else [log_likelihood(point) for point in x]
        if np.size(found) != len(x):
            raise InputError(
                f"log_likelihood must give one number for each point, but gave {np.size(found)} "
                f"for {len(x)}; vectorized is {vectorized}"
            )
        return np.array(found, dtype=float).ravel()

    seeds, found, metric = explore(evaluate, cube, budget, search, batch_size, rng)
    values = log_densities(cube, seeds, found)
    n_finite = np.isfinite(values).sum()
    if n_finite == 0:
        raise InputError(
            f"the log-likelihood was not finite at any of {budget} points; check it at the "
            "default parameters, or narrow the priors"
        )
    smooth = cells == "spline" and n_finite >= seeds_for_splines(len(space))
    model = (fit_splines if smooth else ConstantCells)(seeds, values, metric)
    kernels = fit_kernels(model, rng)
    cloud = kernels.cloud(model, _CLOUD, rng)
    volumes = np.bincount(cloud.cells, np.exp(cloud.log_volume), budget)
    return VoronoiPosterior(
        x=cube.to_physical(seeds),
        log_likelihood=found,
        volumes=volumes / volumes.sum(),
        masses=np.bincount(cloud.cells, cloud.weights, budget).astype(float),
        reasons=judge(cube, model, cloud, rng),
        seed=seed,
        _cube=cube,
        _cells=model,
        _kernels=kernels,
        _points_per_draw=min(3 * _CLOUD / cloud.effective_size, 40),
        _rng=rng,
    )


def _check_settings(d: int, budget: int, cells: str, search: str, batch_size: int) -> None:
    if d > MAX_PARAMETERS:
        raise InputError(
            f"VGOpt takes at most {MAX_PARAMETERS} parameters, not {d}; use MCMC or a surrogate"
        )
    if not isinstance(budget, int | np.integer) or not 2 * d <= budget <= MAX_BUDGET:
        raise InputError(
            f"budget must be a whole number from {2 * d} (two for each parameter) to "
            f"{MAX_BUDGET}; got {budget!r}"
        )
    if not isinstance(batch_size, int | np.integer) or batch_size < 1:
        raise InputError(f"batch_size must be a whole number, 1 or more; got {batch_size!r}")
    for name, given, kind in [("cells", cells, CellModel), ("search", search, Search)]:
        if given not in get_args(kind):
            raise InputError(f"{name} must be one of {', '.join(get_args(kind))}; got {given!r}")
