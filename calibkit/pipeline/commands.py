"""Running a study file."""

from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path

from calibkit import __version__
from calibkit.errors import InputError
from calibkit.execution.launch import launched_ranks
from calibkit.execution.runner import Mode
from calibkit.execution.workers import WorkerChoice
from calibkit.pipeline import STAGES, outputs
from calibkit.pipeline.ordering import in_order
from calibkit.pipeline.outputs import Result
from calibkit.pipeline.sources import Ensemble, Simulation, open_simulation
from calibkit.pipeline.study import Study, load_study
from calibkit.pipeline.validation import blaming
from calibkit.records import fingerprint
from calibkit.simulators.build import build_simulator
from calibkit.storage.lock import lock_folder
from calibkit.storage.stages import StageFolder


def run_study(
    path: str | PathLike[str],
    out: str | PathLike[str],
    *,
    workers: int | None = None,
    mode: Mode = "local",
    until: str = "report",
    retry_failed: bool = False,
) -> Result | None:
    """Run a study file in the folder `out`, or resume it. None if `until` stops it early.

    `mode` is "local", "slurm", or "offline" to leave the runs pending for export.
    """
    if until not in STAGES:
        raise InputError(f"unknown stage {until!r}; use one of {', '.join(STAGES)}")
    path, out = Path(path), Path(out)
    study = load_study(path)
    stages = StageFolder(out, reuse=not retry_failed)
    with blaming(path), open_source(study, out, workers, mode, retry_failed) as source:
        result = calibrate_study(study, source, stages, until)
        if result is not None and until == "report":
            key = fingerprint(result, study.report.source())
            outputs.write_unless_current(result, stages, study.report.draw, key)
    return result


@contextmanager
def open_source(
    study: Study,
    out: Path,
    workers: int | None = None,
    mode: Mode = "local",
    retry_failed: bool = False,
) -> Iterator[Simulation | Ensemble]:
    """Take the output folder for this process alone, and get ready to give runs."""
    if study.model.ensemble:
        from calibkit.simulators.ensemble import read_ensemble

        if (out / outputs.NEXT_BATCH).resolve() in study.model.ensemble.files:
            raise InputError(
                f"model.ensemble: the next calibration replaces {out / outputs.NEXT_BATCH}; copy "
                "it beside your other tables, and list the copy"
            )
        ensemble = Ensemble.of(*read_ensemble(study.model.ensemble, study.sorted_space()))
        with lock_folder(out):
            yield ensemble
        return
    if mode != "local" and (study.raw or study.sampler.exact):
        raise InputError(
            "sampling the simulator itself takes thousands of runs in sequence, which no queue "
            "can serve; use --workers or --mpi inside one job, or a surrogate"
        )
    count: WorkerChoice = "mpi" if launched_ranks() else workers or study.execution.workers
    simulator = build_simulator(study.model, study.sorted_space())
    with open_simulation(simulator, count, out, study.execution, mode, retry_failed) as simulation:
        yield simulation


@contextmanager
def offline_simulation(path: Path, out: Path) -> Iterator[tuple[Study, Simulation]]:
    study = load_study(path)
    with blaming(path), open_source(study, out, mode="offline") as source:
        if isinstance(source, Ensemble):
            raise InputError(
                "model.ensemble: there is no model to run; `calibkit run` writes any runs that "
                "are needed to next_batch.csv"
            )
        yield study, source


def calibrate_study(
    study: Study, source: Simulation | Ensemble, stages: StageFolder, until: str = "predict"
) -> Result | None:
    if (result := stages.load("calibration", Result, _inputs(study, source))) is not None:
        return result
    # Imported only now, so that a finished study answers at once.
    from calibkit.pipeline.calibration import calibrate_job
    from calibkit.pipeline.job import start_job

    job = start_job(study, study.sorted_space(), study.observed(), source, stages)
    if (result := calibrate_job(job, until)) is not None:
        result = in_order(result, study.space().names)
        stages.save("calibration", _inputs(study, source), result)
    return result


def _inputs(study: Study, source: Simulation | Ensemble) -> str:
    """A hash of all that a study's result depends on."""
    return fingerprint(
        __version__,
        study.model_dump(exclude={"execution", "report", "model"}, exclude_unset=True),
        list(study.parameters),
        source.runner.fingerprint if isinstance(source, Simulation) else source,
    )
