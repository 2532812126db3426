"""kill -9 at random moments in each stage of `calibkit run`: is anything lost or redone?"""

import argparse
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from subprocess import DEVNULL

import h5py
import numpy as np

from calibkit.execution.run_store import LEDGERS
from calibkit.storage.ledger import Ledger

STUDY = """\
seed = 1
[parameters]
amplitude = { prior = "uniform", range = [0.5, 4] }
rate = { prior = "uniform", range = [0.2, 3] }
[model]
python = "model.py:simulate"
[[observations]]
file = "data.csv"
column = "y"
noise = { model = "iid", sd = 0.05 }
"""
MODEL = """\
import time
import numpy as np

def simulate(p):
    with open("calls.log", "a") as log:
        print(p["amplitude"], p["rate"], file=log)
    time.sleep({seconds})
    {fault}
    return p["amplitude"] * np.exp(-p["rate"] * np.linspace(0, 3, 20))
"""
# The file whose appearance begins each stage.
STAGES = {
    "design": LEDGERS,
    "surrogate and refinement": "design.h5",
    "sampling": "checkpoint*.h5",
    "prediction": "draws.h5",
    "report": "calibration.h5",
}


def write_study(folder, seconds=0.05, fault="", tables=""):
    folder.mkdir(exist_ok=True)
    noise = np.random.default_rng(0).normal(0, 0.05, 20)
    observed = 2 * np.exp(-np.linspace(0, 3, 20)) + noise
    np.savetxt(folder / "data.csv", observed, header="y", comments="")
    (folder / "model.py").write_text(MODEL.format(seconds=seconds, fault=fault))
    (folder / "study.toml").write_text(STUDY + tables)
    (folder / "calls.log").touch()
    return [sys.executable, "-m", "calibkit", "run", str(folder / "study.toml")]


def draws(folder):
    with h5py.File(folder / "out" / "posterior.nc") as file:
        return np.stack([file["posterior"][name][...] for name in ("amplitude", "rate")])


def calls(folder):
    return (folder / "calls.log").read_text().splitlines()


def recorded(folder):
    ledgers = [Ledger(path) for path in (folder / "out").glob(LEDGERS)]
    return {"{} {}".format(*r.x.tolist()) for ledger in ledgers for r in ledger.finished.values()}


def start(command, folder):
    return subprocess.Popen(
        [*command, "--workers", "2"], cwd=folder, stdout=DEVNULL, stderr=DEVNULL
    )


def await_stage(process, folder, stage):
    while process.poll() is None and not any((folder / "out").glob(STAGES[stage])):
        time.sleep(0.002)
    return time.monotonic()


def uninterrupted(folder):
    """The draws, and how long each stage took."""
    process = start(write_study(folder), folder)
    times = [await_stage(process, folder, stage) for stage in STAGES]
    assert process.wait() == 0
    return draws(folder), dict(zip(STAGES, np.diff([*times, time.monotonic()]), strict=True))


def interrupted(folder, durations, rng):
    """Kill once in each stage, and finish. Returns the stages hit, and the runs redone."""
    command, hits, snapshots = write_study(folder), Counter(), []
    for stage, seconds in durations.items():
        process = start(command, folder)
        await_stage(process, folder, stage)
        time.sleep(rng.uniform(0, seconds))
        process.kill()
        assert process.wait() in (0, -9), "resuming failed"
        if process.returncode:
            begun = [name for name, file in STAGES.items() if any((folder / "out").glob(file))]
            hits[begun[-1]] += 1
        snapshots.append((recorded(folder), len(calls(folder))))
    assert start(command, folder).wait() == 0, "resuming failed"
    return hits, sum(call in done for done, n in snapshots for call in calls(folder)[n:])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=50)
    wanted, rng = parser.parse_args().kills, np.random.default_rng(0)
    hits, studies, equal, redone = Counter(), 0, 0, 0
    with tempfile.TemporaryDirectory() as root:
        expected, durations = uninterrupted(Path(root, "whole"))
        while hits.total() < wanted:
            folder = Path(root, str(studies))
            new_hits, repeats = interrupted(folder, durations, rng)
            hits += new_hits
            studies, redone = studies + 1, redone + repeats
            equal += np.array_equal(draws(folder), expected)
    print("| Stage | Kills |\n|---|---|")
    print(*(f"| {stage} | {hits[stage]} |" for stage in STAGES), sep="\n")
    print(
        f"\n{hits.total()} kills in {studies} calibrations, of which {equal} gave the draws of an"
    )
    print(f"uninterrupted one. Recorded runs that were made again: {redone}.")


if __name__ == "__main__":
    main()
