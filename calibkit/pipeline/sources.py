"""Where runs come from: a simulator, or an ensemble made elsewhere."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from calibkit.arrays import Floats
from calibkit.errors import InputError
from calibkit.execution.runner import Mode, Runner
from calibkit.execution.settings import ExecutionSettings
from calibkit.execution.workers import WorkerChoice, Workers, open_workers
from calibkit.series import Outputs
from calibkit.simulators.base import Simulator
from calibkit.storage.ledger import Run
from calibkit.storage.lock import lock_folder

_FAILURES_BEFORE_GIVING_UP = 8


@dataclass(frozen=True)
class Ensemble:
    """Runs made elsewhere, to which none can be added."""

    runs: Sequence[Run]

    @classmethod
    def of(cls, ids: Sequence[str], x: Floats, outputs: Sequence[Outputs | None]) -> Self:
        return cls(
            [
                Run(name, point, "design", given, "" if given else "it has no outputs")
                for name, point, given in zip(ids, x, outputs, strict=True)
            ]
        )


@dataclass(frozen=True)
class Simulation:
    """A simulator that can be asked for more runs."""

    simulator: Simulator
    runner: Runner
    workers: Workers
    folder: Path | None
    queued: bool
    """Whether each batch waits in a queue or for the user."""

    def training_runs(self) -> list[Run]:
        """The runs on record that were made to fit a surrogate, and lie within the prior."""
        low, high = self.simulator.space.bounds
        return [
            run
            for run in self.runner.history()
            if run.purpose in ("design", "refinement") and ((low <= run.x) & (run.x <= high)).all()
        ]

    def first_success(self, x: Floats) -> Run:
        """Run the first rows of `x` until one works, so that a broken model costs few runs."""
        step = len(x) if self.queued else self.workers.size
        failures: list[Run] = []
        for start in range(0, min(len(x), _FAILURES_BEFORE_GIVING_UP), step):
            for run in self.runner.run(x[start : start + step], "design"):
                if run.outputs is not None:
                    return run
                failures.append(run)
        raise InputError(
            f"model: the first {len(failures)} runs all failed: {failures[0].reason}. "
            "Mend the model and repeat the command"
        )


@contextmanager
def open_simulation(
    simulator: Simulator,
    workers: WorkerChoice,
    folder: Path | None,
    settings: ExecutionSettings,
    mode: Mode = "local",
    retry_failed: bool = False,
) -> Iterator[Simulation]:
    """Take the folder for this process alone, and start the workers."""
    with (
        lock_folder(folder) if folder else nullcontext(),
        open_workers(workers, settings, folder=folder) as pool,
    ):
        runner = Runner(simulator, pool, folder, settings, mode, retry_failed)
        yield Simulation(simulator, runner, pool, folder, queued=mode != "local")
