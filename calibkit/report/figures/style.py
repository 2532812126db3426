"""The look that all figures share, and their layout.

Margins are fixed, in inches: matplotlib's automatic layouts draw each figure twice.
"""

import io
import textwrap
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from matplotlib import style, ticker
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure

from calibkit.report.phrases import with_units
from calibkit.results import ParameterTable

# Okabe and Ito's colours, which stay apart under the common kinds of colour blindness.
BLUE, ORANGE, GREEN, RED, PURPLE, SKY = (
    "#0072b2",
    "#e69f00",
    "#009e73",
    "#d55e00",
    "#cc79a7",
    "#56b4e9",
)
PALE_BLUE, GREY, PALE_GREY, INK = "#c6e1f2", "#8c8c8c", "#dedede", "#1a1a1a"
CYCLE = (BLUE, ORANGE, GREEN, PURPLE, SKY, RED)
WIDTH = 6.69
"""The report's text width, in inches."""
CHARACTER = 0.068
"""A generous width for one character of a label, in inches."""

_SETTINGS = {
    "font.size": 8,
    "axes.titlesize": 8,
    "axes.titlelocation": "left",
    "axes.titley": 1.0,
    "axes.titlepad": 4,
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "xtick.labelsize": 7,
    "ytick.labelsize": 7,
    "xtick.major.size": 2.5,
    "ytick.major.size": 2.5,
    "xtick.major.width": 0.6,
    "ytick.major.width": 0.6,
    "lines.linewidth": 1.1,
    "lines.markersize": 3,
    "patch.linewidth": 1.1,
    "legend.frameon": False,
    "legend.fontsize": 7.5,
    "legend.columnspacing": 1.4,
    "legend.handlelength": 1.6,
    "figure.dpi": 130,
    "text.parse_math": False,
}


@contextmanager
def house_style() -> Iterator[None]:
    """Our settings in place of the user's, until the block or decorated function ends."""
    with style.context(["default", _SETTINGS]):
        yield


class Plate(Figure):
    """A figure that a notebook shows without pyplot."""

    def _repr_png_(self) -> bytes:
        image = io.BytesIO()
        self.savefig(image, format="png")
        return image.getvalue()


def panels(
    count: int,
    columns: int,
    height: float,
    *,
    width: float = WIDTH,
    left: float = 0.65,
    right: float = 0.2,
    top: float = 0.3,
    bottom: float = 0.42,
    gap: tuple[float, float] = (0.7, 0.62),
    cells: Sequence[int] | None = None,
) -> tuple[Figure, list[Axes]]:
    """A grid of `count` panels, each `height` inches tall, or only those at `cells`."""
    rows = -(-count // columns)
    total = top + rows * height + (rows - 1) * gap[1] + bottom
    each = (width - left - right - (columns - 1) * gap[0]) / columns
    figure, axes = Plate(figsize=(width, total)), []
    for cell in range(count) if cells is None else cells:
        row, column = divmod(cell, columns)
        x, y = left + column * (each + gap[0]), total - top - height - row * (height + gap[1])
        axes.append(figure.add_axes((x / width, y / total, each / width, height / total)))
        number_axis(axes[-1].xaxis, max(3, min(8, int(each / 0.55))))
        number_axis(axes[-1].yaxis, 4)
    return figure, axes


def legend(figure: Figure) -> None:
    """One row above the panels, with each label once."""
    entries = {
        label: handle
        for axes in figure.axes
        for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)
    }
    figure.legend(
        entries.values(), entries.keys(), loc="upper center", ncols=len(entries), borderaxespad=0.1
    )


class _Numbers(ticker.Formatter):
    """Whole values with no offset and no mathtext, in as few digits as tell the ticks apart."""

    def __call__(self, value: float, position: int | None = None) -> str:
        return self.format_ticks([value])[0]

    def format_ticks(self, values: Sequence[float]) -> list[str]:
        sizes = [abs(value) for value in values if value] or [1]
        plain = min(sizes) >= 1e-3 and max(sizes) < 1e5
        write: Any = np.format_float_positional if plain else np.format_float_scientific
        options = {"fractional": False} if plain else {"exp_digits": 1}
        labels = [write(float(f"{v:.12g}"), 12, trim="-", **options) if v else "0" for v in values]
        return [label.replace("+", "").replace("-", "−") for label in labels]


class _LogTicks(ticker.Locator):
    """Powers of ten over a wide range, and round numbers over a narrow one."""

    def __init__(self, count: int) -> None:
        self.count = count

    def __call__(self) -> Any:
        low, high = sorted(self.axis.get_view_interval())  # type: ignore[union-attr]
        decades = np.arange(np.floor(np.log10(low)), np.log10(high) + 1)
        for steps in ([1], [1, 3], [1, 2, 5]):
            ticks = np.outer(10**decades, steps).ravel()
            ticks = ticks[(ticks > low * 0.999) & (ticks < high * 1.001)]
            if len(ticks) >= (2 if self.count < 4 else 3):
                return ticks[:: -(-len(ticks) // self.count)]
        return ticker.MaxNLocator(self.count).tick_values(low, high)


def number_axis(axis: Axis, ticks: int, log: bool = False, integer: bool = False) -> None:
    if log:
        axis.axes.set(**{f"{axis.axis_name}scale": "log"})  # type: ignore[attr-defined]
        axis.set_minor_locator(ticker.NullLocator())
    linear = ticker.MaxNLocator(ticks, steps=[1, 2, 5, 10], integer=integer)
    axis.set_major_locator(_LogTicks(ticks) if log else linear)
    axis.set_major_formatter(_Numbers())


def shorten(text: str, limit: int) -> str:
    """Cut from the middle, since names that are alike tend to differ at the end."""
    text = " ".join(text.split())
    return text if len(text) <= limit else f"{text[: limit // 2]}…{text[1 - (limit + 1) // 2 :]}"


def axis_label(label: str, units: str, limit: int) -> str:
    """The label with its units, in one or two lines of `limit` characters."""
    if lines := _two_lines(with_units(label, units), limit):
        return lines
    return shorten(label, limit) + (f"\n({shorten(units, limit - 2)})" if units else "")


def parameter_label(table: ParameterTable, j: int, limit: int) -> str:
    """The parameter's label, or its name where the label would not fit."""
    lines = _two_lines(with_units(table.labels[j], table.units[j]), limit)
    return lines or axis_label(table.names[j], table.units[j], limit)


def _two_lines(text: str, limit: int) -> str | None:
    lines = textwrap.wrap(text, limit, break_long_words=False, break_on_hyphens=False)
    return "\n".join(lines) if len(lines) < 3 and all(len(one) <= limit for one in lines) else None


def name_rows(axes: Axes, names: Sequence[str]) -> None:
    """Name the rows 0, 1, ... from the top."""
    axes.set_yticks(range(len(names)), names)
    axes.set_ylim(len(names) - 0.4, -0.6)
    axes.tick_params(axis="y", length=0)


def label_room(names: Sequence[str]) -> float:
    return 0.25 + CHARACTER * max(map(len, names))
