"""The sampling stage: on the surrogate, on the simulator, or on one filtered by the other."""

from functools import partial
from typing import Any

from calibkit.arrays import Floats
from calibkit.draws import Draws
from calibkit.execution.sampling import sample
from calibkit.pipeline.job import Job
from calibkit.pipeline.matching import SimulatorLikelihood
from calibkit.pipeline.sources import Simulation
from calibkit.posterior import LogLikelihood
from calibkit.saches.settings import STOPPING

_VGOPT_BUDGET = 500
_SURROGATE_ESS = 2000
"""Draws on a surrogate are cheap, so more of the tolerance is left for its own error."""


def draw_posterior(
    job: Job, on_surrogate: LogLikelihood | None, start: Floats | None, *inputs: Any
) -> Draws:
    """`inputs` are whatever `on_surrogate` was made from."""
    settings = job.method.sampler
    key = job.key(settings.model_dump(exclude=STOPPING, exclude_unset=True), *inputs)
    stopping = settings.model_dump(include=STOPPING, exclude_unset=True)
    draw = _by_vgopt if settings.method == "vgopt" else partial(_by_mcmc, start=start, key=key)
    draws = job.stages.cached(
        "draws", Draws, job.key(key, stopping), lambda: draw(job, on_surrogate)
    )
    # A checkpoint on the simulator stays: it holds runs that were paid for.
    if job.stages.folder and on_surrogate and not settings.exact:
        for spent in job.stages.folder.glob(f"{_checkpoint_name(key)}*"):
            spent.unlink()
    return draws


def _checkpoint_name(key: str) -> str:
    return f"checkpoint-{key[:16]}.h5"


def _by_mcmc(job: Job, on_surrogate: LogLikelihood | None, start: Floats | None, key: str) -> Draws:
    settings, source, folder = job.method.sampler, job.source, job.stages.folder
    draw = partial(
        sample,
        space=job.problem.joint_space,
        seed=job.seed_for("sample"),
        checkpoint=folder and folder / _checkpoint_name(key),
        identity=key,
        start=start if settings.method == "auto" else None,  # Classic chains would all begin there.
        **settings.options(),
    )
    if on_surrogate is not None and not settings.exact:
        workers = source.workers if isinstance(source, Simulation) else None
        if workers is not None and workers.size == 1:
            workers = workers.in_process()
        ess = settings.options().get("target_ess", _SURROGATE_ESS)
        return draw(log_likelihood=on_surrogate, vectorized=True, workers=workers, target_ess=ess)
    assert isinstance(source, Simulation)
    return draw(
        log_likelihood=SimulatorLikelihood(job.problem, source.simulator, job.tally.alignment),
        filter=on_surrogate,
        workers=source.workers,
        timeout=source.simulator.timeout,
    )


def _by_vgopt(job: Job, on_surrogate: LogLikelihood | None) -> Draws:
    from calibkit.vgopt import vgopt_posterior

    settings = job.method.sampler
    posterior = vgopt_posterior(
        on_surrogate or LogLikelihood(job.problem, partial(job.simulate, purpose="vgopt")),
        job.problem.joint_space,
        budget=settings.max_evaluations or _VGOPT_BUDGET,
        batch_size=job.plan.batch,
        vectorized=True,
        seed=job.seed_for("sample"),
    )
    return posterior.draws(4 * int(settings.target_ess))
