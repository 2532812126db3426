"""Messages about bad settings that name the place, the cause and the remedy."""

import difflib
import typing
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from calibkit.errors import InputError
from calibkit.settings import Section

S = TypeVar("S", bound=Section)


@contextmanager
def blaming(*places: object) -> Iterator[None]:
    """Put the file and key in front of any InputError raised inside."""
    try:
        yield
    except InputError as error:
        raise InputError(": ".join([*map(str, places), str(error)])) from None


def validated(section: type[S], tables: Mapping[str, Any], **context: Any) -> S:
    """`tables` as settings, or an InputError about the first thing wrong."""
    try:
        return section.model_validate(tables, context=context)
    except ValidationError as failure:
        # A misspelt key also leaves the right one missing, and is the more useful to hear of.
        error = min(failure.errors(), key=lambda error: error["type"] != "extra_forbidden")
        raise InputError(_explain(section, error)) from None


def _explain(section: type[Section], error: Any) -> str:
    key, known = _locate(section, error["loc"])
    if error["type"] == "extra_forbidden":
        name = str(error["loc"][-1])
        close = difflib.get_close_matches(name.lower(), known, n=1)
        remedy = f"did you mean {close[0]!r}?" if close else f"use one of {', '.join(known)}"
        return f"{key}: unknown key; {remedy}"
    if error["type"] == "missing" and not isinstance(error["loc"][-1], int):
        return f"{key}: missing; add it"
    if key == "observations" and error["type"] == "list_type":
        return "observations: write [[observations]], with double brackets"
    if error["type"] == "value_error":
        return ": ".join(filter(None, [key, str(error["ctx"]["error"])]))
    return f"{key}: {error['msg'][0].lower()}{error['msg'][1:]}; got {error['input']!r}"


def _locate(section: type[Section], location: tuple[Any, ...]) -> tuple[str, list[str]]:
    """The key as a user would write it, and the keys that its table allows."""
    key, known = "", []
    kind: Any = section
    for step in location:
        if isinstance(step, int):
            key += f"[{step + 1}]"
        elif typing.get_origin(kind) is dict:
            key, kind = f"{key}.{step}", typing.get_args(kind)[1]
        elif (table := _table_in(kind)) is not None and step != table.__name__:
            key, known = f"{key}.{step}", list(table.model_fields)
            kind = table.model_fields[step].annotation if step in known else None
    return key.removeprefix("."), known


def _table_in(kind: Any) -> type[BaseModel] | None:
    if isinstance(kind, type) and issubclass(kind, BaseModel):
        return kind
    return next(filter(None, map(_table_in, typing.get_args(kind))), None)
