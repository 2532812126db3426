"""The stages of a calibration, in order."""

import logging
from dataclasses import replace
from importlib import metadata

import numpy as np

from calibkit import __version__
from calibkit.design import METHODS, qmc_design
from calibkit.pipeline.inference import draw_posterior
from calibkit.pipeline.job import Job
from calibkit.pipeline.outputs import Result
from calibkit.pipeline.prediction import predict
from calibkit.pipeline.sources import Simulation
from calibkit.pipeline.training import run_design, screen_runs, stand_in_of, train
from calibkit.pipeline.verdict import judge
from calibkit.refinement.ranking import rank_runs
from calibkit.refinement.review import surrogate_likelihood
from calibkit.results import Calibration, ParameterTable, ScreenSummary, Verdict

logger = logging.getLogger(__name__)


def calibrate_job(job: Job, until: str = "predict") -> Result | None:
    """Run the stages up to `until`; None if that is before there is a result."""
    method = job.method
    runs = refinement = stand_in = support = likelihood = start = None
    if not method.raw:
        design = run_design(job)
        if until == "screen":
            key = job.key(design, method.screen.model_dump())
            job.stages.cached(
                "screen", ScreenSummary, key, lambda: screen_runs(job, design).summary
            )
        if until in ("design", "screen"):
            return None
        runs, refinement = train(job, design)
        support = screen_runs(job, runs, refinement.review.draws)
        job.stages.save("screen", job.key(runs, method.screen.model_dump()), support.summary)
        ranking = rank_runs(job.problem, runs)
        stand_in, start = stand_in_of(job, ranking, refinement.fit), ranking.best_points
        likelihood = surrogate_likelihood(ranking, stand_in, support.contains)
        if method.sampler.exact:
            # A filter that rules a region out would keep the simulator from it too.
            likelihood = replace(likelihood, regions=())
    if until in ("design", "screen", "surrogate"):
        return None

    logger.info("Sampling the posterior")
    draws = draw_posterior(job, likelihood, start, runs, refinement, method.screen.model_dump())
    if until == "sample":
        return None

    predictions = predict(job, draws, stand_in)
    # VGOpt's runs are in the tally already; the MCMC sampler counts its own.
    on_simulator = (method.raw or method.sampler.exact) and draws.method != "vgopt"
    faults = job.source.workers.faults if isinstance(job.source, Simulation) else ()
    result = Result(
        title=method.title,
        seed=job.seed,
        verdict=Verdict(),
        parameters=_parameter_table(job),
        series=tuple(job.problem.series),
        error_models=tuple(job.problem.error_model.descriptions),
        draws=draws,
        predictive=predictions.tests,
        n_runs=len(job.tally.reasons) + on_simulator * draws.n_evaluations,
        n_failed=job.tally.n_failed + on_simulator * draws.n_nonfinite,
        methods="",
        versions=_versions(),
        runs=runs,
        screen=support.summary if support else None,
        faults=tuple(dict.fromkeys([*job.tally.failures(), *faults, *draws.faults])),
        tolerance=method.tolerance,
    )
    if refinement and stand_in:
        result = replace(
            result,
            surrogate_check=refinement.review.check,
            sensitivity=stand_in.sensitivity(),
            rounds=refinement.rounds,
            next_batch=refinement.review.next_batch[: 0 if refinement.settled else None],
        )
    verdict = judge(job, result, refinement, predictions)
    return replace(result, verdict=verdict, methods=_methods(job, result))


def _parameter_table(job: Job) -> ParameterTable:
    space = job.problem.joint_space
    return ParameterTable(
        names=space.names,
        labels=space.labels,
        units=space.units,
        priors=tuple(prior.description for prior in space.priors),
        log=np.array([prior.log for prior in space.priors]),
        default=space.default,
        prior_draws=qmc_design(space, 4096, seed=job.seed),
        n_model=len(job.problem.space),
        fixed=space.fixed,
    )


def _versions() -> dict[str, str]:
    libraries = {name: metadata.version(name) for name in ("numpy", "scipy", "scikit-learn")}
    return {"calibkit": __version__, **libraries}


def _methods(job: Job, result: Calibration) -> str:
    """A paragraph that a paper could start from."""
    runs, check, draws = result.runs, result.surrogate_check, result.draws
    sentences = []
    if runs is not None and check is not None:
        n_design = int((runs.batch == 0).sum())
        if isinstance(job.source, Simulation):
            design = METHODS.get(job.method.design.method, job.method.design.method)
            origin = f"the default parameters and a {design} design ({n_design})"
        else:
            origin = "an imported ensemble"
        if len(runs.x) > n_design:
            origin += f", then batches chosen where the posterior lay ({len(runs.x) - n_design})"
        sentences += [
            f"The surrogate was fitted to {len(runs.x)} simulator runs: {origin}.",
            f"Surrogate: {check.description}.",
            "It filtered proposals in delayed acceptance, so the posterior is the simulator's own."
            if job.method.sampler.exact
            else "Its error, estimated from held-out runs, was added to the likelihood.",
        ]
    else:
        sentences.append("The simulator itself was evaluated in the likelihood.")
    sampler = "VGOpt" if draws.method == "vgopt" else "multi-chain MCMC (SAChES)"
    sentences.append(
        f"{len(draws.pooled):,} posterior draws came from {sampler}, using "
        f"{draws.n_evaluations:,} likelihood evaluations."
    )
    really_run = job.method.raw or job.method.predictive.runs
    sentences.append(
        f"Posterior predictions came from the {'simulator' if really_run else 'surrogate'}."
    )
    return " ".join(sentences)
