"""The Gaussian process as a family of surrogates."""

from dataclasses import asdict, dataclass, replace
from operator import itemgetter
from typing import Any, ClassVar, Self

import numpy as np

from calibkit_surrogates.arrays import Floats
from calibkit_surrogates.hyperparameters import cold_kernel, fit_kernel
from calibkit_surrogates.interpolators import Box, condition_kernel
from calibkit_surrogates.kernels import Kernel
from calibkit_surrogates.learner import Regressor
from calibkit_surrogates.options import Options
from calibkit_surrogates.process import Process

# A step of the search costs the cube of this, and more runs hardly move the hyperparameters.
LEARNING_RUNS = 600
_PILOT_RUNS = 250
_NAMES = {"matern32": "Matérn-3/2", "matern52": "Matérn-5/2", "rbf": "RBF"}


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
            likelihood = Process(found, self.box(x), z, common_scale=True).log_likelihood
            # RBF suffers most when it is wrong, so it has to promise a tenth less error.
            return likelihood - 0.1 * z.size * (found.shape == "rbf"), found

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
