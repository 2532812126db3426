"""Runs that another program starts: a folder with a script each, and reading them back."""

from pathlib import Path

from calibkit.execution.run_store import RunStore
from calibkit.simulators import folders
from calibkit.simulators.base import RunError
from calibkit.storage.ledger import Run


def prepare_run(store: RunStore, run: Run, folder: Path, copies: Path | None = None) -> bool:
    """Make the run's folder afresh. False if the run failed already, and was recorded."""
    folders.make_fresh(folder)
    try:
        command = store.simulator.prepare(run.x, folder, copies)
    except RunError as error:
        store.finish(run.id, None, str(error), 0.0)
        return False
    folders.write_script(folder, command, store.simulator.job_timeout)
    return True


def record_run(store: RunStore, run_id: str, folder: Path, ending: folders.Ending) -> None:
    """Record a run that succeeded, or raise RunError."""
    folders.check_ending(folder, ending, store.simulator.job_timeout)
    outputs = store.simulator.collect(folder)
    store.finish(run_id, outputs, "", ending.seconds, store.simulator.files_read())
