"""Any GPy kernel as a family of surrogates."""

import ast
import operator
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np

from calibkit_surrogates.arrays import Floats
from calibkit_surrogates.errors import SurrogateError
from calibkit_surrogates.extras import import_extra
from calibkit_surrogates.gp import LEARNING_RUNS
from calibkit_surrogates.interpolators import Box, condition_kernel
from calibkit_surrogates.learner import Regressor


@dataclass(frozen=True)
class GpyKriging:
    """GPy learns the kernel. Only its values are used after that, as a `Covariance`."""

    kind: ClassVar[str] = "gpy"
    box: Box
    kernel: Any
    nugget: float
    source: str
    """The expression for the kernel, from which it is built again on loading."""

    @classmethod
    def start(cls, box: Box, given: Any) -> Self:
        d = len(box.centre)
        kernel = parse_kernel(given, d) if isinstance(given, str) else given
        if not isinstance(kernel, import_extra("GPy").kern.Kern):
            raise SurrogateError(f'gpy_kernel is {given!r}; give a kernel or text such as "RBF"')
        if max(kernel.active_dims) >= d:
            raise SurrogateError(f"gpy_kernel reads more inputs than the {d} free parameters")
        return cls(box, kernel, 0.01, given if isinstance(given, str) else _expression(kernel))

    def learn(self, x: Floats, z: Floats) -> Self:
        x, z = self.box(x[:LEARNING_RUNS]), z[:LEARNING_RUNS]
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
            model = import_extra("GPy").models.GPRegression(
                x, z / (z.std() or 1), self.kernel.copy(), noise_var=self.nugget
            )
            model.optimize(max_iters=200)
            kernel = model.kern.copy()
        # GPy adds 1e-8 to the noise that it reports.
        return replace(self, kernel=kernel, nugget=model.likelihood.variance[0] + 1e-8)

    def anchored(self, anchors: Floats) -> Callable[[Floats], Floats]:
        return partial(_covariance, self.kernel, anchors)

    def diagonal(self, x: Floats) -> Floats:
        return self.kernel.Kdiag(x)

    def condition(self, x: Floats, z: Floats) -> Regressor:
        return condition_kernel(self.box, self, x, z)

    def describe(self) -> str:
        return f"Gaussian process (GPy kernel {self.source})"

    def to_tree(self) -> dict[str, Any]:
        values = np.array(self.kernel.param_array)
        tree = {"box": vars(self.box), "nugget": self.nugget, "source": self.source}
        tree["values"] = values
        probes = np.random.default_rng(0).uniform(-1, 1, (4, len(self.box.centre)))
        try:
            same = np.allclose(self.from_tree(tree).kernel.K(probes), self.kernel.K(probes))
        except ValueError:
            same = False
        if not same:
            raise SurrogateError(
                f"the kernel cannot be rebuilt from {self.source!r}, and so cannot be saved; give "
                "it as text, made of GPy's own kernels"
            )
        return tree

    @classmethod
    def from_tree(cls, tree: dict[str, Any]) -> Self:
        box = Box(**tree["box"])
        kernel = parse_kernel(tree["source"], len(box.centre))
        kernel[:] = tree["values"]
        return cls(box, kernel, tree["nugget"], tree["source"])


def parse_kernel(text: str, d: int) -> Any:
    """Read sums and products such as "RBF(active_dims=[0, 1]) * Linear + Bias". Runs no code."""
    kernels = import_extra("GPy").kern
    operators = {ast.Add: operator.add, ast.Mult: operator.mul}

    def build(node: ast.expr) -> Any:
        if isinstance(node, ast.BinOp) and type(node.op) in operators:
            return operators[type(node.op)](build(node.left), build(node.right))
        call = node if isinstance(node, ast.Call) else ast.Call(node, [], [])
        family = getattr(kernels, getattr(call.func, "id", ""), None)
        if call.args or not (isinstance(family, type) and issubclass(family, kernels.Kern)):
            raise ValueError(f"{ast.unparse(node)} is not a GPy kernel with keyword arguments")
        options = {str(word.arg): ast.literal_eval(word.value) for word in call.keywords}
        if issubclass(family, kernels.src.stationary.Stationary | kernels.Linear | kernels.MLP):
            options.setdefault("ARD", True)
        return family(len(options.get("active_dims", range(d))), **options)

    try:
        return build(ast.parse(text.strip(), mode="eval").body)
    except (SyntaxError, TypeError, ValueError, AssertionError) as error:
        raise SurrogateError(
            f'gpy_kernel {text!r} cannot be read ({error}); write it like "RBF + Linear(ARD=False)"'
        ) from None


def _covariance(kernel: Any, anchors: Floats, x: Floats) -> Floats:
    # A copy, since GPy keeps the matrix in a cache.
    return np.array(kernel.K(x, anchors))


def _expression(kernel: Any) -> str:
    name = type(kernel).__name__
    if name in ("Add", "Prod"):
        return f"({(' + ' if name == 'Add' else ' * ').join(map(_expression, kernel.parts))})"
    flags = [f"{key}={value}" for key, value in vars(kernel).items() if key.startswith("ARD")]
    return f"{name}({', '.join([f'active_dims={kernel.active_dims.tolist()}', *flags])})"
