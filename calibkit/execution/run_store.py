"""Where the runs of one version of a model are kept, and the guard against stale ones.

runs/<setup>/files.jsonl            what the runs depend on
runs/<setup>/ledger-<outputs>.jsonl  results, for each choice of what is read from a run
runs/<setup>/run-<hash>/            the folder of one run
"""

import hashlib
import logging
import math
import time
from collections.abc import Iterable, Mapping
from pathlib import Path

from calibkit.arrays import Floats
from calibkit.errors import InputError
from calibkit.records import fingerprint
from calibkit.series import Outputs
from calibkit.simulators import folders
from calibkit.simulators.base import Simulator
from calibkit.storage.ledger import Ledger
from calibkit.storage.watchlist import Watchlist

logger = logging.getLogger(__name__)
LEDGERS = "runs/*/ledger-*.jsonl"


class RunStore:
    """With no `folder`, runs are kept in memory and the model is not hashed."""

    def __init__(self, simulator: Simulator, folder: Path | None) -> None:
        self.simulator = simulator
        self.home: Path | None = None
        self._setup = ""
        self._watchlist: Watchlist | None = None
        self._asked_at = math.inf
        if folder is None:
            self.ledger = Ledger(None)
            return
        # Changed files lead on to a new setup, so undoing the change finds the old runs again.
        self._setup, changed = simulator.setup, dict[Path, str]()
        while True:
            self.home = folder.resolve() / "runs" / self._setup[:12]
            self._watchlist = Watchlist(self.home / "files.jsonl", simulator.base)
            if not (newly := self._changed()):
                break
            changed |= newly
            self._disown_runs_since(newly)
            self._setup = fingerprint(self._setup, sorted((p.name, h) for p, h in newly.items()))
        if changed and not self.home.exists():
            logger.warning(
                "%s changed, so earlier runs are set aside; if that does not affect the model, "
                "list it in model.ignore",
                ", ".join(map(str, changed)),
            )
        self.home.mkdir(parents=True, exist_ok=True)
        path = self.home / f"ledger-{simulator.fingerprint[:12]}.jsonl"
        path.touch()  # `status` shows the newest.
        self.ledger = Ledger(path)
        self._path = path
        self._watchlist.add(
            changed.keys() | (set() if self.ledger.asked else simulator.files_named())
        )

    @property
    def fingerprint(self) -> str:
        return fingerprint(self._setup, self.simulator.fingerprint)

    def run_id(self, x: Floats) -> str:
        return "run-" + hashlib.sha256(self._setup.encode() + x.tobytes()).hexdigest()[:16]

    def folder_of(self, run_id: str) -> Path | None:
        return self.home and self.home / run_id

    def ask(self, points: Mapping[str, Floats], purpose: str) -> None:
        self.ledger.ask(points, purpose)
        if self.home:
            self._asked_at = self._path.stat().st_mtime  # by the file system's clock

    def finish(
        self,
        run_id: str,
        outputs: Outputs | None,
        reason: str,
        seconds: float,
        files_read: Iterable[Path] = (),
    ) -> None:
        folder = self.folder_of(run_id)
        if folder and outputs is None:
            folders.check_space(folder.parent)
        if folder and (ending := folders.read_ending(folder)):
            seconds = ending.seconds  # the command's alone, and right for a run that was read again
        self._watch(files_read)
        self.ledger.finish(run_id, outputs, reason, seconds)
        if folder and outputs:
            self.simulator.tidy(folder)

    def forget_failures(self) -> None:
        for run in self.ledger.finished.values():
            if run.outputs is None and (folder := self.folder_of(run.id)):
                (folder / folders.ENDING).unlink(missing_ok=True)
        self.ledger.forget_failures()

    def _watch(self, files_read: Iterable[Path]) -> None:
        if self._watchlist is None:
            return
        changed = self._changed()
        if changed and not any(run.outputs for run in self.ledger.finished.values()):
            # What changes during the first runs is the model's own doing, as a log is.
            self._watchlist.remove(filter(self._is_fresh, changed))
            changed = self._changed()
        if changed:
            self._disown_runs_since(changed)
            raise InputError(
                f"{next(iter(changed))} changed while the model was running, and runs from before "
                "and after must not mix; restore it to go on, repeat the command to start afresh, "
                "or list it in model.ignore"
            )
        self._watchlist.add(path for path in files_read if not self._is_fresh(path))

    def _disown_runs_since(self, changed: Iterable[Path]) -> None:
        """Folders of runs that may have met the changed files must never be read back."""
        assert self.home is not None
        since = min((path.stat().st_ctime for path in changed if path.exists()), default=math.inf)
        for ending in self.home.glob(f"run-*/{folders.ENDING}"):
            if ending.stat().st_mtime >= since:
                ending.unlink()

    def _changed(self) -> dict[Path, str]:
        assert self._watchlist is not None
        changed = self._watchlist.changed()
        return {path: changed[path] for path in self.simulator.without_ignored(changed)}

    def _is_fresh(self, path: Path) -> bool:
        """Whether a file is gone or was written since the runs were asked for."""
        return not path.exists() or self._asked_at <= path.stat().st_mtime < time.time() + 3600
