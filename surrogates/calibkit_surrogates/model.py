"""A fitted model: groups of outputs, each with a reduced basis and a regressor."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from calibkit_surrogates.arrays import Floats, Ints
from calibkit_surrogates.gp import Kriging
from calibkit_surrogates.gpy_bridge import GpyKriging
from calibkit_surrogates.learner import Learner, Regressor
from calibkit_surrogates.outputs import Transform
from calibkit_surrogates.pce import Chaos

_LEARNERS: dict[str, type[Learner]] = {"gp": Kriging, "gpy": GpyKriging, "pce": Chaos}


@dataclass(frozen=True)
class Part:
    """Transformed outputs `columns`, as `centre + scores @ axes` at the runs `x`."""

    columns: Ints
    learner: Learner
    x: Floats
    scores: Floats
    axes: Floats
    centre: Floats
    typical_variance: float
    """Of the regressor, at runs left out."""

    @cached_property
    def regressor(self) -> Regressor:
        return self.learner.condition(self.x, self.scores)

    def relative_variance(self, x: Floats) -> Floats:
        return self.regressor.variance(x) / self.typical_variance

    def to_tree(self) -> dict[str, Any]:
        tree = {name: getattr(self, name) for name in self.__dataclass_fields__}
        return tree | {"kind": self.learner.kind, "learner": self.learner.to_tree()}

    @classmethod
    def from_tree(cls, tree: dict[str, Any]) -> Self:
        fields = dict(tree)
        fields["learner"] = _LEARNERS[fields.pop("kind")].from_tree(tree["learner"])
        return cls(**fields)


class Model:
    """The prediction of the outputs that vary."""

    def __init__(self, transform: Transform, parts: tuple[Part, ...]) -> None:
        self.transform, self.parts = transform, parts
        self._order = np.argsort([column for part in parts for column in part.columns])
        self.batch = max(128, 40_000 // max(len(self._order), len(parts[0].x) if parts else 1))
        """The number of points whose work fits in the cache."""
        # Scaling is folded into the axes, to save passes over the outputs.
        self.loadings = [part.axes * transform.scale[part.columns] for part in parts]
        self.offset = transform.centre.copy()
        for part in parts:
            self.offset[part.columns] += part.centre * transform.scale[part.columns]

    def __call__(self, x: Floats) -> Floats:
        if not self.parts:
            return np.empty((len(x), 0))
        if len(self.parts) == 1:
            bent = self.parts[0].regressor.mean(x).dot(self.loadings[0])
        else:
            pairs = zip(self.parts, self.loadings, strict=True)
            # Transposed, since rows are quicker to reorder than columns.
            blocks = [loadings.T.dot(part.regressor.mean(x).T) for part, loadings in pairs]
            bent = np.concatenate(blocks).take(self._order, 0).T
        bent += self.offset
        return self.transform.straighten(bent)

    def relative_variance(self, x: Floats) -> Floats:
        """How the error's variance at x compares with that at runs left out, (n, m)."""
        variance = np.empty((len(x), len(self.offset)))
        for part in self.parts:
            variance[:, part.columns] = part.relative_variance(x)[:, None]
        return variance

    def describe(self) -> str:
        if not self.parts:
            return "constant outputs"
        text = max(self.parts, key=lambda part: len(part.columns)).learner.describe()
        if len(self.parts) > 1:
            text += f", fitted apart for {len(self.parts)} groups of outputs"
        if len(self.offset) > 1:
            count = sum(len(part.axes) for part in self.parts)
            text += f", on {count} principal component{'s' * (count > 1)}"
        return text + " of log-transformed output" * (self.transform.knee is not None)

    def to_tree(self) -> dict[str, Any]:
        return {"transform": vars(self.transform), "parts": [p.to_tree() for p in self.parts]}

    @classmethod
    def from_tree(cls, tree: dict[str, Any]) -> Self:
        return cls(Transform(**tree["transform"]), tuple(map(Part.from_tree, tree["parts"])))
