"""Runs made elsewhere: out as a bundle that needs only `sh`, and back by run id."""

import csv
import signal
from pathlib import Path
from typing import Any

from calibkit.errors import InputError
from calibkit.execution.batch import prepare_run, record_run
from calibkit.execution.runner import Runner
from calibkit.simulators import folders
from calibkit.simulators.base import RunError, RunKilledError

_RUN_ALL = f"""\
#!/bin/sh
# See README.txt.
cd "$(dirname "$0")" || exit
count=0
for script in runs/*/{folders.SCRIPT}; do
    test $((count % ${{2:-1}} + 1)) -eq "${{1:-1}}" && sh "$script"
    count=$((count + 1))
done
"""
_README = f"""\
Runs for calibkit. Copy this folder whole, keeping its links (tar, or rsync -a), and start:

  sh run_all.sh              every run that has not ended, one after another
  sh run_all.sh K N          share K of N (K from 1), so that N jobs can work side by side
  sh runs/ID/{folders.SCRIPT}     one run

Copy it back and give it to `calibkit import`, as often as you like; unfinished runs stay pending.
parameters.csv lists the runs, and files/ holds the model's files from the study's folder.
"""


def export_pending(runner: Runner, bundle: Path) -> list[str]:
    """Write the pending runs to `bundle`, and return their ids. Runs in it are left alone."""
    store = runner.store
    if not (pending := store.ledger.pending):
        return []
    if bundle.is_file() or (any(bundle.glob("*")) and not (bundle / "run_all.sh").exists()):
        raise InputError(f"{bundle} holds other files; choose a new folder for the bundle")
    bundle = bundle.resolve()
    bundle.mkdir(parents=True, exist_ok=True)
    (bundle / "run_all.sh").write_text(_RUN_ALL)
    (bundle / "README.txt").write_text(_README)
    assert store.home is not None
    copies = bundle / "files" / store.home.name
    for run in pending:
        folder = bundle / "runs" / run.id
        ending = folders.read_ending(folder)
        if not (folder / folders.SCRIPT).exists() or (ending and ending.status):
            prepare_run(store, run, folder, copies)
    pending = store.ledger.pending
    with (bundle / "parameters.csv").open("w", newline="", encoding="utf-8") as file:
        table = csv.writer(file)
        table.writerow(["run", *runner.simulator.space.names])
        table.writerows([run.id, *run.x.tolist()] for run in pending)
    return [run.id for run in pending]


def import_results(runner: Runner, source: Path) -> dict[str, Any]:
    """Record the runs that have ended in a bundle, or in any folder of run folders.

    Returns
    -------
    Counts of the runs that were `imported`, that `failed`, that were `known` already, that are
    `unfinished`, and that are `foreign` to this model; and of those still `pending`.
    """
    store, ledger = runner.store, runner.store.ledger
    places = [source, *source.glob("run-*"), *source.glob("runs/run-*")]
    found = [place.resolve() for place in places if place.match("run-*") and place.is_dir()]
    if not found:
        raise InputError(f"{source} holds no run folders; give the bundle that `export` wrote")
    counts = dict.fromkeys(["imported", "failed", "known", "unfinished", "foreign"], 0)
    for folder in sorted(found):
        earlier = ledger.finished.get(folder.name)
        if folder.name not in ledger.asked:
            counts["foreign"] += 1
        elif earlier and earlier.outputs:
            counts["known"] += 1
        else:
            counts[_import_run(runner, folder)] += 1
    if counts["foreign"] == len(found):
        raise InputError(
            f"no run in {source} was asked for by this model in this output folder; restore the "
            "model's files as they were at the export, or export again"
        )
    return counts | {"pending": len(store.ledger.pending)}


def _import_run(runner: Runner, folder: Path) -> str:
    if (ending := folders.read_ending(folder)) is None:
        return "unfinished"
    try:
        record_run(runner.store, folder.name, folder, ending)
    except RunError as error:
        # Only SIGKILL is likely to be the run's own doing, through the memory that it takes.
        if isinstance(error, RunKilledError) and ending.status != -signal.SIGKILL:
            return "unfinished"
        runner.store.finish(folder.name, None, str(error), ending.seconds)
        return "failed"
    return "imported"
