"""The files that a model's runs depend on, so that a change to one retires those runs."""

import os
from collections.abc import Iterable
from pathlib import Path

from calibkit.records import fingerprint
from calibkit.storage.journal import Journal, Record


class Watchlist:
    """Files with their hashes. They are sought relative to `base` first, so studies can move."""

    def __init__(self, path: Path, base: Path) -> None:
        self._journal = Journal(path)
        self._base = base
        self._files: dict[Path, Record] = {}
        for record in self._journal:
            self._apply(record)

    def add(self, paths: Iterable[Path]) -> None:
        for path in sorted(set(paths) - self._files.keys()):
            self._write(path, {"stamp": _stamp(path), "hash": _hash(path)})

    def remove(self, paths: Iterable[Path]) -> None:
        for path in sorted(set(paths) & self._files.keys()):
            self._write(path, {})

    def changed(self) -> dict[Path, str]:
        """The files whose contents differ now, with their new hashes."""
        found = {}
        for path, record in self._files.items():
            # Forcing files can be huge: hash only those whose size or date differs.
            if (stamp := _stamp(path)) == record["stamp"]:
                continue
            if (digest := _hash(path)) == record["hash"]:
                record["stamp"] = stamp
            else:
                found[path] = digest
        return found

    def _write(self, path: Path, state: Record) -> None:
        record = {"relative": os.path.relpath(path, self._base), "absolute": str(path), **state}
        self._journal.append([record])
        self._apply(record)

    def _apply(self, record: Record) -> None:
        moved = (self._base / record["relative"]).resolve()
        path = moved if moved.exists() else Path(record["absolute"])
        if "hash" in record:
            self._files[path] = record
        else:
            self._files.pop(path, None)


def _stamp(path: Path) -> list[int]:
    if not path.is_file():
        return []
    stat = path.stat()
    return [stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns]


def _hash(path: Path) -> str:
    return fingerprint(path) if path.is_file() else "missing"
