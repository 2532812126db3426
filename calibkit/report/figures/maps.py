"""Observations and errors at their coordinates."""

import numpy as np
from matplotlib.figure import Figure

from calibkit.arrays import Floats
from calibkit.errors import InputError
from calibkit.report.constraints import thinned
from calibkit.report.figures import style
from calibkit.report.summary import series_title
from calibkit.results import Calibration
from calibkit.series import Series, series_slices

MAX_POINTS = 5000


def is_mapped(series: Series) -> bool:
    points = series.coordinates
    return series.time is None and points is not None and points.shape[1] == 2


@style.house_style()
def map_figure(calibration: Calibration, series: int = 0) -> Figure:
    """The observations of the series at this position, and the posterior's error, on a map."""
    one, span = calibration.series[series], series_slices(calibration.series)[series]
    if one.coordinates is None or not is_mapped(one):
        raise InputError(f"series {one.name!r} has no pair of coordinates, so it has no map")
    shown = thinned(len(one.values), MAX_POINTS)
    x, y = one.coordinates[shown].T
    if one.geographic:
        x, y = _unbroken(y), x
    error = (calibration.predictive["posterior"].model_band[1, span] - one.values)[shown]
    reach = np.quantile(np.abs(error), 0.99) or 1
    figure, panels = style.panels(2, 1, 1.9, right=0.95, top=0.22, gap=(0, 0.5))
    size = np.clip(12_000 / len(x), 2, 40)
    for axes, title, values, colours, limits in [
        (panels[0], "observed", one.values[shown], "viridis", (None, None)),
        (panels[1], "posterior median minus observed", error, "RdBu_r", (-reach, reach)),
    ]:
        dots = axes.scatter(x, y, size, values, marker="s", cmap=colours, linewidths=0)
        dots.set_clim(*limits)
        axes.set(
            title=f"{style.shorten(series_title(one), 50)}: {title}", facecolor=style.PALE_GREY
        )
        axes.set_ylabel("Latitude (°)" if one.geographic else "Second coordinate")
        bar = figure.colorbar(dots, axes.inset_axes((1.02, 0, 0.025, 1)))
        bar.set_label(style.shorten(one.units, 30))
    panels[1].set_xlabel("Longitude (°)" if one.geographic else "First coordinate")
    return figure


def _unbroken(longitude: Floats) -> Floats:
    """From -180° to 180°, unless that would cut a region in two."""
    eastward, centred = longitude % 360, (longitude + 180) % 360 - 180
    return eastward if np.ptp(eastward) < np.ptp(centred) - 90 else centred
