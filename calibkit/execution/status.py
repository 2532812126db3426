"""A look at an output folder that changes nothing and so is safe at any moment."""

import statistics
from collections import Counter
from pathlib import Path
from typing import Any

from calibkit.execution.run_store import LEDGERS
from calibkit.storage.faults import FaultLog, summarise
from calibkit.storage.ledger import Ledger
from calibkit.storage.lock import lock_holder


def status(folder: Path) -> dict[str, Any]:
    """The runs of the model that was used last.

    Returns
    -------
    `running` (the process at work, in words, or None); the counts `succeeded`, `failed` and
    `pending`; `purposes` (finished runs of each); `median_seconds`; `failures` and `faults` (lines
    of text); and `runs_folder`, which holds the runs' logs.
    """
    newest = max(folder.glob(LEDGERS), key=lambda path: path.stat().st_mtime_ns, default=None)
    ledger = Ledger(newest)
    runs = ledger.finished.values()
    seconds = [run.seconds for run in runs if run.outputs]
    return {
        "running": lock_holder(folder),
        "succeeded": len(seconds),
        "failed": len(runs) - len(seconds),
        "pending": len(ledger.pending),
        "purposes": dict(Counter(run.purpose for run in runs)),
        "median_seconds": statistics.median(seconds) if seconds else None,
        "failures": summarise(Counter(run.reason for run in runs if not run.outputs)),
        "faults": FaultLog(folder).lines(),
        "runs_folder": str(newest.parent) if newest else None,
    }
