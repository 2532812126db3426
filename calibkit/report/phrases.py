"""Numbers and lists as a reader would write them."""

import math
from collections.abc import Sequence

import numpy as np

MISSING = "–"


def number(value: float, precision: float | None = None, scientific: bool = False) -> str:
    """Three significant digits, or more where they are needed to resolve `precision`."""
    if not math.isfinite(value):
        return MISSING
    if value == 0:
        return "0"
    magnitude = math.floor(math.log10(abs(float(f"{value:.2e}"))))
    digits = 3
    if precision and math.isfinite(precision):
        digits = min(max(digits, magnitude - math.floor(math.log10(precision)) + 1), 15)
    if -3 <= magnitude < 6 and not scientific:
        return f"{value:.{max(digits - 1 - magnitude, 0)}f}"
    return np.format_float_scientific(value, digits - 1, unique=False, exp_digits=1).replace(
        "+", ""
    )


def estimate(quantiles: Sequence[float]) -> tuple[str, str]:
    """The median and the interval, from the lower, middle and upper quantiles."""
    precision = (quantiles[2] - quantiles[0]) / 10
    scientific = any("e" in number(q) for q in quantiles[::2]) and quantiles[0] * quantiles[2] > 0
    low, median, high = (number(q, precision, scientific) for q in quantiles)
    return median, f"{low} to {high}"


def percent(share: float) -> str:
    if not math.isfinite(share):
        return MISSING
    return "<1%" if 0 < share < 0.005 else f"{share:.0%}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + "s" * (count != 1)


def listed(names: Sequence[str], limit: int = 8) -> str:
    if len(names) > limit:
        names = [*names[: limit - 1], f"{len(names) - limit + 1} more"]
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def with_units(label: str, units: str) -> str:
    return f"{label} ({units})" if units else label


def sentence(text: str) -> str:
    """With a full stop. The first letter stays as it is, since it may begin a user's name."""
    return text if text.endswith((".", "?", "!")) else text + "."
