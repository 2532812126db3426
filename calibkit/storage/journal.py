"""Append-only files of records, which a kill or a full disk can shorten but not spoil.

A record is one line: a CRC-32 and a JSON object, with arrays in base 64. Each line starts with
its own line break, so a torn one spoils no later record and nothing ever needs repair.
"""

import base64
import json
import os
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from calibkit.errors import InputError

FORMAT_VERSION = 1
Record = dict[str, Any]

# A write survives the death of the process. Surviving that of the machine takes a sync, which
# is worth its milliseconds once this many seconds of work depend on it.
_SECONDS_AT_RISK = 10.0


class Journal:
    """One writer, any number of readers. With no path, records are dropped."""

    def __init__(self, path: Path | None) -> None:
        self.path = path and path.absolute()
        self._seconds_unsynced = 0.0

    def append(self, records: Iterable[Record], seconds: float = np.inf) -> None:
        """Add records that would take `seconds` of work to make again."""
        if self.path is None:
            return
        with self.path.open("ab") as file:
            if not file.tell():
                file.write(_line({"format_version": FORMAT_VERSION}))
            file.write(b"".join(map(_line, records)))
            self._seconds_unsynced += seconds
            if self._seconds_unsynced > _SECONDS_AT_RISK:
                file.flush()
                os.fsync(file.fileno())
                self._seconds_unsynced = 0.0

    def __iter__(self) -> Iterator[Record]:
        """The records that are whole, oldest first."""
        if self.path is None or not self.path.exists():
            return
        with self.path.open("rb") as file:
            for line in file:
                checksum, _, text = line.rstrip().partition(b" ")
                if checksum != _checksum(text):
                    continue
                record = json.loads(text, object_hook=_decode)
                if "format_version" not in record:
                    yield record
                elif record["format_version"] > FORMAT_VERSION:
                    raise InputError(
                        f"{self.path} was written by a newer calibkit; upgrade to open it"
                    )


def _checksum(text: bytes) -> bytes:
    return b"%08x" % zlib.crc32(text)


def _line(record: Record) -> bytes:
    text = json.dumps(record, default=_encode, separators=(",", ":")).encode()
    return b"\n" + _checksum(text) + b" " + text


def _encode(array: np.ndarray) -> Record:
    content = base64.b64encode(array.tobytes()).decode()
    return {"$array": content, "dtype": array.dtype.str, "shape": array.shape}


def _decode(node: Record) -> Any:
    if "$array" not in node:
        return node
    content = bytearray(base64.b64decode(node["$array"]))
    return np.frombuffer(content, node["dtype"]).reshape(node["shape"])
