"""A calibration in words, tables and figures. Matplotlib loads only when a figure is drawn."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from calibkit.report.comparison import comparison_rows
from calibkit.results import Calibration

if TYPE_CHECKING:
    from matplotlib.figure import Figure

__all__ = ["comparison_rows", "write_comparison", "write_report"]


def write_report(
    calibration: Calibration, path: str | Path, extra_figures: Sequence[tuple[str, "Figure"]] = ()
) -> None:
    """Write the PDF report. `extra_figures` are (caption, figure) pairs of your own."""
    from calibkit.report import pdf, sections

    blocks = sections.report_blocks(calibration, extra_figures)
    pdf.write_pdf(Path(path), calibration.title or "Calibration", blocks)


def write_comparison(calibrations: Mapping[str, Calibration], path: str | Path) -> None:
    """Write a PDF that compares calibrations of one study under several error models."""
    from calibkit.report import pdf, sections

    pdf.write_pdf(Path(path), "Error models compared", sections.comparison_blocks(calibrations))
