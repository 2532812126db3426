"""Text with placeholders such as {{qdm}} and {{qdm:D16.8}}."""

import difflib
import re
from collections.abc import Mapping
from typing import NamedTuple

from calibkit.errors import InputError
from calibkit.parameters import ParameterSpace
from calibkit.simulators.formats import Formatter, formatter, read_back

_PLACEHOLDER = re.compile(r"\{\{\{\{|\{\{(?!\{)([^{}\n]*)(\}\})?")


class Field(NamedTuple):
    """One place where a parameter is written."""

    name: str
    place: str
    """For messages."""
    write: Formatter
    whole: bool = False
    """Whether the user asked for a whole number."""

    def rounded(self, value: float) -> float:
        return read_back(self.write(value))


class Template:
    """A repeated parameter is written as a list with commas. Four braces give two."""

    def __init__(self, text: str, origin: str, space: ParameterSpace) -> None:
        self.text = text
        self._parts: list[str | Field] = []
        end, line = 0, 1
        for match in _PLACEHOLDER.finditer(text):
            line += text.count("\n", end, match.start())
            self._parts.append(text[end : match.start()])
            end = match.end()
            if match[1] is None:
                self._parts.append("{{")
                continue
            place = f"{origin}, line {line}"
            try:
                if not match[2]:
                    raise InputError("a placeholder is not closed; write {{{{ for two braces")
                self._parts += _fields(match[1].strip(), place, space)
            except InputError as error:
                raise InputError(f"{place}: {error}") from None
        self._parts.append(text[end:])

    @property
    def fields(self) -> list[Field]:
        return [part for part in self._parts if isinstance(part, Field)]

    def render(self, values: Mapping[str, float]) -> str:
        return "".join(p if isinstance(p, str) else p.write(values[p.name]) for p in self._parts)


def element_names(name: str, space: ParameterSpace) -> list[str]:
    """The scalars that a name stands for: itself, or the elements of a repeated parameter."""
    if name in space.names or name in space.fixed:
        return [name]
    if name in space.parameters:
        return [name + suffix for suffix in space.parameters[name].suffixes]
    known = [*space.names, *space.fixed]
    close = difflib.get_close_matches(name, known, 1)
    hint = f"did you mean {close[0]!r}?" if close else f"there are {', '.join(space.parameters)}"
    raise InputError(f"{name!r} is not a parameter; {hint}")


def _fields(content: str, place: str, space: ParameterSpace) -> list[str | Field]:
    name, _, spec = (part.strip() for part in content.partition(":"))
    parts: list[str | Field] = []
    for element in element_names(name, space):
        parts += [Field(element, place, formatter(spec), spec[:1] in ("I", "i")), ", "]
    return parts[:-1]
