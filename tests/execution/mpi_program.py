"""A user's program for MPI ranks: `mpi_program.py FAULT` samples, with one fault on the way."""

import os
import signal
import sys
import time
from pathlib import Path

import numpy as np
import psutil

from calibkit.execution.launch import launched_ranks, run_on_ranks
from calibkit.execution.sampling import sample
from calibkit.execution.supervisor import supervise


def gaussian(x):
    return -0.5 * (x[0] ** 2 + (x[1] - 0.5 * x[0]) ** 2)


def draw(log_likelihood, **options):
    from calibkit.parameters import ParameterSpace

    space = ParameterSpace({"a": (-5, 5), "b": (-5, 5)})
    return sample(log_likelihood, space, seed=3, target_ess=100, **options)


def faulty(fault, coordinator):
    def log_likelihood(x):
        if x[0] > 2.5 and first_time():
            assert not [name for name in os.environ if name.startswith(("PMI_", "OMPI_COMM"))]
            match fault.split("-"):
                case ["raise"]:
                    raise ZeroDivisionError("in the model")
                case [name, "coordinator"]:
                    os.kill(coordinator, signal.Signals[name])
                    time.sleep(600)
                case [name, "rank"]:
                    psutil.Process().parent().send_signal(signal.Signals[name])
        return gaussian(x)

    return log_likelihood


def first_time():
    try:
        Path("happened").touch(exist_ok=False)
    except FileExistsError:
        return False
    return True


def main(fault):
    from calibkit.errors import PausedError
    from calibkit.execution.settings import ExecutionSettings
    from calibkit.execution.workers import open_workers

    settings = ExecutionSettings(silence=3)
    try:
        with open_workers("mpi", settings, Path()) as workers:
            model = faulty(fault, os.getpid())
            draws = draw(model, workers=workers, checkpoint="chains.h5", identity="gaussian")
    except PausedError:
        return 4
    np.save("draws.npy", draws.values)
    print(*draws.faults, sep="\n")
    return 3


if __name__ == "__main__":
    fault = sys.argv[1]
    if fault == "library":
        for name in ("first.npy", "draws.npy"):
            np.save(name, draw(gaussian, workers="mpi").values)
    elif "--supervise" in sys.argv and not launched_ranks():
        sys.exit(supervise(3, sys.argv[1:], Path(), 3, [sys.executable, __file__]))
    else:
        sys.exit(run_on_ranks(lambda: main(fault)))
