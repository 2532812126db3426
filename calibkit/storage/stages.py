"""Stage files: one result, with a format version and a hash of the inputs that it came from."""

import logging
from pathlib import Path
from typing import Any, TypeVar

from calibkit.errors import InputError
from calibkit.storage.records import from_tree, to_tree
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
