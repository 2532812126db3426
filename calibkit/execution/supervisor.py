"""`--mpi N`: launch the ranks, and launch them again if one dies or freezes.

This process never loads MPI, so no failure of MPI can take it along. It follows rank 0 through
files in the output folder, since that rank may be on another node.
"""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from contextlib import AbstractContextManager, suppress
from pathlib import Path

from calibkit.errors import InputError, PausedError
from calibkit.simulators.base import describe_exit
from calibkit.simulators.processes import ProcessTree
from calibkit.storage.faults import FaultLog
from calibkit.storage.lock import kept_fresh

_VARIABLE = "CALIBKIT_SUPERVISOR"
_MAX_IDLE_LAUNCHES = 3
"""Give up after this many launches in a row that saved no work."""
_START_SECONDS = 300.0
_GRACE_SECONDS = 10.0


class Link:
    """The folder through which rank 0 tells its supervisor that it lives, or how it ended."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._heartbeat = folder / "heartbeat"

    @classmethod
    def inherited(cls) -> "Link | None":
        return cls(Path(os.environ[_VARIABLE])) if _VARIABLE in os.environ else None

    def beating(self) -> AbstractContextManager[None]:
        self._heartbeat.touch()
        return kept_fresh(self._heartbeat)

    def report_exit(self, status: int, signalled: bool) -> None:
        name = f"{'signalled' if signalled else 'finished'}.{status}"
        self._heartbeat.rename(self.folder / name)  # which works on a full disk

    def last_beat(self) -> int | None:
        with suppress(FileNotFoundError):
            return self._heartbeat.stat().st_mtime_ns
        return None

    def exit_status(self, signalled: bool = True) -> int | None:
        """None if there is none, or if it came of a SIGTERM and `signalled` is false."""
        reports = self.folder.glob("*.*" if signalled else "finished.*")
        return next((int(path.suffix[1:]) for path in reports), None)


def supervise(
    n_ranks: int,
    arguments: Sequence[str],
    folder: Path,
    silence: float = 60.0,
    program: Sequence[str] = (sys.executable, "-m", "calibkit"),
) -> int:
    """Run `program` with `arguments` on ranks until rank 0 finishes, and return its exit status.

    Rank 0 counts as frozen after `silence` seconds without a heartbeat.
    """
    if n_ranks < 2:
        raise InputError("--mpi needs 2 ranks or more, since rank 0 only coordinates")
    command = [_find_mpiexec(), "-n", str(n_ranks), *program, *arguments]
    folder.mkdir(parents=True, exist_ok=True)
    signals: list[int] = []
    previous = {
        number: signal.signal(number, lambda number, _: signals.append(number))
        for number in (signal.SIGTERM, signal.SIGINT)
    }
    try:
        idle_launches = 0
        while idle_launches < _MAX_IDLE_LAUNCHES:
            before = _saved_work(folder)
            with tempfile.TemporaryDirectory(prefix=".supervisor-", dir=folder) as shared:
                link = Link(Path(shared).absolute())
                fault = _launch(command, link, silence, signals)
                # A SIGTERM that this process did not get is a launcher's answer to a dead rank.
                if (status := link.exit_status(bool(signals))) is not None:
                    return status
                if signals:
                    raise PausedError("stopped by a signal; repeat the command to go on")
                if not any(link.folder.iterdir()) and not before:
                    raise InputError(f"the ranks did not start: {fault}; see the messages above")
            FaultLog(folder).add(f"{fault}; all ranks were restarted from what was saved")
            idle_launches = idle_launches + 1 if _saved_work(folder) == before else 0
        raise RuntimeError(f"gave up after {idle_launches} launches in a row that saved no work")
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


def _launch(command: Sequence[str], link: Link, silence: float, signals: list[int]) -> str:
    """Wait until the job ends, or end it. Returns what was wrong, should that be needed."""
    tree = ProcessTree(command, env=os.environ | {_VARIABLE: str(link.folder)})
    try:
        beat, quiet = None, 0.0
        while not signals:
            with suppress(subprocess.TimeoutExpired):
                ending = describe_exit(tree.root.wait(0.5))
                return f"an MPI rank died or was given up (mpiexec {ending})"
            # Counting looks, not reading the clock, forgives a suspension of the whole machine.
            previous, beat = beat, link.last_beat()
            quiet = quiet + 0.5 if beat == previous else 0.0
            finished = link.exit_status() is not None
            if quiet > (
                _GRACE_SECONDS if finished else max(silence, 5) if beat else _START_SECONDS
            ):
                break
        tree.root.terminate()
        with suppress(subprocess.TimeoutExpired):
            tree.root.wait(_GRACE_SECONDS if signals else 1)
        return f"MPI rank 0 was silent for {quiet:g} s (the rule execution.silence)"
    finally:
        tree.kill()


def _saved_work(folder: Path) -> dict[Path, int]:
    """The sizes of the ledgers, stage files and checkpoints."""
    files = [*folder.glob("*.h5*"), *folder.glob("*/*.h5*"), *folder.glob("runs/*/*.jsonl")]
    return {path: path.stat().st_size for path in files if not path.name.startswith(".")}


def _find_mpiexec() -> str:
    # The launcher of an MPI wheel lies beside Python, which need not be on PATH.
    search = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", "")])
    if found := shutil.which(os.environ.get("MPIEXEC", "mpiexec"), path=search):
        return found
    raise InputError(
        "mpiexec was not found; load your site's MPI module, or install calibkit[mpich]"
    )
