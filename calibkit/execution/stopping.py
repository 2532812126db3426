"""Stopping cleanly at the wall time or on SIGTERM."""

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

from calibkit.errors import PausedError


class Stop:
    """Raises PausedError when it is time to stop.

    SIGTERM interrupts at once, since files are written atomically, unless `deferred` is set: then
    the state in memory is wanted for a checkpoint, and the signal waits for the next `check`.
    """

    ever_signalled = False
    """Whether any instance in this process has had the signal."""

    def __init__(self, wall_time: float | None) -> None:
        self.deferred = False
        self._wall_time = wall_time
        self._start = time.monotonic()
        self.signalled = False

    def check(self) -> None:
        if self.signalled:
            cause = "stopped by SIGTERM"
        elif self._wall_time and time.monotonic() - self._start > self._wall_time:
            cause = f"stopped after {self._wall_time:g} s by the rule execution.wall_time"
        else:
            return
        raise PausedError(f"{cause}; repeat the command to go on from what was saved")

    @contextmanager
    def listening(self) -> Iterator[None]:
        if threading.current_thread() is not threading.main_thread():
            yield
            return
        previous = signal.signal(signal.SIGTERM, self._on_signal)
        try:
            yield
        finally:
            signal.signal(signal.SIGTERM, previous or signal.SIG_DFL)

    def _on_signal(self, number: int, frame: FrameType | None) -> None:
        # A launcher and a scheduler may both send one; the second must not cut the clean-up short.
        first, self.signalled = not self.signalled, True
        Stop.ever_signalled = True
        if first and not self.deferred:
            self.check()
