"""Reading observations and model outputs, and matching the two."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from calibkit.observations.alignment import Alignment, align  # noqa: F401
    from calibkit.observations.conversion import as_outputs  # noqa: F401
    from calibkit.observations.files import read_output, read_table  # noqa: F401
    from calibkit.observations.observed import Observed, observe_values  # noqa: F401
    from calibkit.observations.reading import read_observations  # noqa: F401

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
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
