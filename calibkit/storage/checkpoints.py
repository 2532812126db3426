"""The sampler's checkpoints, and a journal of the evaluations made since the last one."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from calibkit.arrays import Floats, Ints
from calibkit.errors import InputError
from calibkit.storage.journal import Journal
from calibkit_surrogates.hdf5 import read_tree, write_tree

FORMAT_VERSION = 1
logger = logging.getLogger(__name__)


class Evaluation(NamedTuple):
    point_hash: int
    value: float
    reason: str
    """Why the evaluation failed, if it did."""


class Checkpoints:
    """The newest checkpoint and the one before it, each with its journal."""

    def __init__(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        self.path = path = path.absolute()
        self._previous = path.with_name(f"{path.name}.previous")
        self._journals = [p.with_name(f"{p.name}.jsonl") for p in (path, self._previous)]
        self._journal = Journal(self._journals[0])
        self._unclaimed: dict[int, Evaluation] = {}

    def load(self) -> dict[str, Any] | None:
        """The newest tree that is whole, if any. The evaluations since then can be recalled."""
        for path, journal in zip((self.path, self._previous), self._journals, strict=True):
            for record in Journal(journal):
                columns = (record[name].tolist() for name in ("ids", "hashes", "values"))
                for number, *fields in zip(*columns, record["reasons"], strict=True):
                    self._unclaimed[number] = Evaluation(*fields)
            if (tree := self._read(path)) is not None:
                return tree
        self._unclaimed.clear()
        return None

    def save(self, tree: dict[str, Any]) -> None:
        """At every step of this, `load` would find all that is known."""
        if self.path.exists():
            self.path.replace(self._previous)
        write_tree(self.path, {"format_version": FORMAT_VERSION, "checkpoint": tree})
        if self._journals[0].exists():
            self._journals[0].replace(self._journals[1])
        if self._unclaimed:
            hashes, values, reasons = zip(*self._unclaimed.values(), strict=True)
            ids = np.array(list(self._unclaimed))
            self._append(ids, np.array(hashes, np.uint64), np.array(values), reasons, np.inf)

    def record(
        self, ids: Ints, points: Floats, values: Floats, reasons: Sequence[str], seconds: float
    ) -> None:
        self._append(ids, _hashes(points), values, reasons, seconds)

    def recall(self, ids: Ints, points: Floats) -> dict[int, Evaluation]:
        """The journal's evaluations of these points, by row.

        The points are compared since another machine's rounding can lead the chains elsewhere.
        """
        if not self._unclaimed:
            return {}
        found = [self._unclaimed.pop(number, None) for number in ids.tolist()]
        pairs = enumerate(zip(found, _hashes(points).tolist(), strict=True))
        return {row: entry for row, (entry, own) in pairs if entry and entry.point_hash == own}

    def _append(
        self, ids: Ints, hashes: np.ndarray, values: Floats, reasons: Sequence[str], seconds: float
    ) -> None:
        record = {"ids": ids, "hashes": hashes, "values": values, "reasons": reasons}
        self._journal.append([record], seconds)

    def _read(self, path: Path) -> dict[str, Any] | None:
        if not path.exists():
            return None
        try:
            tree = read_tree(path)
        except (OSError, KeyError, ValueError) as error:
            if path == self.path and not self._previous.exists():
                raise InputError(
                    f"{path} is not a checkpoint; delete it or choose another"
                ) from None
            logger.warning("%s is damaged (%s); going back to an earlier state", path, error)
            path.unlink()
            return None
        if "checkpoint" not in tree:
            raise InputError(f"{path} is not a checkpoint; choose another file")
        if tree["format_version"] > FORMAT_VERSION:
            raise InputError(f"{path} was written by a newer calibkit; upgrade to open it")
        return tree["checkpoint"]


def _hashes(points: Floats) -> np.ndarray:
    bits = np.ascontiguousarray(points).view(np.uint64)
    return bits @ np.arange(1, 2 * points.shape[1], 2, dtype=np.uint64)
