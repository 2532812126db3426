"""A fitted Gaussian process as GPy models."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from calibkit_surrogates.arrays import Floats, Ints
from calibkit_surrogates.emulator import Emulator
from calibkit_surrogates.errors import SurrogateError
from calibkit_surrogates.extras import import_extra
from calibkit_surrogates.interpolators import Interpolator
from calibkit_surrogates.kernels import Kernel

_GPY_NAMES = {"matern32": "Matern32", "matern52": "Matern52", "rbf": "RBF"}


@dataclass(frozen=True)
class GpyExport:
    """Outputs `columns` at x are `model.predict(inputs(x))[0] @ loadings + offset`."""

    model: Any
    inputs: Callable[[Floats], Floats]
    columns: Ints
    loadings: Floats
    offset: Floats


@np.errstate(over="ignore")
def to_gpy(emulator: Emulator, scale: Callable[[Floats], Floats]) -> list[GpyExport]:
    """One model for each group of outputs. `scale` gives the emulator's inputs."""
    gpy, model, exports = import_extra("GPy"), emulator.model, []
    for part, loadings in zip(model.parts, model.loadings, strict=True):
        regressor = part.regressor
        if not isinstance(regressor, Interpolator) or model.transform.knee is not None:
            raise SurrogateError(
                'only an exact GP can be exported; fit kind="gp", transform="none"'
            )
        process, ours = regressor.process, regressor.process.kernel

        def inputs(x: Floats, ours: Any = ours, box: Any = regressor.box) -> Floats:
            return ours.features(box(scale(x))) if isinstance(ours, Kernel) else box(scale(x))

        if isinstance(ours, Kernel):
            x = ours.features(process.x)
            # GPy adds 1e-8 to the noise, which a large signal makes negligible.
            signal = 1e8
            kernel = getattr(gpy.kern, _GPY_NAMES[ours.shape])(x.shape[1], variance=signal)
        else:
            x, signal, kernel = process.x, 1.0, ours.kernel.copy()
        sizes = np.sqrt(process.scale / signal)
        exported = gpy.models.GPRegression(
            x, (part.scores - process.level) / sizes, kernel, noise_var=signal * ours.nugget - 1e-8
        )
        offset = model.offset[part.columns] + process.level @ loadings
        columns = emulator.varying[part.columns]
        exports.append(GpyExport(exported, inputs, columns, sizes[:, None] * loadings, offset))
    return exports
