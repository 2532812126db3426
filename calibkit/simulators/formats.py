"""Numbers as text for a model's input files: exact by default, or in a Fortran or Python format."""

import re
from collections.abc import Callable
from functools import partial

from calibkit.errors import InputError

_FORTRAN = re.compile(r"(?i)(ES|[DEFI])(\d+)(?:\.(\d+))?(?:E([1-9]))?")
_PYTHON = re.compile(r"[<>]?[-+ ]?0?(\d*)(\.\d+)?[eEfgG]")
Formatter = Callable[[float], str]


class FieldOverflowError(ValueError):
    """A number does not fit its field, where Fortran would write asterisks."""


def formatter(spec: str) -> Formatter:
    """The function for a format: "", "D", "I", "F8.3", "E15.7", "D16.8", "ES12.4E3" or ".6e"."""
    if not spec:
        return repr
    if spec in "Dd":
        return _exact_double
    if spec in "Ii":
        return _integer
    if python := _PYTHON.fullmatch(spec):
        return partial(_in_field, f"{{:{spec}}}".format, int(python[1] or 0), spec)
    fortran = _FORTRAN.fullmatch(spec)
    if not fortran or (fortran[1] in "Ii") != (fortran[3] is None):
        raise InputError(
            f"{spec!r} is not a format; use D, I, F8.3, E15.7, D16.8, ES12.4, I5 or Python's .6e"
        )
    kind, width, digits = fortran[1].upper(), int(fortran[2]), int(fortran[3] or 0)
    if kind in ("D", "E") and not digits:
        raise InputError(f"{spec!r} leaves no digits; give some after the point")
    write: Formatter = _integer
    if kind == "F":
        write = f"{{:#.{digits}f}}".format
    elif kind != "I":
        write = partial(_scientific, kind, digits, int(fortran[4] or 0))
    return partial(_in_field, write, width, spec)


def read_back(text: str) -> float:
    """The number that Fortran reads from what a formatter wrote."""
    return float(re.sub(r"[dD]|(?<=[\d.])(?=[-+])", "e", text, count=1))


def _integer(value: float) -> str:
    return str(round(value))


def _exact_double(value: float) -> str:
    mantissa, _, exponent = repr(value).partition("e")
    return f"{mantissa}D{int(exponent or 0)}"


def _scientific(kind: str, digits: int, exponent_digits: int, value: float) -> str:
    if kind == "ES":
        mantissa, power = f"{value:#.{digits}e}".split("e")
        exponent = int(power)
    else:
        mantissa, power = f"{value:#.{digits - 1}e}".split("e")
        mantissa = re.sub(r"(\d)\.", r"0.\1", mantissa)
        exponent = int(power) + (value != 0)
    if exponent_digits and abs(exponent) >= 10**exponent_digits:
        raise FieldOverflowError(f"the exponent of {value!r} has over {exponent_digits} digits")
    # Fortran gives up the letter to make room for a third digit.
    letter = kind[0] if exponent_digits or abs(exponent) < 100 else ""
    return f"{mantissa}{letter}{exponent:+0{(exponent_digits or 2) + 1}d}"


def _in_field(write: Formatter, width: int, spec: str, value: float) -> str:
    text = write(value)
    if width and len(text) > width:
        text = re.sub(r"^(-?)0\.(?=\d)", r"\1.", text)
    if width and len(text) > width:
        raise FieldOverflowError(f"{value!r} does not fit the format {spec}")
    return text.rjust(width)
