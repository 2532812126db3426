"""Simulator runs that are made once: by workers, by Slurm, or by the user somewhere else."""

from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Literal

from numpy.typing import ArrayLike

from calibkit.arrays import Floats
from calibkit.errors import InputError, PausedError
from calibkit.execution.dispatch import Dispatch
from calibkit.execution.run_store import RunStore
from calibkit.execution.settings import ExecutionSettings
from calibkit.execution.slurm import SlurmBatch
from calibkit.execution.tasks import Parcel
from calibkit.execution.workers import Workers, open_workers
from calibkit.progress import report_progress
from calibkit.series import Outputs
from calibkit.simulators.base import Simulator
from calibkit.storage.ledger import Run

Mode = Literal["local", "offline", "slurm"]


class Runner:
    """Runs a simulator at points, and remembers the results.

    Parameters
    ----------
    workers
        None runs the model in this process. Open workers bring their own `settings`.
    folder
        Where each result is recorded as it arrives. Hold `lock_folder` on it.
    retry_failed
        Make failed runs again. This is done anyway while no run has ever succeeded, since the
        cause then tends to lie outside the model.
    """

    def __init__(
        self,
        simulator: Simulator,
        workers: Workers | None,
        folder: Path | None = None,
        settings: ExecutionSettings | None = None,
        mode: Mode = "local",
        retry_failed: bool = False,
    ) -> None:
        if mode != "local" and folder is None:
            raise InputError(f"{mode} runs need an output folder")
        self.simulator = simulator
        self.store = RunStore(simulator, folder)
        self._workers = workers
        self._settings = settings
        self._mode = mode
        self._parcel = Parcel(partial(_run, simulator))
        if retry_failed or (mode != "offline" and not any(run.outputs for run in self.history())):
            self.store.forget_failures()

    @property
    def fingerprint(self) -> str:
        """A hash of the model, which also covers the files that its runs are known to read."""
        return self.store.fingerprint

    def history(self) -> list[Run]:
        """Every finished run of this model, in the order in which they were asked for."""
        ledger = self.store.ledger
        return [ledger.finished[run_id] for run_id in ledger.asked if run_id in ledger.finished]

    def run(self, x: ArrayLike, purpose: str) -> list[Run]:
        """The run at each of the points (n, d). Raises PausedError if some must wait."""
        ledger = self.store.ledger
        points = [self.simulator.as_written(p) for p in self.simulator.space.as_points(x)]
        ids = [self.store.run_id(point) for point in points]
        with open_workers(self._workers, self._settings) as workers:
            if self.store.home:
                workers.at_close.add(self.simulator.after_use)
            if not ledger.finished.keys() >= set(ids):
                self.store.ask(dict(zip(ids, points, strict=True)), purpose)
                self._make_pending(workers, purpose)
        return [ledger.finished[run_id] for run_id in ids]

    def _make_pending(self, workers: Workers, purpose: str) -> None:
        if self._mode == "offline":
            raise PausedError(
                f"{len(self.store.ledger.pending)} runs ({purpose}) are pending; write them out "
                "with `calibkit export`, run them, bring them back with `calibkit import`, and "
                "repeat this command"
            )
        if self._mode == "slurm":
            SlurmBatch(self.store, workers).run(purpose)
        else:
            self._run_on_workers(workers, purpose)

    def _run_on_workers(self, workers: Workers, purpose: str) -> None:
        pending = self.store.ledger.pending
        with Dispatch(workers, self._parcel, self.simulator.timeout) as dispatch:
            for run in pending:
                dispatch.submit(run.id, (run.x, self.store.folder_of(run.id)))
            while dispatch:
                report_progress(f"runs: {purpose}", len(pending) - len(dispatch), len(pending))
                for run_id, outcome in dispatch.wait():
                    outputs, files_read = outcome.value or (None, ())
                    self.store.finish(run_id, outputs, outcome.reason, outcome.seconds, files_read)
        report_progress(f"runs: {purpose}", len(pending), len(pending))


def _run(simulator: Simulator, job: tuple[Floats, Path | None]) -> tuple[Outputs, Iterable[Path]]:
    x, folder = job
    if folder is None:
        return simulator(x), ()
    return simulator.run_in(x, folder), simulator.files_read()
