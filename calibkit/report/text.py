"""Summaries for the terminal and the notebook."""

import textwrap
from collections.abc import Mapping
from html import escape

from calibkit.report.blocks import Banner, Bullets, Paragraph, Table, TextBlock
from calibkit.report.comparison import comparison_summary
from calibkit.report.summary import summary_blocks
from calibkit.results import Calibration

WIDTH = 100
TONES = {"good": "#007a5a", "wary": "#b87700", "bad": "#c43c00"}


def summary_text(calibration: Calibration) -> str:
    """The verdict, the parameters and the predictive skill, as plain text."""
    return "\n\n".join(map(_text, summary_blocks(calibration)))


def summary_html(calibration: Calibration) -> str:
    """The same as an HTML fragment."""
    return "<div>" + "".join(map(_html, summary_blocks(calibration))) + "</div>"


def comparison_text(calibrations: Mapping[str, Calibration]) -> str:
    """Which error model to prefer, and the tables behind the choice."""
    return "\n\n".join(map(_text, comparison_summary(calibrations)))


def _text(block: TextBlock) -> str:
    match block:
        case Banner():
            return _wrap(f"{block.headline}. {block.text}")
        case Paragraph():
            return _wrap(block.text)
        case Bullets():
            lines = [
                _wrap(line, "  " if k else "- ", "  ")
                for item in block.items
                for k, line in enumerate(item.splitlines())
            ]
            return "\n".join([f"{block.title}:", *lines])
        case Table():
            rows = [[c.partition("\n")[0] for c in row] for row in [block.header, *block.rows]]
            widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
            return "\n".join(
                "  ".join(
                    cell.ljust(width) if side == "l" else cell.rjust(width)
                    for cell, width, side in zip(row, widths, block.align, strict=True)
                ).rstrip()
                for row in rows
            )


def _wrap(text: str, first: str = "", rest: str = "") -> str:
    # Paths and commands stay whole, so that they can be copied.
    return textwrap.fill(
        text,
        WIDTH,
        initial_indent=first,
        subsequent_indent=rest,
        break_long_words=False,
        break_on_hyphens=False,
    )


def _html(block: TextBlock) -> str:
    match block:
        case Banner():
            style = f"border-left:4px solid {TONES[block.tone]};padding-left:0.6em"
            return f'<p style="{style}"><b>{_plain(block.headline)}.</b> {_plain(block.text)}</p>'
        case Paragraph():
            return f"<p>{_plain(block.text)}</p>"
        case Bullets():
            items = "".join(f"<li>{_plain(item)}</li>" for item in block.items)
            return f"<b>{_plain(block.title)}</b><ul>{items}</ul>"
        case Table():
            sides = [{"l": "left", "r": "right"}[letter] for letter in block.align]
            rows = [
                "".join(
                    f'<{tag} style="text-align:{side}">{_plain(cell)}</{tag}>'
                    for cell, side in zip(row, sides, strict=True)
                )
                for tag, row in [("th", block.header), *(("td", row) for row in block.rows)]
            ]
            body = "".join(f"<tr>{row}</tr>" for row in rows)
            return f"<table>{body}</table><p><small>{_plain(block.caption)}</small></p>"


def _plain(text: str) -> str:
    # Notebooks read a pair of dollar signs within one element as mathematics.
    return escape(text).replace("$", "<span>$</span>").replace("\n", "<br>")
