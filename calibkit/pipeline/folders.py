"""Commands on an output folder: its status, its pending runs, and its report."""

from contextlib import suppress
from pathlib import Path

from calibkit.errors import InputError, PausedError
from calibkit.execution.status import status
from calibkit.pipeline import outputs
from calibkit.pipeline.outputs import Result
from calibkit.storage.stages import read_stage

_STAGE_FILES = ("design.h5", "screen.h5", "surrogate.h5", "draws.h5", "calibration.h5")


def describe_folder(folder: Path) -> list[str]:
    """How far a calibration is. Only reads, and takes no lock."""
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder; give the --out of `calibkit run`")
    state = status(folder)
    lines = [
        f"running: {state['running'] or 'no'}",
        f"runs: {state['succeeded']} succeeded, {state['failed']} failed, "
        f"{state['pending']} pending",
        *(f"  {purpose}: {count}" for purpose, count in state["purposes"].items()),
        *(f"failure: {text}" for text in state["failures"]),
        *(f"fault: {text}" for text in state["faults"]),
    ]
    if state["median_seconds"] is not None:
        lines.append(f"median run: {state['median_seconds']:.3g} s; logs in {state['runs_folder']}")
    files = [name for name in (*_STAGE_FILES, outputs.REPORT) if (folder / name).exists()]
    lines.append(f"stage files: {', '.join(files) or 'none'}")
    if result := read_stage(folder / "calibration.h5", Result):
        lines.append(f"last finished result: {'reliable' if result.reliable else 'not reliable'}")
    return lines


def export_runs(path: Path, out: Path, bundle: Path) -> list[str]:
    """Take the study as far as the runs on record allow, and write the ones needed next."""
    from calibkit.execution.offline import export_pending
    from calibkit.pipeline.commands import calibrate_study, offline_simulation
    from calibkit.storage.stages import StageFolder

    with offline_simulation(path, out) as (study, simulation):
        with suppress(PausedError):
            calibrate_study(study, simulation, StageFolder(out))
            return []
        return export_pending(simulation.runner, bundle)


def import_runs(path: Path, out: Path, bundle: Path) -> dict[str, int]:
    """Record the finished runs of a bundle."""
    from calibkit.execution.offline import import_results
    from calibkit.pipeline.commands import offline_simulation

    with offline_simulation(path, out) as (_, simulation):
        return import_results(simulation.runner, bundle)


def rewrite_report(folder: Path, study: Path | None = None) -> Result:
    from calibkit.pipeline.study import load_study

    result = outputs.load_calibration(folder)
    result.save(folder, load_study(study).report.draw(result) if study else ())
    return result
