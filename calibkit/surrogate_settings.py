"""The study file's [surrogate] table, whose keys are also the options of `fit_surrogate`."""

from typing import Any, Literal

from pydantic import Field

from calibkit.settings import Section


class SurrogateSettings(Section):
    """A choice left at "auto" is made by cross-validation."""

    kind: Literal["auto", "pce", "gp", "gpy", "none"] = Field(
        "auto", description='The family; "none" samples the simulator itself.'
    )
    transform: Literal["auto", "none", "log"] = Field(
        "auto", description="Whether outputs are fitted on a log scale."
    )
    effort: Literal["full", "quick"] = Field(
        "full", description='"quick" takes the simplest choices, and validates only on demand.'
    )
    target_error: float = Field(
        1e-9, ge=1e-12, lt=1, description="A relative error at which the search for better ends."
    )
    folds: int = Field(5, ge=2, description="Folds of the cross-validation.")
    kernel: Literal["auto", "matern32", "matern52", "rbf"] = Field(
        "auto", description="GP: the shape of the kernel."
    )
    metric: Literal["auto", "diagonal", "full"] = Field(
        "auto", description="GP: a length scale for each parameter, or along any direction."
    )
    warps: bool = Field(True, description="GP: learn a warp of each parameter's range.")
    groups: int | None = Field(
        None, ge=1, description="GP: the number of groups of outputs with a kernel of their own."
    )
    degree: int = Field(20, ge=1, le=20, description="PCE: the highest degree allowed.")
    q_norm: float = Field(
        1.0, gt=0, le=1, description="PCE: below 1, interactions of high degree are left out."
    )
    sparsity_prior: Literal["relevance", "laplace"] = Field(
        "relevance", description="PCE: the prior of Bayesian compressive sensing."
    )
    gpy_kernel: Any = Field(
        "Matern52", description='GPy: a kernel such as "RBF + Linear", or a kernel object.'
    )

    def options(self) -> dict[str, Any]:
        """The keyword arguments of `fit_surrogate`, with `kind`."""
        return dict(self)
