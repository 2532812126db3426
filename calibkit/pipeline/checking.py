"""A look at a study before its runs are spent: what is matched, and what it will cost."""

import io
from datetime import timedelta
from pathlib import Path

from calibkit.pipeline.commands import open_source
from calibkit.pipeline.job import Job, start_job
from calibkit.pipeline.sources import Ensemble, Simulation
from calibkit.pipeline.study import load_study
from calibkit.pipeline.validation import blaming
from calibkit.report.figures import matching_figure
from calibkit.storage.stages import StageFolder
from calibkit_surrogates.hdf5 import write_atomically


def check_study(path: Path, out: Path) -> list[str]:
    """Validate a study with one run, which `calibkit run` reuses, and plot it in check.png."""
    study = load_study(path)
    with blaming(path), open_source(study, out, workers=1) as source:
        job = start_job(study, study.sorted_space(), study.observed(), source, StageFolder(out))
    problem, predicted = job.problem, job.tally.matched([job.example])[0]

    space = problem.joint_space
    lines = ["Parameters"]
    lines += [f"  {n}: {p.description}" for n, p in zip(space.names, space.priors, strict=True)]
    lines += [f"  {name}: fixed at {value:g}" for name, value in space.fixed.items()]
    for series, errors in zip(problem.series, problem.error_model.descriptions, strict=True):
        held_out = int(series.held_out.sum())
        lines.append(
            f"Observations {series.name}: {len(series.values) - held_out} matched to calibrate "
            f"on, {held_out} held out"
        )
        lines += [f"  {note}" for note in (*series.notes, f"Errors: {errors}")]
    lines += [f"Warning: {warning}" for warning in job.tally.alignment.warnings(predicted)]
    if isinstance(source, Simulation) and (first := source.training_runs()[0]).reason:
        lines.append(f"Warning: the first run failed, so a later one is shown: {first.reason}")

    picture = io.BytesIO()
    matching_figure(problem.series, predicted).savefig(picture, format="png", dpi=130)
    write_atomically(out / "check.png", picture.getvalue())
    return [*lines, _cost(job), f"Plot: {out / 'check.png'}", "The study is ready to run."]


def _cost(job: Job) -> str:
    plan, method, d = job.plan, job.method, len(job.problem.space)
    if isinstance(job.source, Ensemble):
        failed = sum(run.outputs is None for run in job.source.runs)
        return f"Cost: no new runs; the ensemble has {plan.design}, {failed} without outputs"
    if method.raw:
        expected = (5 + 2 * d) * method.sampler.target_ess
        outline = f"the sampler runs the simulator itself, very roughly {expected:,} times"
    elif method.refinement.enabled:
        expected = min(plan.design + 6 * d, plan.budget)
        outline = (
            f"{plan.design} design runs, then batches of {plan.batch}: often about {expected} "
            f"runs in all, and at most {plan.budget}"
        )
    else:
        expected, outline = plan.design, f"{plan.design} design runs"
    if extra := method.predictive.runs + method.sampler.exact * method.sampler.target_ess * 3 // 2:
        outline += f", and about {extra:,} more at the posterior"
    total = timedelta(seconds=round((expected + extra) * job.example.seconds))
    caveat = ", or less if that was mostly start-up" if job.example.seconds < 10 else ""
    return f"Cost: {outline}. A run took {job.example.seconds:.3g} s: {total} on one worker{caveat}"
