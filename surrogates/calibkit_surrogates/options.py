"""The choices of a fit. calibkit's `SurrogateSettings` holds their defaults and meanings."""

from dataclasses import dataclass, replace
from typing import Any, Literal, Self

from calibkit_surrogates.kernels import KernelShape


@dataclass(frozen=True)
class Options:
    kind: Literal["auto", "pce", "gp", "gpy"]
    transform: Literal["auto", "none", "log"]
    effort: Literal["full", "quick"]
    target_error: float
    folds: int
    kernel: KernelShape | Literal["auto"]
    metric: Literal["auto", "diagonal", "full"]
    warps: bool
    groups: int | None
    degree: int
    q_norm: float
    sparsity_prior: Literal["relevance", "laplace"]
    gpy_kernel: Any

    def simplest(self) -> Self:
        """These options with the cheapest answer to each choice that was left open."""
        return replace(
            self,
            transform="none" if self.transform == "auto" else self.transform,
            metric="diagonal" if self.metric == "auto" else self.metric,
            groups=self.groups or 1,
        )
