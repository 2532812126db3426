"""Starting real processes from tests, and making sure that none is left."""

import os
import subprocess
import sys
import time
from contextlib import suppress
from functools import cache
from pathlib import Path

import psutil
import pytest

PATIENCE = 120
"""Seconds to wait for what must happen. Only a hang takes this long, even on a loaded machine."""
MPICH = Path(sys.executable).with_name("mpiexec")
needs_mpich = pytest.mark.skipif(not MPICH.exists(), reason="the mpich wheel is not installed")

LOOPBACK_VARIABLES = {
    "HYDRA_IFACE": "lo0" if sys.platform == "darwin" else "lo",
    "UCX_TLS": "self,sm",
    "FI_TCP_IFACE": "lo",
    "FI_SOCKETS_IFACE": "lo",
}


def wait_until(condition, what="the condition"):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.02)
    return result


def processes_in(folder):
    """A test's processes are known by their working folder."""
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.pid != os.getpid() and Path(process.cwd()).is_relative_to(folder):
                found.append(process)
    return found


@pytest.fixture(autouse=True)
def leaves_no_process(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, value in LOOPBACK_VARIABLES.items():
        monkeypatch.setenv(name, value)
    yield
    left = processes_in(tmp_path)
    deadline = time.monotonic() + 15
    while left and time.monotonic() < deadline:
        time.sleep(0.05)
        left = processes_in(tmp_path)
    commands = []
    for process in left:
        with suppress(psutil.Error):
            commands.append(process.cmdline())
            process.kill()
    assert not commands


@cache
def private_network():
    """The words that start a command with loopback as its only network; none if that fails."""
    words = ["unshare", "-rn", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
    with suppress(FileNotFoundError):
        if subprocess.run([*words, "true"], capture_output=True).returncode == 0:
            return words
    return []


def start(*command, **options):
    """Output goes to a file, which unlike a pipe cannot be held open by what a kill leaves."""
    with Path("output.txt").open("w") as output:
        words = [*private_network(), *map(str, command)]
        return subprocess.Popen(words, stdout=output, stderr=subprocess.STDOUT, **options)


def finish(process, status=0):
    """Check the exit status, and return the output."""
    try:
        process.wait(PATIENCE)
    finally:
        process.kill()
    output = Path("output.txt").read_text()
    assert process.returncode in (status if isinstance(status, tuple | range) else [status]), output
    return output


def lines(path):
    return Path(path).read_text().splitlines() if Path(path).exists() else []
