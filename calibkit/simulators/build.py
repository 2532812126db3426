"""From the [model] table to a simulator."""

from calibkit.errors import InputError
from calibkit.parameters import ParameterSpace
from calibkit.simulators.base import Simulator
from calibkit.simulators.command import CommandSimulator
from calibkit.simulators.python import FileSimulator
from calibkit.simulators.settings import ModelSettings


def build_simulator(settings: ModelSettings, space: ParameterSpace) -> Simulator:
    """Raises InputError for whatever can be found wrong without a run."""
    if settings.command:
        return CommandSimulator(settings, space)
    if not settings.python:
        raise InputError("an ensemble cannot be run; give model.python or model.command")
    keywords = {**settings.options, **settings.inputs}
    simulator = FileSimulator(settings.python, keywords, space, settings.folder, settings.timeout)
    simulator.ignored = settings.ignore
    return simulator
