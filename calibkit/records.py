"""Frozen dataclasses of arrays to plain trees and back, guided by their type annotations."""

import dataclasses
import hashlib
import types
import typing
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np


def to_tree(value: Any) -> Any:
    if dataclasses.is_dataclass(value):
        return {f.name: to_tree(getattr(value, f.name)) for f in dataclasses.fields(value)}
    if isinstance(value, Mapping):
        return {key: to_tree(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [to_tree(item) for item in value]
    return value


def from_tree(kind: Any, tree: Any) -> Any:
    """Rebuild a value of type `kind`. The file names no class, so it can start no code."""
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if tree is None:
        return None
    if origin in (types.UnionType, typing.Union):
        return from_tree(arguments[0], tree)
    if isinstance(kind, type) and dataclasses.is_dataclass(kind):
        hints = typing.get_type_hints(kind)
        return kind(**{name: from_tree(hints[name], item) for name, item in tree.items()})
    if origin in (tuple, list):
        return origin(from_tree(arguments[0], item) for item in tree)
    if origin is dict:
        return {key: from_tree(arguments[1], item) for key, item in tree.items()}
    return tree


def fingerprint(*inputs: Any) -> str:
    """A hash of values, arrays, dataclasses and the contents of files."""
    digest = hashlib.sha256()

    def add(node: Any) -> None:
        if isinstance(node, np.ndarray):
            digest.update(f"{node.dtype}{node.shape}".encode() + node.tobytes())
        elif isinstance(node, Path):
            with node.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
        elif isinstance(node, dict | list):
            digest.update(f"[{len(node)}".encode())
            for item in map(list, sorted(node.items())) if isinstance(node, dict) else node:
                add(item)
        elif isinstance(node, np.generic):
            add(node.item())  # as it comes back from a stage file
        else:
            digest.update(f"{node!r},".encode())

    add(to_tree(inputs))
    return digest.hexdigest()
