"""The report's Figs. 4 and 5: posterior densities layer by layer."""

import numpy as np
from matplotlib.figure import Figure
from twin import TRUTH

from calibkit.results import Calibration


def densities(calibrations: dict[str, Calibration]) -> Figure:
    """One curve for each calibration, scaled to the same height, with the truth in red."""
    figure = Figure(figsize=(7, 6.5), layout="constrained")
    grid = figure.subplots(len(TRUTH["gas"]), 2, sharex="col")
    for column, (name, truth) in zip(grid.T, TRUTH.items(), strict=True):
        for layer, axes in enumerate(column):
            for label, calibration in calibrations.items():
                counts, edges = np.histogram(calibration.draws_of(name)[:, layer], 25)
                axes.stairs(counts / counts.max(), edges, label=label)
            axes.axvline(truth[layer], color="red", linestyle=":")
            axes.set(yticks=[], ylabel=f"layer {layer + 1}" if name == "gas" else "")
    grid[-1, 0].set(xlabel="gas saturation", xlim=(0, 1))
    grid[-1, 1].set_xlabel("porosity")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=6)
    return figure


def for_report(calibration: Calibration) -> list[tuple[str, Figure]]:
    caption = "Gas saturation and porosity from the top layer down, with the truth in red."
    return [(caption, densities({"posterior": calibration}))]
