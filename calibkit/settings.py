"""What the tables of a study file have in common."""

from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, BaseModel, ConfigDict, ValidationInfo


class Section(BaseModel):
    """One table of a study file. Validators raise ValueError; the reader adds file and key."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)


def study_folder(info: ValidationInfo) -> Path:
    """The folder of the study file being read; the working folder for settings made in code."""
    return Path((info.context or {}).get("folder", Path.cwd()))


def _existing(path: Path, info: ValidationInfo) -> Path:
    found = (study_folder(info) / path.expanduser()).resolve()
    if not found.exists():
        raise ValueError(f"{found} does not exist; paths are relative to the study file")
    return found


InputPath = Annotated[Path, AfterValidator(_existing)]
"""A path that must exist, made absolute."""
