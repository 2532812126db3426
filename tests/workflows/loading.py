"""The case studies' scripts, loaded without leaving their common names among the modules."""

import runpy
from pathlib import Path
from types import SimpleNamespace

WORKFLOWS = Path(__file__).resolve().parents[2] / "workflows"


def load(script):
    return SimpleNamespace(**runpy.run_path(str(WORKFLOWS / script)))
