"""What a sampler returns."""

from dataclasses import dataclass, field

import numpy as np

from calibkit.arrays import Floats


@dataclass(frozen=True)
class Draws:
    """Posterior draws in physical units, warm-up removed."""

    names: tuple[str, ...]
    values: Floats
    """(chain, draw, parameter)"""
    log_likelihood: Floats
    """(chain, draw)"""
    rhat: Floats
    """Rank-normalised split R-hat, (parameter,)."""
    ess: Floats
    """The smaller of the bulk and tail effective sample sizes, (parameter,)."""
    converged: bool
    reasons: tuple[str, ...]
    """Why the draws are not converged, in plain words."""
    n_evaluations: int
    n_nonfinite: int
    method: str
    seed: int
    nonfinite_points: Floats = field(default_factory=lambda: np.empty((0, 0)))
    """The first points whose log-likelihood was NaN or +inf, as they were passed, (k, d)."""
    acceptance: float | None = None
    """The share of proposals accepted after warm-up."""
    faults: tuple[str, ...] = ()
    """Corrupted results that were repaired and chains that were respawned, in plain words."""
    warmup: Floats | None = None
    """The discarded draws of the classic method, if asked for, (chain, draw, parameter)."""

    @property
    def pooled(self) -> Floats:
        """The draws of all chains, (n, parameter)."""
        return self.values.reshape(-1, self.values.shape[-1])
