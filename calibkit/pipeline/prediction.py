"""The predictive stage: replicate the observations under the posterior, prior and defaults."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from calibkit.arrays import Floats
from calibkit.design import qmc_design
from calibkit.draws import Draws
from calibkit.noise import check_residuals
from calibkit.pipeline.job import Job
from calibkit.pipeline.sources import Simulation
from calibkit.predictive import predictive_test
from calibkit.refinement.stand_in import StandIn
from calibkit.scores import PredictiveTest
from calibkit.screening import failures_cluster
from calibkit.seeds import stream

_MOST_VALUES = 5_000_000
_RAW_RUNS = 200
_PROBES = 200


@dataclass(frozen=True)
class Predictions:
    tests: dict[str, PredictiveTest]
    misfits: list[str]
    """Ways in which the residuals contradict the error model."""
    mismatches: list[str]
    """Signs that the model is matched to the wrong observations, as by a shifted clock."""
    log_likelihood_error: float
    """Sd of the surrogate's error at posterior draws that were really run; else NaN."""
    fails_in_bulk: bool
    """Whether real runs show that the simulator fails where the posterior lies."""


def predict(job: Job, draws: Draws, stand_in: StandIn | None) -> Predictions:
    problem, space, rng = job.problem, job.problem.space, stream(job.seed, "predict")
    members = int(np.clip(_MOST_VALUES // problem.n_outputs, 100, 1000))
    # The best draw comes first, and stands apart from the members.
    best = draws.log_likelihood.argmax()
    x, theta = problem.split(draws.pooled[np.append(best, rng.choice(len(draws.pooled), members))])
    simulate = partial(job.simulate, purpose="predictive")
    n_real = min(job.method.predictive.runs or (0 if stand_in else _RAW_RUNS), members)

    error = np.nan
    posterior = simulate(x[: n_real + 1]) if n_real else np.empty((0, problem.n_outputs))
    worked = np.isfinite(posterior[:, 0])
    if stand_in is None:
        prior = simulate(qmc_design(space, n_real // 2 + 1, seed=job.seed))
    else:
        prior = stand_in.predict_anywhere(qmc_design(space, members, seed=job.seed))
        if worked.sum() > 2:
            actual, expected = (
                problem.error_model.log_likelihood(y[worked], theta[: n_real + 1][worked])
                for y in (posterior, stand_in.predict(x[: n_real + 1]))
            )
            error = float(np.std(actual - expected))
        if not worked[1:].any():
            posterior = stand_in.predict(x)
    if stand_in is None or isinstance(job.source, Simulation):
        default = simulate(space.default[None])
    else:
        default = stand_in.predict_anywhere(space.default[None])

    tests = {}
    for name, outputs in {"posterior": posterior[1:], "prior": prior, "default": default}.items():
        usable = np.flatnonzero(np.isfinite(outputs).all(axis=1))
        if len(usable):
            # Few runs are used many times, each with fresh noise. The prior and the default get
            # the posterior's noise too, so that the tests compare the model's parameters alone.
            rows = np.resize(usable, members)
            noise = theta[1:][rows] if name == "posterior" else theta[1:]
            replicates = problem.error_model.replicate(outputs[rows], noise, rng)
            tests[name] = predictive_test(replicates, outputs[rows], problem.series, job.seed)
    first = np.isfinite(posterior).all(axis=1).argmax()
    misfits = check_residuals(problem.error_model, posterior[first], theta[first])
    fails = bool(n_real and worked.mean() < 0.5)
    if draws.n_nonfinite and (job.method.raw or job.method.sampler.exact):
        fails = fails or _fails_beside(job, problem.split(draws.pooled)[0])
    return Predictions(tests, misfits, job.tally.alignment.warnings(posterior[first]), error, fails)


def _fails_beside(job: Job, draws: Floats) -> bool:
    """Whether failures cut the posterior off. Draws cannot show that, so look just beyond them."""
    space, rng = job.problem.space, stream(job.seed, "beside")
    scaled = space.to_scaled(draws)
    start, one, other = scaled[rng.choice(len(scaled), (3, _PROBES))]
    probes = start + 0.5 * (one - other)
    probes = probes[np.isfinite(space.log_prior_scaled(probes))]
    failed = np.isnan(job.simulate(space.from_scaled(probes), "predictive")[:, 0])
    return failed.mean() > 0.03 and failures_cluster(probes / scaled.std(axis=0), failed)
