"""Child processes that never outlive their parent, however it dies."""

import os
import re
import signal
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import psutil

# What an MPI launcher tells its ranks. A model that inherited it would try to join their job.
_LAUNCHER_VARIABLE = re.compile(r"PMIX?_|OMPI_|PRTE_|OPAL_|HYDRA_|HYDI_|MPI_LOCAL")
_USER_VARIABLE = re.compile(
    r"OMPI_ALLOW_|OPAL_(PREFIX|LIBDIR)|HYDRA_(IFACE|LAUNCHER|BOOTSTRAP)|"
    r"(OMPI|PRTE|PMIX)_MCA_(?!ess|orte_|pmix|prte_|initial_wdir|num_procs|cpu_type|shmem_RUNTIME)"
)


def child_environment() -> dict[str, str]:
    """This process's environment, less what an MPI launcher put there."""
    return {
        name: value
        for name, value in os.environ.items()
        if _USER_VARIABLE.match(name) or not _LAUNCHER_VARIABLE.match(name)
    }


class ProcessTree:
    """A command and all that it starts. `options` are those of `subprocess.Popen`.

    The tree shares a process group with a guard, which waits on a pipe from this process and
    kills the group when the pipe closes. That works after kill -9 too, when no handler runs.
    """

    def __init__(self, command: Sequence[str], **options: Any) -> None:
        self._guard = subprocess.Popen(
            ["/bin/sh", "-c", "trap '' HUP INT TERM; read line; kill -s KILL 0"],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            process_group=0,
        )
        try:
            self.root = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, process_group=self._guard.pid, **options
            )
        except BaseException:
            self._guard.communicate()
            raise

    def kill(self) -> int:
        """End whatever is left of the tree, and return the root's exit status."""
        # Programs such as mpiexec move their children to other groups.
        strays = []
        if self.root.poll() is None:
            with suppress(psutil.Error):
                strays = psutil.Process(self.root.pid).children(recursive=True)
        if self._guard.returncode is None:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._guard.pid, signal.SIGKILL)
            self._guard.communicate()
        self.root.kill()
        for stray in strays:
            with suppress(psutil.Error):
                stray.kill()
        return self.root.wait()
