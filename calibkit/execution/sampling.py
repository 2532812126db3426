"""The public `sample`: the same draws here, on workers, and across restarts."""

from collections.abc import Callable
from os import PathLike
from typing import TYPE_CHECKING, Any

from calibkit import sampling
from calibkit.arrays import Floats
from calibkit.draws import Draws
from calibkit.parameters import ParameterSpace, SpaceLike

if TYPE_CHECKING:
    from calibkit.execution.workers import WorkerChoice


def sample(
    log_likelihood: Callable[[Floats], Any],
    space: SpaceLike,
    *,
    workers: "WorkerChoice" = None,
    checkpoint: str | PathLike[str] | None = None,
    timeout: float | None = None,
    identity: str | None = None,
    **options: Any,
) -> Draws:
    """Draw from the posterior, prior × likelihood, until the draws are worth `target_ess`.

    Parameters
    ----------
    log_likelihood
        Of one point (d,) in physical units, or of points (n, d) with `vectorized=True`.
    space
        The parameters and their priors.
    workers
        A number of processes, an Executor, "mpi", or what `open_workers` gave. The draws are the
        same for all. A point at which a worker crashes is rejected and listed in `draws.faults`.
    checkpoint
        A file to save progress in. Repeating the call goes on from there.
    timeout
        Seconds after which one call of `log_likelihood` is killed, and counted like a crash.
    identity
        Text that changes whenever `log_likelihood` does, to match checkpoints by. By default it
        is a hash of the function.
    **options
        `vectorized`, `seed`, `target_ess` and the others of `calibkit.sampling.sample`.

    Returns
    -------
    Draws
        Check `converged`; `reasons` says why not.
    """
    space = ParameterSpace.of(space)
    if workers is None and checkpoint is None and timeout is None:
        return sampling.sample(log_likelihood, space, **options)

    from calibkit.execution.driver import drive
    from calibkit.execution.workers import open_workers

    with open_workers(workers) as opened:
        return drive(log_likelihood, space, opened, checkpoint, timeout, identity, **options)
