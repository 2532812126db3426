"""The choices that a user can make. None or "auto" leaves one to cross-validation."""

from dataclasses import dataclass, replace
from typing import Any, Literal, Self

from calibkit_surrogates.kernels import KernelShape


@dataclass(frozen=True)
class Options:
    kind: Literal["auto", "pce", "gp", "gpy"] = "auto"
    transform: Literal["auto", "none", "log"] = "auto"
    effort: Literal["full", "quick"] = "full"
    target_error: float = 1e-9
    folds: int = 5
    kernel: KernelShape | Literal["auto"] = "auto"
    metric: Literal["auto", "diagonal", "full"] = "auto"
    warps: bool = True
    groups: int | None = None
    degree: int = 20
    q_norm: float = 1.0
    sparsity_prior: Literal["relevance", "laplace"] = "relevance"
    gpy_kernel: Any = "Matern52"

    def simplest(self) -> Self:
        """These options with the cheapest answer to each choice that was left open."""
        return replace(
            self,
            transform="none" if self.transform == "auto" else self.transform,
            metric="diagonal" if self.metric == "auto" else self.metric,
            groups=self.groups or 1,
        )
