"""The Gaussian process as a family of surrogates."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from calibkit_surrogates.arrays import Floats
from calibkit_surrogates.hyperparameters import fit_kernel
from calibkit_surrogates.kernels import Kernel
from calibkit_surrogates.learner import Regressor
from calibkit_surrogates.process import Process

# A step of the search costs the cube of this, and more runs hardly move the hyperparameters.
LEARNING_RUNS = 600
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

    def learn(self, x: Floats, z: Floats) -> Self:
        x, z = self.box(x[:LEARNING_RUNS]), z[:LEARNING_RUNS]
        found = fit_kernel(self.kernel, x, z, common_scale=True, tolerance=self.tolerance)
        return replace(self, kernel=found)

    def log_likelihood(self, x: Floats, z: Floats) -> float:
        return Process(self.kernel, self.box(x), z, common_scale=True).log_likelihood

    def with_full_metric(self) -> Self:
        return replace(self, kernel=replace(self.kernel, mixing=np.eye(len(self.box.centre))))

    def condition(self, x: Floats, z: Floats) -> Regressor:
        return Interpolator(self.box, self.kernel, x, z)

    def describe(self) -> str:
        features = [f"{_NAMES[self.kernel.shape]} kernel"]
        features += ["full metric"] * (self.kernel.mixing is not None)
        features += ["warped inputs"] * (self.kernel.warps is not None)
        return f"Gaussian process ({', '.join(features)})"

    def to_tree(self) -> dict[str, Any]:
        return {"box": vars(self.box), "kernel": vars(self.kernel), "tolerance": self.tolerance}

    @classmethod
    def from_tree(cls, tree: dict[str, Any]) -> Self:
        return cls(Box(**tree["box"]), Kernel(**tree["kernel"]), tree["tolerance"])


class Interpolator:
    """The exact process, as a `Regressor`."""

    def __init__(self, box: Box, kernel: Kernel, x: Floats, z: Floats) -> None:
        self._box, self.process = box, Process(kernel, box(x), z)

    def mean(self, x: Floats) -> Floats:
        return self.process.mean(self._box(x))

    def variance(self, x: Floats) -> Floats:
        return self.process.variance(self._box(x)) + self.process.kernel.nugget

    def leave_one_out(self) -> tuple[Floats, Floats]:
        return self.process.leave_one_out()
