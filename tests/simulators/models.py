"""Small models on disk, built as a study file's [model] table would be."""

from pathlib import Path
from textwrap import dedent

from calibkit.parameters import ParameterSpace
from calibkit.simulators.build import build_simulator
from calibkit.simulators.settings import ModelSettings

SPACE = ParameterSpace({"a": (0, 10), "b": (0, 10)})


def write(path, text):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(dedent(text).lstrip("\n"))
    if text.lstrip().startswith("#!"):
        path.chmod(0o755)
    return path


def build(space=SPACE, folder="study", **table):
    settings = ModelSettings.model_validate(table, context={"folder": Path(folder).resolve()})
    return build_simulator(settings, space)


def shell_model(before="", folder="study", **table):
    """Returns a and b, after the shell lines `before`. Each run adds a line to calls.log."""
    write(f"{folder}/values.tpl", "a={{a}}\nb={{b}}\n")
    write(
        f"{folder}/model.sh",
        f'#!/bin/sh\n. ./values\necho "$a $b" >> "{Path.cwd()}/calls.log"\n{before}\n'
        "printf 'y,z\\n%s,1\\n%s,2\\n' $a $b > out.csv\n",
    )
    defaults = {
        "command": ["./model.sh"],
        "templates": {"values": "values.tpl"},
        "output": {"file": "out.csv", "column": "y"},
    }
    return build(folder=folder, **defaults | table)


def values(outputs):
    (output,) = outputs.values()
    return output.values.tolist()
