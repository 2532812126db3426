"""The small study that `calibkit init` writes."""

from importlib.resources import files
from pathlib import Path

from calibkit.errors import InputError

_FILES = ("study.toml", "model.py", "observations.csv")


def write_starter(folder: Path) -> Path:
    """Copy the starter into `folder`, and give the path of its study file."""
    for name in _FILES:
        if (folder / name).exists():
            raise InputError(f"{folder / name} exists already; choose another folder")
    folder.mkdir(parents=True, exist_ok=True)
    for name in _FILES:
        (folder / name).write_bytes(files(__name__).joinpath(name).read_bytes())
    return folder / _FILES[0]
