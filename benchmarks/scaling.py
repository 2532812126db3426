"""Time and peak memory of whole calibrations and of each command: `python -m benchmarks.scaling`.

Every figure is a fresh process, so imports count.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

MODEL = """\
import numpy as np

D, M = {d}, {m}
rng = np.random.default_rng(0)
HIDDEN = rng.normal(size=(D, 2 * D)) * 0.5 / np.sqrt(D)
LOADINGS = rng.normal(size=(2 * D, M))
TRUTH = rng.uniform(-0.5, 0.5, D)
NOISE_SD = 0.02 * np.sqrt(M)  # the posterior is about as wide for any M


def outputs(x):
    return np.tanh(x @ HIDDEN + 0.3) @ LOADINGS


def simulate(parameters):
    return outputs(parameters["x"])


OBSERVED = outputs(TRUTH) + NOISE_SD * rng.normal(size=M)
"""
LIBRARY = """\
import calibkit as ck
from model import *

space = ck.ParameterSpace({{"x": ck.Parameter((-1, 1), index=D)}})
source = outputs
if {runs}:
    x = ck.qmc_design(space, {runs}, seed=1)
    source = x, outputs(x)
result = ck.calibrate(source, space, OBSERVED, seed=1)
print(result.n_runs, result.reliable)
"""
STUDY = """\
seed = 1
parameters.x = {{ range = [-1, 1], size = {d} }}
model.{model}
observations = [{{ file = "observed.csv", column = "y" }}]
"""
TABLES = """\
import pandas as pd
import calibkit as ck
from model import *

pd.DataFrame({{"y": OBSERVED}}).to_csv("observed.csv", index=False)
if {runs}:
    space = ck.ParameterSpace({{"x": ck.Parameter((-1, 1), index=D)}})
    x = ck.qmc_design(space, {runs}, seed=1)
    pd.DataFrame(x, columns=space.names).to_csv("x.csv", index_label="run")
    pd.DataFrame(outputs(x)).add_prefix("y").to_csv("y.csv", index_label="run")
"""
SIZES = [(1, 10, 0), (3, 100, 0), (10, 100, 0), (30, 300, 0), (3, 10_000, 0), (3, 100_000, 0)]
SIZES += [(3, 100, 30), (10, 100, 1000), (10, 100, 10_000), (100, 1000, 1000)]
"""Parameters, outputs, and runs of a fixed ensemble; 0 runs means refinement."""


def measure(folder, *arguments):
    """Seconds, peak MB, and what `python arguments` printed."""
    start = time.perf_counter()
    with tempfile.TemporaryFile("w+") as log:
        child = subprocess.Popen([sys.executable, *arguments], cwd=folder, stdout=log, stderr=log)
        _, status, usage = os.wait4(child.pid, 0)
        child.returncode = os.waitstatus_to_exitcode(status)
        log.seek(0)
        printed = log.read()
    assert child.returncode in (0, 3), printed
    return time.perf_counter() - start, usage.ru_maxrss / 1024, printed


def commands_table(folder):
    commands = ["--help", "init .", "check study.toml", "run study.toml", "run study.toml"]
    print("| Command | Seconds | Peak MB |\n|---|---|---|")
    print(
        "| `import scipy.stats`, for scale | {:.2f} | {:.0f} |".format(
            *measure(folder, "-c", "import scipy.stats")
        )
    )
    for number, command in enumerate([*commands, "status out", "report out"]):
        seconds, peak, _ = measure(folder, "-m", "calibkit", *command.split())
        again = " again, with nothing to do" if command in commands[:number] else ""
        print(f"| `calibkit {command}`{again} | {seconds:.2f} | {peak:.0f} |", flush=True)


def size_row(folder, d, m, runs):
    model = 'ensemble = { parameters = "x.csv", outputs = "y.csv" }'
    (folder / "model.py").write_text(MODEL.format(d=d, m=m))
    (folder / "study.toml").write_text(
        STUDY.format(d=d, model=model if runs else 'python = "model.py:simulate"')
    )
    measure(folder, "-c", TABLES.format(runs=runs))
    library = measure(folder, "-c", LIBRARY.format(runs=runs))
    command = measure(folder, "-m", "calibkit", "run", "study.toml")
    summary = json.loads((folder / "out/summary.json").read_text())
    cells = [d, f"{m:,}", f"{summary['simulator_runs']:,} {'given' if runs else 'chosen'}"]
    cells.append("yes" if summary["reliable"] else "no")
    cells += [f"{seconds:.1f} s, {peak:.0f} MB" for seconds, peak, _ in (library, command)]
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="*", default=range(len(SIZES)))
    rows = parser.parse_args().rows
    with tempfile.TemporaryDirectory() as folder:
        commands_table(Path(folder))
    print(
        "\n| Parameters | Outputs | Runs | Reliable | `ck.calibrate` | `calibkit run`, with PDF |"
    )
    print("|---" * 6 + "|")
    for row in rows:
        with tempfile.TemporaryDirectory() as folder:
            size_row(Path(folder), *SIZES[row])


if __name__ == "__main__":
    main()
