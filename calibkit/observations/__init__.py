"""Reading observations and model outputs, and matching the two."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from calibkit.observations.alignment import Alignment, align
    from calibkit.observations.conversion import as_outputs
    from calibkit.observations.files import read_output, read_table
    from calibkit.observations.observed import Observed, observe_values
    from calibkit.observations.reading import read_observations

# Names load on first use: pandas is slow to import, and studies of plain arrays do not need it.
_HOMES = {
    "Alignment": "alignment",
    "align": "alignment",
    "as_outputs": "conversion",
    "read_output": "files",
    "read_table": "files",
    "Observed": "observed",
    "observe_values": "observed",
    "read_observations": "reading",
}
__all__ = [
    "Alignment",
    "Observed",
    "align",
    "as_outputs",
    "observe_values",
    "read_observations",
    "read_output",
    "read_table",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
