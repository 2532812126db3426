"""Finding the files that a model depends on without being told."""

import importlib.util
import os
import re
import sys
import sysconfig
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

_LIBRARY_FOLDERS = {"site-packages", "dist-packages", "__pycache__", ".cache", ".config"}
_SCRIPT_SUFFIXES = {".sh", ".bash", ".csh", ".py", ".R", ".r", ".jl", ".m", ".pl"}
_watch = threading.local()


def is_users_file(path: Path, base: Path) -> bool:
    """Whether `path` is a file of the model's, and not of the system or an installed library."""
    inside = path.is_relative_to(base)
    if _LIBRARY_FOLDERS.intersection((path.relative_to(base) if inside else path).parts):
        return False
    foreign = [Path(__file__).resolve().parents[1], Path(sysconfig.get_path("stdlib")).resolve()]
    if not inside:
        foreign += map(Path, ["/proc", "/sys", "/dev", "/etc", "/usr", "/bin", "/lib"])
        foreign += [Path(sys.prefix).resolve(), Path(sys.base_prefix).resolve()]
    if "calibkit_surrogates" in path.parts or any(map(path.is_relative_to, foreign)):
        return False
    return os.path.isfile(path)  # noqa: PTH113 (which takes names that are too long)


@contextmanager
def noting_reads(found: set[Path], base: Path) -> Iterator[None]:
    """Add to `found` the user's files that this thread imports, starts, or reads and leaves alone.

    Python's audit events tell; files that compiled code opens by itself are not seen.
    """
    _listen()
    read, written = set[str](), set[str]()
    _watch.read, _watch.written = read, written
    try:
        yield
    finally:
        _watch.read = None
        for name in read - written:
            with suppress(ValueError, OSError):
                source = importlib.util.source_from_cache(name) if name.endswith(".pyc") else name
                if is_users_file(path := Path(source).resolve(), base):
                    found.add(path)


@cache
def _listen() -> None:
    sys.addaudithook(_on_event)


def _on_event(event: str, arguments: tuple[Any, ...]) -> None:
    if getattr(_watch, "read", None) is None:
        return
    target, folder = _watch.read, None
    match event, arguments:
        case "open", (name, _, flags):
            names = [name]
            if flags & (os.O_WRONLY | os.O_RDWR):
                target = _watch.written
        case ("import", (_, name, *_)) | ("ctypes.dlopen", (name,)):
            names = [name]
        case "subprocess.Popen", (_, list() as names, folder, _):
            pass
        case _:
            return
    for name in names:
        if isinstance(name, str | os.PathLike):
            target.add(str(Path(os.fsdecode(folder or "."), os.fsdecode(name)).absolute()))


def is_script(path: Path) -> bool:
    with path.open("rb") as file:
        return path.suffix in _SCRIPT_SUFFIXES or file.read(2) == b"#!"


def files_mentioned(text: str, folder: Path | None, base: Path) -> set[Path]:
    """The user's files that a script or namelist names: by absolute path, or within `folder`."""
    # Comments and the targets of redirections name no inputs.
    text = re.sub(r"(?m)(^|\s)[#!].*|>\s*\S+", " ", text)
    quoted = [word for pair in re.findall(r"'([^'\n]+)'|\"([^\"\n]+)\"", text) for word in pair]
    candidates = set()
    for word in {*quoted, *re.findall(r"[\w./+@-]+", text)}:
        if word.startswith("/"):
            candidates.add(word)
        if folder is not None and (name := word.lstrip("/")):
            candidates |= {f"{folder}/{name}", f"{folder}/{name.replace('.', '/')}.py"}
    existing = (Path(name).resolve() for name in candidates if os.path.isfile(name))  # noqa: PTH113
    return {path for path in existing if is_users_file(path, base)}


def with_files_of_scripts(paths: Iterable[Path], base: Path) -> set[Path]:
    """These files, those that the scripts among them name, and so on."""
    found, waiting = set(), list(paths)
    while waiting:
        if (path := waiting.pop()) not in found:
            found.add(path)
            if os.access(path, os.R_OK) and is_script(path):
                waiting += files_mentioned(path.read_text("utf-8", "replace"), path.parent, base)
    return found
