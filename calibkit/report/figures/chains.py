"""Whether the chains agree."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from calibkit.report.constraints import thinned
from calibkit.report.figures import style
from calibkit.report.figures.parameters import choose
from calibkit.results import Calibration

MAX_TRACES = 5
MAX_CHAINS = 4
MAX_STEPS = 300


@style.house_style()
def trace_figure(calibration: Calibration, names: Sequence[str] | None = None) -> Figure:
    """Traces of the log-likelihood, and of the named parameters or the five with the worst R-hat.

    Of many chains, each panel shows four that span the chains' means, so a stray one is seen.
    """
    table, draws = calibration.parameters, calibration.draws
    worst = np.argsort(-np.nan_to_num(draws.rhat, nan=np.inf))[:MAX_TRACES].tolist()
    traces = [
        (style.parameter_label(table, j, 22).replace("\n", " "), draws.values[..., j], table.log[j])
        for j in choose(calibration, names, worst)
    ]
    traces.append(("log-likelihood", draws.log_likelihood, False))
    figure, panels = style.panels(len(traces), 2, 0.7, top=0.2, gap=(0.65, 0.45))
    steps = thinned(draws.values.shape[1], MAX_STEPS)
    for axes, (title, values, log) in zip(panels, traces, strict=True):
        chains = np.argsort(values.mean(axis=1))[thinned(len(values), MAX_CHAINS)]
        for chain, colour in zip(np.sort(chains), style.CYCLE, strict=False):
            axes.plot(steps + 1, values[chain, steps], color=colour, linewidth=0.4, alpha=0.85)
        style.number_axis(axes.xaxis, 4, integer=True)
        style.number_axis(axes.yaxis, 3, log)
        axes.set_title(title)
        axes.margins(x=0)
    for axes in panels[-2:]:
        axes.set_xlabel("Draw")
    return figure
