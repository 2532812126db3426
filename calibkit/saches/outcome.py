"""A finished run as `Draws`, with the verdict."""

from dataclasses import dataclass, replace

import numpy as np

from calibkit.arrays import Floats
from calibkit.draws import Draws
from calibkit.errors import InputError
from calibkit.parameters import ParameterSpace
from calibkit.saches import production
from calibkit.saches.block import Trace
from calibkit.saches.ledger import Ledger
from calibkit.saches.settings import SamplerSettings
from calibkit.saches.state import Phase, State


@dataclass(frozen=True)
class Halt:
    """Where a finished run would go on, given a larger budget or target."""

    phase: Phase
    row: int
    """The ledger's first row that belongs to the next epoch."""


@dataclass
class Run:
    """All that a checkpoint holds."""

    state: State
    ledger: Ledger
    nonfinite_points: Floats
    budget: int
    halt: Halt | None = None
    n_nonfinite: int = 0
    idle_epochs: int = 0
    unrepeatable: float = 0.0
    """The largest difference seen between two evaluations of one point."""


def unfinished(trace: Trace, space: ParameterSpace, n_chains: int) -> production.Kept | None:
    """The last epoch of a warm-up that was cut short; None if it has no possible point."""
    kept = production.keep(None, trace)
    placed = np.flatnonzero(np.isfinite(kept.log_likelihood[-1]))
    if not placed.size:
        return None
    walkers = np.resize(placed, n_chains * max(1, len(placed) // n_chains))
    kept = replace(kept, x=kept.x[:, walkers], log_likelihood=kept.log_likelihood[:, walkers])
    return replace(production.diagnosed(kept, space, n_chains), warmed_up=False)


def as_draws(
    run: Run, space: ParameterSpace, settings: SamplerSettings, n_chains: int, seed: int
) -> Draws:
    kept = run.state.kept
    if kept is None or np.isinf(kept.log_likelihood).all():
        raise InputError(
            f"the log-likelihood was not finite at any of {run.ledger.n_told} points "
            f"({run.n_nonfinite} gave NaN or +inf); check it, narrow the priors, or give a "
            "start at which it is finite"
        )
    assert kept.rhat is not None and kept.ess is not None
    reasons = production.complaints(kept, space.names, settings.target_ess)
    if reasons and kept.steps != settings.n_steps:
        budget = settings.budget(len(space))
        reasons.append(f"The budget of {budget} evaluations ran out: raise max_evaluations.")
    if run.unrepeatable:
        reasons.append(
            f"The log-likelihood of one point varied by {run.unrepeatable:.3g} between calls: "
            "fix the model's random seed, or tighten its solver."
        )
    warmup = run.state.warmup if settings.keep_warmup else None
    return Draws(
        names=space.names,
        values=space.from_scaled(production.as_chains(kept.x, n_chains)),
        log_likelihood=production.as_chains(kept.log_likelihood, n_chains),
        rhat=kept.rhat,
        ess=kept.ess,
        converged=not reasons,
        reasons=tuple(reasons),
        n_evaluations=run.ledger.n_told,
        n_nonfinite=run.n_nonfinite,
        method=settings.method,
        seed=seed,
        nonfinite_points=run.nonfinite_points,
        acceptance=kept.acceptance,
        faults=run.state.faults,
        warmup=None if warmup is None else space.from_scaled(warmup.x.swapaxes(0, 1)),
    )
