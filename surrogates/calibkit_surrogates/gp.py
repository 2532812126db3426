"""The Gaussian process as a family of surrogates."""

from dataclasses import asdict, dataclass, replace
from operator import itemgetter
from typing import Any, ClassVar, Self

import numpy as np

from calibkit_surrogates.arrays import Floats
from calibkit_surrogates.hyperparameters import cold_kernel, fit_kernel
from calibkit_surrogates.kernels import Covariance, Kernel
from calibkit_surrogates.learner import Regressor
from calibkit_surrogates.options import Options
from calibkit_surrogates.process import Process
from calibkit_surrogates.ridge import Ridge, inverse_factor

# A step of the search costs the cube of this, and more runs hardly move the hyperparameters.
LEARNING_RUNS = 600
EXACT_RUNS = 2500
_PILOT_RUNS = 250
_NAMES = {"matern32": "Matérn-3/2", "matern52": "Matérn-5/2", "rbf": "RBF"}


@dataclass(frozen=True)
class Box:
    """The range of each input, which kernels see as [-1, 1]."""

    centre: Floats
    half_width: Floats

    @classmethod
    def around(cls, x: Floats, support: Floats) -> Self:
        """All of the runs, with a margin where the `support` (2, d) goes on beyond them."""
        low, high = x.min(axis=0), x.max(axis=0)
        margin = (high - low) * max(0.2, 4 / len(x))
        low, high = np.clip(support[0], low - margin, low), np.clip(support[1], high, high + margin)
        return cls((low + high) / 2, (high - low) / 2)

    def __call__(self, x: Floats) -> Floats:
        return (x - self.centre) / self.half_width


@dataclass(frozen=True)
class Kriging:
    """A kernel, to be improved from its present values."""

    kind: ClassVar[str] = "gp"
    box: Box
    kernel: Kernel
    tolerance: float

    @classmethod
    def start(cls, box: Box, options: Options) -> Self:
        shape = "matern52" if options.kernel == "auto" else options.kernel
        kernel = cold_kernel(len(box.centre), shape, warps=options.warps)
        return cls(box, kernel, 1e-3 if options.effort == "quick" else 1e-5)

    def learn(self, x: Floats, z: Floats) -> Self:
        x, z = self.box(x[:LEARNING_RUNS]), z[:LEARNING_RUNS]
        found = fit_kernel(
            self.kernel, x, z, common_scale=True, sparse=True, tolerance=self.tolerance
        )
        return replace(self, kernel=found)

    def piloted(self, x: Floats, z: Floats, other_shapes: bool) -> Self:
        """The most likely kernel from several starts, roughly fitted to a part of the runs."""
        x, z = x[:_PILOT_RUNS], z[:_PILOT_RUNS]

        def pilot(start: Kernel, shrink: float = 1.0, **changes: Any) -> tuple[float, Kernel]:
            start = replace(start, length_scales=start.length_scales / shrink, **changes)
            found = Kriging(self.box, start, 10 * self.tolerance).learn(x, z).kernel
            return Process(found, self.box(x), z, common_scale=True).log_likelihood, found

        pilots = [pilot(self.kernel), pilot(self.kernel, 4, nugget=0.03)]
        if other_shapes:
            # A smoother shape describes the same runs with shorter length scales.
            best = max(pilots, key=itemgetter(0))[1]
            pilots += [pilot(best, 2.5, shape="rbf"), pilot(best, 0.4, shape="matern32")]
        return replace(self, kernel=max(pilots, key=itemgetter(0))[1])

    def with_full_metric(self) -> Self:
        return replace(self, kernel=replace(self.kernel, mixing=np.eye(len(self.box.centre))))

    def condition(self, x: Floats, z: Floats) -> Regressor:
        return condition_kernel(self.box, self.kernel, x, z)

    def describe(self) -> str:
        features = [f"{_NAMES[self.kernel.shape]} kernel"]
        features += ["full metric"] * (self.kernel.mixing is not None)
        features += ["warped inputs"] * (self.kernel.warps is not None)
        return f"Gaussian process ({', '.join(features)})"

    def to_tree(self) -> dict[str, Any]:
        return {"box": vars(self.box), "kernel": asdict(self.kernel), "tolerance": self.tolerance}

    @classmethod
    def from_tree(cls, tree: dict[str, Any]) -> Self:
        return cls(Box(**tree["box"]), Kernel(**tree["kernel"]), tree["tolerance"])


def condition_kernel(box: Box, kernel: Covariance, x: Floats, z: Floats) -> Regressor:
    return (Interpolator if len(x) <= EXACT_RUNS else SparseProcess)(box, kernel, x, z)


class Interpolator:
    """The exact process."""

    def __init__(self, box: Box, kernel: Covariance, x: Floats, z: Floats) -> None:
        self.box, self.process = box, Process(kernel, box(x), z)

    def mean(self, x: Floats) -> Floats:
        return self.process.mean(self.box(x))

    def variance(self, x: Floats) -> Floats:
        return self.process.variance(self.box(x)) + self.process.kernel.nugget

    def leave_one_out(self) -> tuple[Floats, Floats]:
        return self.process.leave_one_out()


class SparseProcess:
    """All runs, regressed on the kernel at the first `EXACT_RUNS`: the cost is linear in runs.

    This is the projected process (Rasmussen and Williams 2006, section 8.3.4), with the mean
    variance that the projection misses counted as noise.
    """

    def __init__(self, box: Box, kernel: Covariance, x: Floats, z: Floats) -> None:
        anchors = box(x[:EXACT_RUNS])
        self._box, self._kernel, self._towards_anchors = box, kernel, kernel.anchored(anchors)
        self._root = inverse_factor(self._towards_anchors(anchors), 1e-11)
        features, self._missed = self._project(x)
        self._noise = kernel.nugget + self._missed.mean()
        self._ridge = Ridge(features, self._noise, z)
        self._weights = self._root.T @ self._ridge.coefficients

    def _project(self, x: Floats) -> tuple[Floats, Floats]:
        x = self._box(x)
        blocks = np.array_split(x, len(x) // 1000 + 1)
        features = np.hstack([self._root @ self._towards_anchors(block).T for block in blocks])
        missed = self._kernel.diagonal(x) - np.einsum("ij,ij->j", features, features)
        return features, np.maximum(missed, 0)

    def mean(self, x: Floats) -> Floats:
        return self._towards_anchors(self._box(x)) @ self._weights + self._ridge.level

    def variance(self, x: Floats) -> Floats:
        features, missed = self._project(x)
        return self._kernel.nugget + missed + self._noise * self._ridge.leverage(features)

    def leave_one_out(self) -> tuple[Floats, Floats]:
        residuals, variance = self._ridge.leave_one_out
        return residuals, self._kernel.nugget + self._missed + self._noise * (variance - 1)
