"""The predictive stage: replicate the observations under the posterior, prior and defaults."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from calibkit.design import qmc_design
from calibkit.draws import Draws
from calibkit.noise import check_residuals
from calibkit.pipeline.job import Job, design_points
from calibkit.pipeline.sources import Simulation
from calibkit.predictive import predictive_test
from calibkit.refinement.stand_in import StandIn
from calibkit.scores import PredictiveTest
from calibkit.seeds import stream

_MOST_VALUES = 5_000_000
_RAW_RUNS = 200


@dataclass(frozen=True)
class Predictions:
    tests: dict[str, PredictiveTest]
    misfits: list[str]
    """Ways in which the residuals contradict the error model."""
    mismatches: list[str]
    """Signs that the model is matched to the wrong observations, as by a shifted clock."""
    log_likelihood_error: float
    """Sd of the surrogate's error at posterior draws that were really run; else NaN."""


def predict(job: Job, draws: Draws, stand_in: StandIn | None) -> Predictions:
    problem, space, rng = job.problem, job.problem.space, stream(job.seed, "predict")
    members = int(np.clip(_MOST_VALUES // problem.n_outputs, 100, 1000))
    # The best draw comes first, and stands apart from the members.
    best = draws.log_likelihood.argmax()
    x, theta = problem.split(draws.pooled[np.append(best, rng.choice(len(draws.pooled), members))])
    simulate = partial(job.simulate, purpose="predictive")
    n_real = min(job.method.predictive.runs or (0 if stand_in else _RAW_RUNS), members)

    error = np.nan
    posterior = simulate(x[: n_real + 1]) if n_real else stand_in.predict(x)  # type: ignore[union-attr]
    if stand_in is None:
        prior = simulate(design_points(job.method, space, n_real // 2 + 2, job.seed)[1:])
    else:
        prior = stand_in.predict_anywhere(qmc_design(space, members, seed=job.seed))
        if n_real > 2:
            actual, expected = (
                problem.error_model.log_likelihood(y, theta[: n_real + 1])
                for y in (posterior, stand_in.predict(x[: n_real + 1]))
            )
            error = float(np.nanstd(actual - expected))
    if isinstance(job.source, Simulation):
        default = simulate(space.default[None])
    else:
        default = stand_in.predict_anywhere(space.default[None])  # type: ignore[union-attr]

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
    return Predictions(tests, misfits, job.tally.alignment.warnings(posterior[first]), error)
