"""Whether two spellings name the same units. Nothing is converted."""

import re
from collections import Counter
from collections.abc import Sequence

_SUPERSCRIPTS = str.maketrans("⁻⁰¹²³⁴µμ−", "-01234uu-")
_FACTOR = re.compile(r"(/)?\s*(?:\(([^()]*)\)|([a-z%°]+|1[0e][\d+-]*)(-?\d+)?)", re.IGNORECASE)
_SPELLINGS = {
    "m": "meter metre",
    "mm": "millimeter millimetre",
    "s": "sec second",
    "h": "hr hour",
    "d": "day",
    "yr": "y year a",
    "w": "watt",
    "k": "kelvin",
    "l": "liter litre",
    "degc": "°c celsius degreec degreesc degreecelsius degreescelsius c",
    "%": "percent pct",
    "hpa": "mb mbar millibar",
}
_SYMBOLS = {word: symbol for symbol, words in _SPELLINGS.items() for word in words.split()}
_UNKNOWN = {"", "-", "1", "unitless", "dimensionless", "none", "unknown", "fraction"}


def _powers(units: str) -> Counter[str]:
    powers: Counter[str] = Counter()
    for divided, group, word, power in _FACTOR.findall(units):
        if group:
            factors = _powers(group)
        else:
            # Case tells milli from mega, and little else.
            word = word if re.fullmatch("[mM](W|J|Pa|g)", word) else word.lower()
            singular = word.removesuffix("s") if len(word) > 3 else word
            factors = Counter({_SYMBOLS.get(word, _SYMBOLS.get(singular, word)): int(power or 1)})
        (powers.subtract if divided else powers.update)(factors)
    return powers


def _canonical(units: str) -> dict[str, int]:
    plain = re.sub(r"\*\*|[\^{}]|H2O", "", units.translate(_SUPERSCRIPTS)).replace(" per ", "/")
    powers = _powers(re.sub(r"(?i)(deg\w*?|°)[ _]+(?=c)", r"\1", plain))
    # A millimetre of water is a kilogram on a square metre.
    depth = powers.pop("mm", 0)
    powers.update({"kg": depth, "m": -2 * depth})
    return {symbol: power for symbol, power in powers.items() if power}


def units_conflict(first: str, second: str) -> bool:
    """Whether both are stated, and differ."""
    stated = not {first.strip().lower(), second.strip().lower()} & _UNKNOWN
    return stated and _canonical(first) != _canonical(second)


def looks_like_units(row: Sequence[str]) -> bool:
    """Whether a row of a table states units."""
    cells = [cell.lower() for cell in row if cell]
    marked = [
        cell in _SPELLINGS
        or re.fullmatch(r"[(\[].*[)\]]|°.*|deg.*|[yd]{2,4}\W?mm.*|\w+ ?(/|\^|-(?=\d)).{1,8}", cell)
        for cell in cells
        if not cell[0].isdigit()
    ]
    return len(marked) == len(cells) and 2 * sum(map(bool, marked)) >= len(cells) > 0
