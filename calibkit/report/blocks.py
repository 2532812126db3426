"""What a document is made of. Every string is plain text, in the PDF, the terminal and HTML."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class Heading:
    text: str


@dataclass(frozen=True)
class Paragraph:
    text: str


@dataclass(frozen=True)
class Banner:
    """The conclusion, set apart."""

    tone: Literal["good", "wary", "bad"]
    headline: str
    text: str


@dataclass(frozen=True)
class Bullets:
    title: str
    items: Sequence[str]


@dataclass(frozen=True)
class Table:
    caption: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    """A cell's second line is a note, which the terminal leaves out."""
    align: str
    """One letter for each column: "l" for left or "r" for right."""


@dataclass(frozen=True)
class Picture:
    caption: str
    figure: "Figure"


TextBlock = Paragraph | Banner | Bullets | Table
Block = TextBlock | Heading | Picture


def bullets(title: str, items: Sequence[str], limit: int = 30) -> list[Bullets]:
    """A list of bounded length, or nothing if there are no items."""
    more = [f"… and {len(items) - limit:,} more."] if len(items) > limit else []
    return [Bullets(title, [*items[:limit], *more])] if items else []
