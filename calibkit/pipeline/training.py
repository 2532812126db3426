"""The stages that spend simulator runs on a surrogate: design, screen and refinement."""

import logging

import numpy as np

from calibkit.arrays import Floats, Ints
from calibkit.errors import InputError
from calibkit.pipeline.job import Job, design_points, fewest_runs
from calibkit.pipeline.sources import Ensemble, Simulation
from calibkit.refinement.local_process import fit_local, local_stand_in
from calibkit.refinement.ranking import Ranking, balanced, rank_runs
from calibkit.refinement.review import Review, review_stand_in
from calibkit.refinement.rounds import Refinement, has_settled, measure_round, score_forecast
from calibkit.refinement.stand_in import Fit, StandIn, fit_global, global_stand_in
from calibkit.results import Runs
from calibkit.screening import MAX_MASS_REMOVED, Support, screen_support
from calibkit.series import observed_values

logger = logging.getLogger(__name__)


def run_design(job: Job) -> Runs:
    space, needed = job.problem.space, fewest_runs(len(job.problem.space))
    size, x = job.plan.design, np.empty((0, len(space)))
    while True:
        if isinstance(job.source, Simulation):
            x = np.vstack([x, design_points(job.method, job.source, size, job.seed)[len(x) :]])
        runs = job.runs_at(x, np.zeros(size, dtype=int))
        short = needed - int((~runs.failed).sum())
        if short <= 0:
            job.stages.cached("design", Runs, job.key(runs), lambda: runs)  # noqa: B023
            return runs
        if short == needed or size + short > min(job.plan.budget, 4 * job.plan.design):
            why = "".join(f"{failure}. " for failure in job.tally.failures(1))
            raise InputError(
                f"model: {needed - short} usable runs of {size} are too few for {len(space)} "
                f"parameters, which need {needed}. {why}"
                "Add runs, or narrow the ranges to where the model works"
            )
        size += short


def screen_runs(job: Job, runs: Runs, draws: Floats | None = None) -> Support:
    """The screen as asked; with posterior `draws`, widened to leave them in."""
    problem, settings = job.problem, job.method.screen
    return screen_support(
        problem.space,
        runs.x,
        balanced(problem, runs.y),
        balanced(problem, observed_values(problem.series)),
        quantile=settings.quantile,
        widen=settings.widen and draws is not None,
        draws=None if draws is None else problem.split(draws)[0],
        from_prior=runs.batch == 0,
        seed=job.seed_for("screen"),
    )


def train(job: Job, design: Runs) -> tuple[Runs, Refinement]:
    """Fit the surrogate; where the simulator can be run, add runs until it is good enough."""
    method = job.method
    key = job.key(
        design,
        job.plan,
        method.surrogate.model_dump(exclude_unset=True),
        method.refinement.model_dump(),
        method.tolerance,
    )
    if isinstance(job.source, Ensemble) or not method.refinement.enabled:
        key = job.key(key, method.screen.model_dump())
        return design, job.stages.cached("surrogate", Refinement, key, lambda: _once(job, design))

    state = job.stages.load("surrogate", Refinement, key)
    x, batch = (state.x, state.batch) if state else _with_earlier_runs(job, job.source, design)
    runs = job.runs_at(x, batch)
    while True:
        if state is None or len(state.x) < len(x):
            job.source.workers.check_stop()
            state = _round(job, runs, x, state)
            job.stages.save("surrogate", key, state)
            logger.info(
                "After %d runs, the surrogate's posterior may be off by %.2f sd",
                len(x),
                state.review.posterior_error,
            )
        if state.settled or len(x) >= job.plan.budget:
            return runs, state
        more = state.review.next_batch[: job.plan.budget - len(x)]
        x, batch = np.vstack([x, more]), np.append(batch, np.full(len(more), batch[-1] + 1))
        runs = job.runs_at(x, batch)


def stand_in_of(job: Job, ranking: Ranking, fit: Fit) -> StandIn:
    if "surrogate" in fit:
        return global_stand_in(ranking, fit)
    return local_stand_in(ranking, fit, job.seed_for("sensitivity"))


def _with_earlier_runs(job: Job, simulation: Simulation, design: Runs) -> tuple[Floats, Ints]:
    """Runs made for other observations or settings are just as good to learn from."""
    known = {point.tobytes() for point in design.x}
    earlier = [run.x for run in simulation.training_runs() if run.x.tobytes() not in known]
    return np.vstack([design.x, *earlier]), np.append(design.batch, np.ones(len(earlier), int))


def _round(job: Job, runs: Runs, x: Floats, previous: Refinement | None) -> Refinement:
    ranking, settings = rank_runs(job.problem, runs), job.method.surrogate
    if settings.kind in ("auto", "gp") and settings.model_fields_set <= {"kind"}:
        fit = fit_local(ranking, previous.fit if previous else None)
    else:
        fit = fit_global(ranking, ranking.order, settings.options(), job.seed_for("fit"))
    # Batches grow with the runs made, so that a hard problem does not take endless rounds.
    size = job.plan.batch
    if job.method.refinement.batch_size is None:
        size *= max(1, int((runs.batch > 0).sum()) // (6 * size))
    forecast_error, distrust = score_forecast(ranking, previous)
    review = _review(job, ranking, fit, size, distrust=distrust)
    latest = measure_round(ranking, review, previous, forecast_error)
    rounds = (*(previous.rounds if previous else ()), latest)
    settled = has_settled(rounds, review, job.method.tolerance)
    return Refinement(x, runs.batch, fit, review, rounds, settled)


def _once(job: Job, runs: Runs) -> Refinement:
    """One fit to all runs. If that falls short, validation may prefer one that favours the best."""
    ranking, tolerance = rank_runs(job.problem, runs), job.method.tolerance
    options, seed = job.method.surrogate.options(), job.seed_for("fit")
    fit = fit_global(ranking, ranking.order, options, seed)
    review = _review(job, ranking, fit, job.plan.batch)
    if review.posterior_error > tolerance:
        other, support = None, None
        if job.method.surrogate.kind == "auto":
            other = fit_local(ranking)
        elif (screen := screen_runs(job, runs, review.draws)).classifier is not None:
            kept = np.flatnonzero(screen.kept)
            harmless = screen.mass_removed <= MAX_MASS_REMOVED
            if harmless and len(kept) >= fewest_runs(len(job.problem.space)):
                other, support = fit_global(ranking, kept, options, seed), screen
        if other and _error_near(job, ranking, other) < 0.8 * _error_near(job, ranking, fit):
            fit, review = other, _review(job, ranking, other, job.plan.batch, support)
    rounds = (measure_round(ranking, review, None),)
    settled = review.posterior_error <= tolerance and not review.n_rivals
    return Refinement(runs.x, runs.batch, fit, review, rounds, settled)


def _error_near(job: Job, ranking: Ranking, fit: Fit) -> float:
    """Held-out error, against the noise, of the runs nearest the posterior."""
    stand_in = stand_in_of(job, ranking, fit)
    residuals = stand_in.residuals[ranking.nearest(stand_in.rows)]
    return float(np.linalg.norm(ranking.whiten(residuals), axis=1).mean())


def _review(
    job: Job,
    ranking: Ranking,
    fit: Fit,
    size: int,
    within: Support | None = None,
    distrust: float = 1.0,
) -> Review:
    return review_stand_in(
        ranking,
        stand_in_of(job, ranking, fit),
        size,
        job.method.tolerance,
        job.seed_for("round", len(ranking.runs.x)),
        within.contains if within else None,
        distrust,
    )
