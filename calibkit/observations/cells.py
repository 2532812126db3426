"""Numbers as spreadsheets and Fortran programs write them."""

import re
from collections.abc import Iterable

from calibkit.errors import InputError

MISSING_WORDS = frozenset(
    {"", "na", "n/a", "n.a.", "nan", "+nan", "-nan", "null", "none", "missing", "nd", "n.d."}
    | {"-", "--", "---", ".", "–", "—", "<na>", "#n/a", "#na", "#div/0!", "#value!", "#num!"}
)
# Fortran writes D for E, and drops the letter when the exponent has three digits.
_EXPONENT = r"(?:[edq]([+-]?\d+)|(?<=\d)([+-]\d{3}))?"
_GROUPED = r"[1-9]\d{{0,2}}(?:[{marks} '’\u00a0\u202f]\d{{3}})+"
_NUMBER = {
    decimal: re.compile(
        rf"([+-]?(?:(?:{_GROUPED.format(marks=group)}|\d+)(?:[{decimal}]\d*)?|[{decimal}]\d+))"
        + _EXPONENT
    )
    for decimal, group in (".,", ",.")
}
_INFINITY = re.compile(r"[+-]?inf(inity)?")


def tidy(cell: str) -> str:
    """A cell in lower case, without padding or the mark by which a spreadsheet keeps it as text."""
    return cell.strip().lstrip("'").lower().replace("−", "-")


def parse_number(cell: str, decimal: str) -> float | None:
    """A tidy cell's number, if it is one with this decimal mark."""
    found = _NUMBER[decimal].fullmatch(cell)
    # Without a decimal mark, 10-100 is a range and not a Fortran number.
    if found is None or (found[3] and decimal not in cell):
        return float(cell) if _INFINITY.fullmatch(cell) else None
    digits = re.sub(rf"[^\d{decimal}+-]", "", found[1]).replace(",", ".")
    return float(f"{digits}e{found[2] or found[3] or 0}")


def is_number(cell: str) -> bool:
    return any(parse_number(tidy(cell), decimal) is not None for decimal in ".,")


def is_overflow(cell: str) -> bool:
    """Whether a Fortran field was too narrow for its value."""
    return "***" in cell


def is_value(cell: str) -> bool:
    """Whether a cell is at home in a column of numbers."""
    return is_number(cell) or is_overflow(cell) or tidy(cell) in MISSING_WORDS


def decimal_marks(cells: Iterable[str]) -> dict[str, str]:
    """For each decimal mark, the first tidy cell that is a number with that mark only."""
    evidence: dict[str, str] = {}
    for cell in cells:
        if "," in cell or "." in cell:
            fits = [decimal for decimal in ".," if parse_number(cell, decimal) is not None]
            if len(fits) == 1:
                evidence.setdefault(fits[0], cell)
    return evidence


def choose_decimal(cells: list[str], of_table: str | None) -> str:
    """A column's decimal mark: by its own tidy cells, or else by the rest of the table."""
    with_comma = [cell for cell in cells if "," in cell and is_number(cell)]
    if not with_comma and of_table != ",":
        return "."
    evidence = decimal_marks(cells)
    if len(evidence) == 2:
        raise InputError(f"it has both {evidence['.']} and {evidence[',']}; use one decimal mark")
    if decimal := next(iter(evidence), of_table):
        return decimal
    raise InputError(
        f'the comma in {with_comma[0]} may mark decimals or thousands; set decimal = "," or "."'
    )
