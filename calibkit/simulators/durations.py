"""Lengths of time as people write them: 90, "45m", "1h30m", "02:00:00" or Slurm's "1-12:00:00"."""

import re
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

_UNITS = {"d": 86400, "h": 3600, "min": 60, "ms": 1e-3, "m": 60, "s": 1}
_TERM = rf"(\d+\.?\d*|\.\d+)\s*({'|'.join(_UNITS)})\s*"


def _to_seconds(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    text = value.strip().lower()
    if re.fullmatch(f"({_TERM})+", text):
        return sum(float(number) * _UNITS[unit] for number, unit in re.findall(_TERM, text))
    if clock := re.fullmatch(r"(?:(\d+)-)?(\d+):(\d\d):(\d\d)", text):
        return sum(int(n) * _UNITS[unit] for n, unit in zip(clock.groups("0"), "dhms", strict=True))
    raise ValueError(f'{value!r} is not a length of time; write "90s", "45m", "3h" or "02:30:00"')


Duration = Annotated[float, BeforeValidator(_to_seconds), Field(gt=0, lt=1e8)]
"""Seconds."""
