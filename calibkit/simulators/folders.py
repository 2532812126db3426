"""The folder of one run: its logs, the record of how it ended, and a script to run it with."""

import errno
import os
import shlex
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from calibkit.records import fingerprint
from calibkit.simulators.base import (
    RunError,
    RunKilledError,
    describe_exit,
    describe_timeout,
    killed_from_outside,
)

STDOUT, STDERR, ENDING, SCRIPT = "stdout.log", "stderr.log", "calibkit.exit", "calibkit.sh"
RESERVED = (STDOUT, STDERR, ENDING, SCRIPT)
_MIN_FREE_BYTES = 64 * 1024

# A run's shell dies with it when a scheduler or Ctrl-C ends both, and so leaves no ending.
_SCRIPT = """\
#!/bin/sh
# Runs the model once in this folder, unless that has been done.
cd "$(dirname "$0")" || exit
test -s {ending} && exit
set -- {command}
{limit}start=$(date +%s)
"$@" </dev/null >{stdout} 2>{stderr}
echo "$? $(($(date +%s) - start))" >{ending}
"""
_LIMIT = """\
if command -v timeout >/dev/null
then set -- timeout -s KILL {seconds:.3f} "$@"
else echo "There is no timeout command here, so the run has no time limit." >&2
fi
"""


class Ending(NamedTuple):
    status: int
    """The exit status, or minus the number of a signal."""
    seconds: float


def make_fresh(folder: Path) -> None:
    if folder.exists():
        shutil.rmtree(folder)
    folder.mkdir(parents=True)


def write_script(folder: Path, command: Sequence[str], timeout: float | None) -> None:
    limit = _LIMIT.format(seconds=timeout) if timeout else ""
    text = _SCRIPT.format(
        command=shlex.join(command), limit=limit, ending=ENDING, stdout=STDOUT, stderr=STDERR
    )
    (folder / SCRIPT).write_text(text, "utf-8")


def write_ending(folder: Path, ending: Ending) -> None:
    status = ending.status if ending.status >= 0 else 128 - ending.status
    (folder / ENDING).write_text(f"{status} {ending.seconds:.3f}\n")


def read_ending(folder: Path) -> Ending | None:
    """None if the run has not ended."""
    try:
        code, seconds = (folder / ENDING).read_text().split()
        status = int(code)
        # Shells report a signal as 128 plus its number.
        return Ending(128 - status if 128 < status < 160 else status, float(seconds))
    except (FileNotFoundError, ValueError):
        return None


def check_ending(folder: Path, ending: Ending, timeout: float | None) -> None:
    """Raise RunError, with the end of the log, unless the command succeeded."""
    if ending.status == 0:
        return
    killed = killed_from_outside(ending.status)
    if killed and timeout and ending.seconds >= int(timeout):  # scripts count whole seconds
        raise RunError(describe_timeout(timeout))
    reason = f"the command {describe_exit(ending.status)}"
    if killed:
        raise RunKilledError(reason)
    words = last_words(folder / STDERR) or last_words(folder / STDOUT)
    raise RunError(f"{reason}: {words}" if words else reason)


def check_space(folder: Path) -> None:
    """A model on a full disk may fail, or cut its output short and report success."""
    usage = shutil.disk_usage(folder)
    if usage.total and usage.free < _MIN_FREE_BYTES:
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(folder))


def last_words(log: Path) -> str:
    """The last lines of a log, without any Fortran backtrace."""
    if not log.exists():
        return ""
    with log.open("rb") as file:
        file.seek(max(0, log.stat().st_size - 8000))
        text = file.read().decode("utf-8", "replace")
    for backtrace in ("Error termination. Backtrace", "Backtrace for this error"):
        text = text.partition(backtrace)[0]
    lines = [line.strip() for line in text.splitlines() if line.strip()]
    return " | ".join(lines[-3:])[-400:]


def hash_contents(path: Path) -> str:
    """A hash of a file, or of the names and contents of those in a folder."""
    if not path.is_dir():
        return fingerprint(path)
    files = (file for file in path.rglob("*") if file.is_file())
    return fingerprint({f.relative_to(path).as_posix(): f for f in files if f.suffix != ".pyc"})
