"""Finding columns, variables and labels by names that may be spelled a little differently."""

import difflib
import re
from collections.abc import Callable, Iterable, Sequence

from calibkit.errors import InputError

BRACKETED = re.compile(r"\s*[(\[](.*)[)\]]\s*$")


def loose(name: str) -> str:
    return re.sub(r"[\s_-]+", "", name.casefold())


_SPELLINGS: tuple[Callable[[str], str], ...] = (
    str,
    loose,
    lambda name: loose(BRACKETED.sub("", name)),
)


def matching_names(names: Sequence[str], wanted: str) -> list[int]:
    """The closest matches: exact; else but for case and spacing; else but for bracketed units."""
    for spelling in _SPELLINGS:
        target = wanted if spelling is str else loose(wanted)
        if found := [i for i, name in enumerate(names) if spelling(name) == target]:
            return found
    return []


def find_names(names: Sequence[str], wanted: Iterable[str]) -> bool:
    return all(matching_names(names, name) for name in wanted)


def locate(names: Sequence[str], wanted: str, kind: str = "column") -> int:
    found = matching_names(names, wanted)
    if len(found) > 1:
        raise InputError(f"{len(found)} {kind}s are named {wanted!r}; rename all but one")
    if not found:
        close = difflib.get_close_matches(wanted, names, n=3)
        hint = f" (did you mean {' or '.join(map(repr, close))}?)" if close else ""
        raise InputError(f"there is no {kind} {wanted!r}{hint}; the {kind}s are {listed(names)}")
    return found[0]


def label_positions(labels: Sequence[str], wanted: Sequence[str]) -> list[int | None]:
    """Where each wanted label is. Case and the spelling of numbers count only if they must."""
    exact = {label: i for i, label in enumerate(labels)}
    if len(exact) < len(labels):
        repeated = next(label for i, label in enumerate(labels) if exact[label] != i)
        raise InputError(f"the label {repeated!r} is used twice; give each value its own")
    if all(label in exact for label in wanted):
        return [exact[label] for label in wanted]
    similar: dict[str, int | None] = {}
    for i, key in enumerate(map(_canonical, labels)):
        similar[key] = None if key in similar else i
    return [exact.get(label, similar.get(_canonical(label))) for label in wanted]


def _canonical(label: str) -> str:
    # Leading zeros go when a spreadsheet saves an id, and pandas adds ".0".
    whole = re.fullmatch(r"0*(\d+)(\.0*)?", label.strip())
    return whole[1] if whole else label.strip().casefold()


def listed(names: Iterable[str], most: int = 12) -> str:
    shown = [repr(name) for name in names]
    more = f" and {len(shown) - most} more" if len(shown) > most else ""
    return ", ".join(shown[:most]) + more
