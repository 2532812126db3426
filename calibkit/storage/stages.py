"""Stage files: one result, with a format version and a hash of the inputs that it came from."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from calibkit.errors import InputError
from calibkit.records import from_tree, to_tree
from calibkit_surrogates.hdf5 import read_tree, write_tree

FORMAT_VERSION = 1
T = TypeVar("T")
logger = logging.getLogger(__name__)


def write_stage(path: Path, inputs: str, result: Any) -> None:
    tree = {"format_version": FORMAT_VERSION, "inputs": inputs, "result": to_tree(result)}
    write_tree(path, tree)


def read_stage(path: Path, kind: type[T], inputs: str | None = None) -> T | None:
    """The stored result; None if it is missing, damaged, or from other `inputs`."""
    if not path.exists():
        return None
    try:
        tree = read_tree(path)
    except (OSError, KeyError, ValueError) as error:
        logger.warning("%s is damaged and will not be used (%s)", path, error)
        return None
    if tree["format_version"] > FORMAT_VERSION:
        raise InputError(f"{path} was written by a newer calibkit; upgrade to open it")
    if inputs is not None and tree["inputs"] != inputs:
        return None
    return from_tree(kind, tree["result"])


@dataclass(frozen=True)
class StageFolder:
    """The stage files of one calibration. Without a `folder`, nothing is kept."""

    folder: Path | None
    reuse: bool = True

    def load(self, name: str, kind: type[T], inputs: str | None) -> T | None:
        if self.folder is None or not self.reuse:
            return None
        return read_stage(self.folder / f"{name}.h5", kind, inputs)

    def save(self, name: str, inputs: str, result: Any) -> None:
        if self.folder is not None:
            write_stage(self.folder / f"{name}.h5", inputs, result)

    def cached(self, name: str, kind: type[T], inputs: str, compute: Callable[[], T]) -> T:
        """The stored result for these inputs, computed and stored first if there is none."""
        if (result := self.load(name, kind, inputs)) is None:
            self.save(name, inputs, result := compute())
        return result
