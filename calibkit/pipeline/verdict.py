"""The verdict: whether the posterior can be believed, why, and what to do next."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from calibkit.pipeline.job import Job
from calibkit.pipeline.prediction import Predictions
from calibkit.pipeline.sources import Ensemble
from calibkit.refinement.rounds import Refinement, distance
from calibkit.results import Calibration, Finding, Verdict
from calibkit.screening import MAX_MASS_REMOVED

_SERIOUS_MASS = 0.025
_PILOT_GAP = 0.5
_EDGE = 0.02
"""The outer share of a bounded prior in which posterior mass counts as piled up."""


@dataclass(frozen=True)
class _Caution(Finding):
    """A finding that does not make the result unreliable."""


Findings = Iterator[Finding | str]
"""A check yields text if it holds, a `_Caution`, or a `Finding` if it fails."""


def judge(
    job: Job, result: Calibration, refinement: Refinement | None, predictions: Predictions
) -> Verdict:
    found = [
        *(_surrogate(job, refinement, predictions) if refinement else ()),
        *_sampling(job, result, refinement),
        *_screen(job, result),
        # Draws that have not converged say nothing about the fit.
        *(_fit(result, predictions) if result.draws.converged else ()),
        *_failures(job, result, refinement, predictions),
        *_edges(job, result),
    ]
    return Verdict(
        reasons=tuple(one for one in found if type(one) is Finding),
        cautions=tuple(Finding(one.text, one.remedy) for one in found if type(one) is _Caution),
        passed=tuple(one for one in found if isinstance(one, str)),
    )


def _surrogate(job: Job, refinement: Refinement, predictions: Predictions) -> Findings:
    error, tolerance = refinement.review.posterior_error, job.method.tolerance
    if job.method.sampler.exact:
        yield "The surrogate only filtered proposals, so its error does not reach the posterior."
        return
    if isinstance(job.source, Ensemble):
        remedy = (
            f"Run the {len(refinement.review.next_batch)} parameter sets in next_batch.csv, add "
            "them to the ensemble, and calibrate again."
        )
    elif job.method.refinement.enabled:
        remedy = "Raise max_runs under [refinement] and repeat; the runs so far are kept."
    else:
        remedy = "Remove `enabled = false` under [refinement]; the runs so far are kept."
    if refinement.settled:
        yield (
            f"The surrogate's error moves the posterior by an estimated {max(error, 0.01):.2f} sd "
            f"or less, within the limit of {tolerance:g}."
        )
    elif error > tolerance:
        size = f"{error:.2f} sd" if error < 1 else "more than 1 sd"
        yield Finding(
            f"The surrogate is too inaccurate where the posterior lies: after {len(refinement.x)} "
            f"runs its error could move the posterior by {size}, and the limit is {tolerance:g}.",
            remedy,
        )
    elif refinement.review.n_rivals:
        values = zip(job.problem.space.names, refinement.review.next_batch[0], strict=True)
        yield Finding(
            "The posterior may have another mode, which no run has ruled out, near "
            f"{', '.join(f'{name} = {value:.3g}' for name, value in values)}.",
            remedy,
        )
    else:
        yield Finding(
            f"The budget of {job.plan.budget} runs ended before new runs had confirmed the "
            "surrogate where the posterior lies.",
            remedy,
        )
    if predictions.log_likelihood_error > 1:
        yield Finding(
            "Simulator runs at posterior draws disagree with the surrogate: its log-likelihood is "
            f"off by {predictions.log_likelihood_error:.1f} (sd).",
            "Lower tolerance under [refinement], or set exact = true under [sampler].",
        )
    if refinement.settled and refinement.review.check.n_in_bulk < 3:
        yield _Caution(
            "Few runs lie within the posterior, so the surrogate was judged by the nearest ones.",
            "Run the simulator at a few posterior draws to confirm it.",
        )


def _sampling(job: Job, result: Calibration, refinement: Refinement | None) -> Findings:
    draws = result.draws
    if draws.converged and refinement and refinement.settled and not job.method.sampler.exact:
        gap = distance(job.problem.joint_space, draws.pooled, refinement.review.draws)
        if gap > _PILOT_GAP:
            yield Finding(
                f"The draws are {gap:.1f} sd from the pilot sample on which the surrogate was "
                "judged, so one of the two has missed part of the posterior.",
                "Set exact = true under [sampler], or narrow the priors.",
            )
    if draws.converged and draws.method == "vgopt":
        yield "VGOpt's model of the posterior passed its checks."
    elif draws.converged:
        yield (
            f"The chains converged: R-hat is at most {draws.rhat.max():.3f}, and the draws are "
            f"worth {draws.ess.min():,.0f} independent ones or more."
        )
    else:
        yield Finding(
            f"The sampler did not converge. {' '.join(draws.reasons)}",
            "Raise max_evaluations under [sampler] and repeat.",
        )


def _screen(job: Job, result: Calibration) -> Findings:
    screen = result.screen
    if screen is None or job.method.sampler.exact:
        return
    if screen.mass_removed > MAX_MASS_REMOVED:
        yield (Finding if screen.mass_removed > _SERIOUS_MASS else _Caution)(
            f"The screen cuts off about {screen.mass_removed:.0%} of the posterior.",
            "Remove `widen = false` under [screen], or raise its quantile.",
        )
    elif screen.quantile > screen.quantile_asked:
        yield (
            f"The screen was widened from the quantile {screen.quantile_asked:g} to "
            f"{screen.quantile:g}, since it would have cut off "
            f"{screen.mass_removed_asked:.0%} of the posterior."
        )
    else:
        yield f"The screen removes less than {MAX_MASS_REMOVED:.0%} of the posterior."


def _fit(result: Calibration, predictions: Predictions) -> Findings:
    trapped = (
        "If the model should fit better than this, refinement may have settled on a poor local "
        "optimum: narrow the priors, or raise runs under [design]."
    )
    refined = result.runs is not None and result.runs.batch.any()
    yield from (Finding(text, trapped if refined else "") for text in predictions.misfits)
    yield from map(_Caution, predictions.mismatches)
    if not predictions.misfits:
        yield "The residuals do not contradict the error model."
    test = result.predictive["posterior"]
    for scores, which in ((test, "calibration"), (test.held_out, "held-out")):
        if scores is None or scores.dispersion == "consistent":
            continue
        # Many parameters fit their own data closely, however right the model is.
        overfitted = scores is test and scores.n < 10 * result.parameters.n_model
        if not (overfitted and scores.dispersion == "over-dispersive"):
            yield _Caution(
                f"Predictions of the {which} values are {scores.dispersion}: their 90% intervals "
                f"cover {scores.coverage:.0%}.",
                "Compare error models on held-out values with `calibkit compare`.",
            )


def _failures(
    job: Job, result: Calibration, refinement: Refinement | None, predictions: Predictions
) -> Findings:
    surmised = (
        refinement and refinement.review.failures == "region" and not job.method.sampler.exact
    )
    if surmised or predictions.fails_in_bulk:
        yield Finding(
            "The simulator fails in a region that reaches into the posterior, so part of the "
            "posterior is missing or rests on no run.",
            "Mend the simulator, or narrow the prior to where it is valid.",
        )
    elif result.n_failed:
        yield _Caution(
            f"{result.n_failed:,} of {result.n_runs:,} simulator runs failed and were left out. "
            "No region of failures was found within the posterior.",
            "Look at the reasons given under faults.",
        )


def _edges(job: Job, result: Calibration) -> Findings:
    space = job.problem.space
    unit = space.to_unit(job.problem.split(result.draws.pooled)[0])
    shares = np.maximum((unit < _EDGE).mean(axis=0), (unit > 1 - _EDGE).mean(axis=0))
    if names := [name for name, share in zip(space.names, shares, strict=True) if share > 0.25]:
        yield _Caution(
            f"The posterior is pressed against the edge of the prior for {', '.join(names)}.",
            "Widen the prior if that is physical; otherwise the parameter is making up for an "
            "error in the model.",
        )
