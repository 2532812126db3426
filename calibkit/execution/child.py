"""A worker in a process of its own, which can crash, hang or be killed without harm.

Local workers, MPI ranks and executors all run models through this class. The process is started
afresh: a fork is unsafe under MPI and threads, and multiprocessing would rerun the user's script.
"""

import faulthandler
import json
import os
import re
import signal
import sys
import tempfile
import time
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe

import psutil

from calibkit.execution.tasks import Outcome, Task, perform
from calibkit.simulators.base import describe_exit, describe_timeout, killed_from_outside
from calibkit.simulators.processes import ProcessTree, child_environment

_BOOT = (
    "import json, sys; sys.path[:] = json.loads(sys.argv.pop(1)); "
    "from calibkit.execution.child import serve; serve(*map(int, sys.argv[1:]))"
)
_BLAS_VARIABLES = ("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")
_STOPPED_SECONDS = 2.0


class Child:
    """The parent's end. It does one task at a time, and restarts when next it is needed."""

    def __init__(self, threads: int) -> None:
        self.task: Task | None = None
        self._threads = threads
        self._tree: ProcessTree | None = None
        self._sent = self._seen_running = 0.0

    def start(self) -> None:
        if self._tree is not None:
            return
        environment = {"OMP_NUM_THREADS": str(self._threads)} | child_environment()
        environment |= dict.fromkeys(_BLAS_VARIABLES, str(self._threads))
        self._connection, far_end = Pipe()
        self._last_words = tempfile.TemporaryFile()  # noqa: SIM115
        descriptors = (far_end.fileno(), self._last_words.fileno())
        search_path = json.dumps(list(map(os.fspath, sys.path)))
        with far_end:
            self._tree = ProcessTree(
                [sys.executable, "-P", "-c", _BOOT, search_path, *map(str, descriptors)],
                env=environment,
                pass_fds=descriptors,
            )

    def fileno(self) -> int:
        """Readable when the outcome is ready."""
        return self._connection.fileno()

    def send(self, task: Task) -> None:
        self.start()
        self.task = task
        self._sent = self._seen_running = time.monotonic()
        with suppress(ConnectionError):  # If the process is dead, `read` finds out why.
            self._connection.send(task)

    def poll(self, seconds: float) -> Outcome | None:
        """The outcome of the task, if it comes within `seconds`."""
        return self.read() if self._connection.poll(seconds) else self.check()

    def read(self) -> Outcome:
        try:
            outcome = self._connection.recv()
        except (EOFError, OSError):
            return self._post_mortem()
        self.task = None
        return outcome

    def check(self) -> Outcome | None:
        """Notice a process that is stopped, or dead with its pipe held open by a descendant."""
        now = time.monotonic()
        if self.task is None or self._tree is None or now - self._seen_running < _STOPPED_SECONDS:
            return None
        if self._tree.root.poll() is not None:
            return self._post_mortem()
        if psutil.Process(self._tree.root.pid).status() != psutil.STATUS_STOPPED:
            self._seen_running = now
            return None
        outcome = Outcome(self.task.number, "lost", reason="the process was stopped")
        self.kill()
        return outcome

    def kill(self) -> None:
        if self._tree is not None:
            self._tree.kill()
            self._connection.close()
            self._last_words.close()
        self._tree = self.task = None

    def _post_mortem(self) -> Outcome:
        assert self._tree is not None and self.task is not None
        task, seconds = self.task, time.monotonic() - self._sent
        status = self._tree.kill()
        self._last_words.seek(0)
        frame = re.search(rb'File "(.*)", line (\d+)', self._last_words.read())
        place = f" at {os.fsdecode(frame[1])}, line {int(frame[2])}" if frame else ""
        self.kill()
        if task.timeout and status == -signal.SIGALRM:
            reason = describe_timeout(task.timeout) + place
            return Outcome(task.number, "timeout", None, reason, task.timeout)
        if killed_from_outside(status):
            return Outcome(
                task.number, "lost", None, f"the process {describe_exit(status)}", seconds
            )
        reason = f"the model's process {describe_exit(status)}{place}"
        return Outcome(task.number, "crashed", None, reason, seconds)


def serve(pipe: int, last_words: int) -> None:
    """The child's end: do tasks until the parent goes."""
    os.set_inheritable(pipe, False)
    faulthandler.enable(last_words, all_threads=False)
    faulthandler.register(signal.SIGALRM, last_words, all_threads=False, chain=True)
    connection = Connection(pipe)
    with suppress(EOFError, ConnectionError):
        while True:
            outcome = perform(connection.recv())
            sys.stdout.flush()  # The process ends by a kill, which would lose what models print.
            connection.send(outcome)
