"""The twin experiment's own figure for the report."""

import json
from pathlib import Path

from matplotlib.figure import Figure

from calibkit.report.figures import marginal_figure
from calibkit.results import Calibration

TRUTH = Path(__file__).resolve().parents[2] / "data" / "flux_twin" / "truth.json"


def figures(result: Calibration) -> list[tuple[str, Figure]]:
    truth = json.loads(TRUTH.read_text())
    names = [name for name in result.draws.names if name in truth]
    figure = marginal_figure(result, names)
    for axes, name in zip(figure.axes, names, strict=True):
        axes.axvline(truth[name], color="black")
    return [("The posterior, and in black the true values that made the observations.", figure)]
