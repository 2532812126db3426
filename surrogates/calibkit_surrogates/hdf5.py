"""Nested dicts of arrays as HDF5 files, written whole or not at all, with no pickles."""

import io
import json
import os
import uuid
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import h5py
import numpy as np


def write_atomically(path: Path, content: bytes) -> None:
    """Replace `path`, so that a kill or a full disk leaves the old file or the new one."""
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex}.partial")
    try:
        with partial.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
    if os.name == "posix":
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


def write_tree(path: Path, tree: Mapping[str, Any]) -> None:
    """Store dicts and lists of numeric arrays, numbers, text and None.

    Arrays become datasets named after their place in the tree. The dataset `tree` holds the
    rest as JSON. The file is built in memory, since HDF5 survives neither a kill nor a full disk.
    """
    buffer = io.BytesIO()
    with h5py.File(buffer, "w") as file:
        file["tree"] = json.dumps(_store_arrays(tree, file, "arrays"))
    write_atomically(path, buffer.getvalue())


def read_tree(path: Path) -> dict[str, Any]:
    """The tree that `write_tree` stored, with lists for tuples. Takes no file lock."""
    with path.open("rb") as raw, h5py.File(raw, "r") as file:

        def restore(node: dict[str, Any]) -> Any:
            return file[node["$array"]][...] if node.keys() == {"$array"} else node

        return json.loads(file["tree"][()], object_hook=restore)


def _store_arrays(node: Any, file: h5py.File, place: str) -> Any:
    if isinstance(node, np.ndarray):
        file[place] = node
        return {"$array": place}
    if isinstance(node, Mapping):
        # Keys can be users' text, which need not be a valid HDF5 name.
        return {
            key: _store_arrays(value, file, f"{place}/{key if key.isidentifier() else position}")
            for position, (key, value) in enumerate(node.items())
        }
    if isinstance(node, list | tuple):
        return [_store_arrays(value, file, f"{place}/{i}") for i, value in enumerate(node)]
    return node.item() if isinstance(node, np.generic) else node
