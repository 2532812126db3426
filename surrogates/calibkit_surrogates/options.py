"""The choices that a user can make. None or "auto" leaves one to cross-validation."""

from dataclasses import dataclass
from typing import Any, Literal

from calibkit_surrogates.kernels import KernelShape


@dataclass(frozen=True)
class Options:
    kind: Literal["auto", "pce", "gp", "gpy"] = "auto"
    transform: Literal["auto", "none", "log"] = "auto"
    folds: int = 5
    kernel: KernelShape | Literal["auto"] = "auto"
    metric: Literal["auto", "diagonal", "full"] = "auto"
    warps: bool = True
    groups: int | None = None
    tolerance: float = 1e-5
    degree: int = 20
    q_norm: float = 1.0
    sparsity_prior: Literal["relevance", "laplace"] = "relevance"
    gpy_kernel: Any = "Matern52"
