"""The ledger: which runs of one model were asked for, and what came of them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from calibkit.arrays import Floats
from calibkit.records import fingerprint, from_tree, to_tree
from calibkit.series import Output, Outputs
from calibkit.storage.journal import Journal, Record


@dataclass(frozen=True)
class Run:
    """One simulator run."""

    id: str
    x: Floats
    """The parameters as the model got them, (d,)."""
    purpose: str
    outputs: Outputs | None = None
    reason: str = ""
    """Why there are no outputs."""
    seconds: float = 0.0


class Ledger:
    """Runs by id, kept in a journal if a path is given."""

    def __init__(self, path: Path | None) -> None:
        self.asked: dict[str, Run] = {}
        """In the order in which they were first asked for."""
        self.finished: dict[str, Run] = {}
        self._batch: list[str] = []
        # Times and labels outweigh the values and rarely differ between runs: keep each once.
        self._axes: dict[str, Output] = {}
        self._journal = Journal(path)
        for record in self._journal:
            self._apply(record)

    @property
    def pending(self) -> list[Run]:
        """The unfinished runs of the newest batch. Older ones are no longer wanted."""
        return [self.asked[run_id] for run_id in self._batch if run_id not in self.finished]

    def ask(self, points: Mapping[str, Floats], purpose: str) -> None:
        """Make these points, by run id, the newest batch."""
        self._write([{"kind": "batch", "purpose": purpose, "points": dict(points)}], 0.0)

    def finish(self, run_id: str, outputs: Outputs | None, reason: str, seconds: float) -> None:
        records: list[Record] = []
        stored = []
        for name, output in (outputs or {}).items():
            axis = to_tree(output) | {"values": None}
            key = fingerprint(axis)[:16]
            if key not in self._axes:
                records.append({"kind": "axis", "key": key, "axis": axis})
            stored.append((name, key, output.values))
        result = {"id": run_id, "outputs": stored, "reason": reason, "seconds": seconds}
        self._write([*records, {"kind": "result", **result}], seconds)

    def forget_failures(self) -> None:
        if failed := [run.id for run in self.finished.values() if run.outputs is None]:
            self._write([{"kind": "forget", "ids": failed}], 0.0)

    def _write(self, records: Sequence[Record], seconds: float) -> None:
        self._journal.append(records, seconds)
        for record in records:
            self._apply(record)

    def _apply(self, record: Record) -> None:
        match record["kind"]:
            case "batch":
                self._batch = list(record["points"])
                for run_id, x in record["points"].items():
                    self.asked.setdefault(run_id, Run(run_id, x, record["purpose"]))
            case "axis":
                self._axes[record["key"]] = from_tree(Output, record["axis"])
            case "result":
                self._apply_result(record)
            case "forget":
                for run_id in record["ids"]:
                    self.finished.pop(run_id, None)

    def _apply_result(self, record: Record) -> None:
        try:
            run = self.asked[record["id"]]
            outputs = {
                name: replace(self._axes[key], values=values)
                for name, key, values in record["outputs"]
            }
        except KeyError:
            return  # A record that this one builds on was damaged, so the run is made again.
        self.finished[run.id] = replace(
            run, outputs=outputs or None, reason=record["reason"], seconds=record["seconds"]
        )
