"""What every simulator offers to the code that runs it."""

import errno
import signal
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from fnmatch import fnmatch
from pathlib import Path
from typing import TYPE_CHECKING

from calibkit.arrays import Floats
from calibkit.records import fingerprint
from calibkit.series import Outputs

if TYPE_CHECKING:  # MPI ranks import this module, and have no use for SciPy.
    from calibkit.parameters import ParameterSpace


class RunError(Exception):
    """The model failed at one point. The message is the reason; other runs go on."""


class RunKilledError(RunError):
    """The model was killed from outside, so the point deserves another try."""


class Simulator(ABC):
    """A model that can be sent to workers, or prepared in a folder and run by another program."""

    space: "ParameterSpace"
    base: Path
    """The folder that the model's paths are relative to."""
    timeout: float | None = None
    """Seconds after which the caller must kill a run."""
    job_timeout: float | None = None
    """The same for the command that `prepare` returns."""
    ignored: Sequence[str] = ()
    """Patterns of files whose changes do not matter."""

    @abstractmethod
    def __call__(self, x: Floats) -> Outputs:
        """Run at one point (d,), or raise RunError."""

    @property
    @abstractmethod
    def setup(self) -> str:
        """A hash of all that is known to decide what a run does."""

    @property
    def fingerprint(self) -> str:
        """A hash of the setup and of what is read from a run."""
        return self.setup

    @abstractmethod
    def prepare(self, x: Floats, folder: Path, copies: Path | None = None) -> list[str]:
        """Fill a fresh run folder and return the command to start in it.

        With `copies`, the model's files are copied there, so that the run can move elsewhere.
        """

    @abstractmethod
    def collect(self, folder: Path) -> Outputs:
        """Read what the command left in its folder, or raise RunError."""

    def run_in(self, x: Floats, folder: Path) -> Outputs:
        """Run at one point, leaving any files in `folder`."""
        return self(x)

    def tidy(self, folder: Path) -> None:  # noqa: B027
        """Free the folder of a successful run, now that it is recorded."""

    def after_use(self) -> None:  # noqa: B027
        """Called when this process has made its last run."""

    def as_written(self, x: Floats) -> Floats:
        """The point that the model gets for `x`, after any rounding."""
        return x

    def files_named(self) -> set[Path]:
        """Files that runs are likely to read, as far as is known before any run."""
        return set()

    def files_read(self) -> set[Path]:
        """Files that runs in this process were seen to read since the last call."""
        return set()

    def without_ignored(self, paths: Iterable[Path]) -> set[Path]:
        patterns = [f"*/{pattern.strip('/')}" for pattern in self.ignored]
        return {path for path in paths if not any(fnmatch(str(path), p) for p in patterns)}


def layout_hash(space: "ParameterSpace") -> str:
    """A hash of what a point means. Priors are left out: they change no run."""
    return fingerprint(space.names, space.fixed)


def is_disk_full(error: BaseException) -> bool:
    """Such an error says nothing about the parameters, so it must not count as a failed run."""
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)


def killed_from_outside(status: int) -> bool:
    """Whether an exit status (negative for a signal) points to a person or a scheduler."""
    return -status in (signal.SIGKILL, signal.SIGTERM, signal.SIGINT, signal.SIGHUP)


def describe_exit(status: int) -> str:
    if status >= 0:
        return f"exited with status {status}"
    return f"was ended by signal {-status} ({signal.strsignal(-status)})"


def describe_timeout(seconds: float) -> str:
    return f"killed after {seconds:g} s by the rule model.timeout"
