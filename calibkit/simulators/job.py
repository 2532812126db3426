"""One run of a Python model as a program, for batch jobs. It starts in the run's folder."""

import pickle
from dataclasses import dataclass
from pathlib import Path

from calibkit.series import Outputs
from calibkit.simulators.base import RunError
from calibkit.simulators.python import JOB_FILE, RESULT_FILE
from calibkit.storage.stages import read_stage, write_stage


@dataclass(frozen=True)
class JobResult:
    outputs: Outputs | None
    reason: str
    files_read: tuple[str, ...]


def read_result(folder: Path) -> JobResult:
    missing = JobResult(None, f"the job left no readable {RESULT_FILE}", ())
    return read_stage(folder / RESULT_FILE, JobResult) or missing


def main() -> None:
    folder = Path.cwd()
    simulator, x = pickle.loads((folder / JOB_FILE).read_bytes())
    outputs, reason = None, ""
    try:
        outputs = simulator.run_in(x, folder)
    except RunError as error:
        reason = str(error)
    files = tuple(map(str, simulator.files_read()))
    write_stage(folder / RESULT_FILE, "", JobResult(outputs, reason, files))
    (folder / JOB_FILE).unlink()


if __name__ == "__main__":
    main()
