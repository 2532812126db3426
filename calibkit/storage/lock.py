"""One writer for each output folder, without file locks, which shared file systems may lack.

A process claims the folder with an empty file named after itself, and then looks for other
claims. A claim from this machine holds while its process lives. One from another machine holds
while its owner keeps touching it.
"""

import os
import secrets
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from calibkit.errors import InputError

_TOUCH_SECONDS = 2.0
_STALE_SECONDS = 60.0
_CLAIMS = ".lock"


@contextmanager
def lock_folder(folder: Path) -> Iterator[None]:
    """Create `folder` and hold it, or raise InputError if another process does."""
    name = f"{os.getpid()}@{time.time():.0f}@{secrets.token_hex(4)}@{socket.gethostname()}"
    claim = folder.absolute() / _CLAIMS / name
    try:
        claim.parent.mkdir(parents=True, exist_ok=True)
        claim.touch()
    except OSError as error:
        raise InputError(f"cannot write to {folder} ({error.strerror}); choose another") from None
    try:
        with kept_fresh(claim):
            _outlast_rivals(claim)
            yield
    finally:
        claim.unlink(missing_ok=True)


def lock_holder(folder: Path) -> str | None:
    """The process that holds `folder`, in words. Changes nothing."""
    return next((_owner(c) for c in (folder / _CLAIMS).glob("*@*") if _holds(c)), None)


@contextmanager
def kept_fresh(path: Path) -> Iterator[None]:
    """Touch `path` from a thread, as a sign of life that other machines can see."""
    ended = threading.Event()

    def touch() -> None:
        while not ended.wait(_TOUCH_SECONDS):
            with suppress(OSError):
                os.utime(path)

    threading.Thread(target=touch, daemon=True).start()
    try:
        yield
    finally:
        ended.set()


def _outlast_rivals(claim: Path) -> None:
    for rival in set(claim.parent.glob("*@*")) - {claim}:
        seen = _touched(rival)
        # A process needs a moment to die. The waits differ, so that of two processes that start
        # together one gives way to the other.
        patience = time.monotonic() + (0.3 if rival.name < claim.name else 1.0)
        while _holds(rival):
            if time.monotonic() > patience if _is_local(rival) else _touched(rival) > seen:
                raise InputError(
                    f"{claim.parents[1]} is in use by {_owner(rival)}; wait for it, stop it, or "
                    "choose another output folder"
                )
            time.sleep(0.05)
        rival.unlink(missing_ok=True)


def _holds(claim: Path) -> bool:
    if not _is_local(claim):
        return time.time() - _touched(claim) < _STALE_SECONDS
    pid, made, *_ = claim.name.split("@")
    try:
        process = psutil.Process(int(pid))
        # A process that is younger than the claim has inherited the number of a dead one.
        same = process.create_time() < int(made) + 5
        return same and process.status() != psutil.STATUS_ZOMBIE and claim.exists()
    except psutil.NoSuchProcess:
        return False


def _is_local(claim: Path) -> bool:
    return claim.name.endswith(f"@{socket.gethostname()}")


def _owner(claim: Path) -> str:
    pid, *_, host = claim.name.split("@")
    return f"process {pid} on {host}"


def _touched(claim: Path) -> float:
    try:
        return claim.stat().st_mtime
    except FileNotFoundError:
        return 0.0
